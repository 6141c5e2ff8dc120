// Writes the released binary that matches the action's ref to the path in its argument. If none does, it writes nothing.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { annotate, step } from "./step.js";

/** @type {Record<string, string | undefined>} */
const TARGETS = {
  "linux x64": "x86_64-unknown-linux-musl",
  "linux arm64": "aarch64-unknown-linux-musl",
  "darwin x64": "x86_64-apple-darwin",
  "darwin arm64": "aarch64-apple-darwin",
};
const PAUSES_MS = [500, 2000, 8000];
const TIMEOUT_MS = 300_000;

const server = process.env.GITHUB_SERVER_URL || "https://github.com";
const api = process.env.GITHUB_API_URL || "https://api.github.com";
const token = process.env["INPUT_GITHUB-TOKEN"]?.trim();
const repository = process.env.GITHUB_ACTION_REPOSITORY;
const ref = process.env.GITHUB_ACTION_REF ?? "";
const manifest = readFileSync(join(import.meta.dirname, "..", "Cargo.toml"), "utf8");
const tag = `v${/^version = "(.+)"/m.exec(manifest)?.[1]}`;

/**
 * @param {string} name
 * @returns {Promise<Buffer | undefined>} One file of this version's release, if it can be had.
 */
async function asset(name) {
  return (await get(`${server}/${repository}/releases/download/${tag}/${name}`, {})) ?? privateAsset(name);
}

/**
 * Only the API serves the releases of a private repository, and only to a token that can read it.
 * @param {string} name
 * @returns {Promise<Buffer | undefined>}
 */
async function privateAsset(name) {
  if (!token) {
    return undefined;
  }
  const releases = `${api}/repos/${repository}/releases`;
  const authorization = `Bearer ${token}`;
  const release = await get(`${releases}/tags/${tag}`, { authorization });
  /** @type {{ name: string, id: number }[]} */
  const assets = release ? JSON.parse(release.toString()).assets : [];
  const found = assets.find((listed) => listed.name === name);
  return found && get(`${releases}/assets/${found.id}`, { authorization, accept: "application/octet-stream" });
}

/**
 * @param {string} url
 * @param {Record<string, string>} headers
 * @returns {Promise<Buffer | undefined>}
 */
async function get(url, headers) {
  for (const pause of [0, ...PAUSES_MS]) {
    await sleep(pause);
    try {
      const reply = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (reply.ok) {
        return Buffer.from(await reply.arrayBuffer());
      }
      if (reply.status < 500 && reply.status !== 429) {
        return undefined;
      }
    } catch {
      // A lost connection is tried again like a server's error.
    }
  }
  annotate("warning", `cannot download ${url}`);
  return undefined;
}

/**
 * A branch may be ahead of the release whose version it still carries, so only tags and the release's commit match.
 * @returns {Promise<boolean>}
 */
async function isReleased() {
  if (/^[0-9a-f]{40}$/.test(ref)) {
    return (await asset("COMMIT"))?.toString().trim() === ref;
  }
  return ref === tag || tag.startsWith(`${ref}.`);
}

await step(async () => {
  const target = TARGETS[`${process.platform} ${process.arch}`];
  const name = `paraph-${target}`;
  const binary = target && repository && (await isReleased()) ? await asset(name) : undefined;
  if (!binary) {
    return 0;
  }
  const lines = (await asset("SHA256SUMS"))?.toString().split("\n") ?? [];
  const listed = lines.map((line) => line.trim().split(/\s+\*?/)).find(([, file]) => file === name)?.[0];
  const found = createHash("sha256").update(binary).digest("hex");
  if (found !== listed) {
    throw new Error(`${name} of ${tag} has the checksum ${found}, but SHA256SUMS lists ${listed ?? "none"}; it is not run`);
  }
  writeFileSync(process.argv[2], binary, { mode: 0o755 });
  console.log(`Downloaded paraph ${tag}, sha256 ${found}`);
  return 0;
});
