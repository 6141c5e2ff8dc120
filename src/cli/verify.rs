//! `paraph verify` turns its flags into demands for the verifier, and prints the answer.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paraph_verify::timestamp::Authorities;
use paraph_verify::{Demands, EvidenceFormat, Verdict, Verification, VerifiedRun};

use super::console;
use crate::evidence::{self, load_public_keys, own_public_key};
use crate::git::is_object_id;
use crate::plan::Digest;
use crate::process::variable;
use crate::report::terminal::{Style, Tone};
use crate::report::text::{NO_CHANGE, NOTHING_CHECKED};

/// Check a run's evidence, offline
#[derive(clap::Args)]
pub struct VerifyArgs {
    /// An evidence directory, its zip, receipt.json alone, or a run's id [default: the newest run]
    run: Option<PathBuf>,
    /// The signer's key, in PEM or OpenSSH form. Can be repeated [default: your own key]
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    public_key: Vec<String>,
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
    let demands = demands_of(&args)?;
    let verification = evidence::verify(&super::find_run(args.run.as_deref())?, &demands);
    if args.json {
        console::json(&verification)?;
    } else {
        console::out(&describe(&verification, console::out_style()));
    }
    Ok(exit_code(verification.verdict))
}

fn demands_of(args: &VerifyArgs) -> Result<Demands> {
    let gated = args.commit.as_deref().map(tree_of).transpose()?;
    let authorities = args.timestamp_cert.as_deref().map(load_authorities).transpose()?;
    let witnesses = args.witness.iter().map(|key| load_public_keys(key)).collect::<Result<_>>()?;
    let mut demands = signed_by(&args.public_key)?;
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

/// Pins the keys given with `--public-key`, or else the user's own.
pub fn signed_by(arguments: &[String]) -> Result<Demands> {
    let mut demands = Demands::default();
    for argument in arguments {
        demands.keys.extend(load_public_keys(argument)?);
    }
    if demands.keys.is_empty() {
        demands.own_key = own_public_key();
    }
    Ok(demands)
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
    let mut text = String::new();
    for check in &verification.checks {
        let detail = format!("{}: {}", check.name, check.detail);
        text +=
            &if check.ok { style.line(Tone::Good, "ok", &detail) } else { style.line(Tone::Bad, "FAILED", &detail) };
    }
    text.push('\n');
    match &verification.run {
        Some(run) if run.format == EvidenceFormat::Paraph => text += &describe_run(run, style),
        Some(run) => text += &describe_bernstein_run(run, style),
        None => {}
    }
    text + &describe_verdict(verification, style)
}

fn describe_run(run: &VerifiedRun, style: Style) -> String {
    let mut text = String::new();
    let mut add = |label: &str, value: &str| text += &style.line(Tone::Plain, label, value);
    let claims = &run.claims;
    let name = or_none(&claims.name);
    add("run", &format!("{name} ({}) {}, started {}", run.run_id, run.status, or_none(&claims.started)));
    if let Some(repository) = &claims.repository {
        add("repository", repository);
    }
    if let Some(workflow) = &claims.workflow_ref {
        add("workflow", &format!("{workflow}, run {}", or_none(&claims.workflow_run)));
    }
    let origin = if claims.dirty { ", made of uncommitted files" } else { "" };
    add("start", &format!("{}{origin}", or_none(&claims.start_commit)));
    match &claims.result_commit {
        Some(commit) => add("result", &format!("{commit}, tree {}", or_none(&claims.result_tree))),
        None if run.status.to_string() == "passed" => add("result", NO_CHANGE),
        None => add("result", "nothing landed"),
    }
    match (&claims.policy_digest, &claims.policy_commit) {
        (None, _) => add("policy", "none; the defaults held"),
        (Some(digest), None) => add("policy", &format!("{digest}, a working file")),
        (Some(digest), Some(commit)) => add("policy", &format!("{digest}, at {commit}")),
    }
    for gate in &claims.gates {
        add("gate", &format!("{} {}: {}", gate.name, gate.status, gate.proof));
    }
    if !claims.checked {
        add("gates", NOTHING_CHECKED);
    }
    add("sandbox", or_none(&claims.sandbox));
    if claims.one_time_key {
        add("key", "made for this run alone, so it names no signer");
    }
    text
}

fn or_none(claim: &Option<String>) -> &str {
    claim.as_deref().unwrap_or("none")
}

fn describe_bernstein_run(run: &VerifiedRun, style: Style) -> String {
    let mut text = String::new();
    if !run.run_id.is_empty() {
        text += &style.line(Tone::Plain, "run", &run.run_id);
    }
    for part in &run.unsigned {
        text += &style.line(Tone::Plain, "unsigned", part);
    }
    text
}

fn describe_verdict(verification: &Verification, style: Style) -> String {
    match (verification.verdict, &verification.run) {
        (Verdict::Verified, Some(run)) if run.pinned && run.format != EvidenceFormat::Paraph => style.line(
            Tone::Good,
            "AUTHENTIC",
            "the holder of that key wrote this with Bernstein, apart from what is listed as unsigned.\n\
             It does not prove that the run passed, or that any gate saw its result.",
        ),
        (Verdict::Verified, Some(run)) if run.pinned && !run.claims.checked => style.line(
            Tone::Careful,
            "VERIFIED",
            "the holder of that key vouches that this ran, on this tree, with this result.\n\
             No gate judged that tree, so it proves nothing about the code.",
        ),
        (Verdict::Verified, Some(run)) if run.pinned => style.line(
            Tone::Good,
            "VERIFIED",
            "the holder of that key vouches that this ran, on this tree, with this result.\n\
             It does not prove that the code is right, or that no other run took place.",
        ),
        (Verdict::Verified, _) => {
            style.line(Tone::Careful, "INTACT", "nothing was changed after signing, but anyone could have signed it.")
        }
        (Verdict::Unpinned, _) => style.line(
            Tone::Careful,
            "UNPINNED",
            "intact, but anyone could have signed it. Give the signer's key with --public-key,\n\
             or accept that with --integrity-only.",
        ),
        (Verdict::NotPassed, _) => style.line(
            Tone::Careful,
            "NOT PASSED",
            "the evidence is authentic, and says that the run did not pass. --allow-failed accepts that.",
        ),
        (Verdict::Unsupported, _) => style.line(Tone::Bad, "UNSUPPORTED", "this release cannot judge it."),
        _ => style.line(Tone::Bad, "REJECTED", why_rejected(verification)),
    }
}

/// Tells evidence that is damaged or forged from intact evidence of something other than what was demanded.
fn why_rejected(verification: &Verification) -> &'static str {
    match verification.checks.iter().find(|check| !check.ok).map(|check| check.name) {
        Some("commit") => {
            "the evidence is intact, but it does not vouch for that commit's tree, as after a merge onto a branch\n\
             that has moved. `paraph run` on that commit runs the gates there, and leaves a receipt for it."
        }
        Some("repository") => "the evidence is intact, but it does not say that the run took place in that repository.",
        Some("policy") => "the evidence is intact, but the run did not have that policy.",
        Some("waivers") => "the evidence is intact, but a person waived a rule in this run.",
        _ => "believe nothing that this evidence says.",
    }
}
