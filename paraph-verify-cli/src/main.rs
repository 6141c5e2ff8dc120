//! The program `paraph-verify` is `paraph verify` for a machine with no repository and no key of its own.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use paraph_verify::RejectionCause;
use paraph_verify::account::Mood;
use paraph_verify_cli::answer::{describe, exit_code};
use paraph_verify_cli::flags::{VerifyArgs, is_object_id};
use paraph_verify_cli::hint::with_hint;
use paraph_verify_cli::terminal::{error_text, has_colour, json_text, line};

const BAD_INPUT: u8 = 2;

/// Check the evidence of a run of paraph, offline
#[derive(Parser)]
#[command(
    name = "paraph-verify",
    version,
    max_term_width = 110,
    mut_arg("run", |run| run.required(true).help("An evidence directory, its zip, or receipt.json alone")),
    mut_arg("public_key", |key| key.help("The signer's key, in PEM or OpenSSH form. Can be repeated")),
    mut_arg("commit", |commit| {
        commit.value_name("ID").help("Demand that the commit or tree with this whole id passed the gates")
    })
)]
struct ProgramArgs {
    #[command(flatten)]
    args: VerifyArgs,
}

fn main() -> ExitCode {
    ExitCode::from(execute(&ProgramArgs::parse().args).unwrap_or_else(|error| {
        print_to_stderr(&error_text(has_colour(&io::stderr()), &error));
        BAD_INPUT
    }))
}

fn execute(args: &VerifyArgs) -> Result<u8> {
    let demands = args.demands(args.commit.as_deref().map(whole_id).transpose()?, None)?;
    let path = args.run.as_deref().context("no evidence was named")?;
    ensure!(path.exists(), "{} does not exist", path.display());
    let verification = args.verify(path, demands)?;
    print(&if args.json { json_text(&verification)? } else { describe(&verification, has_colour(&io::stdout())) })?;
    if verification.cause == Some(RejectionCause::OtherTree) {
        let note = "this program reads no repository. If that id names a commit, give the id of its tree";
        print_to_stderr(&line(has_colour(&io::stderr()), Mood::Careful, "note", note));
    }
    Ok(exit_code(verification.verdict))
}

fn whole_id(revision: &str) -> Result<String> {
    ensure!(
        is_object_id(revision),
        with_hint(
            format!("--commit {revision} is not a whole id, and this program reads no repository"),
            format!("give what `git rev-parse \"{revision}^{{tree}}\"` prints in a clone")
        )
    );
    Ok(revision.to_lowercase())
}

/// Prints on stdout. A reader that has left, as `head` does, is no error, so the exit code still gives the verdict.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(()),
    }
}

fn print_to_stderr(text: &str) {
    // If this fails, there is nowhere left to say so.
    let _ = io::stderr().write_all(text.as_bytes());
}
