//! `paraph record` adds a run to the ledger, and `paraph retire` adds the end of a key.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use paraph_verify_cli::signers::read_bundle;
use serde_json::json;

use super::console;
use crate::base::with_hint;
use crate::evidence::{KeyOrigin, Signer, load_public_keys};
use crate::ledger::{Addition, BRANCH, Ledger};
use crate::process::Halt;
use crate::report::terminal::Tone;

/// Add a run to the ledger, on the branch paraph-ledger
#[derive(clap::Args)]
pub struct RecordArgs {
    /// An evidence directory, its zip, or a run's id [default: the newest run]
    run: Option<PathBuf>,
    /// A Sigstore bundle over the receipt, to keep beside it
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    writing: WritingArgs,
}

/// Record that a key signs nothing from now on. What the ledger already holds of it still counts
#[derive(clap::Args)]
pub struct RetireArgs {
    /// The public key to retire, in PEM or OpenSSH form
    #[arg(allow_hyphen_values = true)]
    key: String,
    #[command(flatten)]
    writing: WritingArgs,
}

#[derive(clap::Args)]
struct WritingArgs {
    /// The key that signs the ledger's checkpoint [default: PARAPH_SIGNING_KEY; `record` also takes your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// Also push the ledger to origin. If another writer was first, fetch and try again
    #[arg(long)]
    push: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn record(args: RecordArgs) -> Result<u8> {
    let evidence = super::find_run(args.run.as_deref())?;
    let bundle = args.bundle.as_deref().map(read_bundle).transpose()?;
    let signer = Signer::choose(args.writing.signing_key.as_deref())?;
    if signer.origin == KeyOrigin::OneTime && bundle.is_none() {
        let note = "a one-time key signs the checkpoint, so no audit by key can count this entry; give `--signing-key`";
        console::err_line(Tone::Careful, "note", note);
    }
    let addition = Addition::of_run(&evidence, bundle).with_context(|| format!("cannot record {}", evidence.display()));
    args.writing.write(addition, &signer)
}

pub fn retire(args: RetireArgs) -> Result<u8> {
    let [key] = load_public_keys(&args.key)?[..] else {
        bail!(with_hint("that is more than one key", "give a file with only the key to retire"));
    };
    let signer = Signer::choose(args.writing.signing_key.as_deref())?;
    ensure!(
        signer.origin == KeyOrigin::Provided,
        with_hint(
            "a retirement counts only if a key of the audit signs it, so that key must be named",
            "give the key that follows the retired one with `--signing-key`"
        )
    );
    args.writing.write(Ok(Addition::retiring(key.fingerprint())), &signer)
}

impl WritingArgs {
    /// Exits with 1 if the addition could not be made, or the ledger cannot take it.
    fn write(&self, addition: Result<Addition>, signer: &Signer) -> Result<u8> {
        let ledger = Ledger::of(&super::checkout()?, &Halt::default())?;
        let recorded = addition.and_then(|addition| Ok((ledger.record(&addition, signer, self.push)?, addition.title)));
        let Ok((appended, title)) = recorded.inspect_err(console::error) else { return Ok(1) };
        if let Some(entry) = appended.signer_retired_at {
            let note = format!("entry {entry} retired the key that signed this receipt, so no audit counts it");
            console::err_line(Tone::Careful, "note", &note);
        }
        if let Some(earlier) = appended.earlier_signer.filter(|_| signer.origin != KeyOrigin::OneTime) {
            let note = format!("the checkpoint before was signed by {earlier}, so an audit now needs both public keys");
            console::err_line(Tone::Careful, "note", &note);
        }
        let (number, key) = (appended.number, signer.public_key().fingerprint());
        if self.json {
            console::json(&json!({"entry": number, "new": appended.is_new, "pushed": self.push, "signer": key}))?;
            return Ok(0);
        }
        match appended.is_new {
            true => {
                console::out_line(Tone::Good, "recorded", &format!("{title} as entry {number}, with the key {key}"))
            }
            false => console::out_line(Tone::Plain, "kept", &format!("{title} is already entry {number}")),
        }
        if self.push {
            console::out_line(Tone::Good, "pushed", &format!("{BRANCH} to origin"));
        }
        Ok(0)
    }
}
