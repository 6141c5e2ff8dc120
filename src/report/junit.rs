//! A run as JUnit XML: one suite for the nodes, and one for each gate's verdict on the result.

use anyhow::Result;
use junit_report::{Duration, OffsetDateTime, Report, TestCase, TestSuite};

use super::text::{self, headline};
use crate::base::help_line;
use crate::event::{Failure, Finding, GateResult, GateStatus, Level, NodeRecord, NodeStatus, RunState};

const NAME_CHARACTERS: usize = 200;
const MESSAGE_CHARACTERS: usize = 500;

pub fn render(state: &RunState) -> Result<Vec<u8>> {
    let mut node_cases = Vec::new();
    for (node, planned) in state.nodes.iter().zip(&state.run.plan.nodes) {
        node_cases.push(node_case(node, planned.allow_failure));
    }
    let mut suites = vec![suite("nodes", node_cases)];
    suites.extend(gate_suites(state));

    let started = OffsetDateTime::from_unix_timestamp(state.started.as_second())?;
    let mut report = Report::new();
    for mut suite in suites {
        suite.set_timestamp(started);
        report.add_testsuite(suite);
    }
    let mut xml = Vec::new();
    report.write_xml(&mut xml)?;
    Ok(xml)
}

fn suite(name: &str, cases: Vec<TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(name);
    for mut case in cases {
        case.set_classname(name);
        suite.add_testcase(case);
    }
    suite
}

/// Makes a suite for each gate, or else one suite that says why no gate judged the result.
fn gate_suites(state: &RunState) -> Vec<TestSuite> {
    if state.run.gates.is_empty() {
        let case = TestCase::skipped_with_cause("gates", "ungated", text::why_unchecked(&state.run));
        return vec![suite("gates", vec![case])];
    }
    let Some(round) = state.result_round() else {
        let case = TestCase::error("gates", Duration::ZERO, "interrupted", "the result had no gate round");
        return vec![suite("gates", vec![case])];
    };
    round.gates.iter().map(|gate| suite(&format!("gate {}", gate.gate), gate_cases(gate))).collect()
}

fn node_case(node: &NodeRecord, may_fail: bool) -> TestCase {
    let time = Duration::seconds_f64(node.seconds().unwrap_or(0.0));
    match (&node.failure, node.status) {
        (Some(failure), _) if may_fail => {
            TestCase::skipped_with_cause(&node.id, "allowed-failure", &xml_text(&failure.message))
        }
        (Some(failure), _) => {
            let mut case = TestCase::failure(&node.id, time, &failure.reason.to_string(), &xml_text(&failure.message));
            case.set_system_out(&cdata(&explanation(failure)));
            case
        }
        (None, NodeStatus::Succeeded) => TestCase::success(&node.id, time),
        (None, status) => TestCase::skipped_with_cause(&node.id, &status.to_string(), &status.to_string()),
    }
}

fn explanation(failure: &Failure) -> String {
    let mut text = String::new();
    for finding in &failure.findings {
        text += &format!("{finding}\n");
    }
    text += &failure.detail;
    if let Some(hint) = &failure.hint {
        text += &format!("\n{}", help_line(hint));
    }
    text
}

/// Makes one case for the gate as a whole and, if it stopped the tree, one for each finding that is a failure.
fn gate_cases(gate: &GateResult) -> Vec<TestCase> {
    let time = Duration::milliseconds(gate.millis as i64);
    let mut whole = match gate.status {
        _ if gate.lets_through() => TestCase::success(&gate.gate, time),
        GateStatus::Error => TestCase::error(&gate.gate, time, "error", &xml_text(&gate.proof)),
        _ => TestCase::failure(&gate.gate, time, &text::gate_word(gate), &xml_text(&gate.proof)),
    };
    let help = gate.hint.as_ref().map(|hint| format!("\n{}", help_line(hint))).unwrap_or_default();
    whole.set_system_out(&cdata(&format!("{}{help}", gate.proof)));
    let mut cases = vec![whole];
    if !gate.lets_through() {
        let failures = gate.findings.iter().filter(|finding| finding.level == Level::Failure);
        cases.extend(failures.map(finding_case));
    }
    cases
}

fn finding_case(finding: &Finding) -> TestCase {
    let name = headline(finding.title.as_ref().unwrap_or(&finding.message), NAME_CHARACTERS);
    let message = headline(&finding.to_string(), MESSAGE_CHARACTERS);
    let mut case = TestCase::failure(&xml_text(&name), Duration::ZERO, "finding", &xml_text(&message));
    if let Some(path) = &finding.path {
        case.set_filepath(&xml_text(path));
    }
    case.set_system_out(&cdata(&finding.to_string()));
    case
}

/// Replaces the characters that XML cannot hold, even when they are escaped.
fn xml_text(text: &str) -> String {
    let is_forbidden = |character: char| match character {
        '\t' | '\n' => false,
        '\u{fffe}' | '\u{ffff}' => true,
        _ => character < ' ',
    };
    text.replace(is_forbidden, "\u{fffd}")
}

/// Keeps text from closing a CDATA section, because the writer puts output into one as it is.
fn cdata(text: &str) -> String {
    xml_text(text).replace("]]>", "]]]]><![CDATA[>")
}
