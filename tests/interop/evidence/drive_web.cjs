// Usage: node drive_web.cjs DIRECTORY WORKERD
// Keeps the built page open in Chromium, from file://, and the built Worker running in workerd.
// Each line of input is a request in JSON, and gets one line of JSON in answer. It ends when its input does.

const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtempSync, readFileSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { basename, join } = require("node:path");
const { createInterface } = require("node:readline");
const { pathToFileURL } = require("node:url");

const { chromium } = require("playwright-core");

const [built, workerd] = process.argv.slice(2);
const pageUrl = pathToFileURL(join(built, "paraph-verify.html")).href;
const scratch = mkdtempSync(join(tmpdir(), "web-"));

async function startWorker() {
  execFileSync("tar", ["-xzf", join(built, "paraph-verify-worker.tar.gz"), "-C", scratch]);
  const setting = (name) => readFileSync(join(scratch, "wrangler.toml"), "utf8").match(`${name} = "(.*)"`)[1];
  const modules = [[setting("main"), "esModule"], ["verifier.js", "esModule"], ["verifier.wasm", "wasm"]];
  const listed = modules.map(([name, kind]) => `(name = "${name}", ${kind} = embed "${name}")`);
  writeFileSync(
    join(scratch, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
     const verifier :Workerd.Worker = (modules = [${listed}], compatibilityDate = "${setting("compatibility_date")}");
     const config :Workerd.Config = (
       sockets = [(name = "web", address = "127.0.0.1:0", service = "verifier")],
       services = [(name = "verifier", worker = .verifier)]);`,
  );
  const stdio = ["ignore", "ignore", "inherit", "pipe"];
  const child = spawn(workerd, ["serve", "--control-fd=3", "config.capnp"], { cwd: scratch, stdio });
  const [listening] = await Promise.race([
    once(createInterface(child.stdio[3]), "line"),
    once(child, "exit").then(() => Promise.reject(new Error("workerd has ended"))),
  ]);
  return { child, url: `http://127.0.0.1:${JSON.parse(listening).port}/` };
}

async function askWorker(url, { evidence, options, method = "POST" }) {
  const body = method === "POST" ? readFileSync(evidence) : undefined;
  const response = await fetch(`${url}?${new URLSearchParams(options)}`, { method, body });
  return { status: response.status, answer: await response.json() };
}

async function openPage(browser, settings) {
  const page = await browser.newPage(settings);
  const trouble = [];
  page.on("request", (request) => request.url() === pageUrl || trouble.push(`a request for ${request.url()}`));
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("console", (message) => trouble.push(message.text()));
  await page.goto(pageUrl);
  return { page, trouble };
}

// Fills in the form, drops the files on the page, and reads what it shows then.
function dropAndRead(page, files, options) {
  const contents = files.map((file) => [basename(file), readFileSync(file, "base64")]);
  const inPage = async ([contents, options]) => {
    const { form, result } = Object.fromEntries(["form", "result"].map((id) => [id, document.getElementById(id)]));
    form.reset();
    for (const [name, value] of options) {
      const field = form.elements[name];
      if (field.type === "checkbox") field.checked = true;
      else field.value += `${value}\n`;
    }
    const dataTransfer = new DataTransfer();
    for (const [name, base64] of contents) dataTransfer.items.add(new File([Uint8Array.fromBase64(base64)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    await new Promise((shown) => new MutationObserver(shown).observe(result, { childList: true }));
    const texts = (selector) => [...result.querySelectorAll(selector)].map((element) => element.textContent);
    return { label: texts("strong")[0], meaning: texts(".verdict p")[0], checks: texts("section:first-of-type dd") };
  };
  return page.evaluate(inPage, [contents, options]);
}

// Uses the page as a person does, on a screen of some size, and measures it.
async function visit(browser, { evidence, key, width, height, dark, screenshot }) {
  const settings = { viewport: { width, height }, isMobile: width < 600, colorScheme: dark ? "dark" : "light" };
  const { page, trouble } = await openPage(browser, settings);
  const label = () => page.locator(".verdict strong").innerText();
  const labels = [];
  await page.getByLabel("Evidence a zip").setInputFiles(evidence);
  labels.push(await label());
  await page.getByLabel("Public key from its owner").fill("not a key");
  labels.push(await label());
  await page.getByLabel("Read the public key from a file").setInputFiles(key);
  labels.push(await label());
  await page.screenshot({ path: screenshot, fullPage: true });
  const text = await page.locator("#result").innerText();
  await page.getByText("More options").click();
  await page.getByLabel("The tree that must have passed").fill("f".repeat(40));
  labels.push(await label());
  const measured = await page.evaluate(() => ({
    markup: document.querySelectorAll("#result img").length,
    width: document.documentElement.scrollWidth,
  }));
  const seen = { labels, text, ...measured, trouble: [...trouble] };
  await page.close();
  return seen;
}

// Has the page try to reach the Worker's server, and tells which directive of its policy stopped that.
async function tryToConnect(browser, url) {
  const { page } = await openPage(browser);
  const inPage = (url) =>
    new Promise((resolve) => {
      document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
      fetch(url, { mode: "no-cors" }).then(() => resolve("nothing"), () => {});
    });
  const stoppedBy = await page.evaluate(inPage, url);
  await page.close();
  return stoppedBy;
}

async function main() {
  const worker = await startWorker();
  process.on("exit", () => {
    worker.child.kill("SIGKILL");
    rmSync(scratch, { recursive: true });
  });
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  const { page, trouble } = await openPage(browser);
  // This page is only read, more than a thousand times, and painting it would cost more than verifying does.
  await page.evaluate(() => (document.body.hidden = true));
  const requests = {
    worker: (request) => askWorker(worker.url, request),
    drop: async ({ files, options }) => ({ ...(await dropAndRead(page, files, options)), trouble }),
    visit: (request) => visit(browser, request),
    connect: () => tryToConnect(browser, worker.url),
  };
  for await (const line of createInterface(process.stdin)) {
    const [name, request] = JSON.parse(line);
    console.log(JSON.stringify(await requests[name](request)));
  }
  await browser.close();
  process.exit();
}

main();
