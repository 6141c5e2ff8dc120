// Calls the WebAssembly module. The page and the Worker both go through this one function.

/**
 * @typedef {{mood: string, label: string, text: string}} AccountLine
 * @typedef {{time: string, mood: string, text: string}} Moment
 * @typedef {object} Answer The document of `paraph verify --json`, with `account` and `timeline` added.
 * @property {string} verdict
 * @property {string | null} cause
 * @property {{checks: AccountLine[], facts: AccountLine[], verdict: AccountLine}} account
 * @property {{moments: Moment[], left_out: number}} timeline
 * @typedef {object} ModuleExports
 * @property {WebAssembly.Memory} memory
 * @property {(length: number) => number} buffer
 * @property {(optionsLength: number) => number} verify
 */

/**
 * The zip library brings in bindings to JavaScript, which reading a zip never uses. The module gets none that works.
 *
 * @param {WebAssembly.Module} module
 * @returns {WebAssembly.Imports}
 */
function refusedImports(module) {
  /** @type {WebAssembly.Imports} */
  const imports = {};
  for (const wanted of WebAssembly.Module.imports(module)) {
    (imports[wanted.module] ??= {})[wanted.name] = () => {
      throw new Error(`the verifier may not call ${wanted.name}`);
    };
  }
  return imports;
}

/**
 * Verifies a zip or a receipt. Each call has its own instance, so nothing is left over from other evidence.
 *
 * @param {WebAssembly.Module} module
 * @param {Uint8Array} evidence
 * @param {[string, string][]} options The flags of `paraph verify`, each as its name and its value.
 * @returns {Promise<Answer | {error: string}>} The verdict, or why an option cannot be used.
 */
export async function verify(module, evidence, options) {
  const instance = await WebAssembly.instantiate(module, refusedImports(module));
  const exported = /** @type {ModuleExports} */ (instance.exports);
  /** @param {number} length */
  const buffer = (length) => {
    // An address is unsigned, and the memory may move while the buffer grows.
    const address = exported.buffer(length) >>> 0;
    return new Uint8Array(exported.memory.buffer, address, length);
  };

  const encoded = new TextEncoder().encode(JSON.stringify(options));
  const input = buffer(encoded.length + evidence.length);
  input.set(encoded);
  input.set(evidence, encoded.length);
  return JSON.parse(new TextDecoder().decode(buffer(exported.verify(encoded.length))));
}
