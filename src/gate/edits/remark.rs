//! One thing that is to be said of a change's effect on the tests, and what follows from it.

use std::collections::HashSet;

use crate::event::{Finding, Level, Reason};
use crate::gate::observe::Observation;
use crate::gate::reports::{Test, TestKey};

#[derive(Debug, Clone)]
pub struct Remark {
    pub kind: RemarkKind,
    pub ruling: Ruling,
    /// What identifies the test, also on another tree.
    pub test: TestKey,
    /// The test, or else the file, as people see it.
    pub name: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

/// The kinds that can refuse a tree come first, in the order in which they give the reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RemarkKind {
    /// The test ran before, and is gone or skipped.
    Lost,
    /// The test was red, and passes only in its edited form.
    Weakened,
    /// The test was green, and passes only in its edited form.
    Rewritten,
    /// The node has `needs_test`, and no test needs its change.
    Unproven,
    /// Commits that no node made have changed a path in `protect`.
    Protected,
    /// The test is gone or skipped, as `may_drop` allows.
    Dropped,
    Renamed,
    /// The test fails on the old code, and passes on the new.
    Proven,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Allowed,
    Refused,
    /// It concerns commits that no node made, and the policy only warns of those.
    Warned,
    Waived,
}

/// What makes two remarks of one gate the same, in any round.
pub type RemarkKey = (RemarkKind, TestKey);

impl RemarkKind {
    /// Gives the reason for which a remark of this kind can refuse a tree.
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Lost => Some(Reason::TestsLost),
            Self::Weakened => Some(Reason::TestsWeakened),
            Self::Rewritten => Some(Reason::TestsRewritten),
            Self::Unproven => Some(Reason::Unproven),
            Self::Protected => Some(Reason::ProtectedPath),
            Self::Dropped | Self::Renamed | Self::Proven => None,
        }
    }
}

impl Remark {
    pub fn of_test(kind: RemarkKind, test: &Test, message: impl Into<String>) -> Self {
        Self {
            test: test.normalised_key(),
            path: test.file.map(|file| file.text().to_owned()),
            ..Self::of_name(kind, test.masked_id.text(), message)
        }
    }

    /// Makes a remark on a whole file.
    pub fn of_file(kind: RemarkKind, path: &str, message: impl Into<String>) -> Self {
        Self { path: Some(path.to_owned()), ..Self::of_name(kind, path, message) }
    }

    pub fn of_name(kind: RemarkKind, name: &str, message: impl Into<String>) -> Self {
        Self {
            kind,
            ruling: Ruling::Allowed,
            test: TestKey::of_name(name),
            name: name.to_owned(),
            path: None,
            line: None,
            message: message.into(),
        }
    }

    /// Makes a remark on a test that is gone. If another file still has a test of that name, the remark names the file.
    pub fn of_gone(kind: RemarkKind, test: &Test, seen: &Observation) -> Self {
        let mut remark = Self::of_test(kind, test, "it ran before, and is now gone or skipped");
        if let Some(file) = test.file
            && seen.contents.tests.has_namesake_of(test)
        {
            remark.name = format!("{} in {}", remark.name, file.text());
        }
        remark
    }

    pub fn key(&self) -> RemarkKey {
        (self.kind, self.test)
    }

    /// Adds the remarks that say something new. A test that is gone or weakened is not also said to be anything milder.
    pub fn add_new(remarks: &mut Vec<Self>, mut more: Vec<Self>) {
        let known: HashSet<RemarkKey> = remarks.iter().map(Self::key).collect();
        more.retain(|remark| {
            let graver: &[RemarkKind] = match remark.kind {
                RemarkKind::Weakened => &[RemarkKind::Lost, RemarkKind::Dropped],
                RemarkKind::Rewritten => &[RemarkKind::Weakened],
                _ => &[],
            };
            !graver.iter().chain([&remark.kind]).any(|kind| known.contains(&(*kind, remark.test)))
        });
        remarks.extend(more);
    }

    /// Gives the finding that shows this remark to a reviewer, if it needs one.
    pub fn finding(&self) -> Option<Finding> {
        let level = match (self.kind, self.ruling) {
            (RemarkKind::Dropped | RemarkKind::Proven, _) => return None,
            (RemarkKind::Renamed, _) => Level::Notice,
            (_, Ruling::Refused) => Level::Failure,
            _ => Level::Warning,
        };
        let waived = if self.ruling == Ruling::Waived { "waived: " } else { "" };
        Some(Finding {
            path: self.path.clone(),
            line: self.line,
            title: Some(self.name.clone()),
            message: format!("{waived}{}", self.message),
            level,
        })
    }
}
