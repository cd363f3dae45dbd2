// A program that stops itself with SIGSTOP while it holds a lock. After SIGCONT it prints "saved",
// or the error that `check` threw.

import { writeSync } from "node:fs";
import { Holdfast } from "../../src/index.js";

const [url, token] = process.argv.slice(2);

function pauseAndSave({ check }) {
  writeSync(1, "holding\n");
  process.kill(process.pid, "SIGSTOP");
  check();
  writeSync(1, "saved\n");
}

await new Holdfast({ url, token })
  .withLock(1, pauseAndSave, { leaseSeconds: 4 })
  .catch((error) => writeSync(1, `${error}\n`));
