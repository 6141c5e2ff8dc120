//! A mistake in a manifest or policy, kept as data so that it can become a snippet or an annotation.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A longer line, as in minified JSON, is named by its position but not quoted.
const LONGEST_QUOTED_LINE: usize = 400;
const MOST_SHOWN: usize = 20;

#[derive(Debug, Clone)]
pub struct Problem {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Option<String>,
    pub(super) source_line: String,
    /// The offending bytes of `source_line`.
    pub(super) span: Range<usize>,
}

impl Problem {
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let title = Level::ERROR.primary_title(&self.message);
        let report = if self.span.is_empty() || self.source_line.len() > LONGEST_QUOTED_LINE {
            title.element(annotate_snippets::Origin::path(&self.file).line(self.line).char_column(self.column))
        } else {
            let snippet = Snippet::source(&self.source_line).line_start(self.line).path(&self.file);
            title.element(snippet.annotation(AnnotationKind::Primary.span(self.span.clone())))
        };
        out.write_str(&Renderer::plain().render(&[report.elements(help)]))
    }
}

#[derive(Debug, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown: Vec<String> = self.0.iter().take(MOST_SHOWN).map(Problem::to_string).collect();
        if self.0.len() > MOST_SHOWN {
            shown.push("(more errors are not shown)".to_owned());
        }
        out.write_str(&shown.join("\n\n"))
    }
}

/// Collects problems, up to a little more than will be shown, so that a huge bad file is refused quickly.
#[derive(Default)]
pub(super) struct Collector(Vec<Problem>);

impl Collector {
    pub fn require(&mut self, holds: bool, problem: impl FnOnce() -> Problem) {
        if !holds && self.0.len() <= MOST_SHOWN {
            self.0.push(problem());
        }
    }

    pub fn finish(self) -> Result<(), Problems> {
        if self.0.is_empty() { Ok(()) } else { Err(Problems(self.0)) }
    }
}

/// Names the nearest known name, or lists the known ones when none is near.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let unknown: String = unknown.to_lowercase().chars().take(64).collect();
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown, &name.to_lowercase());
    let near = |name: &&str| distance(name) <= name.len().div_ceil(3) || name.starts_with(&unknown);
    match known.iter().copied().filter(near).min_by_key(|name| distance(name)) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.len() > 24 => format!("expected one of: {}, …", known[..24].join(", ")),
        None => format!("expected one of: {}", known.join(", ")),
    }
}
