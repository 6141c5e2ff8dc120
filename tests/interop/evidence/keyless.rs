//! Sigstore bundles, signed against Sigstore's own mock, before paraph, `gh` and cosign.

use serde_json::{Value, json};

use super::*;
use crate::support::BINARY;
use crate::support::evidence::sha256;

/// What `attest.cjs` signs as.
pub const IDENTITY: &str = "https://github.com/acme/shop/.github/workflows/keyless.yml@refs/heads/main";
pub const ISSUER: &str = "https://token.actions.githubusercontent.com";
const RECEIPT_TYPE: &str = "urn:paraph:receipt:v1";

/// The shell words that start `attest.cjs`.
pub fn attest_command() -> String {
    let [modules, node, script] = [tool("sigstore/node_modules"), tool("conda/bin/node"), script("attest.cjs")];
    format!("NODE_PATH='{}' '{}' '{}'", modules.display(), node.display(), script.display())
}

/// What somebody gives to `paraph verify`.
#[derive(Clone)]
struct Claim<'a> {
    evidence: &'a Path,
    identity: &'a str,
    issuer: &'a str,
    bundle: PathBuf,
    root: PathBuf,
}

/// Signs a run's receipt in a new instance, whose files are in the directory `name`.
fn attest<'a>(project: &Project, run: &'a Run, name: &str, predicate_type: &str, kind: &str) -> Claim<'a> {
    let digest = sha256(fs::read(run.evidence.join("receipt.json")).unwrap());
    shell(project, &format!("{} {name} sha256:{digest} {predicate_type} {kind}", attest_command()));
    let [bundle, root] = ["attestation.json", "root.json"].map(|file| project.root.join(name).join(file));
    Claim { evidence: &run.evidence, identity: IDENTITY, issuer: ISSUER, bundle, root }
}

impl Claim<'_> {
    fn verify(&self, project: &Project, flags: &[&str]) -> Output {
        let signer = ["--identity", self.identity, "--issuer", self.issuer];
        let files = ["--bundle", text(&self.bundle), "--trusted-root", text(&self.root)];
        project.paraph(&[&["verify", text(self.evidence)][..], &signer, &files, flags].concat())
    }

    #[track_caller]
    fn is_refused(&self, project: &Project, why: &str) {
        assert_eq!(self.verify(project, &["--json"]).exits(1).says(why).json()["cause"], "other-signer");
    }
}

#[test]
fn gh_cosign_and_paraph_accept_the_same_bundle_for_its_receipt_only() {
    let (project, run) = passed_run();
    let other = project.run(&[], &[], 0);
    let claim = attest(&project, &run, "public", RECEIPT_TYPE, "public");
    let (bundle, root) = (text(&claim.bundle), text(&claim.root));
    let others_say = |run: &Run, code| {
        let receipt = run.evidence.join("receipt.json");
        let mut gh = project.command(tool("gh/bin/gh"));
        gh.args(["attestation", "verify", "--bundle", bundle, "--custom-trusted-root", root, "--repo", "acme/shop"]);
        Output::of(gh.args(["--cert-identity", IDENTITY, "--predicate-type", RECEIPT_TYPE]).arg(&receipt)).exits(code);
        let mut cosign = project.command(tool("conda/bin/cosign"));
        cosign.args(["verify-blob-attestation", "--bundle", bundle, "--trusted-root", root, "--type", RECEIPT_TYPE]);
        cosign.args(["--certificate-identity", IDENTITY, "--certificate-oidc-issuer", ISSUER]);
        Output::of(cosign.arg(&receipt)).exits(code);
    };

    others_say(&run, 0);
    claim.verify(&project, &[]).exits(0).says("VERIFIED that identity vouches");
    let verified = claim.verify(&project, &["--json"]).json();
    assert_eq!((&verified["run"]["attested_by"], &verified["run"]["pinned"]), (&json!(IDENTITY), &json!(true)));

    others_say(&other, 1);
    Claim { evidence: &other.evidence, ..claim }.is_refused(&project, "the bundle is for another receipt");
}

#[test]
fn an_audit_by_identity_counts_the_receipts_that_have_its_bundle_and_says_what_it_did_not_check() {
    let (project, run) = passed_run();
    let claim = attest(&project, &run, "public", RECEIPT_TYPE, "public");
    project.git(&["merge", "-q", run.summary["result"]["commit"].as_str().unwrap()]);
    let record = |run: &Run, flags: &[&str]| {
        Output::of(project.command(BINARY).env("CI", "true").args(["record", run.path()]).args(flags)).exits(0)
    };
    let audit = |identity: &str| {
        let signer = ["--identity", identity, "--issuer", ISSUER, "--trusted-root", text(&claim.root)];
        project.paraph(&[&["audit", "HEAD^!", "--json"][..], &signer].concat())
    };

    record(&run, &[]).says("a one-time key signs the checkpoint");
    assert_eq!(audit(IDENTITY).exits(1).says("it has no Sigstore bundle").statuses(), "missing");
    record(&run, &["--bundle", text(&claim.bundle)]).says("as entry 1");
    let audited = audit(IDENTITY).exits(0).says("no key pins the checkpoint").json();
    assert_eq!((&audited["ledger"]["pinned"], &audited["ledger"]["uncounted"]), (&json!(false), &json!([])));
    audit(&IDENTITY.replace("heads/main", "pull/7/merge")).exits(1).says("not by");

    project.commit(&[("by-hand.txt", "x\n")]);
    record(&project.run(&[], &[], 0), &["--bundle", text(&claim.bundle)]);
    assert_eq!(audit(IDENTITY).exits(1).says("the bundle is for another receipt").statuses(), "missing");
}

#[test]
fn another_identity_issuer_root_or_type_is_refused() {
    let (project, run) = passed_run();
    let claim = attest(&project, &run, "public", RECEIPT_TYPE, "public");
    let provenance = attest(&project, &run, "other", "https://slsa.dev/provenance/v1", "public");

    for identity in [&IDENTITY.replace("heads/main", "pull/7/merge"), IDENTITY.trim_end_matches("main")] {
        Claim { identity, ..claim.clone() }.is_refused(&project, &format!("signed by {IDENTITY}, not by {identity}"));
    }
    Claim { issuer: "https://issuer.example.com", ..claim.clone() }.is_refused(&project, "not from https://issuer");
    Claim { root: provenance.root.clone(), ..claim.clone() }.is_refused(&project, "under the trusted root");
    provenance.is_refused(&project, "not urn:paraph:receipt:v1");
    let built_in = ["verify", run.path(), "--identity", IDENTITY, "--issuer", ISSUER, "--bundle", text(&claim.bundle)];
    project.paraph(&built_in).exits(1).says("under the trusted root");

    // An instance that has a log is never believed without its entry.
    let original: Value = serde_json::from_slice(&fs::read(&claim.bundle).unwrap()).unwrap();
    let edits = [("/verificationMaterial/tlogEntries", json!([])), ("/dsseEnvelope/signatures/0/sig", json!("AAAA"))];
    for (pointer, value) in edits {
        let mut bundle = original.clone();
        *bundle.pointer_mut(pointer).unwrap() = value;
        let bundle = project.write("../edited.json", bundle.to_string());
        Claim { bundle, ..claim.clone() }.is_refused(&project, "under the trusted root");
    }

    // The bundle only names the signer. Every other check and demand still holds.
    project.paraph(&["keygen", "../other.pem"]).exits(0);
    claim.verify(&project, &["--public-key", text(&project.public_key)]).exits(0);
    claim.verify(&project, &["--public-key", "../other.pub.pem"]).exits(1).says("a key that you did not give");
    claim.verify(&project, &["--commit", "HEAD"]).exits(1).says("authentic, but about another tree");
    fs::write(run.evidence.join("junit.xml"), "").unwrap();
    claim.verify(&project, &[]).exits(1).says("junit.xml has been changed");
}

#[test]
fn an_instance_without_logs_needs_its_timestamp_and_files_may_hold_several_documents() {
    let (project, run) = passed_run();
    let private = attest(&project, &run, "private", RECEIPT_TYPE, "private");
    let public = attest(&project, &run, "public", RECEIPT_TYPE, "public");
    private.verify(&project, &[]).exits(0);

    let mut bundle: Value = serde_json::from_slice(&fs::read(&private.bundle).unwrap()).unwrap();
    bundle["verificationMaterial"]["timestampVerificationData"] = json!({});
    let bundle = project.write("../edited.json", bundle.to_string());
    Claim { bundle, ..private.clone() }.is_refused(&project, "timestamp");

    let joined = |name: &str, files: [&Path; 2]| {
        let lines = files.map(|file| fs::read_to_string(file).unwrap().replace('\n', "\r\n"));
        project.write(name, format!("\u{feff}{}", lines.concat()))
    };
    let root = joined("../roots.jsonl", [&public.root, &private.root]);
    for claim in [&public, &private] {
        Claim { root: root.clone(), ..claim.clone() }.verify(&project, &[]).exits(0);
    }
    joined("../evidence-1.sigstore.json", [&public.bundle, &private.bundle]);
    let signer = ["--identity", IDENTITY, "--issuer", ISSUER, "--trusted-root", text(&private.root)];
    project.paraph(&[&["verify", &format!("{}/", run.path())][..], &signer].concat()).exits(0);
}
