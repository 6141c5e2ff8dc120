//! Recognises a sandbox's denial in a child's output, and names the setting that lifts it.

use std::path::Path;

use super::shared_paths::{SharedPaths, is_socket};
use crate::process::ChildSettings;

/// Programs say these words when Landlock or the socket filter refuses a call.
const REFUSED: &[&str] = &["permission denied", "eacces", "operation not permitted"];
/// Programs say these words when they write to a path that bubblewrap has mounted read-only.
const READ_ONLY: &[&str] = &["read-only file"];
/// Programs say these words when a path is missing, as it is if bubblewrap has not mounted it.
const ABSENT: &[&str] = &["no such file", "nonexistent", "not found", "cannot open"];
/// Programs say these words when there is no network.
const UNREACHABLE: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "could not resolve",
    "name resolution",
    "eai_again",
    "connection refused",
    "econnrefused",
    "unknownhostexception",
    "cannot assign requested address",
];
/// These words show that a refusal is about a socket.
const SOCKET: &[&str] = &["socket", ".sock", "af_unix", "connect"];
/// A traceback names the socket up to this many lines above the refusal.
const TRACEBACK_LINES: usize = 3;

/// How a backend's closed paths appear to a child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClosedPaths {
    AreRefused,
    LookAbsent,
}

/// Explains a failed connection that did not come to the proxy. `setting` is the child's list of hosts.
pub fn about_network(output: &str, setting: &str) -> Option<String> {
    mentions(output, UNREACHABLE).then(|| {
        format!(
            "the sandbox has no network but what `{setting}` lists; a program reaches a listed host through \
             $HTTPS_PROXY (a JVM through the options in $MAVEN_OPTS), and a listed port of this machine, such as \
             `127.0.0.1:5432`, directly"
        )
    })
}

/// Explains why a child cannot listen on a port that it was given, which the gateway holds on its loopback.
pub fn about_taken_port(output: &str, setting: &str) -> Option<String> {
    mentions(output, &["address already in use", "eaddrinuse"]).then(|| {
        format!("a child cannot listen on a local port that `{setting}` lists; its own servers need no entry there")
    })
}

/// Explains that a child cannot add to a container's image.
pub fn about_image(output: &str, image: &str, child: &ChildSettings) -> Option<String> {
    // A name with a slash in it is not looked for on PATH.
    let lacks_program = |line: &str| {
        line.split_once("sh: ").is_some_and(|(_, rest)| rest.ends_with("not found") && !rest.contains('/'))
    };
    let writes_to_image =
        |line: &str| mentions(line, READ_ONLY) && !absolute_paths(line).any(|path| is_under_any(path, &child.readable));
    output.lines().any(|line| lacks_program(line) || writes_to_image(line)).then(|| {
        format!(
            "children have only the programs of {image}, which is read-only; install into the image, or into the home"
        )
    })
}

pub fn about_sockets(output: &str) -> Option<String> {
    let lines: Vec<&str> = output.lines().collect();
    let refusal = lines.iter().rposition(|line| mentions(line, REFUSED))?;
    let nearby = &lines[refusal.saturating_sub(TRACEBACK_LINES)..=refusal];
    let hint = "the sandbox closes Unix sockets; to open them, set `sandbox.unix_sockets: true` in the policy";
    nearby.iter().any(|line| mentions(line, SOCKET)).then(|| hint.to_owned())
}

/// Finds a socket of the host that the output names. To a child with mounts of its own it looks absent, not refused.
pub fn about_host_socket(output: &str) -> Option<String> {
    let socket = absolute_paths(output).rfind(|path| is_socket(path))?.display();
    Some(format!("the sandbox closes {socket}; to open it, set `sandbox.unix_sockets: true` in the policy"))
}

/// Finds the last path that the output complains of and that the sandbox closes, and says how to open it.
pub fn about_paths(output: &str, shared: &SharedPaths, child: &ChildSettings, closed: ClosedPaths) -> Option<String> {
    for line in output.lines().rev() {
        let was_refused = mentions(line, REFUSED) || mentions(line, READ_ONLY);
        if !was_refused && !mentions(line, ABSENT) {
            continue;
        }
        for path in absolute_paths(line).rev() {
            let is_writable = is_under_any(path, &child.writable) || is_under_any(path, &shared.policy.write);
            if is_writable || is_under_any(path, &["/proc", "/bin"]) {
                continue;
            }
            let is_readable = shared.can_read(path) || is_under_any(path, &child.readable);
            let is_in_unseen_directory = closed == ClosedPaths::LookAbsent && !is_readable && has_host_parent(path);
            let setting = if path.exists() && !is_readable {
                "`sandbox.read` (or `sandbox.write`, to change it)"
            } else if was_refused || is_in_unseen_directory {
                "`sandbox.write`"
            } else {
                continue;
            };
            let Some(path) = (if path.exists() { Some(path) } else { path.parent() }) else { break };
            let path = path.display();
            return Some(format!("the sandbox closes {path}; to open it, add it to {setting} in the policy"));
        }
    }
    None
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn absolute_paths(line: &str) -> impl DoubleEndedIterator<Item = &Path> {
    let words = line.split(|character: char| character.is_whitespace() || "'\"`:,()‘’".contains(character));
    words.filter(|word| word.starts_with('/') && word.len() > 1).map(Path::new)
}

fn is_under_any(path: &Path, directories: &[impl AsRef<Path>]) -> bool {
    directories.iter().any(|directory| path.starts_with(directory))
}

/// Tells whether a path's directory exists on the machine, and is not one that every sandbox has.
fn has_host_parent(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.exists() && parent != Path::new("/") && parent != Path::new("/tmp"))
}
