// Usage: node assemble.js MODULE
// Prints the page as one file, with the WebAssembly module inside it. A page from file:// can load no second file.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

/**
 * @param {string} name
 * @returns {string}
 */
function source(name) {
  return readFileSync(new URL(name, import.meta.url), "utf8");
}

/**
 * Names an inline script or style sheet as a content security policy does.
 *
 * @param {string} text
 * @returns {string}
 */
function hashOf(text) {
  return `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
}

const style = source("page.css");
const script = source("page.js").replace(/^import .* from "\.\/verifier\.js";$/m, () => source("verifier.js"));
const policy = [
  "default-src 'none'",
  `script-src ${hashOf(script)} 'wasm-unsafe-eval'`,
  `style-src ${hashOf(style)}`,
  // The empty icon keeps a browser from asking the server for one.
  "img-src data:",
  "form-action 'none'",
  "base-uri 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

/** @type {Record<string, string>} */
const parts = { policy, style, script, module: readFileSync(process.argv[2], "base64") };
process.stdout.write(source("page.html").replace(/\{(policy|style|script|module)\}/g, (_, name) => parts[name]));
