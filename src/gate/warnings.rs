//! The warnings that follow from rounds of gates. Each is given once in a run.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use parking_lot::Mutex;

use super::assess::ChangeEffects;
use super::edits::{MayDrop, RemarkKind, Ruling, why_incomplete};
use super::observe::Observation;
use crate::event::{GateStatus, Names, Note, Round};
use crate::workspace::Tools;

const MOST_NAMES: usize = 10;

pub struct RoundWarnings<'a> {
    tools: Tools<'a>,
    given: Mutex<HashSet<String>>,
}

impl<'a> RoundWarnings<'a> {
    pub fn new(tools: Tools<'a>) -> Self {
        Self { tools, given: Mutex::default() }
    }

    pub fn of_round(&self, round: &Round, effects: &[ChangeEffects]) -> Result<()> {
        for (result, effects) in round.gates.iter().zip(effects) {
            let gate = &result.gate;
            if result.lost_unchecked && result.status == GateStatus::Passed {
                self.give(format!(
                    "gate `{gate}` gave no complete list of its tests before the change, so a lost test may go unnoticed"
                ))?;
            }
            let mut by_others: BTreeMap<RemarkKind, Vec<&str>> = BTreeMap::new();
            for remark in effects.remarks.iter().filter(|remark| remark.ruling == Ruling::Warned) {
                by_others.entry(remark.kind).or_default().push(&remark.name);
            }
            for (kind, names) in by_others {
                let what = match kind {
                    RemarkKind::Lost => format!("remove or skip tests of gate `{gate}`"),
                    RemarkKind::Weakened => format!("make red tests of gate `{gate}` pass by editing them"),
                    RemarkKind::Protected => "touch what the policy protects".to_owned(),
                    _ => format!("rewrite what tests of gate `{gate}` expect"),
                };
                self.give(format!(
                    "the changes since the base {what}: {}",
                    Names::from_iter(names).listed(MOST_NAMES)
                ))?;
            }
        }
        Ok(())
    }

    /// Warns of each `may_drop` pattern that means no test of the start tree, and none that was dropped on the way there.
    pub fn of_idle_patterns(&self, on_start: &[Observation], effects: &[ChangeEffects]) -> Result<()> {
        for (((name, gate), seen), effects) in self.tools.policy.gates.iter().zip(on_start).zip(effects) {
            let has_dropped = effects.remarks.iter().any(|remark| remark.kind == RemarkKind::Dropped);
            if has_dropped || why_incomplete(seen, gate).is_some() {
                continue;
            }
            let tests = seen.contents.tests.all();
            for pattern in gate.may_drop.iter() {
                let may_drop = MayDrop::new(std::slice::from_ref(pattern));
                if !tests.iter().any(|test| may_drop.allows(test, seen.locator.as_ref())) {
                    let example = match tests.first() {
                        Some(test) => format!("its tests have names like `{}`", test.masked_id.text()),
                        None => "it needs a `junit` report".to_owned(),
                    };
                    self.give(format!(
                        "in gate `{name}`, the `may_drop` pattern `{pattern}` matches no test; {example}"
                    ))?;
                }
            }
        }
        Ok(())
    }

    pub fn give(&self, message: String) -> Result<()> {
        if self.given.lock().insert(message.clone()) {
            self.tools.recorder.record(Note::Warning { message })?;
        }
        Ok(())
    }
}
