//! Writes the message of a landed commit. An agent's words in it cannot notify a person, close an issue, switch CI off
//! or pose as a trailer.

use std::sync::LazyLock;

use regex::Regex;

use super::text::{headline, sanitize};
use super::words::FinalMessage;
use crate::base::first_bytes;
use crate::event::{MessageStyle, RunState};
use crate::plan::{Digest, NodeId, Task};

const LINE_CHARACTERS: usize = 72;
const BODY_BYTES: usize = 4000;

/// Each of these patterns makes GitHub act on a commit. Its replacement reads the same to a person.
static COMMANDS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let commands = [
        (r"(?-u:\B)@([A-Za-z0-9])", "@ $1"),
        (r"(?i)(#|\bGH-|/issues/|/pull/)(\d)", "$1 $2"),
        (r"(?i)\[((?:skip|no)\s+(?:ci|actions)|(?:ci|actions)\s+skip)\]", "($1)"),
    ];
    commands.into_iter().map(|(pattern, safe)| (Regex::new(pattern).expect("this is a valid pattern"), safe)).collect()
});

/// Writes the message of a node's commit. `read_blob` gives a blob of the run's evidence.
///
/// It depends on the evidence alone, so that another job can rebuild the commit exactly.
pub fn write(
    state: &RunState,
    id: &NodeId,
    style: MessageStyle,
    read_blob: impl Fn(&Digest) -> Option<Vec<u8>>,
) -> String {
    let run = &state.run;
    let trailers = format!("Paraph-Node: {id}\nParaph-Spec: {}\nParaph-Run: {}\n", run.plan.spec_digest, run.run_id);
    if style == MessageStyle::TaskOnly {
        let task = task_of(state, id);
        return format!("{}\n\n{trailers}", sanitize(&headline(&format!("{id}: {task}"), LINE_CHARACTERS - 1)));
    }
    let said = state.node(id).and_then(|node| FinalMessage::of(state, node, read_blob));
    let subject = as_subject(&said.as_ref().and_then(|said| said.subject.clone()).unwrap_or_else(|| asked(state, id)));
    match said.map(|said| body(&said.text)).filter(|body| !body.is_empty()) {
        Some(body) => format!("{subject}\n\n{body}\n\n{trailers}"),
        None => format!("{subject}\n\n{trailers}"),
    }
}

/// Makes a subject, or the title of a pull request, of the first sentence of any text.
pub fn as_subject(text: &str) -> String {
    let line = without_commands(&sanitize(text.trim().lines().next().unwrap_or_default()));
    let ends_sentence = |end: &usize| line[end + 2..].starts_with(char::is_uppercase);
    let sentence = line.match_indices(". ").map(|(end, _)| end).find(ends_sentence).map_or(&*line, |end| &line[..end]);
    let sentence = sentence.trim_end_matches(['.', ' ']);
    let subject = if sentence.chars().count() > LINE_CHARACTERS {
        let start: String = sentence.chars().take(LINE_CHARACTERS).collect();
        let whole_words = start.rsplit_once(' ').map_or(start.as_str(), |(words, _)| words);
        headline(&format!("{whole_words}…"), LINE_CHARACTERS - 1)
    } else {
        sentence.to_owned()
    };
    if is_markup(&subject) { format!("\"{subject}\"") } else { subject }
}

/// Puts a space into each mention and each reference to an issue, and disarms requests to skip CI.
fn without_commands(text: &str) -> String {
    COMMANDS.iter().fold(text.to_owned(), |text, (command, safe)| command.replace_all(&text, *safe).into_owned())
}

/// Disarms only the references that follow a word such as "fixes". This is for code in the text of a pull request,
/// where GitHub acts on nothing until a merge makes that text the message of a commit.
pub fn without_closing_words(text: &str) -> String {
    static CLOSING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\b(?:clos|fix|resolv)\w*:?\s+\S*\d").expect("this is a valid pattern"));
    let disarm = |found: &regex::Captures| without_commands(&found[0]);
    CLOSING.replace_all(text, disarm).into_owned()
}

fn task_of<'a>(state: &'a RunState, id: &NodeId) -> &'a str {
    match state.planned(id).map(|node| &node.task) {
        Some(Task::Agent(agent)) => agent.prompt.trim(),
        Some(Task::Command(command)) => command.trim(),
        None => "",
    }
}

/// Says what a node was asked to do, for a change that its author gave no subject.
fn asked(state: &RunState, id: &NodeId) -> String {
    let plan = &state.run.plan;
    let is_only_change = plan.nodes.iter().filter(|node| node.changes()).count() == 1;
    match (&plan.description, task_of(state, id)) {
        (Some(description), _) if is_only_change && !description.trim().is_empty() => description.clone(),
        (_, "") => id.to_string(),
        (_, task) if state.planned(id).is_some_and(|node| node.agent().is_none()) => format!("Run {task}"),
        (_, task) => task.to_owned(),
    }
}

fn body(message: &str) -> String {
    let mut lines = Vec::new();
    let mut is_in_code = false;
    for line in without_commands(&sanitize(first_bytes(message, BODY_BYTES))).lines().map(str::trim_end) {
        is_in_code ^= line.trim_start().starts_with("```");
        if is_in_code || line.starts_with(['\t', ' ', '|']) {
            lines.push(line.to_owned());
        } else {
            lines.extend(wrapped(line));
        }
    }
    if message.len() > BODY_BYTES {
        lines.push("(cut short)".to_owned());
    }
    for line in lines.iter_mut().filter(|line| is_markup(line)) {
        line.insert_str(0, "> ");
    }
    lines.join("\n").trim().to_owned()
}

fn wrapped(paragraph: &str) -> Vec<String> {
    let indent = if paragraph.starts_with("- ") || paragraph.starts_with("* ") { "  " } else { "" };
    let mut lines = vec![String::new()];
    for word in paragraph.split(' ') {
        match lines.last_mut() {
            Some(line) if line.is_empty() => line.push_str(word),
            Some(line) if line.chars().count() + word.chars().count() < LINE_CHARACTERS => line.extend([" ", word]),
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines
}

/// Tells whether git or GitHub could take a line for a trailer, such as `Co-authored-by:`, or for the start of a patch.
fn is_markup(line: &str) -> bool {
    let is_trailer_key = |key: &str| {
        let key = key.to_lowercase();
        !key.contains(' ')
            && (key.ends_with("-by") || key.starts_with("paraph-") || ["skip-checks", "on-behalf-of"].contains(&&*key))
    };
    line.split_once(':').is_some_and(|(key, _)| is_trailer_key(key.trim()))
        || ["---", "diff -", "Index: "].iter().any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_one_sentence_that_ends_with_a_whole_word() {
        assert_eq!(as_subject("Cap it, e.g. at 100. Then test it."), "Cap it, e.g. at 100");
        assert_eq!(as_subject(&"word ".repeat(20)), format!("{}word…", "word ".repeat(13)));
        assert_eq!(as_subject(&"é".repeat(90)).chars().count(), LINE_CHARACTERS);
    }

    #[test]
    fn a_body_keeps_its_words_and_loses_its_commands() {
        let said = "Fixes #12, gh-3 and https://x.test/a/b/issues/4 for @all, é@all, not a@b.test. [Skip CI]\n\
            Co-authored-by : Someone\n  Paraph-Spec: 0\n---";
        let kept = "Fixes # 12, gh- 3 and https://x.test/a/b/issues/ 4 for @ all, é@ all,\nnot a@b.test. (Skip CI)\n\
            > Co-authored-by : Someone\n>   Paraph-Spec: 0\n> ---";
        assert_eq!(body(said), kept);
    }
}
