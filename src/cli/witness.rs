//! `paraph witness`

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::console;
use super::verify::{describe, exit_code, signed_by};
use crate::base::with_hint;
use crate::evidence::checkpoint::{self, Cosignature};
use crate::evidence::{Attestation, CHECKPOINT, KeyOrigin, Signer, state_directory};
use crate::plan::Digest;
use crate::report::terminal::Tone;
use crate::verify::{Demands, Format, Verdict, verify};

/// Verify somebody else's run, and cosign its seal
#[derive(clap::Args)]
pub struct WitnessArgs {
    /// The run's directory, or its id or a unique prefix of it
    run: PathBuf,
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
    ensure!(Cosignature::is_name(&args.name), "a witness's name cannot be empty, or hold a space or a `+`");
    let (evidence, witness) = (super::find_run(Some(&args.run))?, Signer::choose(args.signing_key.as_deref())?);
    ensure!(
        evidence.is_dir(),
        with_hint("a cosignature is added to a directory", format!("unpack {}", evidence.display()))
    );
    ensure!(
        witness.origin != KeyOrigin::OneTime,
        with_hint("a witness needs a key of its own", "give `--signing-key`")
    );

    let report = verify(&evidence, &Demands { allow_failed: true, ..signed_by(&args.public_key)? });
    let (Verdict::Verified, Some(run)) = (report.verdict, &report.run) else {
        console::err(&describe(&report, console::err_style()));
        return Ok(exit_code(report.verdict));
    };
    let key = witness.public_key().fingerprint();
    ensure!(run.format == Format::Paraph, "only paraph's own evidence has a seal to cosign");
    ensure!(
        key != run.signer,
        with_hint("the run's own signer is no witness", "give another key with `--signing-key`")
    );
    let (note, body) = (fs::read_to_string(evidence.join(CHECKPOINT))?, checkpoint::body(&run.run_id, &run.log));
    ensure!(checkpoint::body_of(&note) == body, "the evidence changed while it was being read");
    if !is_consistent(&format!("{key} {}", run.run_id), &body).context("cannot keep the witness's record")? {
        console::error(&anyhow::anyhow!("this witness has already cosigned another log for run {}", run.run_id));
        return Ok(1);
    }

    let cosigned = Cosignature::add(&note, &args.name, jiff::Timestamp::now(), &witness);
    let file = Attestation::Cosignature.attach(&evidence, cosigned.as_bytes())?.display().to_string();
    if args.json {
        console::json(&serde_json::json!({"run_id": run.run_id, "name": args.name, "witness": key, "file": file}))?;
    } else {
        let style = console::out_style();
        console::out(&style.line(Tone::Good, "COSIGNED", &format!("run {} as {}, {key}", run.run_id, args.name)));
        console::out(&style.line(Tone::Plain, "file", &file));
    }
    Ok(0)
}

/// A witness remembers the first seal that it saw of each run, so the signer cannot get two stories cosigned.
fn is_consistent(subject: &str, body: &str) -> Result<bool> {
    let directory = state_directory()?.join("witnessed");
    let record = directory.join(Digest::of(subject.as_bytes()).as_str());
    fs::create_dir_all(&directory)?;
    let mut first = tempfile::NamedTempFile::new_in(directory)?;
    first.write_all(body.as_bytes())?;
    Ok(first.persist_noclobber(&record).is_ok() || fs::read_to_string(&record)? == body)
}
