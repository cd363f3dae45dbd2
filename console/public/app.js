// The entry point: switches between the sign-in page and a signed-in session.

import { Unreachable } from "./service/client.js";
import { openSession } from "./service/session.js";
import * as signOn from "./service/sign-on.js";
import { createElement, requireElement } from "./ui/dom.js";
import { createErrorNotice } from "./ui/notice.js";
import { clearToasts } from "./ui/toast.js";
import { mountShell } from "./views/shell.js";
import { renderSignInPage } from "./views/sign-in.js";

/** @import { Credential } from "./service/session.js" */

// The token is stored in sessionStorage, so that it survives a reload but not the closing of the
// tab.
const TOKEN_KEY = "holdfast.token";
const RESUME_RETRY_INTERVAL_MS = 2000;

const root = requireElement("#app");

/** @param {Credential} token */
async function signIn(token) {
  const session = await openSession(token, (reason) => {
    if (!reason) signOn.logOutAtProvider().catch((error) => signOut(error.message));
    signOut(reason);
  });
  if (typeof token === "string") sessionStorage.setItem(TOKEN_KEY, token);
  mountShell(root, session);
}

/** @param {string} [reason] The message to show, unless the user chose to sign out. */
function signOut(reason) {
  sessionStorage.removeItem(TOKEN_KEY);
  signOn.clearTokens();
  document.title = "Sign in · holdfast";
  clearToasts();
  root.replaceChildren(renderSignInPage(signIn, reason));
  root.querySelector("input")?.focus();
}

/**
 * Signs in with a saved credential, and retries while the service is unreachable.
 * @param {Credential} token
 */
function resumeSession(token) {
  signIn(token).catch((error) => {
    if (error instanceof Unreachable) {
      root.replaceChildren(createElement("main", { class: "centred" }, createErrorNotice(error)));
      setTimeout(resumeSession, RESUME_RETRY_INTERVAL_MS, token);
    } else {
      signOut(error.message);
    }
  });
}

const savedCredential = sessionStorage.getItem(TOKEN_KEY) ?? signOn.createTokenSource();
if (signOn.isLoginCallback()) {
  signOn
    .finishLogin()
    .then(signIn)
    .catch((error) => signOut(error.message));
} else if (savedCredential) resumeSession(savedCredential);
else signOut();
