// Usage: node read_report.cjs PAGE WIDTH SCHEME [NODE]
// Opens a run's report.html in Chromium, from file://, and prints what a reviewer finds there as one JSON document.
// With NODE, it also follows the graph's link to that node, the link to a gate's log, and each delivered file's link.

const { execFileSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

/**
 * Runs in the page, and measures it as it is when it has just been opened.
 * @returns {object}
 */
function measureFirstSight() {
  const all = (/** @type {string} */ selector) => [...document.querySelectorAll(selector)];
  const brightness = (/** @type {string} */ colour) =>
    (colour.match(/\d+/g) ?? []).slice(0, 3).reduce((sum, part) => sum + Number(part), 0) / 3;
  const { color, backgroundColor } = getComputedStyle(document.body);
  const error = document.querySelector("#Failures .error");
  return {
    verdict: document.querySelector(".verdict")?.textContent,
    sections: all("h2").map((title) => title.textContent).join(" "),
    errorOnFirstScreen: error && error.getBoundingClientRect().bottom <= innerHeight ? error.textContent : null,
    dark: brightness(backgroundColor) < 128,
    legible: Math.abs(brightness(color) - brightness(backgroundColor)) > 180,
  };
}

/**
 * Runs in the page, unfolds all of it, and measures that.
 * @returns {object}
 */
function measureUnfolded() {
  const all = (/** @type {string} */ selector) => [...document.querySelectorAll(selector)];
  const shown = (/** @type {string} */ selector) => all(selector).filter((item) => item.getClientRects().length > 0);
  for (const fold of all("details")) fold.setAttribute("open", "");
  const links = shown("#Graph a[href^='#node-']");
  const boxes = links.map((link) => link.getBoundingClientRect());
  const overlap = (/** @type {DOMRect} */ a, /** @type {DOMRect} */ b) =>
    a !== b && a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const isNamed = (/** @type {Element} */ link) => {
    const label = link.querySelector("text, b") ?? link;
    return `#node-${label.textContent}` === link.getAttribute("href") && label.getBoundingClientRect().height >= 12;
  };
  const targets = all("a[href^='#']").map((link) => link.getAttribute("href")?.slice(1) ?? "");
  const scrolls = (/** @type {Element} */ box) =>
    box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1;
  return {
    namedInGraph: links.filter(isNamed).length,
    arrows: shown("#Graph path").length,
    overlaps: boxes.some((a) => boxes.some((b) => overlap(a, b))),
    deadLinks: targets.filter((id) => !document.getElementById(id)).length,
    foreign: all("script, img, link, iframe").length + performance.getEntriesByType("resource").length,
    scrollsSideways: document.documentElement.scrollWidth > document.documentElement.clientWidth,
    innerScrollBoxes: shown(".card, pre").filter(scrolls).length,
  };
}

/**
 * Follows the graph's link to a node, and gives the heading that is then at the top of the screen, if it is unfolded.
 * @param {Page} page
 * @param {string} node
 * @returns {Promise<string | null>}
 */
async function followLinkToNode(page, node) {
  await page.locator(`#Graph a[href="#node-${node}"]:visible`).click();
  return page.evaluate(() => {
    const heading = document.querySelector("details[open]:has(> :target) > summary");
    const top = heading?.getBoundingClientRect().top ?? -1;
    return top >= 0 && top < innerHeight / 2 ? (heading?.textContent ?? null) : null;
  });
}

/**
 * Clicks the link of each delivered file, and gives the content of each download by the name that it is saved under.
 * @param {Page} page
 * @returns {Promise<Record<string, string>>}
 */
async function download(page) {
  /** @type {Record<string, string>} */
  const saved = {};
  for (const link of await page.locator("#Answers a[download]").all()) {
    const [file] = await Promise.all([page.waitForEvent("download"), link.click()]);
    saved[file.suggestedFilename()] = readFileSync(await file.path(), "utf8");
  }
  return saved;
}

/**
 * Follows the first link to a gate's log, and gives the text that the browser then shows.
 * @param {Page} page
 * @returns {Promise<string>}
 */
async function readLog(page) {
  await page.locator("#Failures a", { hasText: "log of" }).first().click();
  await page.waitForURL(/\/blobs\//);
  return page.locator("body").innerText();
}

/** @returns {Promise<void>} */
async function main() {
  const [path, width, scheme, node] = process.argv.slice(2);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  try {
    const viewport = { width: Number(width), height: 844 };
    const page = await browser.newPage({ viewport, colorScheme: scheme === "dark" ? "dark" : "light" });
    const url = pathToFileURL(path).href;
    await page.goto(url);
    const seen = { ...(await page.evaluate(measureFirstSight)), ...(await page.evaluate(measureUnfolded)) };
    if (node) {
      await page.goto(url);
      const nodeHeading = await followLinkToNode(page, node);
      Object.assign(seen, { nodeHeading, downloads: await download(page), log: await readLog(page) });
    }
    console.log(JSON.stringify(seen));
  } finally {
    await browser.close();
  }
}

main();
