// Finds paraph and runs it. This is a node action because only those get the artifact token and a `post` step.

import { appendFileSync } from "node:fs";
import { findBinary } from "./binary.js";
import { allowNamespaces } from "./namespaces.js";
import { run, step } from "./step.js";

await step(async () => {
  const binary = await findBinary();
  if (process.env.GITHUB_STATE) {
    appendFileSync(process.env.GITHUB_STATE, `binary=${binary}\n`);
  }
  allowNamespaces(binary);
  return run(binary, ["action"]);
});
