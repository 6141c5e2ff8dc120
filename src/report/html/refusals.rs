//! Explains one failure: its findings, the end of the output behind it, what may mend it, and where its logs are.

use maud::{Markup, html};

use super::parts::{fit, hint, left_out, links, message};
use super::quotes::{end_of_output, findings};
use super::source::PageSource;
use crate::event::{Failure, GateResult, Level, Reason, Round};
use crate::evidence::LOG;
use crate::report::output::is_explained_by;

/// The room for the gates that one tree failed.
const GATES_BYTES: usize = 64 << 10;
const REPORTS_LINKED: usize = 20;

/// Explains a node's failure. `round` is the round of gates that judged its change, if one did.
pub fn of_node(source: &PageSource, failure: &Failure, round: Option<&Round>) -> Markup {
    let red_gates: Vec<&GateResult> =
        round.iter().flat_map(|round| &round.gates).filter(|gate| !gate.lets_through()).collect();
    // A gate's own record has more findings than the refusal that was made of it, and keeps them apart by gate.
    if failure.reason == Reason::Gate && !red_gates.is_empty() {
        let explain = |gate: &&GateResult| {
            html! {
                @if red_gates.len() > 1 { h3 { "Gate " (gate.gate) } }
                (of_gate(source, gate))
            }
        };
        let gates = fit(red_gates.iter().map(explain), GATES_BYTES);
        return html! { p.why { (message(&failure.message)) } (gates.markup) (left_out(gates.left_out, "gate")) };
    }
    html! {
        p.why { (message(&failure.message)) }
        (findings(&failure.findings, 0, html! { a href=(LOG) { (LOG) } }))
        @if !is_explained_by(&failure.findings) { (end_of_output(&failure.detail)) }
        (hint(failure.hint.as_ref()))
        (links(html! { @for gate in red_gates { (gate_links(source, gate)) } }))
    }
}

/// Explains why a gate did not pass.
pub fn of_gate(source: &PageSource, gate: &GateResult) -> Markup {
    let output = end_of_output(&gate.logs.last().map(|log| source.text(log)).unwrap_or_default());
    // Findings with no title were picked out of the output, which may well end with a graver error.
    let is_from_a_report = gate.findings.iter().any(|found| found.level == Level::Failure && found.title.is_some());
    html! {
        (gate_findings(source, gate))
        @if !is_from_a_report || !is_explained_by(&gate.findings) {
            (output)
        } @else if !output.0.is_empty() {
            details.more { summary { "The end of its output" } (output) }
        }
        (hint(gate.hint.as_ref()))
        (links(gate_links(source, gate)))
    }
}

pub fn gate_findings(source: &PageSource, gate: &GateResult) -> Markup {
    let place = match gate.reports.iter().next() {
        Some((name, report)) if gate.reports.len() == 1 => source.link(report, name),
        Some(_) => html! { "the gate's reports." },
        None => html! { "the gate's log." },
    };
    findings(&gate.findings, gate.more_findings, place)
}

/// Links to the log of each try of a gate, and to its reports.
pub fn gate_links(source: &PageSource, gate: &GateResult) -> Markup {
    let more_reports = gate.reports.len().saturating_sub(REPORTS_LINKED);
    html! {
        @for (index, log) in gate.logs.iter().enumerate() {
            @let which_try = if gate.logs.len() > 1 { format!(", try {}", index + 1) } else { String::new() };
            (source.link(log, &format!("log of {}{which_try}", gate.gate)))
        }
        @for (name, report) in gate.reports.iter().take(REPORTS_LINKED) { (source.link(report, name)) }
        @if more_reports > 0 { "and " (more_reports) " more, named in " a href=(LOG) { (LOG) } " " }
    }
}
