// Has paraph seal and upload a run that was cut short, and close its checks.

import { run, step } from "./step.js";

const binary = process.env.STATE_binary;
if (binary) {
  await step(() => run(binary, ["action", "--post"]));
}
