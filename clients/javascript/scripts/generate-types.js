// Generates spec/openapi.d.ts from openapi.yaml. The output is not committed, so it cannot be
// stale.

import { mkdir, writeFile } from "node:fs/promises";
import openapiTS, { astToString } from "openapi-typescript";
import ts from "typescript";

const SPEC_FILE = new URL("../../../openapi.yaml", import.meta.url);
const OUTPUT_DIRECTORY = new URL("../spec/", import.meta.url);

const types = await openapiTS(SPEC_FILE, {
  defaultNonNullable: false,
  silent: true,
  // The client parses every dataset id as a string: see src/ids.js.
  transform: (_schema, { path }) =>
    path?.startsWith("#/components/schemas/DatasetId")
      ? ts.factory.createKeywordTypeNode(ts.SyntaxKind.StringKeyword)
      : undefined,
});
await mkdir(OUTPUT_DIRECTORY, { recursive: true });
await writeFile(new URL("openapi.d.ts", OUTPUT_DIRECTORY), astToString(types));
