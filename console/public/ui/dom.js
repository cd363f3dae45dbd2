// Builds elements. Strings only ever become text nodes, so no name can turn into markup.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | (() => unknown)>} Attributes
 */

/**
 * Creates an element. An attribute whose value is a function, such as `onclick`, becomes an event
 * listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (typeof value === "boolean") element.toggleAttribute(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * Like `replaceChildren`, but an existing child that equals its replacement is kept, with its
 * focus, text selection and listeners.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function updateChildren(parent, ...children) {
  const nodes = toNodes(children);
  nodes.forEach((node, index) => {
    const existingNode = parent.childNodes[index];
    if (!existingNode) parent.append(node);
    else if (!existingNode.isEqualNode(node)) existingNode.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/** @param {string} selector */
export function requireElement(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`No element matches the selector ${selector}.`);
  return element;
}

/** @param {Child[]} children */
function toNodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child) : child;
  });
}
