// The sign-in page: a token form and, if it is configured, single sign-on.

import { Refused } from "../service/client.js";
import { loadSettings } from "../service/provider.js";
import { beginLogin } from "../service/sign-on.js";
import { createLogo } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createField, createForm, createTextInput } from "../ui/form.js";
import { parseToken } from "../ui/parse.js";

/**
 * @param {(tokenInput: string) => Promise<void>} signIn
 * @param {string} [reason] Why the last session ended.
 */
export function renderSignInPage(signIn, reason) {
  const tokenInput = createTextInput({ type: "password", autocomplete: "current-password" });
  const submit = () =>
    signIn(parseToken(tokenInput.value)).catch((error) => {
      if (!(error instanceof Refused && error.status === 401)) throw error;
      throw new Error("This token is not accepted. It may be incomplete, expired or revoked.");
    });
  const signInForm = createForm({
    fields: [
      createField("Token", tokenInput, "It is kept in this tab until you sign out or close it."),
    ],
    buttons: createElement("button", { class: "primary" }, "Sign in"),
    submit,
  });
  const help = createElement(
    "p",
    { class: "muted" },
    "No token? Ask an admin, or run this on the server: ",
    createElement("code", {}, "holdfast token create NAME ROLE"),
  );
  const heading = createElement("h1", {}, createLogo());
  const reasonMessage = createElement("p", { class: "form-error", role: "alert" }, reason);
  const parts = [heading, reason && reasonMessage, signInForm, help];
  const card = createElement(
    "div",
    { class: "card sign-in", onsubmit: () => reasonMessage.remove() },
    ...parts,
  );
  loadSettings().then(
    (settings) => {
      if (!settings) return;
      signInForm.querySelector(".primary")?.classList.remove("primary");
      signInForm.before(...createSignOnForms(Boolean(reason)));
    },
    // If the service is unreachable, the token form reports that when it is submitted.
    () => {},
  );
  return createElement("main", { class: "centred" }, card);
}

/**
 * @param {boolean} wasRefused If true, adds a button that forces a new login, because the provider
 * would otherwise return the same account.
 */
function createSignOnForms(wasRefused) {
  const signOnButton = createElement("button", { class: "primary" }, "Use single sign-on");
  const otherAccountButton = createElement("button", {}, "Use another account");
  return [
    createForm({ fields: [], buttons: signOnButton, submit: () => beginLogin() }),
    ...(wasRefused
      ? [createForm({ fields: [], buttons: otherAccountButton, submit: () => beginLogin("login") })]
      : []),
  ];
}
