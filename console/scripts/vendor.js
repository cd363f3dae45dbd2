// Copies the pinned library into public/, so that cargo alone can build the service. With --check,
// fails if the copy differs instead.

import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

for (const file of ["build/index.js", "LICENSE.md"]) {
  const pinnedContents = readFileSync(
    new URL(`../node_modules/oauth4webapi/${file}`, import.meta.url),
  );
  const vendoredFile = new URL(`../public/vendor/oauth4webapi/${basename(file)}`, import.meta.url);
  if (!process.argv.includes("--check")) writeFileSync(vendoredFile, pinnedContents);
  else if (!pinnedContents.equals(readFileSync(vendoredFile))) {
    throw new Error(
      `${vendoredFile.pathname} differs from the pinned package. Run \`npm run vendor\`.`,
    );
  }
}
