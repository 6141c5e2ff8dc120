//! Finds the places that tools mention, and matches them against the tree. It never guesses between candidates.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use crate::event::{Finding, Level};

/// Code that is not the project's, though a file there may share its name with one that is.
const FOREIGN: [&str; 8] = [
    "site-packages/",
    "dist-packages/",
    "node_modules/",
    "/rustc/",
    "/.cargo/",
    "/.rustup/",
    "/pkg/mod/",
    "/lib/python",
];

/// A stack frame or a position, as Python, .NET, the JVM and everything else write them.
static FRAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r#"File "([^"\n]+)", line ([0-9]+)"#,
        r" in ([^\n]+?\.[A-Za-z]+):line ([0-9]+)",
        r"at (?:[^\s/(]*/)*([A-Za-z0-9_.$]+\.[^\s(]*\([^\s:()]+):([0-9]+)\)",
        r#"((?:[A-Za-z]:|file:)?[^\s:"'`()<>\[\],]+\.[A-Za-z0-9]+)[:(]([0-9]+)"#,
    ];
    Regex::new(&forms.join("|")).ok()
});

/// `path:line:col: message` (gcc, mypy, pyright, ruff), `path(line,col): message` (tsc), and rustc's arrow.
static DIAGNOSTIC: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"^\s*(--> )?((?:[A-Za-z]:)?[^:(\s][^:]*?)(?::([0-9]+)(?::[0-9]+)?|\(([0-9]+),[0-9]+\))(?:(?::| -) +(.*))?$",
    )
    .ok()
});

#[derive(Debug, Clone)]
pub struct Locator {
    by_name: Arc<HashMap<String, Vec<String>>>,
    /// The worktree's root and the project's directory in it, each with a closing `/` unless empty.
    root: String,
    project: String,
}

impl Locator {
    pub fn new(files: Vec<String>, root: &Path, project: &str) -> Self {
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        files.into_iter().for_each(|path| by_name.entry(file_name(&path).to_owned()).or_default().push(path));
        let project = if project.is_empty() { String::new() } else { format!("{project}/") };
        Self { by_name: Arc::new(by_name), root: format!("{}/", root.display()), project }
    }

    pub fn has(&self, path: &str) -> bool {
        self.by_name.get(file_name(path)).is_some_and(|paths| paths.iter().any(|known| known == path))
    }

    /// The worktree's path differs from run to run, and means nothing to a reader.
    pub fn without_root(&self, text: &str) -> String {
        text.replace(&format!("file://{}", self.root), "").replace(&self.root, "")
    }

    /// The file that a tool means. `package` is a class or package name, which can tell files of one name apart.
    pub fn resolve(&self, mention: &str, package: &str) -> Option<String> {
        let mention = mention.trim().replace('\\', "/");
        let mention = mention.strip_prefix("file://").unwrap_or(&mention);
        let exactly = |path: String| normalise(&path).filter(|path| self.has(path));
        if let Some(inside) = mention.strip_prefix(&self.root) {
            return exactly(inside.to_owned());
        }
        let candidates = self.by_name.get(file_name(mention))?;
        if mention.starts_with('/') || mention.get(1..3) == Some(":/") {
            // Another machine's path, as from a container. One that exists here is simply some other file.
            let is_foreign = FOREIGN.iter().any(|marker| mention.contains(marker)) || Path::new(mention).exists();
            let endings = candidates.iter().filter(|path| !is_foreign && ends_with_path(mention, path));
            return endings.max_by_key(|path| path.len()).cloned();
        }
        let mention = mention.trim_start_matches("./");
        let mut fitting: Vec<&String> = candidates.iter().filter(|path| ends_with_path(path, mention)).collect();
        if fitting.len() > 1 && !mention.contains('/') {
            let package = format!("/{}/", package.replace('.', "/"));
            let shared = |path: &str| shared_directories(path, &package);
            let best = fitting.iter().map(|path| shared(path)).max().filter(|best| *best > 0);
            fitting.retain(|path| best.is_none_or(|best| shared(path) == best));
        }
        match fitting[..] {
            [only] => Some(only.clone()),
            _ => exactly(format!("{}{mention}", self.project)),
        }
    }

    /// The file of a dotted name such as `tests.test_app.TestGreeting`.
    pub fn module(&self, dotted: &str) -> Option<String> {
        let path = dotted.replace('.', "/");
        let stems =
            std::iter::successors(Some(path.as_str()), |path| path.rsplit_once('/').map(|(parent, _)| parent)).take(3);
        let mut mentions = stems.flat_map(|stem| ["py", "java", "kt"].map(|ending| format!("{stem}.{ending}")));
        mentions.find_map(|mention| self.resolve(&mention, ""))
    }

    /// The line at fault in a failure's text: the first frame in the test's own file, else the first in the project.
    pub fn failing_line(&self, text: &str, own_file: Option<&str>, class: &str) -> Option<(String, u32)> {
        let text = &text[..text.floor_char_boundary(64 << 10)];
        let frames = FRAME.as_ref()?.captures_iter(text).take(200);
        let frames: Vec<(String, u32)> = frames.filter_map(|frame| self.frame(&frame, own_file, class)).collect();
        let is_own = |path: &str| {
            let stem = file_name(path).split('.').next().unwrap_or_default();
            own_file.map_or_else(|| class.split(['.', '$', '+', ':', '\\']).any(|part| part == stem), |own| own == path)
        };
        frames.iter().find(|(path, _)| is_own(path)).or(frames.first()).cloned()
    }

    fn frame(&self, frame: &Captures, own_file: Option<&str>, class: &str) -> Option<(String, u32)> {
        let mut groups = frame.iter().skip(1).flatten().map(|group| group.as_str());
        let (mention, line) = (groups.next()?, groups.next()?.parse().ok().filter(|line| *line > 0)?);
        let path = match mention.split_once('(').filter(|_| frame.get(5).is_some()) {
            // The JVM gives `package.Class.method(File.java`, and the package is the directory.
            Some((method, file)) => match method.rsplitn(3, '.').nth(2) {
                Some(package) => self
                    .resolve(&format!("{}/{file}", package.replace('.', "/")), "")
                    .or_else(|| self.resolve(file, package).filter(|_| class.starts_with(package))),
                None => self.resolve(file, ""),
            },
            None => own_file
                .filter(|own| ends_with_path(own, mention))
                .map(str::to_owned)
                .or_else(|| self.resolve(mention, class)),
        };
        Some((path?, line))
    }

    /// Findings in the plain output of a compiler, type checker or linter.
    pub fn diagnostics(&self, output: &str) -> Vec<Finding> {
        let mut seen = HashSet::new();
        let previous = std::iter::once("").chain(output.lines());
        let found = output.lines().zip(previous).filter_map(|(line, previous)| self.diagnostic(line, previous));
        found.filter(|finding| seen.insert(finding.to_string())).collect()
    }

    fn diagnostic(&self, line: &str, previous: &str) -> Option<Finding> {
        if line.len() > 4000 || !line.contains(':') {
            return None;
        }
        let parts = DIAGNOSTIC.as_ref()?.captures(line)?;
        let message = self.without_root(if parts.get(1).is_some() { previous } else { parts.get(5)?.as_str() }.trim());
        let level = match message.to_lowercase() {
            words if words.starts_with("warning") => Level::Warning,
            words if ["note", "info", "help"].iter().any(|word| words.starts_with(word)) => return None,
            _ => Level::Failure,
        };
        let (mention, number) = (&parts[2], parts.get(3).or(parts.get(4))?.as_str());
        let path = self.resolve(mention, "");
        // A name that fits several files is still a finding, but has no place.
        let message = if path.is_some() {
            message
        } else {
            self.by_name.get(file_name(mention)).map(|_| line.trim().to_owned())?
        };
        Some(Finding {
            line: number.parse().ok().filter(|line| *line > 0 && path.is_some()),
            path,
            title: None,
            message,
            level,
        })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn ends_with_path(whole: &str, ending: &str) -> bool {
    whole.strip_suffix(ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

/// How many of the file's last directories occur, in a row, in `/the/package/`.
fn shared_directories(path: &str, package: &str) -> usize {
    let directory = format!("/{}", &path[..path.len() - file_name(path).len()]);
    let endings = directory.rmatch_indices('/').skip(1).map(|(at, _)| &directory[at..]);
    endings.take_while(|ending| package.contains(ending)).count()
}

fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !part.is_empty() && *part != ".") {
        if part == ".." { parts.pop().map(drop)? } else { parts.push(part) }
    }
    Some(parts.join("/"))
}
