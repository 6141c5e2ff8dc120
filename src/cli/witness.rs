//! `paraph witness` verifies somebody else's run, and adds a cosignature to its evidence. It does so for a ledger too.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use paraph_verify::{EvidenceFormat, Verdict, VerifiedRun, checkpoint, layout};
use paraph_verify_cli::answer::{describe, exit_code};
use paraph_verify_cli::signers::signed_by;

use super::console;
use crate::base::with_hint;
use crate::evidence::{KeyOrigin, Signer, add_attestation, own_public_key, state_directory, verify};
use crate::ledger::Ledger;
use crate::plan::Digest;
use crate::process::Halt;
use crate::report::terminal::Tone;

/// Verify somebody else's run or ledger, and cosign its seal
#[derive(clap::Args)]
pub struct WitnessArgs {
    /// The run's directory, or its id or a unique prefix of it
    #[arg(required_unless_present = "ledger")]
    run: Option<PathBuf>,
    /// In place of a run, cosign the checkpoint of this repository's ledger
    #[arg(long, conflicts_with = "run")]
    ledger: bool,
    /// Also push the ledger to origin
    #[arg(long, conflicts_with = "run")]
    push: bool,
    /// What this witness is called, such as audit.example.com
    #[arg(long)]
    name: String,
    /// The witness's private key [default: PARAPH_SIGNING_KEY, or your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// The key that must have signed the run, in PEM or OpenSSH form. Can be repeated [default: your own key]
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    public_key: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: WitnessArgs) -> Result<u8> {
    ensure!(checkpoint::is_witness_name(&args.name), "a witness's name cannot be empty, or hold a space or a `+`");
    let evidence = args.run.as_deref().map(|run| super::find_run(Some(run))).transpose()?;
    let witness = Signer::choose(args.signing_key.as_deref())?;
    ensure!(
        witness.origin != KeyOrigin::OneTime,
        with_hint("a witness needs a key of its own", "give `--signing-key`")
    );
    let Some(evidence) = evidence else { return cosign_ledger(&args, &witness) };
    ensure!(
        evidence.is_dir(),
        with_hint("a cosignature is added to a directory", format!("unpack {}", evidence.display()))
    );

    let mut demands = signed_by(&args.public_key, own_public_key())?;
    demands.allow_failed = true;
    let verification = verify(&evidence, &demands);
    let (Verdict::Verified, Some(run)) = (verification.verdict, &verification.run) else {
        console::err(&describe(&verification, console::err_style().colour));
        return Ok(exit_code(verification.verdict));
    };
    let key = witness.public_key().fingerprint();
    ensure!(run.format == EvidenceFormat::Paraph, "only paraph's own evidence has a seal to cosign");
    ensure!(
        key != run.signer,
        with_hint("the run's own signer is no witness", "give another key with `--signing-key`")
    );
    if !agrees_with_record(&key, run).context("cannot keep the witness's record")? {
        console::error(&anyhow::anyhow!("this witness has already cosigned another log for run {}", run.run_id));
        return Ok(1);
    }

    let cosigned = checkpoint::cosign(&run.checkpoint, &args.name, jiff::Timestamp::now().as_second(), &witness);
    let name = layout::cosignature(cosigned.as_bytes());
    let file = add_attestation(&evidence, &name, cosigned.as_bytes())?.display().to_string();
    if args.json {
        console::json(&serde_json::json!({"run_id": run.run_id, "name": args.name, "witness": key, "file": file}))?;
    } else {
        let style = console::out_style();
        console::out(&style.line(Tone::Good, "COSIGNED", &format!("run {} as {}, {key}", run.run_id, args.name)));
        console::out(&style.line(Tone::Plain, "file", &file));
    }
    Ok(0)
}

fn cosign_ledger(args: &WitnessArgs, witness: &Signer) -> Result<u8> {
    let checkout = super::checkout()?;
    let recorders = signed_by(&args.public_key, own_public_key())?.keys;
    let ledger = Ledger::of(&checkout, &Halt::default())?;
    let cosigned = ledger.cosign(&args.name, witness, &recorders, &checkout.address(), args.push);
    let Ok(head) = cosigned.inspect_err(console::error) else { return Ok(1) };
    let (name, key, last) = (&args.name, witness.public_key().fingerprint(), head.entry.number);
    if args.json {
        console::json(&serde_json::json!({"entries": last + 1, "name": name, "witness": key, "pushed": args.push}))?;
        return Ok(0);
    }
    console::out_line(Tone::Good, "COSIGNED", &format!("the ledger up to entry {last} as {name}, {key}"));
    if recorders.is_empty() {
        console::out_line(Tone::Careful, "not checked", "who signed the checkpoint, since there is no --public-key");
    }
    Ok(0)
}

/// Records the first seal that a witness sees of a run, and tells whether this seal is that one. So a signer cannot get
/// two different logs of one run cosigned.
fn agrees_with_record(witness_key: &str, run: &VerifiedRun) -> Result<bool> {
    let seal = checkpoint::body(&run.run_id, &run.log);
    let directory = state_directory()?.join("witnessed");
    let record = directory.join(Digest::of(format!("{witness_key} {}", run.run_id).as_bytes()).as_str());
    fs::create_dir_all(&directory)?;
    let mut new_record = tempfile::NamedTempFile::new_in(directory)?;
    new_record.write_all(seal.as_bytes())?;
    let is_first = new_record.persist_noclobber(&record).is_ok();
    Ok(is_first || fs::read_to_string(&record)? == seal)
}
