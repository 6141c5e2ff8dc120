//! A run as JUnit XML: one suite for the nodes, and one for each gate's last word on the result.

use anyhow::Result;
use junit_report::{Duration, OffsetDateTime, Report, TestCase, TestSuite};

use super::text::{self, headline};
use crate::base::help_line;
use crate::event::{Finding, GateResult, GateStatus, Level, NodeRecord, NodeStatus, RunState};

pub fn render(state: &RunState) -> Result<Vec<u8>> {
    let mut report = Report::new();
    let timestamp = OffsetDateTime::from_unix_timestamp(state.started.as_second())?;
    let mut add_suite = |name: &str, mut cases: Vec<TestCase>| {
        let mut suite = TestSuite::new(name);
        cases.iter_mut().for_each(|case| case.set_classname(name));
        suite.set_timestamp(timestamp);
        suite.add_testcases(cases);
        report.add_testsuite(suite);
    };
    add_suite(
        "nodes",
        state
            .nodes
            .iter()
            .zip(&state.run.plan.nodes)
            .map(|(node, planned)| node_case(node, planned.allow_failure))
            .collect(),
    );
    match state.result_round() {
        _ if state.run.gates.is_empty() => {
            add_suite("gates", vec![TestCase::skipped_with_cause("gates", "ungated", text::why_unchecked(&state.run))])
        }
        Some(round) => round.gates.iter().for_each(|gate| add_suite(&format!("gate {}", gate.gate), gate_cases(gate))),
        None => add_suite(
            "gates",
            vec![TestCase::error("gates", Duration::ZERO, "interrupted", "the result had no gate round")],
        ),
    }
    let mut xml = Vec::new();
    report.write_xml(&mut xml)?;
    Ok(xml)
}

fn node_case(node: &NodeRecord, may_fail: bool) -> TestCase {
    let time = Duration::seconds_f64(node.seconds().unwrap_or(0.0));
    match (&node.failure, node.status) {
        (Some(failure), _) if may_fail => {
            TestCase::skipped_with_cause(&node.id, "allowed-failure", &clean(&failure.message))
        }
        (Some(failure), _) => {
            let mut case = TestCase::failure(&node.id, time, &failure.reason.to_string(), &clean(&failure.message));
            let findings: String = failure.findings.iter().map(|finding| format!("{finding}\n")).collect();
            let hint = failure.hint.as_ref().map(|hint| format!("\n{}", help_line(hint))).unwrap_or_default();
            case.set_system_out(&cdata(&format!("{findings}{}{hint}", failure.detail)));
            case
        }
        (None, NodeStatus::Succeeded) => TestCase::success(&node.id, time),
        (None, status) => TestCase::skipped_with_cause(&node.id, &status.to_string(), &status.to_string()),
    }
}

fn gate_cases(gate: &GateResult) -> Vec<TestCase> {
    let time = Duration::milliseconds(gate.millis as i64);
    let mut whole = match gate.status {
        _ if gate.lets_through() => TestCase::success(&gate.gate, time),
        GateStatus::Error => TestCase::error(&gate.gate, time, "error", &clean(&gate.proof)),
        _ => TestCase::failure(&gate.gate, time, &text::gate_word(gate), &clean(&gate.proof)),
    };
    whole.set_system_out(&cdata(&gate.proof));
    let failures = gate.findings.iter().filter(|finding| finding.level == Level::Failure && !gate.lets_through());
    std::iter::once(whole).chain(failures.map(finding_case)).collect()
}

fn finding_case(finding: &Finding) -> TestCase {
    let name = clean(&headline(finding.title.as_ref().unwrap_or(&finding.message), 200));
    let mut case = TestCase::failure(&name, Duration::ZERO, "finding", &clean(&headline(&finding.to_string(), 500)));
    finding.path.iter().for_each(|path| case.set_filepath(&clean(path)));
    case.set_system_out(&cdata(&finding.to_string()));
    case
}

/// Without what XML cannot hold at all.
fn clean(text: &str) -> String {
    text.replace(
        |letter: char| (letter < ' ' && !matches!(letter, '\t' | '\n')) || matches!(letter, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}

/// The writer puts output into a CDATA section as it is.
fn cdata(text: &str) -> String {
    clean(text).replace("]]>", "]]]]><![CDATA[>")
}
