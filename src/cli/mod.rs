//! The command line: one file per command, each of which parses, calls and prints.

mod action;
mod completions;
mod console;
mod demo;
mod doctor;
mod init;
mod keygen;
mod plan;
mod progress;
mod prune;
mod replay;
mod run;
mod runs;
mod schema;
mod seal;
mod show;
mod trust;
mod verify;
mod witness;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::engine::LoadedPolicy;
use crate::evidence::Runs;
use crate::git::Checkout;
use crate::process::printer::{self, Printed};
use crate::process::{self, Halted};

/// Bad input or a failed preflight: nothing ran.
const BAD_INPUT: u8 = 2;

/// Runs coding agents in git worktrees, lands only what passes your gates, and signs a receipt
#[derive(Parser)]
#[command(
    name = "paraph",
    version,
    max_term_width = 110,
    after_help = "New here? Try `paraph demo`, then `paraph init` in your project."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::DemoArgs),
    Init(init::InitArgs),
    Doctor(doctor::DoctorArgs),
    Trust(trust::TrustArgs),
    Keygen(keygen::KeygenArgs),
    Plan(plan::PlanArgs),
    Run(run::RunArgs),
    Runs(runs::RunsArgs),
    Show(show::ShowArgs),
    Replay(replay::ReplayArgs),
    Seal(seal::SealArgs),
    Verify(verify::VerifyArgs),
    Witness(witness::WitnessArgs),
    Prune(prune::PruneArgs),
    Action(action::ActionArgs),
    Schema(schema::SchemaArgs),
    Completions(completions::CompletionsArgs),
}

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == process::WARDEN_ARGUMENT) {
        return process::serve_as_warden().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let command = Cli::parse().command;
    process::raise_descriptor_limit();
    // A panic's message waits in the queue like any other, so it cannot block the thread that must seal the run.
    std::panic::set_hook(Box::new(console::panic));
    let code = std::panic::catch_unwind(|| execute(command));
    match (code, printer::finish()) {
        (Ok(code), Printed::Everything) => ExitCode::from(code),
        (Ok(_), Printed::Part) => ExitCode::from(Halted::EXIT_CODE),
        (Err(panic), _) => std::panic::resume_unwind(panic),
    }
}

/// Carries out a command, prints its error if it has one, and returns the exit code.
fn execute(command: Command) -> u8 {
    let outcome = match command {
        Command::Demo(args) => demo::execute(args),
        Command::Init(args) => init::execute(args),
        Command::Doctor(args) => doctor::execute(args),
        Command::Trust(args) => trust::execute(args),
        Command::Keygen(args) => keygen::execute(args),
        Command::Plan(args) => plan::execute(args),
        Command::Run(args) => run::execute(args),
        Command::Runs(args) => runs::execute(args),
        Command::Show(args) => show::execute(args),
        Command::Replay(args) => replay::execute(args),
        Command::Seal(args) => seal::execute(args),
        Command::Verify(args) => verify::execute(args),
        Command::Witness(args) => witness::execute(args),
        Command::Prune(args) => prune::execute(args),
        Command::Action(args) => action::execute(args),
        Command::Schema(args) => schema::execute(args),
        Command::Completions(args) => completions::execute(args),
    };
    outcome.unwrap_or_else(|error| {
        console::error(&error);
        if error.is::<Halted>() { Halted::EXIT_CODE } else { BAD_INPUT }
    })
}

fn checkout() -> Result<Checkout> {
    Checkout::discover(Path::new("."))
}

/// The working file, or the one at `--policy-ref`.
fn policy(checkout: &Checkout, revision: Option<&str>) -> Result<LoadedPolicy> {
    match revision {
        Some(revision) => LoadedPolicy::from_commit(checkout, &checkout.resolve(revision)?),
        None => LoadedPolicy::from_working_file(checkout),
    }
}

/// A path, a unique prefix of a run's id, or else the newest run.
fn find_run(name: Option<&Path>) -> Result<PathBuf> {
    match name {
        Some(path) if path.exists() => Ok(path.to_owned()),
        Some(name) => {
            let checkout = checkout().map_err(|_| anyhow::anyhow!("{} does not exist", name.display()))?;
            Runs::of(&checkout.git_dir).find(Some(&name.to_string_lossy()))
        }
        None => Runs::of(&checkout()?.git_dir).find(None),
    }
}

/// Writes a file, with the directories above it.
fn create_file(path: &Path, content: &[u8]) -> Result<()> {
    let written = path.parent().map(std::fs::create_dir_all).transpose().and_then(|_| std::fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}
