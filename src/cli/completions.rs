//! `paraph completions` generates a shell's completion script from the definition of the command line.

use anyhow::Result;
use clap::CommandFactory;

use super::{CommandLine, console};

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

pub fn execute(args: CompletionsArgs) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut CommandLine::command(), "paraph", &mut script);
    console::out(&String::from_utf8_lossy(&script));
    Ok(0)
}
