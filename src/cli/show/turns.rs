//! The transcript that `paraph show --turns` prints: every call for one node, oldest first.

use anyhow::{Result, bail, ensure};

use super::ShowArgs;
use crate::base::with_hint;
use crate::cli::console;
use crate::event::{AgentCall, CallHeading, Caller, Purpose, RunState, Turn};
use crate::evidence::{Recorded, SealStatus};
use crate::plan::suggest;
use crate::report::terminal::{self, Tone};
use crate::report::text;

/// The name that stands for the planner, unless a node has it.
const PLANNER: &str = "plan";

pub fn render(
    run: &Recorded,
    mut unfinished: Vec<(CallHeading, Vec<Turn>)>,
    state: &RunState,
    name: &str,
    args: &ShowArgs,
) -> Result<String> {
    let node = state.node(name).filter(|_| !state.run.only_planned);
    if node.is_none() && name != PLANNER {
        let known = state.nodes.iter().map(|node| node.id.as_str());
        bail!(with_hint(format!("this run has no node `{name}`"), suggest(name, known)));
    }
    let is_wanted = |caller: &Caller| {
        caller.node.as_ref() == node.map(|node| &node.id)
            && args.attempt.is_none_or(|attempt| caller.attempt == attempt)
            && args.candidate.is_none_or(|candidate| caller.candidate == Some(candidate))
    };
    let style = console::out_style();
    let mut lines = String::new();
    let resumed = state.run.resumes.iter().filter(|earlier| !earlier.followed).flat_map(|earlier| &earlier.agents);
    for call in resumed.chain(&state.calls).filter(|call| is_wanted(&caller_of(call))) {
        let heading = CallHeading { caller: caller_of(call), cli: call.cli.clone() };
        let model = call.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
        lines += &heading_line(&heading, &model);
        lines += &match &call.turns {
            Some(turns) => terminal::transcript(&Turn::read_lines(&run.blob(turns)?), style),
            None => style.line(Tone::Plain, "", "this evidence has no turns; `--log` prints the program's output"),
        };
        let ending = format!("it {}; cost {}", call.exit, text::cost(call.usage));
        lines += &(style.line(Tone::Plain, "ended", &ending) + "\n");
    }
    unfinished.retain(|(heading, _)| is_wanted(&heading.caller));
    unfinished.sort_by_key(|(heading, _)| (heading.caller.attempt, heading.caller.candidate));
    for (heading, turns) in unfinished {
        let ending = if run.seal_status == SealStatus::Live { "it is still running" } else { "its run was killed" };
        lines += &(heading_line(&heading, "") + &terminal::transcript(&turns, style));
        lines += &(style.line(Tone::Plain, "so far", ending) + "\n");
    }
    let is_waiting =
        run.seal_status == SealStatus::Live && state.planned(name).is_some_and(|node| node.agent().is_some());
    let hint =
        if is_waiting { "it has not started yet" } else { "`paraph show` lists what ran, and `--log` prints it" };
    ensure!(!lines.is_empty(), with_hint(format!("there is no such call of an agent for `{name}`"), hint));
    Ok(lines.trim_end().to_owned() + "\n")
}

/// Evidence from before calls named their attempt counts them all as of the first.
fn caller_of(call: &AgentCall) -> Caller {
    Caller {
        purpose: call.purpose,
        node: call.node.clone(),
        attempt: call.attempt.unwrap_or(1),
        candidate: call.candidate,
    }
}

fn heading_line(heading: &CallHeading, model: &str) -> String {
    let attempt = heading.caller.attempt;
    let line = format!("{}{model}", terminal::call_title(heading));
    let line = if heading.caller.purpose == Purpose::Plan { line } else { format!("{line}, attempt {attempt}") };
    console::out_style().line(Tone::Plain, terminal::phase(&heading.caller), &line)
}
