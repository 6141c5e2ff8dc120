//! Finds the places that tools mention, and matches them against the tree. It never guesses between candidates.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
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

/// Only the start of a source file is read, which is where its imports and build constraints are.
const MOST_SOURCE_BYTES: u64 = 1 << 20;
/// No real package has more parts than this, and the search for a file's directory in it is quadratic.
const MOST_PACKAGE_PARTS: usize = 16;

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
    /// The tree's paths by file name. Each list is sorted from the paths' ends, so that an ending is found quickly.
    by_name: Arc<HashMap<String, Vec<String>>>,
    /// The worktree's root and the project's directory in it, each with a closing `/` unless empty.
    root: String,
    project: String,
}

impl Locator {
    pub fn new(files: Vec<String>, root: &Path, project: &str) -> Self {
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        for path in files {
            by_name.entry(file_name(&path).to_owned()).or_insert_with(|| Vec::with_capacity(1)).push(path);
        }
        for paths in by_name.values_mut() {
            paths.sort_by(|one, other| from_the_end(one).cmp(from_the_end(other)));
        }
        let project = if project.is_empty() { String::new() } else { format!("{project}/") };
        Self { by_name: Arc::new(by_name), root: format!("{}/", root.display()), project }
    }

    pub fn has(&self, path: &str) -> bool {
        self.ending_with(path).first().is_some_and(|shortest| shortest == path)
    }

    /// The paths whose last parts are `ending`. A path that is the ending itself comes first.
    fn ending_with(&self, ending: &str) -> &[String] {
        let paths = self.by_name.get(file_name(ending)).map_or(&[][..], Vec::as_slice);
        let from_first = &paths[paths.partition_point(|path| from_the_end(path).lt(from_the_end(ending)))..];
        &from_first[..from_first.partition_point(|path| ends_with_path(path, ending))]
    }

    /// A path from the repository's root, as it is written from the project's directory.
    pub fn within_project<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.project).unwrap_or(path)
    }

    /// The text of one of the tree's files. It is read from the worktree, so that must still hold the tree.
    pub fn source(&self, path: &str) -> Option<String> {
        let path = Path::new(&self.root).join(path);
        if !path.symlink_metadata().ok()?.is_file() {
            return None;
        }
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MOST_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The worktree's path differs from run to run, and means nothing to a reader.
    pub fn without_root(&self, text: &str) -> String {
        let bare_root = self.root.trim_end_matches('/');
        if bare_root.is_empty() || !text.contains(bare_root) {
            return text.to_owned();
        }
        text.replace(&format!("file://{}", self.root), "").replace(&self.root, "").replace(bare_root, ".")
    }

    /// The file that a tool means. `package` is a class or package name, which can tell files of one name apart.
    pub fn resolve(&self, mention: &str, package: &str) -> Option<String> {
        let mention = mention.trim().replace('\\', "/");
        let mention = mention.strip_prefix("file://").unwrap_or(&mention);
        let exactly = |path: String| normalise(&path).filter(|path| self.has(path));
        if let Some(inside) = mention.strip_prefix(&self.root) {
            return exactly(inside.to_owned());
        }
        if !self.by_name.contains_key(file_name(mention)) {
            return None;
        }
        if mention.starts_with('/') || mention.get(1..3) == Some(":/") {
            // Another machine's path, as from a container. One that exists here is simply some other file.
            if FOREIGN.iter().any(|marker| mention.contains(marker)) || Path::new(mention).exists() {
                return None;
            }
            let mut endings = mention.match_indices('/').map(|(at, _)| &mention[at + 1..]);
            return endings.find(|ending| self.has(ending)).map(str::to_owned);
        }
        let mention = mention.trim_start_matches("./");
        let only = match self.ending_with(mention) {
            [only] => Some(only),
            _ if mention.contains('/') => None,
            _ => self.only_in_package(mention, package),
        };
        only.cloned().or_else(|| exactly(format!("{}{mention}", self.project)))
    }

    /// The one file of this name that has the most of its last directories, in a row, in the package's name.
    fn only_in_package(&self, name: &str, package: &str) -> Option<&String> {
        let parts: Vec<&str> = package.split(['.', '/']).collect();
        let parts = &parts[parts.len().saturating_sub(MOST_PACKAGE_PARTS)..];
        for length in (1..=parts.len()).rev() {
            let mut fitting = HashSet::new();
            for directories in parts.windows(length) {
                fitting.extend(self.ending_with(&format!("{}/{name}", directories.join("/"))).iter().take(2));
            }
            match fitting.len() {
                0 => {}
                1 => return fitting.into_iter().next(),
                _ => return None,
            }
        }
        None
    }

    /// The Go files of the package with this import path, which is a module's path and then a directory below it.
    pub fn go_package(&self, import_path: &str) -> Vec<String> {
        let directory_in = |module: &String| -> Option<(usize, String)> {
            let source = self.source(module)?;
            let declared = source.lines().find_map(|line| line.trim().strip_prefix("module "))?;
            let module_path = declared.split_whitespace().next()?.trim_matches('"');
            let below =
                import_path.strip_prefix(module_path).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((module_path.len(), normalise(&format!("{}/{below}", directory_of(module)))?))
        };
        let Some((_, directory)) = self.ending_with("go.mod").iter().filter_map(directory_in).max() else {
            return Vec::new();
        };
        let sources = self.by_name.iter().filter(|(name, _)| name.ends_with(".go")).flat_map(|(_, paths)| paths);
        sources.filter(|path| directory_of(path) == directory).cloned().collect()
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

fn directory_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// The parts of a path, from the file's name to the first directory.
fn from_the_end(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/')
}

fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !part.is_empty() && *part != ".") {
        if part == ".." { parts.pop().map(drop)? } else { parts.push(part) }
    }
    Some(parts.join("/"))
}
