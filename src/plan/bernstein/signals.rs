//! Turns completion signals into the shell test of a `done_when`.

use super::written::{CompletionSignal, SignalKind, text_of};
use crate::plan::Policy;

/// This stands between the path and the text in the `value` of a `file_contains`.
const SEPARATOR: &str = " :: ";
/// This is an extended regular expression for the name of a file or directory that is not hidden.
const VISIBLE_NAME: &str = "[^./][^/]*";

/// A completion signal that has its argument.
pub struct Criterion {
    kind: SignalKind,
    /// The path, pattern, command or question.
    subject: String,
    /// The text that a `file_contains` looks for.
    text: String,
}

impl Criterion {
    /// Reads a signal's argument from whichever field has it. The error says what to write.
    pub fn read(signal: &CompletionSignal) -> Result<Self, &'static str> {
        let kind = signal.kind;
        if kind != SignalKind::FileContains {
            let subject = [&signal.value, &signal.path, &signal.command].into_iter().find_map(text_of);
            let subject = subject.ok_or("give it a `value`, a `path` or a `command`")?;
            return Ok(Self { kind, subject: subject.to_owned(), text: String::new() });
        }
        let parts = match &signal.value {
            Some(value) => value.split_once(SEPARATOR),
            None => signal.path.as_deref().zip(signal.contains.as_deref()),
        };
        let parts = parts.filter(|(path, text)| !path.trim().is_empty() && !text.is_empty());
        let (path, text) = parts.ok_or("give it a `path` and `contains`, or a `value` like `PATH :: TEXT`")?;
        Ok(Self { kind, subject: path.trim().to_owned(), text: text.to_owned() })
    }

    pub fn describe(&self) -> String {
        let separator = if self.text.is_empty() { "" } else { SEPARATOR };
        format!("{}: {}{separator}{}", self.kind, self.subject, self.text)
    }

    /// Writes the shell test that checks this. The error says why there is none.
    pub fn shell_test(&self) -> Result<String, &'static str> {
        let path = quoted(&format!("./{}", self.subject.trim_start_matches("./")));
        match self.kind {
            SignalKind::TestPasses => Ok(format!("sh -c {}", quoted(&self.subject))),
            SignalKind::LlmReview | SignalKind::LlmJudge => {
                Err("a `review` in the policy has a model read each change")
            }
            _ if !self.names_a_path() => Err("paraph has no such check"),
            _ if self.subject.starts_with('/') || self.subject.split('/').any(|part| part == "..") => {
                Err("it looks outside the project")
            }
            // grep would take each line of the text for a pattern of its own. The `/` keeps the file's last newline.
            SignalKind::FileContains if self.text.contains('\n') => {
                Ok(format!(r#"case "$(cat {path} && echo /)" in *{}*/) ;; *) false ;; esac"#, quoted(&self.text)))
            }
            SignalKind::FileContains => Ok(format!("grep -qF -e {} {path}", quoted(&self.text))),
            _ if !self.subject.contains(['*', '?', '[']) => Ok(format!("test -e {path}")),
            _ if self.subject.contains('\n') => Err("its pattern has a line break"),
            SignalKind::PathExists => Ok(format!("test -e {path} || {}", glob_test(&self.subject))),
            _ => Ok(glob_test(&self.subject)),
        }
    }

    /// Gives the path that this looks for, if it lies where no change may write.
    pub fn protected_path(&self) -> Option<&str> {
        Some(self.subject.as_str()).filter(|path| self.names_a_path() && is_protected(path))
    }

    fn names_a_path(&self) -> bool {
        [SignalKind::PathExists, SignalKind::GlobExists, SignalKind::FileContains].contains(&self.kind)
    }
}

/// Joins the signals that can be checked into one shell test, which names the first that fails.
pub fn done_when(criteria: &[Criterion]) -> Option<String> {
    if let [only] = criteria
        && only.kind == SignalKind::TestPasses
    {
        return Some(only.subject.clone());
    }
    let mut lines = Vec::new();
    for criterion in criteria {
        let Ok(test) = criterion.shell_test() else { continue };
        let caveat = if criterion.names_a_path() { " (files that git ignores do not count)" } else { "" };
        let complaint = quoted(&format!("not met: {}{caveat}", criterion.describe()));
        lines.push(format!(r"{test} || {{ printf '%s\n' {complaint} >&2; exit 1; }}"));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub fn is_protected(path: &str) -> bool {
    path.split('/').any(|part| Policy::ALWAYS_PROTECTED.contains(&part))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Writes a test that some path matches a glob. As in Python, `**` crosses directories and no wildcard matches a
/// hidden name.
fn glob_test(glob: &str) -> String {
    let mut expression = r"\.".to_owned();
    for part in glob.split('/').filter(|part| !part.is_empty() && *part != ".") {
        expression += &if part == "**" { format!("(/{VISIBLE_NAME})*") } else { format!("/{}", name_expression(part)) };
    }
    let only_directories = if glob.ends_with('/') { "-type d " } else { "" };
    format!("find . -name .git -prune -o {only_directories}-print | grep -qxE {}", quoted(&expression))
}

/// Translates the glob for one name into an extended regular expression.
fn name_expression(glob: &str) -> String {
    let mut expression = String::new();
    let mut rest = glob;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '*' if expression.is_empty() => {
                rest = rest.trim_start_matches('*');
                expression += &format!("({VISIBLE_NAME})?");
            }
            '*' => expression += "[^/]*",
            '?' if expression.is_empty() => expression += "[^./]",
            '?' => expression += "[^/]",
            '[' if let Some((members, after)) = rest.split_once(']').filter(|(members, _)| !members.is_empty()) => {
                rest = after;
                expression += &match members.strip_prefix('!') {
                    Some(excluded) => format!("[^/{excluded}]"),
                    None => format!("[{members}]"),
                };
            }
            _ if r"\.[(){+^$|".contains(character) => expression.extend(['\\', character]),
            _ => expression.push(character),
        }
    }
    expression
}
