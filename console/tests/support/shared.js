// The test helpers that are shared with the JavaScript client.

export * from "../../../clients/javascript/tests/support/browser.js";
export * from "../../../clients/javascript/tests/support/pipe-response.js";
export * from "../../../clients/javascript/tests/support/service.js";
export * from "../../../clients/javascript/tests/support/wait.js";
