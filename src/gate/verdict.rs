//! Says what a round of gates means for the tree that it judged.

use super::assess::{Assessment, of_objection};
use super::edits::{Remark, RemarkKind, Ruling};
use super::observe::Observation;
use crate::event::{Failure, Finding, GateStatus, Level, Reason, Round, TreeId};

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
    /// The positions of the gates that did not pass for a reason of their own.
    red_gates: Vec<usize>,
    /// The end of the output of the first of those.
    output_tail: String,
    /// What may mend one of them.
    hint: Option<String>,
    /// The remarks that refuse the tree, with the name of each gate that has any.
    objections: Vec<(String, Vec<Remark>)>,
    may_be_waived: bool,
}

impl RoundVerdict {
    pub(super) fn new(round: Round, may_be_waived: bool) -> Self {
        Self {
            round,
            red_gates: Vec::new(),
            output_tail: String::new(),
            hint: None,
            objections: Vec::new(),
            may_be_waived,
        }
    }

    /// Takes in the next gate of the round.
    pub(super) fn add(&mut self, Assessment { result, is_red }: Assessment, seen: &Observation, remarks: &[Remark]) {
        if is_red {
            if self.red_gates.is_empty() {
                self.output_tail.clone_from(&seen.output_tail);
            }
            self.hint = self.hint.take().or(result.hint.clone());
            self.red_gates.push(self.round.gates.len());
        }
        let refused: Vec<Remark> = remarks.iter().filter(|remark| remark.ruling == Ruling::Refused).cloned().collect();
        if !refused.is_empty() {
            self.objections.push((result.gate.clone(), refused));
        }
        self.round.gates.push(result);
    }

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

    /// Refuses the tree if a gate did not pass, or for what it did to the tests.
    pub fn check(&self) -> Result<(), Failure> {
        self.check_statuses()?;
        self.check_objections()
    }

    fn check_statuses(&self) -> Result<(), Failure> {
        let mut messages = Vec::new();
        let mut findings: Vec<&Finding> = Vec::new();
        for gate in self.red_gates.iter().map(|position| &self.round.gates[*position]) {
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

    fn check_objections(&self) -> Result<(), Failure> {
        let all = || {
            self.objections.iter().flat_map(|(gate, remarks)| remarks.iter().map(move |remark| (gate, remarks, remark)))
        };
        let Some((gate, remarks, first)) = all().min_by_key(|(.., remark)| remark.kind) else { return Ok(()) };
        let colon = if first.kind == RemarkKind::Lost { "" } else { ":" };
        let message = format!("gate `{gate}`{colon} {}", of_objection(first.kind, remarks));
        Err(Failure {
            findings: all().filter_map(|(.., remark)| remark.finding()).take(MOST_FINDINGS_IN_A_REFUSAL).collect(),
            waivable: self.may_be_waived,
            ..Failure::new(first.kind.reason().unwrap_or(Reason::Gate), message)
                .with_hint(Some(remedy(first.kind).to_owned()))
        })
    }
}

/// Says what an author can do about a refusal of this kind.
fn remedy(kind: RemarkKind) -> &'static str {
    match kind {
        RemarkKind::Lost => {
            "keep each test, or rename it with its body unchanged; only those in the gate's `may_drop` may go"
        }
        RemarkKind::Weakened => "mend the code so that the test passes as it was written",
        RemarkKind::Rewritten => "keep the behaviour that the tests expect",
        RemarkKind::Unproven => "add a test that fails without the change, in a file that `tests.files` covers",
        _ => "leave it as it was",
    }
}
