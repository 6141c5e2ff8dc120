//! `paraph show`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::console;
use crate::event::{Entry, Event, Failure, GateResult, NodeStatus, Round, Work};
use crate::plan::{Digest, suggest};
use crate::process::without_colour;
use crate::report::terminal::{self, Style, Tone};
use crate::report::text::{self, count, harmless, shell_word};
use crate::report::{NodeSummary, Summary};
use crate::verify::recorded::{Recorded, State};

/// Beyond this many nodes, only those that went wrong or are under way are listed.
const NODES_LISTED: usize = 100;

/// Show a run, finished or under way: its nodes, gates and cost, or one log or patch
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("part").conflicts_with("json"))]
pub struct Args {
    /// A run's id or a unique prefix of it, its directory, its zip or its receipt [default: the newest run]
    run: Option<PathBuf>,
    /// Print what this node wrote, or this gate in its last round
    #[arg(long, value_name = "NODE", group = "part")]
    log: Option<String>,
    /// Print this node's change, accepted or not, as a patch
    #[arg(long, value_name = "NODE", group = "part")]
    patch: Option<String>,
    /// With --log: print what this gate wrote about the node's change
    #[arg(long, value_name = "NAME", requires = "log")]
    gate: Option<String>,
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

pub fn execute(args: Args) -> Result<u8> {
    let path = std::path::absolute(super::find_run(args.run.as_deref())?)?;
    let mut run = Recorded::open(&path)?;
    let summary = summarise(&run)?;
    if let Some(name) = &args.log {
        let (logs, notes) = find_logs(&run.entries, &summary, name, &args)?;
        for digest in logs {
            let text = harmless(&without_colour(&String::from_utf8_lossy(&run.blob(&digest)?)).replace("\r\n", "\n"));
            console::out(&if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" });
        }
        console::err(&notes);
    } else if let Some(node) = &args.patch {
        let work = find_work(&run.entries, &summary, node, &args)?;
        let diff = work.diff.clone().with_context(|| format!("attempt {} of `{node}` left no patch", work.attempt))?;
        let patch = run.blob(&diff.patch)?;
        if std::io::stdout().is_terminal() {
            console::out(&harmless(&String::from_utf8_lossy(&patch)));
        } else {
            // Byte for byte, for `git apply`. A reader that has had enough is no error.
            let _ = std::io::stdout().write_all(&patch);
        }
    } else if args.json {
        let mut document = summary.to_json(&path);
        document["sealed"] = (run.state == State::Sealed).into();
        console::json(&document)?;
    } else {
        console::out(&overview(&run, &summary, &path, console::out_style()));
    }
    Ok(0)
}

/// A killed run is summed up as `paraph seal` would leave it.
pub fn summarise(run: &Recorded) -> Result<Summary> {
    let mut summary = Summary::of(&run.entries).context("the log does not start a run")?;
    if run.state == State::Killed {
        summary.stopped_by.get_or_insert_with(|| "it was killed, and is not sealed".to_owned());
        let time = summary.updated;
        summary.late_ending().into_iter().for_each(|event| summary.take(&Entry { time, event }));
    }
    Ok(summary)
}

fn overview(run: &Recorded, summary: &Summary, path: &Path, style: Style) -> String {
    let mut summary = summary.clone();
    if run.state == State::Live {
        summary.updated = jiff::Timestamp::now();
    }
    let is_notable = |node: &&NodeSummary| {
        summary.nodes.len() <= NODES_LISTED
            || matches!(node.status, NodeStatus::Failed | NodeStatus::Running | NodeStatus::Waiting)
    };
    let listed: Vec<&NodeSummary> = summary.nodes.iter().filter(is_notable).take(NODES_LISTED).collect();
    let width = listed.iter().map(|node| node.id.len()).max().unwrap_or(0);
    let mut out: String = summary.warnings.iter().map(|text| style.line(Tone::Careful, "warning", text)).collect();
    out.extend(listed.iter().map(|node| node_lines(node, &summary, width, style)));
    if let left @ 1.. = summary.nodes.len() - listed.len() {
        out += &style.line(Tone::Plain, "", &format!("{} not listed; --json has them all", count(left, "node")));
    }
    if let (State::Live, Some(Event::GateStarted { gate, round, .. })) =
        (run.state, run.entries.last().map(|last| &last.event))
    {
        out += &style.line(Tone::Careful, "running", &format!("gate {gate} in a {round} round"));
    }
    out += &format!("\n{}", terminal::recap(&summary, path, style));
    if run.state == State::Killed {
        out += &style.line(Tone::Plain, "next", &format!("paraph seal {}", shell_word(&path.display().to_string())));
    }
    out
}

fn node_lines(node: &NodeSummary, summary: &Summary, width: usize, style: Style) -> String {
    let running = node.began.map(|began| summary.updated.duration_since(began).as_secs_f64().max(0.0));
    let time = node.seconds().or(running).map(text::duration).unwrap_or_default();
    let agent = summary.planned(&node.id).and_then(|planned| planned.agent()).filter(|_| node.attempts > 0);
    let calls = summary.calls.iter().filter(|call| call.node.as_ref() == Some(&node.id));
    let notes = [
        agent.map(|agent| agent.ladder.at(node.attempts).cli.to_owned()),
        (node.attempts > 1).then(|| count(node.attempts as usize, "attempt")),
        node.inherited.as_ref().map(|run| format!("inherited from {run}")),
        calls
            .map(|call| call.usage)
            .reduce(|sum, usage| sum + usage)
            .map(|usage| format!("cost {}", text::cost(usage))),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let mut line = format!("{:width$} {time:>8}  {notes}", node.id).trim_end().to_owned();
    line.extend(node.refusals.iter().map(|(attempt, failure)| {
        format!("\n  attempt {attempt} ({}): {}", failure.reason, text::headline(&failure.message, 160))
    }));
    style.line(terminal::node_tone(node.status), &node.status.to_string(), &line)
}

/// The blobs to print, and what to say after them.
fn find_logs(entries: &[Entry], summary: &Summary, name: &str, args: &Args) -> Result<(Vec<Digest>, String)> {
    let style = console::err_style();
    let of_gate = |round: Option<&Round>, gate: &str| {
        let gates = &summary.run.gates;
        if !gates.iter().any(|known| known == gate) {
            bail!("this run has no gate `{gate}`\nhelp: {}", suggest(gate, gates.iter().map(String::as_str)));
        }
        let found = round.and_then(|round| Some((round, round.gates.iter().find(|result| result.gate == gate)?)));
        let (round, result @ GateResult { logs, proof, .. }) =
            found.with_context(|| format!("gate `{gate}` has not judged that tree"))?;
        let note = format!("gate {gate} {} on {}: {proof}", text::gate_word(result), round.tree.short());
        Ok((logs.clone(), style.line(Tone::Plain, &round.round.to_string(), &note)))
    };
    if summary.node(name).is_none() && summary.run.gates.iter().any(|gate| gate == name) {
        return of_gate(summary.rounds.last(), name);
    }
    let work = find_work(entries, summary, name, args)?;
    let round = work.diff.as_ref().and_then(|diff| summary.round_on(&diff.tree));
    if let Some(gate) = &args.gate {
        return of_gate(round, gate);
    }

    let mut notes = style.line(Tone::Plain, "attempt", &format!("{} of {name} {}", work.attempt, work.exit));
    if let Some(failure) = refusal(entries, work) {
        notes += &style.line(Tone::Careful, &failure.reason.to_string(), &failure.message);
        notes.extend(failure.findings.iter().map(|finding| style.line(Tone::Plain, "", &finding.to_string())));
    }
    let red = round.into_iter().flat_map(|round| &round.gates).filter(|gate| !gate.lets_through());
    notes.extend(red.map(|gate| {
        style.line(Tone::Plain, "next", &format!("add `--gate {}` for that gate's own log", shell_word(&gate.gate)))
    }));
    Ok((vec![work.stdout.clone(), work.stderr.clone()], notes))
}

fn refusal<'a>(entries: &'a [Entry], work: &Work) -> Option<&'a Failure> {
    entries.iter().find_map(|entry| match &entry.event {
        Event::Refused { node, attempt, candidate, failure }
            if (node, *attempt, *candidate) == (&work.node, work.attempt, work.candidate) =>
        {
            Some(failure)
        }
        _ => None,
    })
}

fn find_work<'a>(entries: &'a [Entry], summary: &Summary, id: &str, args: &Args) -> Result<&'a Work> {
    let Some(node) = summary.node(id) else {
        let names = summary.nodes.iter().map(|node| &node.id).chain(&summary.run.gates);
        bail!("this run has no node `{id}`\nhelp: {}", suggest(id, names.map(String::as_str)));
    };
    let (mut found, mut chosen) = (Vec::new(), Vec::new());
    for entry in entries {
        match &entry.event {
            Event::WorkFinished(work) if work.node == id => found.push(&**work),
            Event::AttemptFinished { node, attempt, candidate, .. } if node == id => {
                chosen.push((*attempt, *candidate))
            }
            _ => {}
        }
    }
    let why = node.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
    let last = found.last().with_context(|| format!("`{id}` has finished no attempt; it is {}{why}", node.status))?;
    let (last, attempt) = (last.attempt, args.attempt.unwrap_or(last.attempt));
    found.retain(|work| work.attempt == attempt && args.candidate.is_none_or(|number| number == work.candidate));
    let best = found.into_iter().min_by_key(|work| (!chosen.contains(&(work.attempt, work.candidate)), work.candidate));
    best.with_context(|| format!("`{id}` has no such attempt or candidate\nhelp: its last attempt is {last}"))
}
