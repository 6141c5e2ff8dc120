//! Tries the gates in real runs of their own, whose evidence is then thrown away.

use anyhow::{Result, bail};

use super::Diagnosis;
use super::listed_tests::ListedTests;
use crate::base::count;
use crate::cli::console;
use crate::engine::CheckedRequest;
use crate::event::{Event, Exit, GateResult, GateStatus, Level, Note, RunState, RunStatus, StepKind};
use crate::evidence::Blobs;
use crate::git::remove_tree;
use crate::plan::{Gate, Policy};
use crate::process::{Halt, Halted, telling_lines, without_colour};
use crate::report::output::is_explained_by;
use crate::report::terminal::Tone;
use crate::report::text::{self, headline};

const FINDINGS_SHOWN: usize = 3;
const LOG_LINES_SHOWN: usize = 10;
const LINE_CHARACTERS: usize = 240;
const INSTALL_TOOL: &str = "install the missing tool and put it on PATH, or install it in the policy's `setup`";

/// One round of the gates on the start tree.
pub struct GateTrial {
    setup: Option<TriedSetup>,
    gates: Vec<TriedGate>,
}

struct TriedSetup {
    exit: Exit,
    seconds: f64,
}

struct TriedGate {
    result: GateResult,
    log: String,
    tests: ListedTests,
}

impl GateTrial {
    pub fn run(checked: CheckedRequest) -> Result<Self> {
        let sealed = checked.run(&say_what_is_tried)?;
        let state = &sealed.state;
        let blobs = Blobs::at(&sealed.evidence);
        let mut gates = Vec::new();
        for result in state.result_round().iter().flat_map(|round| &round.gates) {
            let log = result.logs.last().and_then(|log| blobs.get(log).ok()).unwrap_or_default();
            let log = without_colour(&String::from_utf8_lossy(&log)).to_string();
            gates.push(TriedGate { result: result.clone(), log, tests: ListedTests::of(result, &blobs) });
        }
        remove_tree(&sealed.evidence);

        if state.status == RunStatus::Interrupted && Halt::signal().is_some() {
            bail!(Halted);
        }
        if let Some(cause) = &state.stopped_by {
            bail!("the gate round stopped: {cause}");
        }
        let setup = state.steps.iter().find(|result| result.step.kind == StepKind::Setup);
        let setup = setup.map(|result| TriedSetup { exit: result.exit, seconds: result.duration().as_secs_f64() });
        Ok(Self { setup, gates })
    }

    pub fn explain(&self, policy: &Policy, diagnosis: &mut Diagnosis) {
        match (&self.setup, self.gates.first()) {
            // A `setup` that fails gives every gate the same error, which is said once.
            (Some(setup), Some(gate)) if !setup.exit.is_success() => {
                let fix = if setup.exit.never_ran() { INSTALL_TOOL } else { "correct the policy's `setup`" };
                let problem = format!("{}, so no gate ran{}", gate.result.proof, gate.cause());
                diagnosis.problem(&problem, gate.result.hint.as_deref().unwrap_or(fix));
                return;
            }
            (Some(setup), _) => diagnosis.ok(&format!(
                "setup took {}; it runs afresh for each worktree and each round of gates",
                text::duration(setup.seconds)
            )),
            (None, _) => {}
        }
        for (tried, gate) in self.gates.iter().zip(policy.gates.values()) {
            tried.explain(gate, diagnosis);
        }
    }

    /// Counts the gates up to the last that lists tests, if all of those passed. A second round needs no more.
    pub fn gates_worth_repeating(&self) -> usize {
        let passed = self.gates.iter().take_while(|gate| gate.result.status == GateStatus::Passed);
        passed.enumerate().filter(|(_, gate)| gate.result.tests.is_some()).last().map_or(0, |(index, _)| index + 1)
    }

    /// Says where a second round on the same tree differs from this one.
    pub fn compare(&self, second: &Self, policy: &Policy, diagnosis: &mut Diagnosis) {
        for ((first, second), gate) in self.gates.iter().zip(&second.gates).zip(policy.gates.values()) {
            let name = &first.result.gate;
            let missing = first.tests.missing_from(&second.tests);
            if second.result.status != GateStatus::Passed {
                diagnosis.problem(
                    &format!(
                        "gate {name} passed once, and not a second time: {}{}",
                        second.result.proof,
                        second.cause()
                    ),
                    "mend what varies, or give the gate `retries`",
                );
            } else if let Some(example) = missing.first() {
                let problem = format!(
                    "gate {name} gave {} another name in a second round, so every change would be refused as \
                     `tests-lost`\n│ {}",
                    count(missing.len(), "test"),
                    headline(example, LINE_CHARACTERS)
                );
                if gate.may_drop.is_empty() {
                    diagnosis
                        .problem(&problem, "give each test a name that stays, or match it with the gate's `may_drop`");
                } else {
                    diagnosis.note(&format!("unless `may_drop` matches these, {problem}"));
                }
            }
        }
    }
}

fn say_what_is_tried(event: &Event, _: &RunState) {
    match event {
        Event::Note(Note::StepStarted(step)) => console::err_line(Tone::Plain, "trying", &step.kind.to_string()),
        Event::Note(Note::GateStarted { gate, .. }) => {
            console::err_line(Tone::Plain, "trying", &format!("gate {gate}"))
        }
        _ => {}
    }
}

impl TriedGate {
    fn explain(&self, gate: &Gate, diagnosis: &mut Diagnosis) {
        let result = &self.result;
        let verdict = format!("gate {} {}: {}", result.gate, result.status, result.proof);
        if result.status == GateStatus::Passed {
            diagnosis.ok(&verdict);
        } else {
            diagnosis.problem(&(verdict + &self.cause()), result.hint.as_deref().unwrap_or_else(|| self.fix(gate)));
        }
    }

    fn fix(&self, gate: &Gate) -> &'static str {
        let result = &self.result;
        let ran = result.tests.map(|tests| tests.total - tests.skipped);
        let has_failed_test = result.tests.is_some_and(|tests| tests.failed > 0);
        let has_failed_rule = !gate.sarif.is_empty() && !result.reports.is_empty() && !result.findings.is_empty();
        let can_tolerate = (has_failed_test || has_failed_rule) && matches!(result.exit, Exit::Code(_));
        match result.status {
            GateStatus::Error if result.exit.never_ran() => INSTALL_TOOL,
            GateStatus::Error => "correct the policy's `setup`, or the gate's command and report",
            _ if result.exit == Exit::TimedOut => "raise the gate's `timeout_seconds`, or find what it waits for",
            _ if result.status == GateStatus::Empty || (ran == Some(0) && !result.reports.is_empty()) => {
                "it ran no test: see that the command finds committed tests, \
                 and that `junit` or `sarif` names the file it writes"
            }
            _ if self.tests.errors > 0 => {
                "some tests ended in an error, not a failed check: see that `setup` installs all that they need"
            }
            _ if can_tolerate && !gate.only_new_failures => {
                "mend these, or give the gate `only_new_failures: true`; until then, a change lands only if it mends them all"
            }
            _ => "mend this, or correct `setup` or the gate's command; until then, a change lands only if it mends it",
        }
    }

    /// Quotes the first failures that were found and, if they explain nothing, the most telling lines of the output.
    fn cause(&self) -> String {
        let findings = self.result.findings.iter().filter(|finding| finding.level == Level::Failure);
        let mut lines: Vec<String> = findings.clone().take(FINDINGS_SHOWN).map(ToString::to_string).collect();
        let more = findings.clone().count() - lines.len();
        if more > 0 {
            lines.push(format!("and {more} more"));
        }
        if !is_explained_by(findings.take(FINDINGS_SHOWN)) {
            lines.extend(telling_lines(&self.log, LOG_LINES_SHOWN).into_iter().map(str::to_owned));
        }
        lines.iter().map(|line| format!("\n│ {}", headline(line, LINE_CHARACTERS))).collect()
    }
}
