// This tab's single sign-on state: the login attempt during the redirect to the provider, and then
// the tokens.

import { discoverProvider } from "./provider.js";

/** @import { LoginAttempt, Tokens } from "./provider.js" */

const ATTEMPT_KEY = "holdfast.sign-on.attempt";
const TOKENS_KEY = "holdfast.sign-on.tokens";

/**
 * Redirects to the provider's login page.
 * @param {"login"} [prompt]
 */
export async function beginLogin(prompt) {
  const { url, attempt } = await (await discoverProvider()).startLogin(prompt);
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify({ ...attempt, hash: location.hash }));
  location.assign(url);
}

export function isLoginCallback() {
  return new URLSearchParams(location.search).has("state");
}

/**
 * Removes the provider's response from the URL, redeems its code and returns the token function.
 */
export async function finishLogin() {
  const callbackParameters = new URLSearchParams(location.search);
  /** @type {(LoginAttempt & { hash: string }) | null} */
  const attempt = readSessionItem(ATTEMPT_KEY);
  sessionStorage.removeItem(ATTEMPT_KEY);
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  if (attempt) {
    storeTokens(await (await discoverProvider()).redeemCode(callbackParameters, attempt));
  }
  // The Back button can bring an old response to a tab that is already signed in.
  const source = createTokenSource();
  if (!source) throw new Error("This sign-in began in another tab, or is over. Sign in again.");
  return source;
}

/**
 * Returns the token function, or null if nobody is signed in. The client calls it once at first,
 * and again whenever a token is rejected.
 */
export function createTokenSource() {
  /** @type {Tokens | null} */
  const savedTokens = readSessionItem(TOKENS_KEY);
  if (!savedTokens) return null;
  let tokens = savedTokens;
  let isFirstCall = true;
  return async () => {
    if (!isFirstCall) tokens = await refreshTokens(tokens);
    isFirstCall = false;
    return tokens.access;
  };
}

export function clearTokens() {
  sessionStorage.removeItem(TOKENS_KEY);
}

/**
 * Ends the session at the provider too. Otherwise this browser's next user could sign in with one
 * click.
 */
export async function logOutAtProvider() {
  /** @type {Tokens | null} */
  const tokens = readSessionItem(TOKENS_KEY);
  if (!tokens) return;
  const provider = await discoverProvider().catch((cause) => {
    throw new Error(`You are signed out here, but not at the provider. ${cause.message}`);
  });
  // Not every provider allows revocation from a browser, and that must not prevent the sign-out.
  if (tokens.refresh) await provider.revokeToken(tokens.refresh).catch(() => {});
  const url = provider.buildLogoutUrl(tokens.id);
  if (!url) throw new Error("You are signed out here. Sign out at your provider too.");
  location.assign(url);
}

/**
 * Returns refreshed tokens, or `oldTokens` if there are none. The service then rejects those, which
 * ends the session.
 * @param {Tokens} oldTokens
 */
async function refreshTokens(oldTokens) {
  const isCurrent = () => readSessionItem(TOKENS_KEY)?.access === oldTokens.access;
  if (!oldTokens.refresh || !isCurrent()) return oldTokens;
  const newTokens = await (await discoverProvider()).refreshTokens(oldTokens.refresh);
  // Storing the new tokens must not undo a sign-out that happened during the request.
  if (!newTokens || !isCurrent()) return oldTokens;
  return storeTokens({
    ...newTokens,
    refresh: newTokens.refresh ?? oldTokens.refresh,
    id: newTokens.id ?? oldTokens.id,
  });
}

/** @param {Tokens} tokens */
function storeTokens(tokens) {
  sessionStorage.setItem(TOKENS_KEY, JSON.stringify(tokens));
  return tokens;
}

/** @param {string} key */
function readSessionItem(key) {
  return JSON.parse(sessionStorage.getItem(key) ?? "null");
}
