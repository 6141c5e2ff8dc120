// Usage: node attest.cjs DIRECTORY SUBJECT_DIGEST PREDICATE_TYPE public|private [PREDICATE]
// Signs a digest with the library that actions/attest uses, against a new instance of Sigstore's mock on loopback.
// A public instance has both logs. A private one has a timestamp authority in their place, as GitHub's does.
// It writes attestation.json and root.json into the directory.

const { X509Certificate, createHash, generateKeyPairSync } = require("node:crypto");
const { once } = require("node:events");
const { mkdirSync, writeFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

const { bundleToJSON } = require("@sigstore/bundle");
const mock = require("@sigstore/mock");
const { DSSEBundleBuilder, FulcioSigner, RekorWitness, TSAWitness } = require("@sigstore/sign");

const [directory, digest, predicateType, kind, predicate = "{}"] = process.argv.slice(2);
const isPublic = kind === "public";
const workflow = "acme/shop/.github/workflows/keyless.yml@refs/heads/main";

const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
const sha256 = (bytes) => createHash("sha256").update(bytes);
const base64 = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");

// The mock takes the claims of a token without looking at its signature.
function token() {
  const claims = {
    iss: "https://token.actions.githubusercontent.com",
    aud: "sigstore",
    sub: "repo:acme/shop:ref:refs/heads/main",
    san: `https://github.com/${workflow}`,
    job_workflow_ref: workflow,
    workflow_ref: workflow,
    repository: "acme/shop",
    repository_owner: "acme",
    ref: "refs/heads/main",
    runner_environment: "github-hosted",
  };
  return [{ alg: "none" }, claims, {}].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
}

// The mock logs a request as it came. Rekor itself keeps only hashes of the envelope, so this does that for it.
function asRekorLogsIt(request) {
  const { apiVersion, kind, spec } = JSON.parse(request);
  const envelope = JSON.parse(spec.proposedContent.envelope);
  const hash = (bytes) => ({ algorithm: "sha256", value: sha256(bytes).digest("hex") });
  const certificate = new X509Certificate(Buffer.from(spec.proposedContent.verifiers[0], "base64")).toString();
  const logged = {
    envelopeHash: hash(spec.proposedContent.envelope),
    payloadHash: hash(Buffer.from(envelope.payload, "base64")),
    signatures: [{ signature: envelope.signatures[0].sig, verifier: btoa(certificate) }],
  };
  return JSON.stringify({ apiVersion, kind, spec: logged });
}

function trustedRoot(url, { ca, ctlog, tlog, tsa }) {
  const validFor = { start: "2020-01-01T00:00:00Z" };
  const authority = (...chain) => ({
    subject: { organization: "mock", commonName: "mock" },
    uri: url,
    certChain: { certificates: chain.map((certificate) => ({ rawBytes: base64(certificate) })) },
    validFor,
  });
  const log = ({ publicKey }) => ({
    baseUrl: url,
    hashAlgorithm: "SHA2_256",
    publicKey: { rawBytes: base64(publicKey), keyDetails: "PKIX_ECDSA_P256_SHA_256", validFor },
    logId: { keyId: sha256(publicKey).digest("base64") },
  });
  return {
    mediaType: "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
    certificateAuthorities: [authority(ca.rootCertificate)],
    ...(isPublic
      ? { tlogs: [log(tlog)], ctlogs: [log(ctlog)] }
      : { timestampAuthorities: [authority(tsa.intCertificate, tsa.rootCertificate)] }),
  };
}

async function main() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  // Real authorities stamp whole seconds, and the verifier takes no fraction.
  const now = new Date(new Date().setMilliseconds(0));
  const ctlog = isPublic ? await mock.initializeCTLog(newKeys()) : undefined;
  const ca = await mock.initializeCA(newKeys(), ctlog, now);
  const tlog = await mock.initializeTLog(url, newKeys());
  const tsa = await mock.initializeTSA(newKeys(), now);
  const rekor = mock.rekorHandler(tlog);
  const handlers = [
    mock.fulcioHandler(ca, { subjectClaim: "san" }),
    { path: rekor.path, fn: (request) => rekor.fn(asRekorLogsIt(request)) },
    mock.tsaHandler(tsa),
  ];
  server.on("request", async (request, response) => {
    const answer = await handlers.find(({ path }) => path === request.url).fn(await text(request));
    response.writeHead(answer.statusCode, { "content-type": answer.contentType ?? "text/plain" }).end(answer.response);
  });

  const builder = new DSSEBundleBuilder({
    signer: new FulcioSigner({ fulcioBaseURL: url, identityProvider: { getToken: async () => token() } }),
    witnesses: [isPublic ? new RekorWitness({ rekorBaseURL: url, entryType: "dsse" }) : new TSAWitness({ tsaBaseURL: url })],
  });
  const statement = {
    _type: "https://in-toto.io/Statement/v1",
    subject: [{ name: "receipt.json", digest: Object.fromEntries([digest.split(":")]) }],
    predicateType,
    predicate: JSON.parse(predicate),
  };
  const data = Buffer.from(JSON.stringify(statement));
  const bundle = await builder.create({ type: "application/vnd.in-toto+json", data });

  mkdirSync(directory, { recursive: true });
  writeFileSync(`${directory}/attestation.json`, `${JSON.stringify(bundleToJSON(bundle))}\n`);
  writeFileSync(`${directory}/root.json`, `${JSON.stringify(trustedRoot(url, { ca, ctlog, tlog, tsa }))}\n`);
  server.close();
  server.closeAllConnections();
}

main();
