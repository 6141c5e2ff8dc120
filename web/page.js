// The page: it takes the evidence and the options from the form, and shows the module's answer.

import { verify } from "./verifier.js";

/** @import { AccountLine, Answer } from "./verifier.js" */

/** The evidence is held twice, and a module can address 4 GiB. */
const MAX_GIB = 1;
/** A larger file is not a key. */
const MAX_KEY_BYTES = 64 * 1024;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${id}`);
}

const form = find("form", HTMLFormElement);
const evidenceInput = find("evidence", HTMLInputElement);
const keyInput = find("key-file", HTMLInputElement);
const keyText = find("public-key", HTMLTextAreaElement);
const result = find("result", HTMLElement);

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

/** @returns {Promise<WebAssembly.Module>} */
function loadModule() {
  const decode = () => Uint8Array.from(atob(find("module", HTMLScriptElement).text), (byte) => byte.charCodeAt(0));
  return (compiled ??= WebAssembly.compile(decode()));
}

/**
 * Makes an element. Strings become text, never markup, and lose the characters that could hide or reorder text.
 *
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 * @returns {HTMLElement}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  const visible = (/** @type {string} */ text) => text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

/**
 * @param {AccountLine} line
 * @param {string[]} notes
 * @returns {HTMLElement}
 */
function banner({ mood, label, text }, ...notes) {
  const paragraphs = [text, ...notes].map((paragraph) => element("p", "", paragraph));
  return element("div", `card verdict ${mood}`, element("strong", "", label), ...paragraphs);
}

/**
 * @param {string} title
 * @param {AccountLine[]} lines
 * @returns {HTMLElement[]} A titled list, or nothing if there are no lines.
 */
function section(title, lines) {
  const list = element("dl", "card");
  for (const { mood, label, text } of lines) list.append(element("dt", mood, label), element("dd", "", text));
  return lines.length > 0 ? [element("section", "", element("h2", "", title), list)] : [];
}

/**
 * @param {Answer} answer
 * @returns {HTMLElement[]}
 */
function tell({ verdict, account, timeline }) {
  const notes = [];
  if (verdict === "unpinned") notes.push("Give the signer's public key above.");
  const notMade = new Set(account.checks.filter((line) => line.label === "not made").map((line) => line.text.split(":")[0]));
  if (notMade.size > 0) notes.push(`Not checked: ${[...notMade].join(", ")}.`);

  const moments = timeline.moments.map(({ time, mood, text }) => ({ mood, text, label: time.slice(11, 19) }));
  if (timeline.left_out > 0) moments.push({ mood: "plain", label: "later", text: `${timeline.left_out} more events` });
  return [
    banner(account.verdict, ...notes),
    ...section("Checks", account.checks),
    ...section("What the evidence says", account.facts),
    ...section("What happened, in UTC by the signer's clock", moments),
  ];
}

/**
 * @param {string} reason
 * @returns {HTMLElement[]}
 */
function noVerdict(reason) {
  return [banner({ mood: "bad", label: "NO VERDICT", text: reason })];
}

/** @returns {Promise<HTMLElement[]>} */
async function judge() {
  const file = evidenceInput.files?.[0];
  if (!file) return [];
  if (file.size > MAX_GIB * 2 ** 30) {
    return noVerdict(`this page takes at most ${MAX_GIB} GiB. Give it receipt.json alone, or use \`paraph verify\`.`);
  }
  /** @type {[string, string][]} */
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  const options = fields.filter(([, value]) => value.trim() !== "");
  const evidence = await file.arrayBuffer().catch(() => undefined);
  if (!evidence) return noVerdict(`cannot read ${file.name}. If it is a folder, give a zip of it, or its receipt.json.`);
  const answer = await verify(await loadModule(), new Uint8Array(evidence), options);
  return "error" in answer ? noVerdict(answer.error) : tell(answer);
}

let newestRequest = 0;

/**
 * Takes the old verdict away at once, so that it is never seen beside other input, and then shows the new one.
 *
 * @param {() => Promise<void>} [takeInput] Fills in the form first.
 * @returns {Promise<void>}
 */
async function update(takeInput = async () => {}) {
  const request = ++newestRequest;
  result.replaceChildren();
  const shown = await takeInput()
    .then(judge)
    .catch((error) => noVerdict(`${error instanceof Error ? error.message : error}`));
  if (request === newestRequest) result.replaceChildren(...shown);
}

/**
 * @param {File} file
 * @returns {Promise<string>} The text of a file that is small enough to be a key, or else an empty string.
 */
async function smallText(file) {
  return file.size <= MAX_KEY_BYTES ? file.text().catch(() => "") : "";
}

/** @returns {Promise<void>} */
async function takeKeyFiles() {
  const texts = await Promise.all([...(keyInput.files ?? [])].map(smallText));
  keyText.value = texts.join("\n");
  if (texts.includes("")) throw new Error("that file is not a public key.");
}

/**
 * Tells keys from evidence by their content, so that they can be dropped together, and anywhere.
 *
 * @param {File[]} files
 * @returns {Promise<void>}
 */
async function takeDropped(files) {
  const [keys, evidence] = [new DataTransfer(), new DataTransfer()];
  for (const file of files) {
    const text = await smallText(file);
    // A zip that is not compressed can hold the text of a key.
    const isKey = !text.startsWith("PK") && /^\s*-----BEGIN |(^|\s)ssh-ed25519 /m.test(text);
    (isKey ? keys : evidence).items.add(file);
  }
  if (evidence.files.length > 1) throw new Error("drop one zip or receipt at a time, with or without keys.");
  if (evidence.files.length > 0) evidenceInput.files = evidence.files;
  if (keys.files.length > 0) {
    keyInput.files = keys.files;
    await takeKeyFiles();
  }
}

form.addEventListener("input", (event) => update(event.target === keyInput ? takeKeyFiles : undefined));
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  const files = [...(event.dataTransfer?.files ?? [])];
  if (files.length === 0) return;
  event.preventDefault();
  update(() => takeDropped(files));
});
