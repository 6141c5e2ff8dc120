//! Finds where a file defines its tests, in the usual languages, by a pattern for the first line and by indentation.
//!
//! This serves only to recognise a renamed test and to place an annotation. A test that it misses counts as lost.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The start of a function, a class or a titled test. Each form has one group, which is the name or the title.
static START: LazyLock<Regex> = LazyLock::new(|| {
    let title = r#"(?:"((?:[^"\\\n]|\\.)+)"|'((?:[^'\\\n]|\\.)+)'|`([^`\n]+)`)"#;
    let forms = [
        r"\b(?:def|fn|func|fun|function|void|Task|class|mod)[ \t]+(?:\([^)\n]*\)[ \t]*)?(\w+)",
        r"\bTEST(?:_F|_P)?\(\w+,\s*(\w+)",
        &format!(r"\b(?:it|test|specify|describe|context|suite|Run|TEST_CASE|fun)(?:\.\w+)*[ \t]*(?:\(\s*)?{title}"),
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// A file with more definitions than this is not searched, since each is compared with each test.
const MOST_DEFINITIONS: usize = 5000;
/// A definition that is longer than this is left out, which bounds the work on a file that is indented ever deeper.
const MOST_LINES: usize = 3000;
const MOST_LINE_BYTES: usize = 2000;
/// Between two of these, a string may go on over several lines with any indentation.
const LONG_QUOTES: [&str; 3] = ["\"\"\"", "'''", "`"];

pub struct Definition {
    name: String,
    /// The number of the line that holds its name, from 1.
    pub line: u32,
    /// The positions of its lines, from 0.
    lines: Range<usize>,
    /// Its text with its decorators, and without its name, its blank lines and its own indentation.
    pub body: String,
}

/// The definitions that a test's id refers to.
pub struct FoundDefinitions<'a> {
    /// There are several if one name is defined more than once.
    pub definitions: Vec<&'a Definition>,
    /// What the id has after that name.
    pub case: &'static str,
}

pub fn read(text: &str) -> Vec<Definition> {
    let lines: Vec<&str> = text.lines().collect();
    let mut definitions = Vec::new();
    let (mut first, mut counted_up_to) = (0, 0);
    for found in START.captures_iter(text).take(MOST_DEFINITIONS) {
        let Some(name) = found.iter().skip(1).flatten().next() else { continue };
        first += text[counted_up_to..found.get_match().start()].matches('\n').count();
        counted_up_to = found.get_match().start();
        let Some(header) = lines.get(first).filter(|header| header.len() <= MOST_LINE_BYTES) else { continue };
        // A declaration such as Rust's `mod parser;` has its body in another file.
        if text[name.end()..].starts_with(';') {
            continue;
        }
        let Some(end) = end_of_block(&lines, first) else { continue };

        let indent = &header[..indentation(header)];
        let dedented = |lines: &[&str]| -> String {
            let written = lines.iter().filter(|line| !line.trim().is_empty());
            written.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line).trim_end())).collect()
        };
        let keyword = &text[found.get_match().start()..name.start()];
        let named = format!("{}{}", keyword.rsplit('\n').next().unwrap_or_default().trim_start(), name.as_str());
        // A Python test that moves into a class gains `self`.
        let block = dedented(&lines[first..end]).replacen(&named, "", 1);
        let block = block.replacen("(self, ", "(", 1).replacen("(self):", "():", 1);
        definitions.push(Definition {
            name: name.as_str().replace('\\', ""),
            line: first as u32 + 1,
            lines: first..end,
            body: dedented(&lines[first_decorator(&lines, first)..first]) + &block,
        });
    }
    definitions
}

/// Finds the definitions of the test with this id. Its own name is the last one in the id.
pub fn find<'a>(all: &'a [Definition], id: &'static str) -> Option<FoundDefinitions<'a>> {
    let named = all.iter().filter_map(|definition| Some((definition.end_in(id)?, definition.name.len(), definition)));
    let (end, _, last) = named.max_by_key(|(end, length, _)| (*end, *length))?;
    let namesakes: Vec<&Definition> = all.iter().filter(|definition| definition.name == last.name).collect();
    // Of tests with one name, the id means those whose classes and groups it names too.
    let is_in_named_groups = |inner: &&Definition| {
        let mut groups =
            all.iter().filter(|outer| outer.lines.start < inner.lines.start && outer.lines.end >= inner.lines.end);
        groups.all(|group| group.end_in(id).is_some())
    };
    let meant: Vec<&Definition> = namesakes.iter().copied().filter(is_in_named_groups).collect();
    Some(FoundDefinitions { definitions: if meant.is_empty() { namesakes } else { meant }, case: &id[end..] })
}

impl Definition {
    /// Finds where the last mention of this name in a test's id ends. Go writes a title's spaces as underscores.
    fn end_in(&self, id: &str) -> Option<usize> {
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let end_of = |name: &str| {
            let mut mentions = id.rmatch_indices(name).map(|(at, _)| (&id[..at], &id[at + name.len()..]));
            let (_, after) = mentions.find(|(before, after)| {
                let is_in_parameters = before.matches('[').count() > before.matches(']').count();
                !before.ends_with(is_word) && !after.starts_with(is_word) && !is_in_parameters
            })?;
            Some(id.len() - after.len())
        };
        match end_of(&self.name) {
            None if self.name.contains(' ') && !id.contains(' ') => end_of(&self.name.replace(' ', "_")),
            end => end,
        }
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Finds the position after the last line of the block that starts at `first`.
fn end_of_block(lines: &[&str], first: usize) -> Option<usize> {
    let own_indentation = indentation(lines[first]);
    let mut end = first + 1;
    let mut open_quote = None;
    for (position, line) in lines.iter().enumerate().skip(first) {
        if position - first > MOST_LINES {
            return None;
        }
        let text = line.trim();
        let is_inside = position == first || open_quote.is_some() || indentation(line) > own_indentation;
        let is_bracket =
            indentation(line) == own_indentation && (text.starts_with([')', '}', ']', '{']) || text == "end");
        if text.is_empty() || (!is_inside && (text.starts_with("# ") || text.starts_with("//"))) {
            continue;
        }
        if !is_inside && !is_bracket {
            break;
        }
        end = position + 1;
        if !is_inside && !text.ends_with([':', '{', '(']) {
            break;
        }
        let toggles = |quote: &&str| text.matches(quote).count() % 2 == 1;
        open_quote = match open_quote {
            Some(quote) => Some(quote).filter(|quote| !toggles(quote)),
            None => LONG_QUOTES.into_iter().find(toggles),
        };
    }
    Some(end)
}

/// Finds the first line of the decorators or attributes above a definition, which can hold its parameters.
fn first_decorator(lines: &[&str], header: usize) -> usize {
    let own_indentation = indentation(lines[header]);
    let mut first = header;
    for position in (header.saturating_sub(MOST_LINES)..header).rev() {
        let text = lines[position].trim();
        let is_level = indentation(lines[position]) == own_indentation;
        if is_level && (text.starts_with(['@', '[']) || text.starts_with("#[")) {
            first = position;
        } else if !(text.is_empty() || indentation(lines[position]) > own_indentation || text.starts_with([')', ']'])) {
            break;
        }
    }
    first
}

#[cfg(test)]
mod tests {
    use super::{find, read};

    fn body(text: &str, id: &'static str) -> Option<(Vec<String>, &'static str)> {
        let all = read(text);
        let found = find(&all, id)?;
        Some((found.definitions.iter().map(|definition| definition.body.clone()).collect(), found.case))
    }

    #[test]
    fn a_body_does_not_depend_on_its_name_its_group_or_its_line_endings() {
        let pairs = [
            (
                ("def test_a(x):\n    assert x\n\ndef test_z(): pass\n", "m::test_a[1]"),
                ("class TestB:\r\n    def test_b(self, x):\r\n        assert x\r\n", "m.TestB::test_b[1]"),
            ),
            (
                ("test('adds', () => {\n  check(1);\n});\ntest('z', () => {});\n", "adds"),
                ("describe('sum', () => {\n  test('it\\'s', () => {\n    check(1);\n  });\n});\n", "sum it's"),
            ),
            (
                ("func TestA(t *testing.T) {\n\tcheck(t)\n}\n", "example.com/m::TestA/one_case"),
                ("// TestB checks.\nfunc TestB(t *testing.T) {\n\tcheck(t)\n}\n", "example.com/m::TestB/one_case"),
            ),
            (
                ("#[test]\nfn a() { check(); }\n", "m::api::a"),
                ("mod n {\n    #[test]\n    fn b() { check(); }\n}\n", "m::n::b"),
            ),
            (
                ("class A:\n    def test(self): one()\nclass B:\n    def test(self): two()\n", "m.B::test"),
                ("class C:\n    def test(self): two()\n", "m.C::test"),
            ),
        ];
        for ((old, old_id), (new, new_id)) in pairs {
            assert!(body(old, old_id).is_some(), "{old}");
            assert_eq!(body(old, old_id), body(new, new_id));
        }
    }

    #[test]
    fn every_part_of_a_test_is_in_its_body() {
        let test = "@mark(\n    1,\n)\ndef test_a(\n    x,\n):\n    text = '''\ntwo\n'''\n# why\n    assert three\n";
        for (from, to) in
            [("1", "9"), ("x,", "y,"), ("two", "nine"), ("three", "True"), ("three\n", "three\ndef test_a(): pass\n")]
        {
            assert_ne!(body(test, "m::test_a"), body(&test.replacen(from, to, 1), "m::test_a"), "{from}");
        }
        assert_ne!(body(test, "m::test_a[1]"), body(test, "m::test_a[2]"));
        assert_eq!(body(test, "m::test_ab"), None);
        assert_eq!(body("mod parser;\n", "m::parser::reads"), None);
    }
}
