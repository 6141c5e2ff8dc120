//! `paraph verify` turns its flags into demands for the verifier, and prints the answer.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paraph_verify::account::{Account, AccountLine, Mood};
use paraph_verify::timestamp::Authorities;
use paraph_verify::{Demands, RejectionCause, Verdict, Verification};

use super::console;
use super::signers::{SignerArgs, read_bundle};
use crate::evidence::{self, load_public_keys};
use crate::git::is_object_id;
use crate::plan::Digest;
use crate::process::variable;
use crate::report::terminal::{Style, Tone};

/// Check a run's evidence, offline
#[derive(clap::Args)]
pub struct VerifyArgs {
    /// An evidence directory, its zip, receipt.json alone, or a run's id [default: the newest run]
    run: Option<PathBuf>,
    #[command(flatten)]
    signers: SignerArgs,
    /// The Sigstore bundle over the receipt [default: the evidence's path with .sigstore.json added]
    #[arg(long, value_name = "FILE", requires = "identity")]
    bundle: Option<PathBuf>,
    /// Demand that this commit's tree is the one that passed the gates
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Demand that the run took place in this repository
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    /// Demand that the policy file had this SHA-256
    #[arg(long, value_name = "HEX")]
    policy_digest: Option<Digest>,
    /// Demand an RFC 3161 timestamp from the authority with this certificate, or from one that it certified
    #[arg(long, value_name = "PEM")]
    timestamp_cert: Option<PathBuf>,
    /// Demand that the witness with this public key cosigned the seal. Can be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    witness: Vec<String>,
    /// Accept intact evidence although no key pins its signer
    #[arg(long)]
    integrity_only: bool,
    /// Accept authentic evidence of a run that did not pass
    #[arg(long)]
    allow_failed: bool,
    /// Demand that nobody waived a refusal
    #[arg(long)]
    no_waivers: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: VerifyArgs) -> Result<u8> {
    let mut demands = demands_of(&args)?;
    let path = super::find_run(args.run.as_deref())?;
    if demands.identity.is_some() {
        demands.bundle = load_bundle(args.bundle.as_deref(), &path)?;
    }
    let verification = evidence::verify(&path, &demands);
    if args.json {
        console::json(&verification)?;
    } else {
        console::out(&describe(&verification, console::out_style()));
    }
    if verification.cause == Some(RejectionCause::OtherTree) && args.commit.as_deref().is_some_and(is_unknown_here) {
        let note = "no commit here has that id. If it names one, run this in a clone, or give the id of its tree";
        console::err_line(Tone::Careful, "note", note);
    }
    Ok(exit_code(verification.verdict))
}

fn demands_of(args: &VerifyArgs) -> Result<Demands> {
    let gated = args.commit.as_deref().map(tree_of).transpose()?;
    let authorities = args.timestamp_cert.as_deref().map(load_authorities).transpose()?;
    let witnesses = args.witness.iter().map(|key| load_public_keys(key)).collect::<Result<_>>()?;
    let mut demands = args.signers.demands()?;
    demands.gated = gated;
    demands.repository = args.repository.clone();
    demands.policy_digest = args.policy_digest.clone();
    demands.timestamp_authorities = authorities;
    demands.witnesses = witnesses;
    demands.bernstein_audit_key = variable("PARAPH_AUDIT_KEY");
    demands.integrity_only = args.integrity_only;
    demands.no_waivers = args.no_waivers;
    demands.allow_failed = args.allow_failed;
    Ok(demands)
}

/// Reads the bundle that was named, or else the one beside the evidence, if that is there.
fn load_bundle(named: Option<&Path>, evidence: &Path) -> Result<Option<Vec<u8>>> {
    let beside = std::path::absolute(evidence)?.components().as_path().with_added_extension("sigstore.json");
    named.or(beside.exists().then_some(&beside)).map(read_bundle).transpose()
}

fn load_authorities(file: &Path) -> Result<Authorities> {
    let read = || -> Result<_> { Ok(Authorities::parse(&String::from_utf8_lossy(&fs::read(file)?))?) };
    read().with_context(|| format!("cannot use the certificate {}", file.display()))
}

/// Resolves a revision to its tree. A whole id needs no repository, since the receipt names its own commit and tree.
fn tree_of(revision: &str) -> Result<String> {
    match super::checkout().and_then(|checkout| checkout.resolve(revision)) {
        Ok(found) => Ok(found.tree.to_string()),
        Err(_) if is_object_id(revision) => Ok(revision.to_lowercase()),
        Err(error) => Err(error),
    }
}

fn is_unknown_here(revision: &str) -> bool {
    super::checkout().and_then(|checkout| checkout.resolve(revision)).is_err()
}

pub fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Verified => 0,
        Verdict::Unsupported => 2,
        Verdict::Unpinned => 3,
        Verdict::NotPassed => 4,
        // `Rejected` is here, with any verdict that a later verifier adds.
        _ => 1,
    }
}

/// Writes a verification for people: each check, what the evidence says of the run, and the verdict.
pub fn describe(verification: &Verification, style: Style) -> String {
    let write = |line: &AccountLine| style.line(tone_of(line.mood), line.label, &line.text);
    let mut account = Account::of(verification);
    if let Some(advice) = advice(verification) {
        account.verdict.text += &format!("\n{advice}");
    }
    let checks: String = account.checks.iter().map(write).collect();
    let facts: String = account.facts.iter().map(write).collect();
    format!("{checks}\n{facts}{}", write(&account.verdict))
}

fn tone_of(mood: Mood) -> Tone {
    match mood {
        Mood::Good => Tone::Good,
        Mood::Bad => Tone::Bad,
        Mood::Careful => Tone::Careful,
        _ => Tone::Plain,
    }
}

/// Says what to do next on the command line.
fn advice(verification: &Verification) -> Option<&'static str> {
    let failed_check = verification.checks.last().map(|check| check.name);
    match (verification.verdict, verification.cause) {
        (Verdict::Unpinned, _) => {
            Some("Name its signer with --public-key or --identity, or accept that with --integrity-only.")
        }
        (Verdict::NotPassed, _) => Some("--allow-failed accepts that."),
        (_, Some(RejectionCause::OtherTree)) => {
            Some("`paraph run` on that commit runs the gates there, and leaves a receipt for it.")
        }
        (_, Some(RejectionCause::OtherSigner)) if failed_check == Some("identity") => {
            Some("Give this receipt's bundle with --bundle, and the --identity and --issuer that signed it.")
        }
        (_, Some(RejectionCause::OtherSigner)) => {
            Some("If the key has changed, get the other one from its owner, and add it with --public-key.")
        }
        _ => None,
    }
}
