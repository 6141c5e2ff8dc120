//! Chooses between a failure's findings and its output, as the thing that says why it failed.

use crate::event::{Failure, Finding, Level, Reason};
use crate::process::likeliest_error;

/// Picks the one line that best says why a node failed. Only a command that failed has one, since paraph's own refusals
/// say why in their message.
pub fn likeliest_cause(failure: &Failure) -> Option<String> {
    if !matches!(failure.reason, Reason::Exit | Reason::Gate | Reason::NotDone | Reason::CouldNotRun) {
        None
    } else if is_explained_by(&failure.findings) {
        failure.findings.iter().find(|finding| finding.level == Level::Failure).map(Finding::to_string)
    } else {
        likeliest_error(&failure.detail)
    }
}

/// Tells whether findings say why something failed. Warnings do not, and some reports say no more of a test than
/// "Failed", in which case only the output can tell.
pub fn is_explained_by<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> bool {
    let says_why = |finding: &Finding| {
        let error = finding.message.lines().next().unwrap_or_default().trim();
        error.contains(' ') && !["test failed", "collection failure"].contains(&error)
    };
    let mut failures = findings.into_iter().filter(|finding| finding.level == Level::Failure).peekable();
    failures.peek().is_some() && failures.all(says_why)
}
