//! `paraph shell` opens a shell in the sandbox, in which to find out why a gate fails.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use paraph_verify_cli::signers::signed_by;

use super::console;
use super::repository::{self, RepositoryArgs};
use crate::base::{help_line, with_hint};
use crate::engine::{Shell, ShellSource};
use crate::event::{Exit, Failure};
use crate::evidence::{KeyOrigin, Signer, own_public_key};
use crate::process::{Halt, Halted, variable};
use crate::report::terminal::Tone;

/// A shell gives this plus the signal's number as the exit code of a command that a signal ended.
const SIGNAL_BASE: i32 = 128;

/// Open a shell in the sandbox, after `setup`, on HEAD or on a tree of a run
#[derive(clap::Args)]
pub struct ShellArgs {
    /// Take this run's result, or its start if nothing landed: an id, a directory or a zip [default: HEAD]
    run: Option<PathBuf>,
    /// Take the tree that this node last left, even if it was refused. With no RUN, that of the newest run
    #[arg(long, value_name = "NODE")]
    node: Option<String>,
    /// Demand that this key signed the run, in PEM or OpenSSH form. Can be repeated
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    public_key: Vec<String>,
    #[command(flatten)]
    repository: RepositoryArgs,
}

pub fn execute(args: ShellArgs) -> Result<u8> {
    let shell = prepare(&args, &Halt::on_signals())?;
    for warning in &shell.request.warnings {
        console::err_line(Tone::Careful, "warning", warning);
    }
    if shell.request.policy.parsed.setup.is_some() {
        console::err_line(Tone::Plain, "running", "setup");
    }
    // Commands that are piped in get the shell that gates get. A person gets one that can edit a line.
    let is_interactive = io::stdin().is_terminal();
    let program = if is_interactive && shell.has_program("bash")? { "bash" } else { "/bin/sh" };
    let (exit, hint) = shell.run(vec![program.to_owned()], |setup_failure| {
        if let Some(failure) = setup_failure {
            report_setup(&failure, is_interactive)?;
        }
        announce(&shell, is_interactive);
        Ok(())
    })?;
    if let Some(hint) = hint {
        console::err_line(Tone::Careful, "note", &hint);
    }
    Ok(match exit {
        Exit::Code(code) => code as u8,
        Exit::Signal(number) => (SIGNAL_BASE + number) as u8,
        _ => Halted::EXIT_CODE,
    })
}

fn prepare(args: &ShellArgs, halt: &Halt) -> Result<Shell> {
    // A shell signs nothing.
    let mut request = args.repository.request(Signer::generate(KeyOrigin::OneTime)?)?;
    if args.run.is_none() && args.node.is_none() {
        request.warnings.extend(repository::unseen_edits(&request.checkout, None, halt));
        return Shell::prepare(request, None, halt);
    }
    let path = super::find_run(args.run.as_deref())?;
    let mut demands = signed_by(&args.public_key, own_public_key())?;
    if variable("PARAPH_SIGNING_KEY").is_some() {
        demands.own_key = Some(Signer::choose(None)?.public_key());
    }
    let source = ShellSource::open(&path, args.node.as_deref(), &demands, &mut request)
        .with_context(|| format!("cannot take a tree from {}", path.display()))?;
    Shell::prepare(request, Some(source), halt)
}

/// Shows why `setup` failed. Only a person gets a shell after that, since a script would take no notice.
fn report_setup(failure: &Failure, is_interactive: bool) -> Result<()> {
    if !failure.detail.is_empty() {
        console::err_line(Tone::Plain, "setup", &failure.detail);
    }
    if !is_interactive {
        let hint = failure.hint.as_deref().unwrap_or("on a terminal, `paraph shell` opens without `setup`");
        bail!(with_hint(&failure.message, hint));
    }
    console::err_line(Tone::Bad, "failed", &format!("{}, so this shell starts without it", failure.message));
    if let Some(hint) = &failure.hint {
        console::err_line(Tone::Plain, "", &help_line(hint));
    }
    Ok(())
}

fn announce(shell: &Shell, is_interactive: bool) {
    let about = format!("on {}; nothing that you change here is kept", shell.chosen.description);
    console::err_line(Tone::Plain, "shell", &about);
    if is_interactive {
        for (name, gate) in &shell.request.policy.parsed.gates {
            console::err_line(Tone::Plain, "gate", &format!("{name}: {}", gate.command.trim_end()));
        }
    }
    console::wait_until_shown();
}
