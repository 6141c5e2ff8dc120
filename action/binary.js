// Where paraph comes from: the input, else the release that matches the action's ref, else the action's own source.

import { existsSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { run } from "./step.js";

/** @returns {Promise<string>} */
export async function findBinary() {
  if (process.platform === "win32") {
    throw new Error("paraph does not run on Windows\nhelp: use a Linux runner");
  }
  const given = process.env.INPUT_BINARY?.trim();
  if (given) {
    const path = resolve(process.env.GITHUB_WORKSPACE ?? ".", given);
    if (!existsSync(path)) {
      throw new Error(`the input \`binary\` names ${path}, which does not exist`);
    }
    return path;
  }

  const directory = mkdtempSync(join(process.env.RUNNER_TEMP || tmpdir(), "paraph-bin-"));
  const downloaded = join(directory, "paraph");
  // Node decides at its start whether `fetch` uses HTTPS_PROXY, so the download needs a process of its own.
  const env = { ...process.env, NODE_USE_ENV_PROXY: "1", NODE_NO_WARNINGS: "1" };
  if ((await run(process.execPath, [join(import.meta.dirname, "download.js"), downloaded], { env })) !== 0) {
    throw new Error("there is no paraph to run");
  }
  return existsSync(downloaded) ? downloaded : build(directory);
}

/**
 * @param {string} target Where cargo is to work.
 * @returns {Promise<string>}
 */
async function build(target) {
  console.log("No release matches this action's ref, so paraph is built from source. That takes some minutes.");
  // Build scripts are other people's code, and have no use for the job's keys and tokens.
  const isNeeded = /^(PATH|HOME|TMPDIR|CC|CFLAGS|SSL_CERT_\w+|CARGO_\w+|RUST\w+|\w+_proxy)$/i;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => isNeeded.test(name)));
  const args = ["build", "--release", "--locked", "--target-dir", target];
  const help = "help: install a current Rust in an earlier step, or use a released ref, or set the input `binary`";
  const outcome = await run("cargo", args, { cwd: join(import.meta.dirname, ".."), env }).then(
    (code) => (code === 0 ? undefined : `cargo exited with ${code}`),
    (/** @type {Error} */ error) => error.message,
  );
  if (outcome) {
    throw new Error(`paraph could not be built: ${outcome}\n${help}`);
  }
  return join(target, "release", "paraph");
}
