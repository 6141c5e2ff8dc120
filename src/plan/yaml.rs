//! Reads YAML into plain structs, and finds the place of a value when something is wrong with it.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, Location, Spanned, UserMessageFormatter};

use super::outline::Outline;
use super::problem::{Problem, Problems, suggest};

pub const MAX_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 2_000_000;

/// Each entry is some words from a message of the parser, and the hint that goes with them.
const SYNTAX_HINTS: [(&str, &str); 10] = [
    ("a tab", "indent with spaces; the tab is on this line or just below"),
    ("tabs", "indent with spaces"),
    ("character: ``", "remove the Markdown fence, or put the text in quotes"),
    ("null is not allowed", "give it a value"),
    ("mapping values are not allowed", "put text that holds `: ` in quotes, or check the indentation"),
    ("expected mapping", "write `key: value` pairs here"),
    ("expected sequence", "start each item with `- `"),
    ("expected string", "put text that starts with `[` or `{` in quotes"),
    ("reference to unknown value", "put text that starts with `*` in quotes"),
    ("multiple", "keep one document in a file"),
];

/// The text of a manifest or a policy.
pub struct YamlFile<'a> {
    /// The name that messages give it.
    file: &'a str,
    text: &'a str,
    /// This is only worked out when there is a problem to point at.
    outline: OnceCell<Option<Spanned<Outline>>>,
}

impl<'a> YamlFile<'a> {
    pub fn new(file: &'a str, bytes: &'a [u8]) -> Result<Self, Problems> {
        let source = |text| Self { file, text, outline: OnceCell::new() };
        if bytes.len() > MAX_BYTES {
            let problem =
                source("").at(1, 1, 0, format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20));
            return Err(problem.help("split the work over several manifests").into());
        }
        match str::from_utf8(bytes) {
            Ok(text) => Ok(source(text.trim_start_matches('\u{feff}'))),
            Err(error) => {
                let line = 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
                Err(source("").at(line, 1, 0, "the file is not UTF-8 text".to_owned()).help("save it as UTF-8").into())
            }
        }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Makes a problem that points at the start of a line, counted from 1.
    pub fn on_line(&self, line: usize, message: String) -> Problem {
        self.at(line, 1, 0, message)
    }

    /// Reads the document, or returns `None` if the file holds nothing but comments.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, Problems> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            strict_booleans: true,
            budget: serde_saphyr::budget! {
                max_nodes: MAX_VALUES,
                max_events: 2 * MAX_VALUES,
                max_aliases: MAX_VALUES,
                max_merge_keys: MAX_VALUES,
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_str_with_options(self.text, options).map_err(|error| self.explain(&error).into())
    }

    /// Makes a problem that points at the value at `path`, such as `nodes/3/depends_on/0`. If that value is not
    /// written, it points at the nearest parent that is.
    pub fn problem(&self, path: &str, message: impl Into<String>) -> Problem {
        let mut place = self.outline.get_or_init(|| self.parse().ok().flatten()).as_ref();
        let mut rest = path;
        while let Some(parent) = place.filter(|_| !rest.is_empty()) {
            // The last key may have a slash of its own, as the name of a model can.
            let (step, after) =
                rest.split_once('/').filter(|_| parent.value.child(rest).is_none()).unwrap_or((rest, ""));
            let Some(child) = parent.value.child(step) else { break };
            (place, rest) = (Some(child), after);
        }
        self.located(place.map(|place| place.defined), message.into())
    }

    fn explain(&self, error: &Error) -> Problem {
        let problem = |message: String| self.located(error.location(), message);
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                let help = match field.as_str() {
                    "gates" if expected.contains(&"nodes") => "gates belong in .paraph/policy.yaml".to_owned(),
                    "stages" if expected.contains(&"nodes") => "write either `nodes` or `stages`".to_owned(),
                    "allow_hosts" if expected.contains(&"sandbox") => "put it under `sandbox`".to_owned(),
                    "phases" => "this is Bernstein's older workflow form; write `nodes` or `stages`".to_owned(),
                    _ => suggest(field, expected.iter().copied()),
                };
                problem(format!("unknown field `{field}`")).help(help)
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                problem(format!("unknown value `{variant}`")).help(suggest(variant, expected.iter().copied()))
            }
            Error::SerdeMissingField { field, .. } => {
                problem(format!("missing field `{field}`")).help(format!("add `{field}:`"))
            }
            Error::DuplicateMappingKey { key, .. } => {
                problem(format!("duplicate key `{}`", key.as_deref().unwrap_or("?"))).help("keep one of the two")
            }
            Error::Budget { .. } => problem("the YAML is too large or too deeply nested".to_owned())
                .help(format!("the limits are {MAX_VALUES} values, with aliases expanded, and 64 levels")),
            other => {
                let text = other.render_with_formatter(&UserMessageFormatter);
                let text = text.split(" at line ").next().unwrap_or_default();
                let known = SYNTAX_HINTS.iter().find(|(words, _)| text.contains(words));
                let problem = problem(text.replace("mapping start", "a mapping").replace("sequence start", "a list"));
                Problem { help: known.map(|(_, help)| (*help).to_owned()), ..problem }
            }
        }
    }

    fn located(&self, location: Option<Location>, message: String) -> Problem {
        let (line, column, width) = location.map_or((1, 1, 0), |at| (at.line(), at.column(), at.span().len()));
        self.at(line.max(1) as usize, column.max(1) as usize, width as usize, message)
    }

    fn at(&self, line: usize, column: usize, width: usize, message: String) -> Problem {
        let source_line = self.text.lines().nth(line - 1).unwrap_or_default().to_owned();
        let offset = |chars: usize| source_line.char_indices().nth(chars).map_or(source_line.len(), |(at, _)| at);
        let span = offset(column - 1)..offset(column - 1 + width.max(1));
        Problem { file: self.file.to_owned(), line, column, message, help: None, source_line, span }
    }
}
