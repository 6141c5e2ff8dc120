//! `paraph show`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::console;
use crate::base::with_hint;
use crate::event::{
    Entry, Event, Failure, GateResult, NodeRecord, NodeStatus, Note, Round, RunState, StepResult, Work,
};
use crate::evidence::{Recorded, SealStatus};
use crate::plan::{Digest, suggest};
use crate::process::{Secrets, without_colour};
use crate::report::terminal::{self, Style, Tone};
use crate::report::text::{self, count, sanitize, shell_word};

/// Beyond this many nodes, only those that went wrong or are under way are listed.
const NODES_LISTED: usize = 100;
/// Beyond this many steps, only those that exited with an error are listed.
const STEPS_LISTED: usize = 30;

/// Show a run, finished or under way: its nodes, gates and cost, or one log or patch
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
    /// With --log: print what this gate wrote about the node's change
    #[arg(long, value_name = "NAME", requires = "log")]
    gate: Option<String>,
    /// With --log: print what this step of the node wrote
    #[arg(long, requires = "log", conflicts_with = "gate", value_parser = ["setup", "when", "until", "done_when"])]
    step: Option<String>,
    /// Of this attempt [default: the last]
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
    let run = Recorded::open(&path)?;
    let state = summarise(&run)?;
    if let Some(name) = &args.log {
        let (logs, notes) = find_logs(&state, name, &args)?;
        for digest in logs {
            let text = sanitize(&without_colour(&String::from_utf8_lossy(&run.blob(&digest)?)).replace("\r\n", "\n"));
            console::out(&if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" });
        }
        console::err(&notes);
    } else if let Some(node) = &args.patch {
        let (work, _) = find_work(&state, node, &args)?;
        let diff = work.diff.clone().with_context(|| format!("attempt {} of `{node}` left no patch", work.attempt))?;
        let patch = run.blob(&diff.patch)?;
        if std::io::stdout().is_terminal() {
            console::out(&sanitize(&Secrets::default().mask_text(&String::from_utf8_lossy(&patch))));
        } else {
            // Byte for byte, for `git apply`. A reader that has had enough is no error.
            let _ = std::io::stdout().write_all(&patch);
        }
    } else if args.json {
        let mut document = crate::report::json::document(&state, &path);
        document["sealed"] = (run.seal_status == SealStatus::Sealed).into();
        console::json(&document)?;
    } else {
        console::out(&overview(&run, &state, &path, console::out_style()));
    }
    Ok(0)
}

/// A killed run is summed up as `paraph seal` would leave it.
pub fn summarise(run: &Recorded) -> Result<RunState> {
    let mut state = RunState::of(&run.entries).context("the log does not start a run")?;
    if run.seal_status == SealStatus::Killed {
        state.stopped_by.get_or_insert_with(|| "it was killed, and is not sealed".to_owned());
        let time = state.updated;
        state.late_ending().into_iter().for_each(|event| state.apply(&Entry { time, event }));
    }
    Ok(state)
}

fn overview(run: &Recorded, state: &RunState, path: &Path, style: Style) -> String {
    let mut state = state.clone();
    if run.seal_status == SealStatus::Live {
        state.updated = jiff::Timestamp::now();
    }
    let is_notable = |node: &&NodeRecord| {
        state.nodes.len() <= NODES_LISTED
            || matches!(node.status, NodeStatus::Failed | NodeStatus::Running | NodeStatus::Waiting)
    };
    let listed: Vec<&NodeRecord> = state.nodes.iter().filter(is_notable).take(NODES_LISTED).collect();
    let width = listed.iter().map(|node| node.id.len()).max().unwrap_or(0);
    let mut out: String = state.warnings.iter().map(|text| style.line(Tone::Careful, "warning", text)).collect();
    out.extend(listed.iter().map(|node| node_lines(node, &state, width, style)));
    if let left @ 1.. = state.nodes.len() - listed.len() {
        out += &style.line(Tone::Plain, "", &format!("{} not listed; --json has them all", count(left, "node")));
    }
    let steps = state.steps.iter().filter(|result| state.steps.len() <= STEPS_LISTED || !result.exit.is_success());
    out.extend(steps.take(STEPS_LISTED).map(|result| terminal::step_line(result, style)));
    let under_way = match run.entries.last().map(|last| &last.event) {
        Some(Event::Note(Note::GateStarted { gate, round, .. })) => Some(format!("gate {gate} in a {round} round")),
        Some(Event::Note(Note::StepStarted(step))) => Some(text::step_title(step)),
        _ => None,
    };
    if let (SealStatus::Live, Some(what)) = (run.seal_status, under_way) {
        out += &style.line(Tone::Careful, "running", &what);
    }
    out += &format!("\n{}", terminal::recap(&state, path, style));
    if run.seal_status == SealStatus::Killed {
        out += &style.line(Tone::Plain, "next", &format!("paraph seal {}", shell_word(&path.display().to_string())));
    }
    out
}

fn node_lines(node: &NodeRecord, state: &RunState, width: usize, style: Style) -> String {
    let time = node.seconds().or(node.seconds_until(state.updated)).map(text::duration).unwrap_or_default();
    let agent = state.planned(&node.id).and_then(|planned| planned.agent()).filter(|_| node.attempts() > 0);
    let calls = state.calls.iter().filter(|call| call.node.as_ref() == Some(&node.id));
    let notes = [
        agent.map(|agent| agent.escalation.at(node.attempts()).cli.to_owned()),
        (node.attempts() > 1).then(|| count(node.attempts() as usize, "attempt")),
        state.is_brief(node).then(|| "no change (brief)".to_owned()),
        node.inherited().map(|run| format!("inherited from {run}")),
        calls
            .map(|call| call.usage)
            .reduce(|sum, usage| sum + usage)
            .map(|usage| format!("cost {}", text::cost(usage))),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let mut line = format!("{:width$} {time:>8}  {notes}", node.id).trim_end().to_owned();
    line.extend(node.refusals().map(|(attempt, failure)| {
        format!("\n  attempt {attempt} ({}): {}", failure.reason, text::headline(&failure.message, 160))
    }));
    style.line(terminal::node_tone(node.status), &node.status.to_string(), &line)
}

/// The blobs to print, and what to say after them.
fn find_logs(state: &RunState, name: &str, args: &ShowArgs) -> Result<(Vec<Digest>, String)> {
    let style = console::err_style();
    let of_gate = |round: Option<&Round>, gate: &str| {
        let gates = &state.run.gates;
        if !gates.iter().any(|known| known == gate) {
            bail!(with_hint(format!("this run has no gate `{gate}`"), suggest(gate, gates.iter().map(String::as_str))));
        }
        let found = round.and_then(|round| Some((round, round.gates.iter().find(|result| result.gate == gate)?)));
        let (round, result @ GateResult { logs, proof, .. }) =
            found.with_context(|| format!("gate `{gate}` has not judged that tree"))?;
        let note = format!("gate {gate} {} on {}: {proof}", text::gate_word(result), round.tree.short());
        Ok((logs.clone(), style.line(Tone::Plain, &round.round.to_string(), &note)))
    };
    if state.node(name).is_none() && state.run.gates.iter().any(|gate| gate == name) {
        return of_gate(state.rounds.last(), name);
    }
    if let Some(kind) = args.step.as_deref().or((name == "setup" && state.node(name).is_none()).then_some(name)) {
        let result = find_step(state, args.step.as_ref().map(|_| name), kind, args)?;
        return Ok((vec![result.log.clone()], terminal::step_line(result, style)));
    }
    let (work, refusal) = match (find_work(state, name, args), last_step_of(state, name)) {
        // A node that its `when` or its `setup` stopped has no other log.
        (Err(_), Some(result)) if args.attempt.is_none() && args.gate.is_none() => {
            return Ok((vec![result.log.clone()], terminal::step_line(result, style)));
        }
        (found, _) => found?,
    };
    let round = work.diff.as_ref().and_then(|diff| state.round_on(&diff.tree));
    if let Some(gate) = &args.gate {
        return of_gate(round, gate);
    }

    let mut notes = style.line(Tone::Plain, "attempt", &format!("{} of {name} {}", work.attempt, work.exit));
    if let Some(failure) = refusal {
        notes += &style.line(Tone::Careful, &failure.reason.to_string(), &failure.message);
        notes.extend(failure.findings.iter().map(|finding| style.line(Tone::Plain, "", &finding.to_string())));
    }
    let red = round.into_iter().flat_map(|round| &round.gates).filter(|gate| !gate.lets_through());
    notes.extend(red.map(|gate| {
        style.line(Tone::Plain, "next", &format!("add `--gate {}` for that gate's own log", shell_word(&gate.gate)))
    }));
    Ok((vec![work.stdout.clone(), work.stderr.clone()], notes))
}

fn last_step_of<'a>(state: &'a RunState, id: &str) -> Option<&'a StepResult> {
    state.steps.iter().rfind(|result| result.step.owner.node.as_deref() == Some(id))
}

/// Finds the last step of one kind that a node ran or, with no node, that the run ran.
fn find_step<'a>(state: &'a RunState, node: Option<&str>, kind: &str, args: &ShowArgs) -> Result<&'a StepResult> {
    let is_wanted = |result: &&StepResult| {
        let owner = &result.step.owner;
        result.step.kind.to_string() == kind
            && node.is_none_or(|id| owner.node.as_deref() == Some(id) && owner.round.is_none())
            && args.attempt.is_none_or(|attempt| owner.attempt == Some(attempt))
            && args.candidate.is_none_or(|candidate| owner.candidate == Some(candidate))
    };
    let whose = node.map_or("this run".to_owned(), |id| format!("`{id}`"));
    let found = state.steps.iter().rfind(is_wanted);
    found.with_context(|| with_hint(format!("{whose} has run no such `{kind}`"), "`paraph show` lists the steps"))
}

/// Finds the work that the arguments ask for, and why it was refused.
fn find_work<'a>(state: &'a RunState, id: &str, args: &ShowArgs) -> Result<(&'a Work, Option<&'a Failure>)> {
    let Some(node) = state.node(id) else {
        let names = state.nodes.iter().map(|node| node.id.as_str()).chain(state.run.gates.iter().map(String::as_str));
        bail!(with_hint(format!("this run has no node `{id}`"), suggest(id, names)));
    };
    let with_work = || node.history.iter().filter(|attempt| attempt.candidates.values().any(|one| one.work.is_some()));
    let Some(last) = with_work().next_back() else {
        let why = node.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
        bail!("`{id}` has finished no attempt; it is {}{why}", node.status);
    };
    let missing = || {
        with_hint(format!("`{id}` has no such attempt or candidate"), format!("its last attempt is {}", last.number))
    };
    let wanted = args.attempt.unwrap_or(last.number);
    let attempt = with_work().find(|attempt| attempt.number == wanted).with_context(missing)?;
    let numbers = match args.candidate {
        Some(number) => vec![number],
        None => attempt.chosen.into_iter().chain(attempt.candidates.keys().copied()).collect(),
    };
    let mut candidates = numbers.iter().filter_map(|number| attempt.candidates.get(number));
    candidates.find_map(|candidate| Some((candidate.work.as_ref()?, candidate.refusal.as_ref()))).with_context(missing)
}
