// What the shim's entry points share: running a program, and failing the step.

import { spawn } from "node:child_process";
import { constants } from "node:os";

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Runs a program to its end. The runner signals only this process, so each signal is passed on.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnOptions} [options]
 * @returns {Promise<number>} Its exit code, as a shell would give it.
 */
export function run(program, args, options = {}) {
  const child = spawn(program, args, { stdio: ["ignore", "inherit", "inherit"], ...options });
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => child.kill(signal);
  SIGNALS.forEach((signal) => process.on(signal, forward));
  /** @type {Promise<number>} */
  const ended = new Promise((resolve, reject) => {
    child.on("error", (error) => reject(new Error(`cannot run ${program}: ${error.message}`)));
    child.on("exit", (code, signal) => resolve(signal ? 128 + constants.signals[signal] : (code ?? 1)));
  });
  return ended.finally(() => SIGNALS.forEach((signal) => process.off(signal, forward)));
}

/**
 * @param {"error" | "warning" | "notice"} level
 * @param {unknown} trouble
 * @returns {void}
 */
export function annotate(level, trouble) {
  const text = trouble instanceof Error ? trouble.message : String(trouble);
  console.log(`::${level}::${text.replaceAll("%", "%25").replaceAll("\r", "%0D").replaceAll("\n", "%0A")}`);
}

/**
 * Ends with the work's exit code, or with 2 if it throws: then nothing has run.
 * @param {() => Promise<number>} work
 * @returns {Promise<void>}
 */
export async function step(work) {
  process.exitCode = await work().catch((/** @type {unknown} */ error) => {
    annotate("error", error);
    return 2;
  });
}
