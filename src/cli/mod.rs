//! The command line. Each command has a module, which takes its flags, calls the other folders, and prints.

mod action;
mod audit;
mod completions;
mod console;
mod demo;
mod doctor;
mod init;
mod keygen;
mod next_commands;
mod plan;
mod progress;
mod prune;
mod record;
mod replay;
mod repository;
mod run;
mod runs;
mod schema;
mod seal;
mod shell;
mod show;
mod trust;
mod verify;
mod witness;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::evidence::Runs;
use crate::git::{self, Checkout};
use crate::process::printer::{self, Printed};
use crate::process::{self, Halted};

/// The exit code for bad input or a failed preflight, which means that nothing ran.
const BAD_INPUT: u8 = 2;

/// Runs coding agents in git worktrees, lands only what passes your gates, and signs a receipt
#[derive(Parser)]
#[command(
    name = "paraph",
    version,
    max_term_width = 110,
    after_help = "New here? Try `paraph demo`, then `paraph init` in your project."
)]
struct CommandLine {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    Demo(demo::DemoArgs),
    Init(init::InitArgs),
    Doctor(doctor::DoctorArgs),
    Trust(trust::TrustArgs),
    Keygen(keygen::KeygenArgs),
    Plan(plan::PlanArgs),
    Run(run::RunArgs),
    Runs(runs::RunsArgs),
    Show(show::ShowArgs),
    Shell(shell::ShellArgs),
    Replay(replay::ReplayArgs),
    Seal(seal::SealArgs),
    Verify(verify::VerifyArgs),
    Witness(witness::WitnessArgs),
    Record(record::RecordArgs),
    Audit(audit::AuditArgs),
    Retire(record::RetireArgs),
    Prune(prune::PruneArgs),
    Action(action::ActionArgs),
    Schema(schema::SchemaArgs),
    Completions(completions::CompletionsArgs),
}

pub fn main() -> ExitCode {
    let argument = |position| std::env::args_os().nth(position).unwrap_or_default();
    if argument(1) == process::WARDEN_ARGUMENT {
        return process::serve_as_warden().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if argument(1) == git::REMOVER_ARGUMENT {
        git::serve_as_remover(Path::new(&argument(2)));
        return ExitCode::SUCCESS;
    }
    let command = CommandLine::parse().command;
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
fn execute(command: CliCommand) -> u8 {
    let outcome = match command {
        CliCommand::Demo(args) => demo::execute(args),
        CliCommand::Init(args) => init::execute(args),
        CliCommand::Doctor(args) => doctor::execute(args),
        CliCommand::Trust(args) => trust::execute(args),
        CliCommand::Keygen(args) => keygen::execute(args),
        CliCommand::Plan(args) => plan::execute(args),
        CliCommand::Run(args) => run::execute(args),
        CliCommand::Runs(args) => runs::execute(args),
        CliCommand::Show(args) => show::execute(args),
        CliCommand::Shell(args) => shell::execute(args),
        CliCommand::Replay(args) => replay::execute(args),
        CliCommand::Seal(args) => seal::execute(args),
        CliCommand::Verify(args) => verify::execute(args),
        CliCommand::Witness(args) => witness::execute(args),
        CliCommand::Record(args) => record::record(args),
        CliCommand::Audit(args) => audit::execute(args),
        CliCommand::Retire(args) => record::retire(args),
        CliCommand::Prune(args) => prune::execute(args),
        CliCommand::Action(args) => action::execute(args),
        CliCommand::Schema(args) => schema::execute(args),
        CliCommand::Completions(args) => completions::execute(args),
    };
    outcome.unwrap_or_else(|error| {
        console::error(&error);
        if error.is::<Halted>() { Halted::EXIT_CODE } else { BAD_INPUT }
    })
}

/// Finds the repository and the project that the current directory is in.
fn checkout() -> Result<Checkout> {
    Checkout::discover(Path::new("."))
}

/// Finds a run's evidence by its path or by a unique prefix of its id. With no name, it finds the newest run.
fn find_run(name: Option<&Path>) -> Result<PathBuf> {
    match name {
        Some(path) if path.exists() => Ok(path.to_owned()),
        Some(name) => {
            let checkout = checkout().map_err(|_| anyhow::anyhow!("{} does not exist", name.display()))?;
            Runs::of(&checkout).find(Some(&name.to_string_lossy()))
        }
        None => Runs::of(&checkout()?).find(None),
    }
}

/// Writes a file, with the directories above it.
fn create_file(path: &Path, content: &[u8]) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory).with_context(cannot_write)?;
    }
    std::fs::write(path, content).with_context(cannot_write)
}
