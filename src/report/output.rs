//! Chooses the lines of a failed command's output that are most likely to say why it failed.

use std::sync::LazyLock;

use regex::Regex;

use crate::event::{Failure, Finding, Level, Reason};

/// This stands where lines are left out.
const GAP: &str = "…";

static ERROR_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(?:error|exception)(?:\[\w+\])?:|\bfatal\b|\bpanic(?::|ked at)").expect("the pattern is valid")
});

pub fn names_an_error(line: &str) -> bool {
    ERROR_LINE.is_match(line)
}

/// Takes the last `most` lines of some output. The first and the last error above those are put before them, since a
/// tool may print a long summary after the error, and since standard error comes after standard output.
pub fn telling_lines(output: &str, most: usize) -> Vec<&str> {
    let output = output.trim_end();
    let start_of_end = output.rmatch_indices('\n').nth(most.saturating_sub(1)).map_or(0, |(position, _)| position + 1);
    let (earlier, end) = output.split_at(start_of_end);
    let mut errors = earlier.lines().filter(|line| names_an_error(line));
    let mut lines = Vec::new();
    for error in [errors.next(), errors.next_back()].into_iter().flatten() {
        lines.extend([error, GAP]);
    }
    lines.extend(end.lines());
    lines
}

/// Picks the one line that best says why a node failed: its first finding, or else an error in its output, or else the
/// last line of that. Only a command that failed has one, since paraph's own refusals say why in their message.
pub fn likeliest_cause(failure: &Failure) -> Option<String> {
    if !matches!(failure.reason, Reason::Exit | Reason::Gate | Reason::NotDone | Reason::CouldNotRun) {
        return None;
    }
    if is_explained_by(&failure.findings) {
        return failure.findings.iter().find(|finding| finding.level == Level::Failure).map(Finding::to_string);
    }
    let mut lines = failure.detail.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.clone().find(|line| names_an_error(line)).or_else(|| lines.next_back()).map(str::to_owned)
}

/// Tells whether findings say why something failed. Warnings do not, and some reports say no more of a test than
/// "Failed", in which case only the output can tell.
pub fn is_explained_by(findings: &[Finding]) -> bool {
    let says_why = |finding: &Finding| {
        let error = finding.message.lines().next().unwrap_or_default().trim();
        error.contains(' ') && !["test failed", "collection failure"].contains(&error)
    };
    let mut failures = findings.iter().filter(|finding| finding.level == Level::Failure).peekable();
    failures.peek().is_some() && failures.all(says_why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_kept_with_the_first_and_the_last_error_above_it() {
        let output = "a\nerror: one\nerror: two\nFATAL three\nb\nc\nd\n";
        assert_eq!(telling_lines(output, 2), ["error: one", GAP, "FATAL three", GAP, "c", "d"]);
        assert_eq!(telling_lines("error: one\nb\n", 2), ["error: one", "b"]);
        assert!(telling_lines("\n", 2).is_empty());
    }

    #[test]
    fn the_likeliest_cause_is_the_first_error_or_else_the_last_line() {
        let cause = |reason, output: &str| {
            likeliest_cause(&Failure { detail: output.to_owned(), ..Failure::new(reason, "it failed") })
        };
        assert_eq!(cause(Reason::Exit, "a\n  error: one\nerror: two\nb\n").as_deref(), Some("error: one"));
        assert_eq!(cause(Reason::Exit, "a\nb\n\n").as_deref(), Some("b"));
        assert_eq!(cause(Reason::Exit, "\n"), None);
        assert_eq!(cause(Reason::NoChange, "I am done."), None);
    }
}
