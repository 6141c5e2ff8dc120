// Lets paraph make user namespaces on GitHub's Ubuntu runners, where AppArmor allows them only to programs that it names.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { annotate } from "./step.js";

const RESTRICTION = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/** These stages run none of the repository's commands, so they need no sandbox. */
const STAGES_WITHOUT_CHILDREN = ["plan", "fetch", "publish"];
const TIMEOUT_MS = 60_000;

/**
 * Loads a profile for this one binary, if the runner needs it. A failure costs a notice, and the job goes on.
 * @param {string} binary
 * @returns {void}
 */
export function allowNamespaces(binary) {
  try {
    if (needsProfile()) {
      const path = realpathSync(binary);
      load(profileFor(path));
      console.log(`Loaded an AppArmor profile that lets ${path} make user namespaces.`);
    }
  } catch (error) {
    const cause = error instanceof Error ? error.message : String(error);
    annotate(
      "notice",
      `paraph goes on without user namespaces, so its children get no /tmp of their own: ${cause}\n` +
        "help: let this step use `sudo`, or load an AppArmor profile that allows paraph `userns` in an earlier step",
    );
  }
}

/**
 * A self-hosted machine outlasts the job, so its settings are left to its owner. Root is either not restricted, or is in
 * a container, from which no profile can be loaded.
 * @returns {boolean}
 */
function needsProfile() {
  return (
    process.env.RUNNER_ENVIRONMENT === "github-hosted" &&
    !STAGES_WITHOUT_CHILDREN.includes(process.env.INPUT_STAGE?.trim().toLowerCase() ?? "") &&
    process.getuid?.() !== 0 &&
    existsSync(RESTRICTION) &&
    readFileSync(RESTRICTION, "utf8").trim() === "1"
  );
}

/**
 * @param {string} path
 * @returns {string} A profile that allows user namespaces and changes nothing else.
 */
function profileFor(path) {
  // AppArmor reads the path as a pattern, in which other characters could match more programs than this one.
  if (!/^[\w/.+ -]+$/.test(path)) {
    throw new Error(`AppArmor could misread the path ${path}`);
  }
  return `abi <abi/4.0>,\nprofile paraph "${path}" flags=(unconfined) {\n  userns,\n}\n`;
}

/**
 * Hands a profile to the kernel. No file is written, so it lasts only until the machine stops.
 * @param {string} profile
 * @returns {void}
 */
function load(profile) {
  const args = ["-n", "apparmor_parser", "--replace", "--skip-cache"];
  const env = { PATH: process.env.PATH };
  const { status, stderr, error } = spawnSync("sudo", args, { input: profile, env, encoding: "utf8", timeout: TIMEOUT_MS });
  if (status !== 0) {
    throw new Error(`\`sudo apparmor_parser\` failed: ${stderr?.trim() || error?.message || `exit code ${status}`}`);
  }
}
