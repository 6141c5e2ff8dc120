//! Reads YAML into plain structs, and finds the place of a value when something is wrong with it.

use std::cell::OnceCell;
use std::fmt;

use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_saphyr::{Error, Location, Spanned, UserMessageFormatter};

use super::problem::{Problem, Problems, suggest};

pub const MAX_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 2_000_000;

/// What to do about the parser's own complaints.
const SYNTAX_HINTS: [(&str, &str); 9] = [
    ("a tab", "indent with spaces; the tab is on this line or just below"),
    ("tabs", "indent with spaces"),
    ("character: ``", "remove the Markdown fence, or put the text in quotes"),
    ("null is not allowed", "give it a value"),
    ("mapping values are not allowed", "put text that holds `: ` in quotes, or check the indentation"),
    ("expected mapping", "write `key: value` pairs here"),
    ("expected sequence", "start each item with `- `"),
    ("expected string", "put text that starts with `[` or `{` in quotes"),
    ("multiple", "keep one document in a file"),
];

pub struct Source<'a> {
    file: &'a str,
    text: &'a str,
    /// Parsed only when there is something to point at.
    outline: OnceCell<Option<Spanned<Outline>>>,
}

impl<'a> Source<'a> {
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

    /// `None` for a file that holds only comments or nothing.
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

    /// A problem with the value at `path`, such as `nodes/3/depends_on/0`, or with its nearest written parent.
    pub fn problem(&self, path: &str, message: impl Into<String>) -> Problem {
        let mut place = self.outline.get_or_init(|| self.parse().ok().flatten()).as_ref();
        for step in path.split('/') {
            let Some(child) = place.and_then(|parent| parent.value.child(step)) else { break };
            place = Some(child);
        }
        self.located(place.map(|place| place.defined), message.into())
    }

    fn explain(&self, error: &Error) -> Problem {
        let problem = |message: String| self.located(error.location(), message);
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                let help = match field.as_str() {
                    "gates" if expected.contains(&"nodes") => "gates belong in .paraph/policy.yaml".to_owned(),
                    "stages" | "phases" => {
                        "this looks like a Bernstein plan; paraph reads workflow manifests".to_owned()
                    }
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

/// The shape of a document, with the place of every value.
#[derive(Default)]
struct Outline(Vec<(String, Spanned<Outline>)>);

impl Outline {
    fn child(&self, step: &str) -> Option<&Spanned<Outline>> {
        self.0.iter().find(|(key, _)| key == step).map(|(_, value)| value)
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),* => |$value:pat_param| $result:expr) => {
        $(fn $method<E: de::Error>(self, $value: $kind) -> Result<Self::Value, E> { Ok($result) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any YAML")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str => |_| Self::default());

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// A field that takes one string or a list of them. It remembers which, since the digest is of the text as written.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Default for Strings {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl std::ops::Deref for Strings {
    type Target = [String];

    fn deref(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Strings::default())
    }
}

impl<'de> Visitor<'de> for Strings {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string or a list of strings")
    }

    visit_scalars!(visit_u64: u64, visit_str: &str => |text| Self::One(text.to_string()));

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self::Many)
    }
}

/// Reads a section whose lines may all be commented out.
pub fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads a switch as YAML 1.1 and Bernstein do: `yes`, `off`, `"true"` and `1` all count.
pub fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let Some(text) = Option::<String>::deserialize(deserializer)? else { return Ok(false) };
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "f" | "0" => Ok(false),
        _ => Err(de::Error::custom(format!("expected true or false, found `{text}`"))),
    }
}

/// Reads a whole number, quoted or not.
pub fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    let parse = |text: String| {
        let digits = text.trim().trim_end_matches(".0").replace('_', "");
        digits.parse().map_err(|_| de::Error::custom(format!("expected a whole number, found `{text}`")))
    };
    Option::<String>::deserialize(deserializer)?.map(parse).transpose()
}
