//! Talks to the runner: the log, workflow commands, and the files of a step.

use std::fs::File;
use std::io::Write;

use crate::base::describe;
use crate::event::{Finding, Level};
use crate::process::printer::{self, Target};
use crate::process::variable;
use crate::report::markdown;
use crate::report::terminal::{Style, Tone};
use crate::report::text::sanitize;

pub const STYLE: Style = Style { colour: false };
/// Whoever can write one of these steers the steps that follow.
pub const STEP_FILES: [&str; 5] = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];
/// The runner drops a summary of more than 1 MiB whole.
const SUMMARY_BYTES: usize = 1_000_000;
const MESSAGE_BYTES: usize = 4096;

/// For text from `report::terminal`, which cannot be taken for a command.
pub fn log(lines: &str) {
    printer::print(Target::Stderr, lines.as_bytes());
}

pub fn say(word: &str, text: &str) {
    log(&STYLE.line(Tone::Plain, word, text));
}

pub fn warn(message: &str) {
    tell(Level::Warning, message);
}

/// Warns of an error that does not stop the job, with its hint.
pub fn warn_of(error: impl Into<anyhow::Error>) {
    warn(&describe(&error.into()));
}

pub fn tell(level: Level, message: &str) {
    annotate(&Finding { path: None, line: None, title: None, message: message.to_owned(), level });
}

pub fn annotate(finding: &Finding) {
    printer::print(Target::Stdout, command(finding).as_bytes());
}

fn command(finding: &Finding) -> String {
    let data = |text: &str| {
        sanitize(&text[..text.floor_char_boundary(MESSAGE_BYTES)]).replace('%', "%25").replace('\n', "%0A")
    };
    let name = match finding.level {
        Level::Failure => "error",
        Level::Warning => "warning",
        Level::Notice => "notice",
    };
    let line = finding.line.map(|line| line.to_string());
    let properties: Vec<String> = [("file", &finding.path), ("line", &line), ("title", &finding.title)]
        .into_iter()
        .filter_map(|(key, value)| Some((key, data(value.as_ref()?))))
        .map(|(key, value)| format!("{key}={}", value.replace(':', "%3A").replace(',', "%2C")))
        .collect();
    let space = if properties.is_empty() { "" } else { " " };
    format!("::{name}{space}{}::{}\n", properties.join(","), data(&finding.message))
}

pub fn set_output(name: &str, value: impl ToString) {
    assign("GITHUB_OUTPUT", name, &value.to_string());
}

/// The action's `post` finds it as `STATE_<name>`.
pub fn save_state(name: &str, value: &str) {
    assign("GITHUB_STATE", name, value);
}

pub fn add_summary(text: &str) {
    append("GITHUB_STEP_SUMMARY", &format!("{}\n", markdown::cut(text, SUMMARY_BYTES)));
}

fn assign(file: &str, name: &str, value: &str) {
    append(file, &format!("{name}={}\n", value.replace(['\r', '\n'], " ")));
}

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
