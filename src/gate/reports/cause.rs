//! Puts the error itself on the first line of a failure's text, which is all that a short view shows of it.
//!
//! Many runners start with a label such as "collection failure", or with a traceback, and name the error further down.

use std::sync::LazyLock;

use regex::Regex;

/// A first line takes in at most this many of the lines that continue it.
const MOST_JOINED_LINES: usize = 12;

/// A line that says that something failed, or where, but not why.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(?i:|failed|failure|error|test fail(?:ed|ure)|collection failure)",
        r"\[Error: test failed\] \{.*",
        r"(?:● )?Test suite failed to run",
        r#"failed on (?:setup|teardown) with "file .*"#,
        r"(?:ImportError: )?Failed to import test module.*",
        r"Traceback \(most recent call last\):",
        r#"File "[^"]+", line [0-9]+"#,
        r"(?:=== [A-Z]+|--- FAIL:|FAIL|#)(?:\s.*)?",
        r"thread '.* panicked at \S+",
    ];
    Regex::new(&format!("^(?:{})$", forms.join("|"))).expect("the pattern is valid")
});

/// A line that starts with the name of an exception, as Python, JavaScript and the JVM write it.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[A-Za-z0-9_.$]*(?:Error|Exception)(?: \[[A-Z_]+\])?(?::|$)").expect("the pattern is valid")
});

/// Rearranges a failure's text so that it starts with the error. `output` is what the test printed, which is used only
/// if the text names no error at all.
pub fn error_first(text: &str, output: impl FnOnce() -> String) -> String {
    if let Some(rearranged) = rearranged(text) {
        return rearranged;
    }
    let output = output();
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !is_label(line)).collect();
    let exception = lines.iter().find(|line| EXCEPTION.is_match(line));
    match python_error(&output).or(exception.or(lines.last()).copied()) {
        Some(error) if lines.len() > 1 => format!("{error}\n{}", output.trim()),
        Some(error) => error.to_owned(),
        None => text.to_owned(),
    }
}

/// Gives `None` for a text that has nothing but labels.
fn rearranged(text: &str) -> Option<String> {
    let lines: Vec<&str> = text.lines().collect();
    let labels = lines.iter().position(|line| !is_label(line))?;
    if labels == 0 {
        let cause = root_cause(text).map(str::to_owned).or_else(|| continued_on_one_line(text));
        return Some(cause.map_or_else(|| text.to_owned(), |cause| format!("{cause}\n{text}")));
    }
    if let Some(error) = python_error(text).or_else(|| jest_syntax_error(text)) {
        return Some(format!("{error}\n{text}"));
    }
    // A panic's label is worth keeping, since it may be the only mention of the place.
    let panic = lines[..labels].iter().rfind(|line| is_panic(line));
    let kept: Vec<&str> = lines[labels..].iter().chain(panic).copied().collect();
    let kept = kept.join("\n").trim_start().to_owned();
    Some(continued_on_one_line(&kept).map_or(kept.clone(), |error| format!("{error}\n{kept}")))
}

fn is_panic(line: &str) -> bool {
    line.starts_with("thread '")
}

fn is_label(line: &str) -> bool {
    LABEL.is_match(line.trim())
}

/// Finds the error at the end of a Python traceback. pytest starts each line of it with an "E".
fn python_error(text: &str) -> Option<&str> {
    let marked: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("E  ")).map(str::trim).collect();
    if let Some(error) = marked.iter().rfind(|line| EXCEPTION.is_match(line)).or(marked.first()) {
        return Some(error);
    }
    let (_, frames) = text.rsplit_once("Traceback (most recent call last):")?;
    frames.lines().find(|line| !line.is_empty() && !line.starts_with(char::is_whitespace))
}

/// Finds the syntax error that Jest puts after a page of advice.
fn jest_syntax_error(text: &str) -> Option<&str> {
    let (_, advice) = text.split_once("Jest encountered an unexpected token")?;
    advice.lines().map(str::trim).find(|line| EXCEPTION.is_match(line))
}

/// Finds the exception that the JVM has wrapped in another, if that other has no message of its own.
fn root_cause(text: &str) -> Option<&str> {
    let first = text.lines().next()?.trim();
    if !EXCEPTION.is_match(first) || first.contains(':') {
        return None;
    }
    text.lines().rev().find_map(|line| line.strip_prefix("Caused by: "))
}

/// Joins the first line of a failed assertion with the values below it. Node ends that line with a colon, Jest goes on
/// with "Expected", and Rust with "left".
fn continued_on_one_line(text: &str) -> Option<String> {
    let (first, rest) = text.split_once('\n')?;
    let starts_with = |line: &str, words: [&str; 2]| words.iter().any(|word| line.trim_start().starts_with(word));
    if !first.trim_end().ends_with(':') && !starts_with(rest, ["Expected: ", "left: "]) {
        return None;
    }
    let is_a_value =
        |line: &&str| !line.contains(first.trim()) && !starts_with(line, ["at ", "note: "]) && !is_panic(line);
    let values = rest.lines().take_while(is_a_value).take(MOST_JOINED_LINES).flat_map(str::split_whitespace);
    Some(Vec::from_iter(first.split_whitespace().chain(values)).join(" "))
}

/// Finds what a test file printed before it crashed under Node's runner, whose report then says only "test failed".
///
/// Node's `spec` reporter prints that just above its first line about the file.
pub fn printed_by_node_file<'a>(output: &'a str, file: &str, message: &str) -> Option<&'a str> {
    if message != "test failed" {
        return None;
    }
    let above = &output[..output.find(&format!("\n✖ {file} ("))?];
    let is_the_runners = |line: &&str| line.trim_start().starts_with(['✔', '✖', '▶', '﹣', 'ℹ']);
    let own_bytes: usize =
        above.split_inclusive('\n').rev().take_while(|line| !is_the_runners(line)).map(str::len).sum();
    let printed = &above[above.len() - own_bytes..];
    printed.lines().any(|line| EXCEPTION.is_match(line)).then_some(printed)
}

/// Adds to the first line of a message the place at which its error was raised.
pub fn with_origin(message: &str, path: &str, line: u32) -> String {
    let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    format!("{} (raised at {path}:{line}){rest}", first.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_is_the_error_whatever_the_runner_put_there() {
        let cases = [
            ("collection failure\na.py:1: in <module>\n    import b\nE   KeyError: 'x'", "KeyError: 'x'"),
            (
                "collection failure\nE     File \"b.py\", line 1\nE       def f(:\nE   SyntaxError: no",
                "SyntaxError: no",
            ),
            ("failed on setup with \"file a.py, line 6\nE       fixture 'db' not found", "fixture 'db' not found"),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nshop.Closed: 9", "shop.Closed: 9"),
            ("thread 'two' (54) panicked at src/lib.rs:12:5:\nno stock\nnote: more", "no stock"),
            ("Failed\n=== RUN   TestA\n    a_test.go:14: got 3\n--- FAIL: TestA (0.00s)", "a_test.go:14: got 3"),
            ("Failed\n# shop [shop.test]\n./a.go:3:9: undefined: b", "./a.go:3:9: undefined: b"),
            ("● Test suite failed to run\n\n    Cannot find module './b'", "Cannot find module './b'"),
            ("java.lang.ExceptionInInitializerError\n\tat a.B\nCaused by: a.NoStock: 3", "a.NoStock: 3"),
            ("Not equal:\n\n0 !== 2\n[Error: Not equal:\n\n0 !== 2\n] {", "Not equal: 0 !== 2"),
            ("Expecting:\n  1\nto be:\n  2\n\tat a.B.c(B.java:3)", "Expecting: 1 to be: 2"),
            ("toBe\n\nExpected: 1\nReceived: 2\n    at f (a.js:3:1)", "toBe Expected: 1 Received: 2"),
            ("thread 'a' panicked at a.rs:3:2:\nunequal\n  left: 2\n right: 1", "unequal left: 2 right: 1"),
            ("● Test suite failed to run\nJest encountered an unexpected token\n  SyntaxError: b", "SyntaxError: b"),
            ("File \"b.py\", line 1\n    def f(:\nE   SyntaxError: no", "SyntaxError: no"),
            ("assert 1 == 2\nE   ValueError: an earlier one", "assert 1 == 2"),
        ];
        for (text, error) in cases {
            assert_eq!(error_first(text, || "unused".to_owned()).lines().next(), Some(error), "{text}");
        }
    }

    #[test]
    fn what_the_test_printed_stands_in_for_a_text_that_says_nothing() {
        assert_eq!(error_first("Failed", || "\nstart\nno stock\n".to_owned()), "no stock\nstart\nno stock");
        let of_node = "test failed\n[Error: test failed] { code: 'ERR_TEST_FAILURE', exitCode: 1 }";
        assert_eq!(error_first(of_node, String::new), of_node);
    }
}
