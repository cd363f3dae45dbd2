// Parses typed and pasted text. The error messages are displayed to the user.

/**
 * Splits on commas and white space, except inside double quotes.
 * @param {string} text
 */
export function splitList(text) {
  return Array.from(text.matchAll(/"([^"]+)"|[^\s,]+/g), ([item, quoted]) => quoted ?? item);
}

/** @param {string} text */
export function parseName(text) {
  const name = text.trim();
  if (!name) throw new Error("Enter a name.");
  return name;
}

/**
 * Removes the spaces, quotes or "Bearer" prefix that may have been copied with a token.
 * @param {string} text
 */
export function parseToken(text) {
  const token = text
    .trim()
    .replace(/^(["'])(.*)\1$/, "$2")
    .replace(/^(authorization:\s*)?bearer\s+/i, "");
  if (!token) throw new Error("Enter a token.");
  // `fetch` would reject these characters in a header, which looks like a network failure.
  if (/[^ -~]/.test(token)) {
    throw new Error("This has an invisible or non-ASCII character in it. Copy the token again.");
  }
  return token;
}
