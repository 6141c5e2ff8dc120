//! `paraph audit` holds a range of commits against the ledger, and shows the outcome.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paraph_verify::envelope;
use paraph_verify::ledger::LedgerCheckpoint;
use paraph_verify_cli::signers::SignerArgs;

use super::{console, create_file};
use crate::base::with_hint;
use crate::evidence::{KeyOrigin, Signer, load_public_keys, own_public_key};
use crate::ledger::audit::{self, AuditRequest, page, table, vsa};
use crate::ledger::{BRANCH, CHECKPOINT};
use crate::process::Halt;

/// Show that every commit of a range has a receipt in the ledger, offline
#[derive(clap::Args)]
pub struct AuditArgs {
    /// The commits, such as v1.0..main. Only first parents are followed
    #[arg(default_value = "HEAD")]
    range: String,
    #[command(flatten)]
    signers: SignerArgs,
    /// Demand that the ledger extends the checkpoint in this file, which was saved earlier
    #[arg(long, value_name = "CHECKPOINT")]
    since: Option<PathBuf>,
    /// Count only the entries that the witness with this public key has cosigned. Can be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    witness: Vec<String>,
    /// Accept a passed result that was merged onto a base that had moved
    #[arg(long)]
    allow_carried: bool,
    /// Accept a tree that passed under another policy than its parent's
    #[arg(long)]
    allow_other_policy: bool,
    /// Also write the audit as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write a SLSA source VSA for the newest commit of the range
    #[arg(long, value_name = "FILE")]
    vsa: Option<PathBuf>,
    /// Sign the VSA with this key, as a DSSE envelope
    #[arg(long, value_name = "FILE", requires = "vsa")]
    signing_key: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: AuditArgs) -> Result<u8> {
    let mut signers = args.signers.demands(own_public_key())?;
    signers.keys.extend(signers.own_key.take());
    ensure!(
        !signers.keys.is_empty() || signers.identity.is_some(),
        with_hint(
            "nothing says whose receipts to believe",
            "give the signer's key with `--public-key`, or `--identity` and `--issuer`"
        )
    );
    let request = AuditRequest {
        range: args.range,
        signers,
        since: args.since.as_deref().map(load_checkpoint).transpose()?,
        witnesses: args.witness.iter().map(|key| load_public_keys(key)).collect::<Result<_>>()?,
        allow_carried: args.allow_carried,
        allow_other_policy: args.allow_other_policy,
    };
    let vsa_signer = args.signing_key.map(|file| Signer::read(&file, KeyOrigin::Provided)).transpose()?;
    let checkout = super::checkout()?;
    audit::run(&checkout, &request, &Halt::default(), |report| {
        if let Some(file) = &args.html {
            create_file(file, page::render(report).as_bytes())?;
        }
        if let Some(file) = &args.vsa {
            let statement = format!("{:#}\n", vsa::statement(report, &request, &checkout)?).into_bytes();
            create_file(file, &vsa_signer.map(|signer| envelope::sign(&statement, &signer)).unwrap_or(statement))?;
        }
        if args.json {
            console::json(report)?;
        } else {
            console::out(&table::render(report, console::out_style()));
        }
        Ok(u8::from(!report.passed))
    })
}

fn load_checkpoint(file: &Path) -> Result<LedgerCheckpoint> {
    let read = || anyhow::Ok(LedgerCheckpoint::parse(&String::from_utf8_lossy(&fs::read(file)?))?);
    read().with_context(|| {
        let help = format!("give a file that `git show origin/{BRANCH}:{CHECKPOINT}` once wrote");
        with_hint(format!("cannot use the checkpoint {}", file.display()), help)
    })
}
