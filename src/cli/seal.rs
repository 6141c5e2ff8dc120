//! `paraph seal` closes and signs the evidence of a run that was killed.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::console;
use crate::evidence::Signer;
use crate::report::terminal::{self, Tone};
use crate::seal::seal_late;

/// Close and sign a run that was killed
#[derive(clap::Args)]
pub struct SealArgs {
    /// The run's id, a unique prefix of it, or its directory
    run: PathBuf,
    /// The key that the run was started with [default: PARAPH_SIGNING_KEY, or your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: SealArgs) -> Result<u8> {
    let evidence = super::find_run(Some(&args.run))?;
    let signer = Signer::choose(args.signing_key.as_deref())?;
    let sealed = match seal_late(&evidence, &signer).with_context(|| format!("cannot seal {}", evidence.display())) {
        Ok(sealed) => sealed,
        Err(error) => {
            console::error(&error);
            return Ok(1);
        }
    };
    let style = console::err_style();
    console::err(&terminal::recap(&sealed.state, &sealed.evidence, None, style));
    console::err(&style.line(Tone::Plain, "next", &format!("paraph run --resume {}", sealed.state.run.run_id)));
    if args.json {
        console::json(&crate::report::json::document(&sealed.state, &sealed.evidence))?;
    }
    Ok(0)
}
