//! `paraph show` prints an overview of a run, or one of its logs, patches or transcripts.

mod listing;
mod lookup;
mod turns;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::console;
use crate::base::shell_word;
use crate::event::{Entry, Event, Note, RunState};
use crate::evidence::{Recorded, SealStatus, unfinished_turns};
use crate::process::{Secrets, without_colour};
use crate::report::terminal::{self, Style, Tone};
use crate::report::text::{self, sanitize};

/// Show a run, finished or under way: its nodes, gates and cost, or one log, patch or transcript
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("part").conflicts_with("json"))]
pub struct ShowArgs {
    /// A run's id or a unique prefix of it, its directory, its zip or its receipt [default: the newest run]
    run: Option<PathBuf>,
    /// Print what this node wrote, or this gate in its last round, or the last `setup`
    #[arg(long, value_name = "NODE", group = "part")]
    log: Option<String>,
    /// Print this node's change, accepted or not, as a patch
    #[arg(long, value_name = "NODE", group = "part")]
    patch: Option<String>,
    /// Print what this node's agent said and did, turn by turn, also while it runs. `plan` gives the planner's
    #[arg(long, value_name = "NODE", group = "part")]
    turns: Option<String>,
    /// With --log: print what this gate wrote about the node's change
    #[arg(long, value_name = "NAME", requires = "log")]
    gate: Option<String>,
    /// With --log: print what this step of the node wrote
    #[arg(long, requires = "log", conflicts_with = "gate", value_parser = ["setup", "when", "until", "done_when"])]
    step: Option<String>,
    /// Of this attempt [default: the last; with --turns, all]
    #[arg(long, value_name = "N", requires = "part")]
    attempt: Option<u32>,
    /// Of this candidate of a `best_of` node [default: the one that was chosen]
    #[arg(long, value_name = "N", requires = "part")]
    candidate: Option<u32>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: ShowArgs) -> Result<u8> {
    let path = std::path::absolute(super::find_run(args.run.as_deref())?)?;
    // These are read before the log, so that a call which ends meanwhile is in at least one of the two.
    let unfinished_turns = unfinished_turns::read_all(&path);
    let run = Recorded::open(&path)?;
    let state = summarise(&run)?;
    if let Some(name) = &args.log {
        let logs = lookup::find_logs(&state, name, &args)?;
        for digest in logs.blobs {
            print_log(&run.blob(&digest)?);
        }
        console::err(&logs.notes);
    } else if let Some(node) = &args.patch {
        let digest = lookup::find_patch(&state, node, &args)?;
        print_patch(&run.blob(&digest)?);
    } else if let Some(node) = &args.turns {
        console::out(&turns::render(&run, unfinished_turns, &state, node, &args)?);
    } else if args.json {
        let mut document = crate::report::json::document(&state, &path);
        document["sealed"] = (run.seal_status == SealStatus::Sealed).into();
        console::json(&document)?;
    } else {
        console::out(&overview(&run, &state, &path, console::out_style()));
    }
    Ok(0)
}

fn print_log(log: &[u8]) {
    let mut text = sanitize(&without_colour(&String::from_utf8_lossy(log)).replace("\r\n", "\n"));
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    console::out(&text);
}

/// Prints a patch masked and sanitized on a terminal, and elsewhere byte for byte, so that `git apply` takes it.
fn print_patch(patch: &[u8]) {
    if std::io::stdout().is_terminal() {
        console::out(&sanitize(&Secrets::default().mask_text(&String::from_utf8_lossy(patch))));
    } else {
        // A reader such as `head` may close the pipe early, which is no error.
        let _ = std::io::stdout().write_all(patch);
    }
}

/// Gives the state of a recorded run. A killed run is shown as `paraph seal` would leave it.
pub fn summarise(run: &Recorded) -> Result<RunState> {
    let mut state = RunState::of(&run.entries).context("the log does not start a run")?;
    if run.seal_status == SealStatus::Killed {
        state.stopped_by.get_or_insert_with(|| "it was killed, and is not sealed".to_owned());
        let time = state.updated;
        for event in state.late_ending() {
            state.apply(&Entry { time, event });
        }
    }
    Ok(state)
}

fn overview(run: &Recorded, state: &RunState, path: &Path, style: Style) -> String {
    let mut state = state.clone();
    // The times of a live run count up to now, and not only to its last event.
    if run.seal_status == SealStatus::Live {
        state.updated = jiff::Timestamp::now();
    }
    let mut out = listing::render(&state, style);
    let under_way = match run.entries.last().map(|last| &last.event) {
        Some(Event::Note(Note::GateStarted { gate, round, .. })) => Some(format!("gate {gate} in a {round} round")),
        Some(Event::Note(Note::StepStarted(step))) => Some(text::step_title(step)),
        _ => None,
    };
    if run.seal_status == SealStatus::Live
        && let Some(what) = under_way
    {
        out += &style.line(Tone::Careful, "running", &what);
    }
    out += &format!("\n{}", terminal::recap(&state, path, None, style));
    if run.seal_status == SealStatus::Killed {
        out += &style.line(Tone::Plain, "next", &format!("paraph seal {}", shell_word(&path.display().to_string())));
    }
    out
}
