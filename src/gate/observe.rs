//! Runs one gate on one tree and gathers what it left, without yet comparing it with anything.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::Tools;
use super::locate::Locator;
use super::reports::{self, Contents, Outcome};
use crate::event::{Exit, Failure, Finding, Level, Recorder};
use crate::git::Worktree;
use crate::plan::{DEFAULT_TIMEOUT_SECONDS, Digest, Gate};

#[derive(Debug, Clone)]
pub struct Observation {
    pub exit: Exit,
    /// Why the gate could not run, or its report could not be read.
    pub error: Option<String>,
    pub contents: Contents,
    /// Findings in the plain output, for a gate whose reports name none.
    pub printed: Vec<Finding>,
    /// It failed and then passed.
    pub flipped: bool,
    pub flaky_tests: BTreeSet<String>,
    pub elapsed: Duration,
    pub logs: Vec<Digest>,
    pub reports: BTreeMap<String, Digest>,
    pub last_words: String,
    pub locator: Option<Locator>,
}

impl Observation {
    pub fn of(exit: Exit, contents: Contents) -> Self {
        let flaky = contents.tests.iter().filter(|test| test.outcome == Outcome::Flaky);
        Self {
            exit,
            error: None,
            flaky_tests: flaky.map(|test| test.id.clone()).collect(),
            contents,
            printed: Vec::new(),
            flipped: false,
            elapsed: Duration::ZERO,
            logs: Vec::new(),
            reports: BTreeMap::new(),
            last_words: String::new(),
            locator: None,
        }
    }

    pub fn not_run(failure: &Failure, recorder: &dyn Recorder) -> Result<Self> {
        Ok(Self {
            error: Some(failure.message.clone()),
            logs: vec![recorder.keep(failure.detail.as_bytes())?],
            last_words: failure.detail.clone(),
            ..Self::of(Exit::Stopped, Contents::default())
        })
    }

    pub fn is_red(&self) -> bool {
        !self.exit.is_success() || self.contents.failures().next().is_some()
    }

    /// Takes in the tries before this one.
    pub fn after(mut self, earlier: Self) -> Self {
        let passing: BTreeSet<&String> =
            self.contents.tests.iter().filter(|test| test.outcome.passed()).map(|test| &test.id).collect();
        let recovered =
            earlier.contents.tests.iter().filter(|test| test.outcome == Outcome::Failed && passing.contains(&test.id));
        self.flaky_tests.extend(recovered.map(|test| test.id.clone()).chain(earlier.flaky_tests).collect::<Vec<_>>());
        self.flipped = !self.is_red();
        self.elapsed += earlier.elapsed;
        self.logs.splice(0..0, earlier.logs);
        self
    }
}

pub fn try_once(tools: Tools, gate: &Gate, worktree: &Worktree, locator: &Locator) -> Result<Observation> {
    let place = worktree.place().granted(&gate.secrets);
    reports::remove_old(gate, &place.directory)?;
    let timeout = Duration::from_secs(gate.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
    let ran = tools.launcher.shell(&gate.command, &place, timeout)?;
    let output = ran.text();

    let mut stored = BTreeMap::new();
    let read = reports::read(gate, &place.directory, locator, &tools.launcher.secrets, &mut |path, bytes| {
        stored.insert(path.to_owned(), tools.recorder.keep(bytes)?);
        Ok(())
    })?;
    let error = match &read {
        _ if ran.exit.never_ran() => {
            Some(format!("the command {}: {}", ran.exit, output.trim_end().lines().last().unwrap_or("not found")))
        }
        // A report that a timeout cut short is not the gate's fault.
        Err(unreadable) if ran.exit != Exit::TimedOut => Some(unreadable.clone()),
        _ => None,
    };
    let mut seen = Observation::of(ran.exit, read.unwrap_or_default());
    if seen.contents.failures().next().is_none()
        && seen.contents.results.is_empty()
        && (!ran.exit.is_success() || gate.junit.is_empty())
    {
        seen.printed = locator.diagnostics(&output);
        if ran.exit.is_success() {
            seen.printed.retain(|finding| finding.level == Level::Warning);
        }
    }
    Ok(Observation {
        error,
        elapsed: ran.elapsed,
        logs: vec![tools.recorder.keep(output.as_bytes())?],
        reports: stored,
        last_words: ran.last_words(),
        locator: Some(locator.clone()),
        ..seen
    })
}
