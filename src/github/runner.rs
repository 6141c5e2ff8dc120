//! Talks to the runner: the log, workflow commands, and the files of a step.

use std::fs::File;
use std::io::Write;

use crate::base::{describe, first_bytes};
use crate::event::{Finding, Level};
use crate::plan::Digest;
use crate::process::printer::{self, Target};
use crate::process::variable;
use crate::report::markdown;
use crate::report::terminal::{Style, Tone};
use crate::report::text::sanitize;

pub const STYLE: Style = Style { colour: false };
/// The variables that name the files of a step. Whoever can write one of them steers the steps that follow.
pub const STEP_FILES: [&str; 5] = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];
/// The runner drops a summary of more than 1 MiB whole.
const SUMMARY_BYTES: usize = 1_000_000;
const MESSAGE_BYTES: usize = 4096;

/// Writes to the job's log. The text must come from `report::terminal`, so that it cannot be taken for a command.
pub fn log(lines: &str) {
    printer::print(Target::Stderr, lines.as_bytes());
}

/// Logs one line that starts with `word`, in the form of a run's progress.
pub fn say(word: &str, text: &str) {
    log(&STYLE.line(Tone::Plain, word, text));
}

pub fn warn(message: &str) {
    annotate_job(Level::Warning, message);
}

/// Warns of an error that does not stop the job, with its hint.
pub fn warn_of(error: impl Into<anyhow::Error>) {
    warn(&describe(&error.into()));
}

/// Adds an annotation that belongs to no file.
pub fn annotate_job(level: Level, message: &str) {
    annotate(&Finding { path: None, line: None, title: None, message: message.to_owned(), level });
}

pub fn annotate(finding: &Finding) {
    printer::print(Target::Stdout, command(finding).as_bytes());
}

/// Writes a finding as one workflow command.
fn command(finding: &Finding) -> String {
    let name = match finding.level {
        Level::Failure => "error",
        Level::Warning => "warning",
        Level::Notice => "notice",
    };
    let line = finding.line.map(|line| line.to_string());
    let mut properties = Vec::new();
    for (key, value) in [("file", &finding.path), ("line", &line), ("title", &finding.title)] {
        if let Some(value) = value {
            properties.push(format!("{key}={}", escape_property(value)));
        }
    }
    let space = if properties.is_empty() { "" } else { " " };
    format!("::{name}{space}{}::{}\n", properties.join(","), escape_message(&finding.message))
}

fn escape_message(text: &str) -> String {
    sanitize(first_bytes(text, MESSAGE_BYTES)).replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}

pub fn set_output(name: &str, value: impl ToString) {
    assign("GITHUB_OUTPUT", name, &value.to_string());
}

/// Saves a value for the Action's `post` step, which finds it as `STATE_<name>`.
pub fn save_state(name: &str, value: &str) {
    assign("GITHUB_STATE", name, value);
}

pub fn add_summary(text: &str) {
    append("GITHUB_STEP_SUMMARY", &format!("{}\n", markdown::cut(text, SUMMARY_BYTES)));
}

fn assign(file: &str, name: &str, value: &str) {
    if value.contains(['\r', '\n']) {
        // No text can hold its own digest, so none can end the value early and set another.
        let delimiter = Digest::of(value.as_bytes());
        append(file, &format!("{name}<<{delimiter}\n{value}\n{delimiter}\n"));
    } else {
        append(file, &format!("{name}={value}\n"));
    }
}

/// Appends to the step's file that the variable `file` names, if it is set.
fn append(file: &str, text: &str) {
    let Some(path) = variable(file) else { return };
    let written =
        File::options().create(true).append(true).open(&path).and_then(|mut to| to.write_all(text.as_bytes()));
    if let Err(error) = written {
        warn(&format!("cannot write {file} at {path}: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_is_one_command_whatever_it_holds() {
        let finding = Finding {
            line: Some(3),
            title: Some("a::b,line=9".to_owned()),
            ..Finding::in_file("x,y.py", "100%\r\n::add-mask::z ##[error]")
        };
        assert_eq!(
            command(&finding),
            "::error file=x%2Cy.py,line=3,title=a%3A%3Ab%2Cline=9::100%25 %0A: :add-mask::z ## [error]\n"
        );
    }
}
