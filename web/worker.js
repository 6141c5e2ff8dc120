// A Cloudflare Worker. POST a zip or a receipt, with the flags of `paraph verify` as the query.

import module from "./verifier.wasm";
import { verify } from "./verifier.js";

/** A Worker has 128 MB of memory, in which the evidence is held twice and then parsed. */
const MAX_MIB = 16;

/**
 * @param {number} status
 * @param {string} error
 * @param {Record<string, string>} [headers]
 * @returns {Response}
 */
function refuse(status, error, headers) {
  return Response.json({ error }, { status, headers });
}

/**
 * Reads a request's body, whether or not it declares a length.
 *
 * @param {Request} request
 * @returns {Promise<Uint8Array | undefined>} Nothing, as soon as the body is too large.
 */
async function readBody(request) {
  const parts = [];
  let length = 0;
  for await (const part of request.body ?? []) {
    length += part.length;
    if (length > MAX_MIB * 2 ** 20) return undefined;
    parts.push(part);
  }
  return new Uint8Array(await new Blob(parts).arrayBuffer());
}

export default {
  /**
   * @param {Request} request
   * @returns {Promise<Response>}
   */
  async fetch(request) {
    if (request.method !== "POST") {
      return refuse(405, "POST a zip of the evidence or receipt.json, with ?public-key=KEY", { allow: "POST" });
    }
    const evidence = await readBody(request);
    if (!evidence) {
      return refuse(413, `the evidence is larger than ${MAX_MIB} MiB; send receipt.json alone, or use \`paraph verify\``);
    }
    const answer = await verify(module, evidence, [...new URL(request.url).searchParams]);
    if ("error" in answer) return refuse(400, answer.error);
    // Only one verdict is a success, so a caller that looks at nothing but the status is still safe.
    return Response.json(answer, { status: answer.verdict === "verified" ? 200 : 422 });
  },
};
