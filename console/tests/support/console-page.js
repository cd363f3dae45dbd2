// A page object for the console in one browser tab.

import { waitForValue } from "./shared.js";

/** @import { Locator, Page } from "playwright-core" */

export class ConsolePage {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.dialog = page.getByRole("dialog");
    this.rows = page.getByRole("grid").locator("tbody tr");
    this.search = page.getByRole("searchbox");
  }

  /** @param {string} token */
  async submitToken(token) {
    await this.page.getByLabel("Token").fill(token);
    await this.clickButton("Sign in");
  }

  /** @param {"Live" | "Offline"} state */
  waitForConnection(state) {
    return this.page.getByRole("banner").getByText(state, { exact: true }).waitFor();
  }

  /** @param {string} title */
  async navigateTo(title) {
    await this.page.getByRole("link", { name: title, exact: true }).click();
    await this.page.getByRole("heading", { name: title, level: 1 }).waitFor();
  }

  /**
   * @param {string} label
   * @param {string} text
   */
  async submitLookup(label, text) {
    await this.page.getByRole("textbox", { name: label }).fill(text);
    await this.clickButton("Look up");
  }

  /**
   * @param {string} label
   * @param {Page | Locator} [scope]
   */
  clickButton(label, scope = this.page) {
    return scope.getByRole("button", { name: label, exact: true }).click();
  }

  /**
   * Fills in the open dialog and presses one of its buttons.
   * @param {string} label
   * @param {Record<string, string>} [fields]
   */
  async submitDialog(label, fields = {}) {
    for (const [field, text] of Object.entries(fields)) {
      await this.dialog.getByLabel(field).fill(text);
    }
    await this.clickButton(label, this.dialog);
  }

  /**
   * @param {string | RegExp} text
   * @param {Page | Locator} [scope]
   */
  waitForText(text, scope = this.page) {
    return scope.getByText(text).first().waitFor();
  }

  selectAllRows() {
    return this.page.getByRole("checkbox", { name: "Select all" }).check();
  }

  /**
   * Returns the row whose first cell is `key`.
   * @param {string | number} key
   */
  getRow(key) {
    const keyCell = this.page.locator("td.key").getByText(String(key), { exact: true });
    return this.rows.filter({ has: keyCell });
  }

  /**
   * Waits until the table's rows are these, in this order.
   * @param {(string | number)[]} keys
   */
  waitForRows(keys) {
    return waitForValue(() => this.rows.locator("td.key").allTextContents(), keys.map(String));
  }

  /**
   * Waits until a row's buttons are these.
   * @param {string | number} key
   * @param {string[]} labels
   */
  async waitForRowActions(key, labels) {
    await this.getRow(key).waitFor();
    await waitForValue(() => this.getRow(key).getByRole("button").allTextContents(), labels);
  }
}
