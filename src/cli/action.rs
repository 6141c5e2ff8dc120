//! `paraph action` is the entry point of the GitHub Action and of its post step.

use crate::github;
use crate::process::Halt;

/// What the GitHub Action runs; it reads GitHub's environment and the INPUT_* variables
#[derive(clap::Args)]
pub struct ActionArgs {
    /// Seal and upload a run that was cut short, and close its checks
    #[arg(long)]
    post: bool,
}

pub fn execute(args: ActionArgs) -> anyhow::Result<u8> {
    if args.post {
        github::post()?;
        return Ok(0);
    }
    Ok(github::main(&Halt::on_signals()))
}
