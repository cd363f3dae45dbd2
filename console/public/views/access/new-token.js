// The dialogs that create a token and show its secret, which is available only once.

import { createToken } from "../../service/access.js";
import { createNameLabel } from "../../ui/controls.js";
import { createCopyField } from "../../ui/copy.js";
import { showFormDialog, showMessageDialog } from "../../ui/dialog.js";
import { createElement } from "../../ui/dom.js";
import { createField, createTextInput } from "../../ui/form.js";
import { formatCount } from "../../ui/format.js";
import { parseName } from "../../ui/parse.js";

/** @import { Role, Token } from "../../service/access.js" */
/** @import { Session } from "../../service/session.js" */

/** @type {Record<Role, string>} */
const ROLE_DESCRIPTIONS = {
  viewer: "sees who holds what",
  curator: "locks datasets in their own name",
  agent: "locks datasets for anyone",
  application: "locks and reads features",
  admin: "does everything",
};

const DAY_MS = 86_400_000;

/**
 * @param {Session} session
 * @param {() => void} onCreated
 */
export function showNewTokenDialog({ client, clock }, onCreated) {
  const nameInput = createTextInput();
  const options = Object.entries(ROLE_DESCRIPTIONS).map(([value, summary]) =>
    createElement("option", { value }, `${value}: ${summary}`),
  );
  const role = createElement("select", { onchange: togglePrefixField }, ...options);
  const prefixInput = createTextInput({ placeholder: "survey/" });
  const prefixField = createField(
    "Feature prefix",
    prefixInput,
    "Optional. The token can then use only the features whose ids begin with this prefix.",
  );
  function togglePrefixField() {
    prefixField.hidden = role.value !== "application";
  }
  togglePrefixField();
  const lifetimeOptions = [1, 7, 30, 90, 365].map((value) =>
    createElement("option", { value }, formatCount(value, "day")),
  );
  const lifetimeSelect = createElement(
    "select",
    {},
    createElement("option", { value: "" }, "never"),
    ...lifetimeOptions,
  );
  const getExpiry = () =>
    lifetimeSelect.value
      ? new Date(clock.getTimeMs() + Number(lifetimeSelect.value) * DAY_MS).toISOString()
      : undefined;
  showFormDialog({
    title: "New token",
    body: [
      createField("Name", nameInput, "Others see it as the holder of a lock."),
      createField("Role", role),
      prefixField,
      createField("Expires in", lifetimeSelect),
    ],
    confirmLabel: "Create",
    submit: () =>
      createToken(client, {
        name: parseName(nameInput.value),
        role: /** @type {Role} */ (role.value),
        expiresAt: getExpiry(),
        featurePrefix: (!prefixField.hidden && prefixInput.value) || undefined,
      }),
    onDone(createdToken) {
      onCreated();
      showSecret(createdToken);
    },
  });
}

/** @param {Token & { token: string }} createdToken */
function showSecret(createdToken) {
  const secret = createTextInput({
    class: "secret",
    "aria-label": "Secret",
    value: createdToken.token,
  });
  showMessageDialog(
    "Copy the token now",
    createElement(
      "p",
      {},
      `This is the new ${createdToken.role} token of `,
      createNameLabel(createdToken.name),
      ".",
    ),
    ...createCopyField(secret, "It will not be shown again."),
  );
}
