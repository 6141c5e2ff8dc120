//! Says what a round of gates means for the tree that it judged.

use crate::event::{Failure, Finding, GateResult, GateStatus, Level, Reason, Round, TreeId};

/// The most findings that a refusal passes on to the next attempt.
pub(super) const MOST_FINDINGS_IN_A_REFUSAL: usize = 50;

/// A tree that passed every gate, and at least one.
pub struct Approved {
    tree: TreeId,
}

impl Approved {
    pub fn tree(&self) -> &TreeId {
        &self.tree
    }
}

/// A finished round, with what a refusal needs to explain it.
pub struct RoundVerdict {
    pub(super) round: Round,
    /// The end of the output of the first gate that did not pass.
    pub(super) output_tail: String,
    /// What may mend that gate.
    pub(super) hint: Option<String>,
}

impl RoundVerdict {
    /// Gives the proof that landing needs, if the round passed and had a gate.
    pub fn approved(&self) -> Option<Approved> {
        if self.round.gates.is_empty() || !self.round.passed() {
            return None;
        }
        Some(Approved { tree: self.round.tree.clone() })
    }

    /// Says which gate could not run at all, if there is one.
    pub fn error(&self) -> Option<Failure> {
        let broken = self.round.gates.iter().find(|gate| gate.status == GateStatus::Error)?;
        let message = format!("gate `{}` cannot run on the start tree: {}", broken.gate, broken.proof);
        Some(
            Failure::new(Reason::CouldNotRun, message)
                .with_detail(self.output_tail.clone())
                .with_hint(self.hint.clone()),
        )
    }

    /// Refuses the tree if a gate did not pass, or if a test was lost.
    pub fn check(&self) -> Result<(), Failure> {
        self.check_statuses()?;
        self.round.gates.iter().try_for_each(check_lost_tests)
    }

    fn check_statuses(&self) -> Result<(), Failure> {
        let mut messages = Vec::new();
        let mut findings: Vec<&Finding> = Vec::new();
        for gate in self.round.gates.iter().filter(|gate| gate.status != GateStatus::Passed) {
            messages.push(format!("gate `{}`: {}", gate.gate, gate.proof));
            findings.extend(gate.findings.iter().filter(|finding| finding.level != Level::Notice));
        }
        if messages.is_empty() {
            return Ok(());
        }
        findings.sort_by_key(|finding| finding.level);
        Err(Failure {
            findings: findings.into_iter().take(MOST_FINDINGS_IN_A_REFUSAL).cloned().collect(),
            ..Failure::new(Reason::Gate, messages.join("; "))
                .with_detail(self.output_tail.clone())
                .with_hint(self.hint.clone())
        })
    }
}

fn check_lost_tests(gate: &GateResult) -> Result<(), Failure> {
    let Some(first) = gate.lost.names.first() else { return Ok(()) };
    let more = if gate.lost.count > 1 { format!(" and {} more", gate.lost.count - 1) } else { String::new() };
    let message = format!("gate `{}` no longer runs {first}{more}", gate.gate);
    let detail =
        format!("These tests ran before the change and are now gone or skipped:\n{}", gate.lost.names.join("\n"));
    Err(Failure::new(Reason::TestsLost, message).with_detail(detail))
}
