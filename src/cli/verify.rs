//! `paraph verify`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::console;
use crate::evidence::PublicKey;
use crate::evidence::timestamp::Certificates;
use crate::plan::Digest;
use crate::process::variable;
use crate::report::terminal::{Style, Tone};
use crate::report::text::NOTHING_CHECKED;
use crate::verify::{self, Demands, Facts, Format, Report, Verdict};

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
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: VerifyArgs) -> Result<u8> {
    let demands = Demands {
        gated: args.commit.as_deref().map(tree_of).transpose()?,
        repository: args.repository,
        policy_digest: args.policy_digest,
        timestamp_certificates: args.timestamp_cert.as_deref().map(Certificates::load).transpose()?,
        witnesses: args.witness.iter().map(|key| PublicKey::load(key)).collect::<Result<_>>()?,
        audit_key: variable("PARAPH_AUDIT_KEY"),
        integrity_only: args.integrity_only,
        allow_failed: args.allow_failed,
        ..signed_by(&args.public_key)?
    };
    let report = verify::verify(&super::find_run(args.run.as_deref())?, &demands);
    if args.json {
        console::json(&report)?
    } else {
        console::out(&describe(&report, console::out_style()))
    }
    Ok(exit_code(report.verdict))
}

/// Pins the keys given with `--public-key`, or else the user's own.
pub fn signed_by(arguments: &[String]) -> Result<Demands> {
    let keys = arguments.iter().map(|key| PublicKey::load(key)).collect::<Result<Vec<_>>>()?.concat();
    Ok(Demands { own_key: keys.is_empty().then(PublicKey::users_own).flatten(), keys, ..Demands::default() })
}

pub fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Verified => 0,
        Verdict::Rejected => 1,
        Verdict::Unsupported => 2,
        Verdict::Unpinned => 3,
        Verdict::NotPassed => 4,
    }
}

/// A whole id needs no repository: the receipt knows its own commit and tree.
fn tree_of(revision: &str) -> Result<String> {
    let is_whole_id = revision.len() == 40 && revision.chars().all(|digit| digit.is_ascii_hexdigit());
    let resolved =
        super::checkout().and_then(|checkout| checkout.resolve(revision)).map(|found| found.tree.to_string());
    resolved.or_else(|error| if is_whole_id { Ok(revision.to_lowercase()) } else { Err(error) })
}

pub fn describe(report: &Report, style: Style) -> String {
    let check_line = |check: &verify::Check| {
        let (tone, word) = if check.ok { (Tone::Good, "ok") } else { (Tone::Bad, "FAILED") };
        style.line(tone, word, &format!("{}: {}", check.check, check.detail))
    };
    let mut text: String = report.checks.iter().map(check_line).collect();
    text.push('\n');
    text.extend(report.run.iter().flat_map(facts).map(|(word, fact)| style.line(Tone::Plain, word, &fact)));
    let (tone, word, meaning) = match (report.verdict, &report.run) {
        (Verdict::Verified, Some(run)) if run.pinned && run.format != Format::Paraph => (
            Tone::Good,
            "AUTHENTIC",
            "the holder of that key wrote this with Bernstein, apart from what is listed as unsigned.\nIt does not prove that the run passed, or that any gate saw its result.",
        ),
        (Verdict::Verified, Some(run)) if run.pinned => (
            Tone::Good,
            "VERIFIED",
            "the holder of that key vouches that this ran, on this tree, with this result.\nIt does not prove that the code is right, or that no other run took place.",
        ),
        (Verdict::Verified, _) => {
            (Tone::Careful, "INTACT", "nothing was changed after signing, but anyone could have signed it.")
        }
        (Verdict::Unpinned, _) => (
            Tone::Careful,
            "UNPINNED",
            "intact, but anyone could have signed it. Give the signer's key with --public-key,\nor accept that with --integrity-only.",
        ),
        (Verdict::NotPassed, _) => (
            Tone::Careful,
            "NOT PASSED",
            "the evidence is authentic, and says that the run did not pass. --allow-failed accepts that.",
        ),
        (Verdict::Unsupported, _) => (Tone::Bad, "UNSUPPORTED", "this release cannot judge it."),
        (Verdict::Rejected, _) => (Tone::Bad, "REJECTED", "believe nothing that this evidence says."),
    };
    text + &style.line(tone, word, meaning)
}

fn facts(run: &Facts) -> Vec<(&'static str, String)> {
    if run.format != Format::Paraph {
        let id = (!run.run_id.is_empty()).then(|| ("run", run.run_id.clone()));
        return id.into_iter().chain(run.unsigned.iter().map(|gap| ("unsigned", gap.clone()))).collect();
    }
    let stated = |pointer: &str| run.predicate.pointer(pointer).and_then(Value::as_str);
    let text = |pointer: &str| stated(pointer).unwrap_or("none");
    let mut facts =
        vec![("run", format!("{} ({}) {}, started {}", text("/name"), run.run_id, run.status, text("/started")))];
    facts.extend(stated("/identity/repository").map(|repository| ("repository", repository.to_owned())));
    facts.extend(
        stated("/identity/workflow_ref")
            .map(|workflow| ("workflow", format!("{workflow}, run {}", text("/identity/workflow_run")))),
    );
    facts.push(("start", text("/start/commit").to_owned()));
    facts.push((
        "result",
        stated("/result/commit")
            .map_or("nothing landed".to_owned(), |commit| format!("{commit}, tree {}", text("/result/tree"))),
    ));
    facts.push((
        "policy",
        match (stated("/policy/digest"), stated("/policy/commit")) {
            (None, _) => "none; the defaults held".to_owned(),
            (Some(digest), None) => format!("{digest}, a working file"),
            (Some(digest), Some(commit)) => format!("{digest}, at {commit}"),
        },
    ));
    let gates = run.predicate["gates"].as_array().into_iter().flatten();
    let field = |gate: &Value, name: &str| gate[name].as_str().unwrap_or_default().to_owned();
    facts.extend(
        gates.map(|gate| {
            ("gate", format!("{} {}: {}", field(gate, "gate"), field(gate, "status"), field(gate, "proof")))
        }),
    );
    facts.extend((run.predicate["checked"] == false).then(|| ("gates", NOTHING_CHECKED.to_owned())));
    facts.push(("sandbox", text("/isolation/backend").to_owned()));
    facts.extend(
        (stated("/signer/origin") == Some("one-time"))
            .then(|| ("key", "made for this run alone, so it names no signer".to_owned())),
    );
    facts
}
