//! Recognises the lines of a failed command's output that say why it failed.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::base::{first_bytes, last_bytes};

/// This stands where lines of some output are left out.
const LINES_LEFT_OUT: &str = "…";
/// An error from above the end of some output is cut to this many bytes.
const ERROR_BYTES: usize = 400;

/// The forms in which compilers, test runners, package managers, linkers and shells state an error.
static ERROR: LazyLock<RegexSet> = LazyLock::new(|| {
    let forms = [
        r"(?i-u)(?:error|exception)(?: ?\[\w+\]| TS\d+)?:|\bfatal\b|\bpanic(?::|ked at)",
        r"(?-u)^\s*(?:--- )?(?:FAIL|FAILED|not ok)\b:? +\w",
        r"(?-u)^npm (?:error|ERR!) \w+ +[\w`]|\bERR_PNPM_",
        r"(?i-u)\bassertion\b(?u:.+)\bfailed\b|undefined reference to|segmentation fault",
        r"(?i-u): (?:cannot open|(?:command )?not found|no such file|permission denied)",
    ];
    RegexSet::new(forms).expect("the patterns are valid")
});

/// The lines that never give the cause, although they may have the words of an error. They are the titles of tests
/// that passed, and what a tool adds when a program that it started has failed.
static NO_CAUSE: LazyLock<RegexSet> = LazyLock::new(|| {
    let forms = [
        r"^\s*(?:ok |✔|✓|PASS )",
        r"^g?make(?:\[[0-9]+\])?: (?:\*\*\* \[|Leaving directory)|^collect2: error: ld returned",
        r"^npm (?:error|ERR!)(?:$| (?:code|errno|syscall|path|A complete log) )",
    ];
    RegexSet::new(forms).expect("the patterns are valid")
});

/// A line that names a test or a file that failed, and says no more.
static ONLY_A_TITLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:--- )?FAIL:?\s+\S+(?:\s+\(?[0-9.]+ ?s\)?)?\s*$").expect("the pattern is valid")
});

pub fn names_an_error(line: &str) -> bool {
    ERROR.is_match(line) && !NO_CAUSE.is_match(line)
}

/// Lists the errors in some output. One whose line ends with a colon, as Rust's panics do, has the next line too.
fn errors(output: &str) -> impl Iterator<Item = &str> {
    let mut rest = output;
    output.split_inclusive('\n').filter_map(move |line| {
        let from_here = rest;
        rest = &rest[line.len()..];
        let continuation = rest.lines().next().filter(|_| line.trim_end().ends_with(':')).unwrap_or_default();
        names_an_error(line.trim_end()).then(|| from_here[..line.len() + continuation.len()].trim_end())
    })
}

/// Says in one line why a command failed. That is its first error, or else its last line that says anything.
pub fn likeliest_error(output: &str) -> Option<String> {
    let last_words = || output.lines().rfind(|line| !line.trim().is_empty() && !NO_CAUSE.is_match(line));
    let error = errors(output).min_by_key(|error| ONLY_A_TITLE.is_match(error)).or_else(last_words)?;
    Some(Vec::from_iter(error.lines().map(str::trim)).join(" "))
}

/// Takes as much of the end of some output as both limits allow. Its first error is put before that, if it is higher up.
pub fn end_with_first_error(output: &str, most_bytes: usize, most_lines: usize) -> String {
    let lines: Vec<&str> = last_bytes(output, most_bytes).trim_end().lines().collect();
    let end = lines[lines.len().saturating_sub(most_lines)..].join("\n");
    match errors(output).next().filter(|error| !error.lines().all(|line| end.contains(line))) {
        Some(error) => format!("{}\n{LINES_LEFT_OUT}\n{end}", first_bytes(error, ERROR_BYTES)),
        None => end,
    }
}

/// Takes the last `most` lines of some output. The first and the last error above those are put before them, since a
/// tool may print a long summary after the error, and since standard error comes after standard output.
pub fn telling_lines(output: &str, most: usize) -> Vec<&str> {
    let output = output.trim_end();
    let start_of_end = output.rmatch_indices('\n').nth(most.saturating_sub(1)).map_or(0, |(position, _)| position + 1);
    let (earlier, end) = output.split_at(start_of_end);
    let mut errors = errors(earlier);
    let mut lines = Vec::new();
    for error in [errors.next(), errors.last()].into_iter().flatten() {
        lines.extend(error.lines().chain([LINES_LEFT_OUT]));
    }
    lines.extend(end.lines());
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_kept_with_the_first_and_the_last_error_above_it() {
        let output = "a\nerror: one\nerror: two\nFATAL three\nb\nc\nd\n";
        assert_eq!(telling_lines(output, 2), ["error: one", "…", "FATAL three", "…", "c", "d"]);
        assert_eq!(telling_lines("error: one\nb\n", 2), ["error: one", "b"]);
        assert!(telling_lines("\n", 2).is_empty());
        assert_eq!(end_with_first_error(output, 4, 9), "error: one\n…\nc\nd");
        assert_eq!(end_with_first_error("a\nerror: one\nb\n", 99, 2), "error: one\nb");
    }

    #[test]
    fn the_error_is_found_among_what_tools_print_around_it() {
        let around = [
            ("", "Error [ERR_MODULE_NOT_FOUND]: Cannot find module 'b.js'", "  'test failed'"),
            ("ok 1 - rejects: not found", "not ok 2 - adds", "ok 3 - subtracts"),
            ("✔ throws a TypeError: always", "FAIL greet: expected 'Hello'", "ok 2"),
            ("./t", "t: t.c:4: main: Assertion `add(1, 2) == 3' failed.", "Aborted"),
            ("", "t.c:(.text+0xf): undefined reference to `add'", "collect2: error: ld returned 1 exit status"),
            ("", "test.sh: 1: .: cannot open ./utils.sh: No such file", "make: *** [Makefile:3: test] Error 2"),
            ("npm error code EUSAGE\nnpm error", "npm error The `npm ci` command needs a lock", "npm error Usage:"),
            ("", "a.ts(1,7): error TS2322: wrong type", "Found 1 error."),
            ("--- FAIL: TestAdd (0.00s)", "panic: index out of range", "FAIL\tshop\t0.006s"),
            ("sh test.sh", "2 is not 3", "make[1]: *** [Makefile:3: test] Error 1\nmake[1]: Leaving directory '/a'"),
        ];
        for (before, error, after) in around {
            assert_eq!(likeliest_error(&format!("{before}\n{error}\n{after}\n")).as_deref(), Some(error));
        }
        let panic = "thread 'a' panicked at a.rs:2:1:\r\nno stock\r\nnote: more";
        assert_eq!(likeliest_error(panic).as_deref(), Some("thread 'a' panicked at a.rs:2:1: no stock"));
        assert_eq!(likeliest_error("\n"), None);
    }
}
