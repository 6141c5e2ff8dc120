//! Runs one gate on one tree and gathers what it left, without yet comparing it with anything.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::locate::Locator;
use super::reports::{self, ReportContents, ReportContext, TestOutcome};
use crate::base::first_bytes;
use crate::event::{Exit, Failure, Finding, Level, Recorder};
use crate::git::Worktree;
use crate::plan::{ChildKind, DEFAULT_TIMEOUT_SECONDS, Digest, Gate};
use crate::process::names_an_error;
use crate::workspace::Tools;

const MOST_PRINTED_ERRORS: usize = 1000;
/// Each of those is cut to this many bytes.
const ERROR_BYTES: usize = 400;

/// What one gate did on one tree, over all of its tries.
#[derive(Debug, Clone)]
pub struct Observation {
    pub exit: Exit,
    /// Why the gate could not run, or its report could not be read.
    pub error: Option<String>,
    pub contents: ReportContents,
    /// The findings in the plain output, for a gate whose reports name none.
    pub printed: Vec<Finding>,
    /// For a red gate with `only_new_failures`, the lines of its output that look like errors.
    pub printed_errors: Vec<String>,
    /// This is true if an earlier try on the same tree failed. The gate is flaky if this one is assessed as a pass.
    pub was_retried: bool,
    /// The tests that failed and then passed, within this try or since an earlier one.
    pub flaky_tests: BTreeSet<&'static str>,
    pub elapsed: Duration,
    /// The stored output of each try.
    pub logs: Vec<Digest>,
    pub reports: BTreeMap<String, Digest>,
    pub output_tail: String,
    /// What to change in the policy, if the sandbox or `setup` seems to be why the gate failed.
    pub hint: Option<String>,
    /// The files of the tree. This is `None` if the gate never started.
    pub locator: Option<Locator>,
}

impl Observation {
    pub fn of(exit: Exit, contents: ReportContents) -> Self {
        let flaky = contents.tests.all().iter().filter(|test| test.outcome == TestOutcome::Flaky);
        Self {
            exit,
            error: None,
            flaky_tests: flaky.map(|test| test.masked_id.text()).collect(),
            contents,
            printed: Vec::new(),
            printed_errors: Vec::new(),
            was_retried: false,
            elapsed: Duration::ZERO,
            logs: Vec::new(),
            reports: BTreeMap::new(),
            output_tail: String::new(),
            hint: None,
            locator: None,
        }
    }

    /// Makes the observation of a gate that was never started, as when `setup` failed.
    pub fn not_run(failure: &Failure, recorder: &dyn Recorder) -> Result<Self> {
        Ok(Self {
            error: Some(failure.message.clone()),
            logs: vec![recorder.keep(failure.detail.as_bytes())?],
            output_tail: failure.detail.clone(),
            hint: failure.hint.clone(),
            ..Self::of(Exit::Stopped, ReportContents::default())
        })
    }

    /// Takes in the tries before this one.
    pub fn after(mut self, earlier: Self) -> Self {
        let recovered = self.contents.tests.recovered_since(&earlier.contents.tests);
        self.flaky_tests.extend(recovered.into_iter().map(|test| test.masked_id.text()));
        self.flaky_tests.extend(earlier.flaky_tests);
        self.was_retried = true;
        self.elapsed += earlier.elapsed;
        self.logs.splice(0..0, earlier.logs);
        self
    }
}

/// Runs the gate's command once, and reads and stores its output and its reports.
pub fn try_once(tools: Tools, gate: &Gate, worktree: &Worktree, locator: &Locator) -> Result<Observation> {
    let settings = worktree.child_settings().of_kind(ChildKind::Gate).granted(&gate.secrets);
    reports::remove_old(gate, &settings.directory)?;
    let timeout = Duration::from_secs(gate.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
    let ran = tools.launcher.shell(&gate.command, &settings, timeout, tools.recorder)?;
    let output = ran.text();

    let secrets = &tools.launcher.secrets;
    let context = ReportContext { settings: &settings, exit: ran.exit, output: &output, locator, secrets };
    let reports = reports::read(gate, &context, tools.recorder)?;
    let error = if ran.exit.never_ran() {
        Some(format!("the command {}: {}", ran.exit, output.trim_end().lines().last().unwrap_or("not found")))
    } else if ran.exit.limit_passed().is_some() {
        // A report that a limit cut short is not the gate's fault.
        None
    } else {
        reports.unreadable
    };
    let mut seen = Observation::of(ran.exit, reports.contents);
    let reports_name_nothing = !seen.contents.has_failure() && seen.contents.results.is_empty();
    if reports_name_nothing && (!ran.exit.is_success() || gate.junit.is_empty()) {
        seen.printed = locator.diagnostics(&output);
        if ran.exit.is_success() {
            seen.printed.retain(|finding| finding.level == Level::Warning);
        }
    }
    if gate.only_new_failures && !ran.exit.is_success() {
        let errors = output.lines().filter(|line| names_an_error(line)).take(MOST_PRINTED_ERRORS);
        seen.printed_errors =
            errors.map(|line| first_bytes(&locator.without_root(line.trim()), ERROR_BYTES).to_owned()).collect();
    }
    Ok(Observation {
        error,
        elapsed: ran.elapsed,
        logs: vec![tools.recorder.keep(output.as_bytes())?],
        reports: reports.stored,
        output_tail: ran.output_tail(),
        hint: ran.hint,
        locator: Some(locator.clone()),
        ..seen
    })
}
