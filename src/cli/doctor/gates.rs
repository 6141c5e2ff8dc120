//! Tries the gates in a real run of their own, whose evidence is then thrown away.

use anyhow::{Result, bail};

use super::Diagnosis;
use crate::cli::console;
use crate::engine::CheckedRequest;
use crate::event::{Event, GateResult, GateStatus, Note, RunState, RunStatus};
use crate::evidence::Blobs;
use crate::git::remove_tree;
use crate::process::{Halt, Halted};
use crate::report::terminal::Tone;
use crate::report::text::{self, last_lines};

const LOG_LINES_SHOWN: usize = 10;

pub fn check(checked: CheckedRequest, diagnosis: &mut Diagnosis) -> Result<()> {
    let sealed = checked.run(&say_what_is_tried)?;
    let state = &sealed.state;
    if let Some(setup) = state.steps.first().filter(|setup| setup.exit.is_success()) {
        let time = text::duration(setup.duration().as_secs_f64());
        diagnosis.ok(&format!("setup took {time}; it runs afresh for each worktree and each round of gates"));
    }
    if let Some(round) = state.result_round() {
        let blobs = Blobs::at(&sealed.evidence);
        for gate in &round.gates {
            let log = gate.logs.last().and_then(|log| blobs.get(log).ok()).unwrap_or_default();
            diagnose(gate, &String::from_utf8_lossy(&log), diagnosis);
        }
    }
    remove_tree(&sealed.evidence);

    if state.status == RunStatus::Interrupted && Halt::signal().is_some() {
        bail!(Halted);
    }
    if let Some(cause) = &state.stopped_by {
        bail!("the gate round stopped: {cause}");
    }
    Ok(())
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

fn diagnose(gate: &GateResult, log: &str, diagnosis: &mut Diagnosis) {
    let mut verdict = format!("gate {} {}: {}", gate.gate, gate.status, gate.proof);
    if gate.status != GateStatus::Passed {
        for line in last_lines(log.trim_end(), LOG_LINES_SHOWN) {
            verdict += &format!("\n│ {line}");
        }
    }
    let ran_no_test = gate.tests.is_some_and(|tests| tests.total == tests.skipped);
    match gate.status {
        GateStatus::Passed => diagnosis.ok(&verdict),
        GateStatus::Error if gate.exit.never_ran() => diagnosis
            .problem(&verdict, "install the missing tool and put it on PATH, or install it in the policy's `setup`"),
        GateStatus::Error => {
            diagnosis.problem(&verdict, "correct the policy's `setup`, or the gate's command and report");
        }
        // A gate that is red works, and a run may be meant to turn it green.
        GateStatus::Failed if !ran_no_test => diagnosis.note(&format!(
            "{verdict}\nEach change must turn this green, unless the gate has `only_new_failures: true`"
        )),
        GateStatus::Failed | GateStatus::Empty => diagnosis.problem(
            &verdict,
            "it ran no test: see that the command finds committed tests, \
             and that `junit` or `sarif` names the file it writes",
        ),
    }
}
