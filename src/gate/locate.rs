//! Finds the places that tools mention, and matches them against the tree. It never guesses between candidates.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use crate::base::first_bytes;
use crate::event::{Finding, Level};

/// A path with one of these in it is not the project's code, though it may share its name with a file that is.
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
/// The limits on how much of a failure's text is searched for the line at fault.
const MOST_FAILURE_BYTES: usize = 64 << 10;
const MOST_FRAMES: usize = 200;
/// A longer line of output is not taken for a diagnostic.
const MOST_DIAGNOSTIC_BYTES: usize = 4000;
/// A dotted name may end in this many classes, one inside the other, after the name of its module.
const MOST_CLASS_PARTS: usize = 2;

/// A stack frame or a position, as Python, .NET, the JVM and everything else write them. Each form has two groups,
/// which are the file and the line.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"File "([^"\n]+)", line ([0-9]+)"#,
        r" in ([^\n]+?\.[A-Za-z]+):line ([0-9]+)",
        r"at (?:[^\s/(]*/)*(?<jvm>[A-Za-z0-9_.$]+\.[^\s(]*\([^\s:()]+):([0-9]+)\)",
        r#"((?:[A-Za-z]:|file:)?[^\s:"'`()<>\[\],]+\.[A-Za-z0-9]+)[:(]([0-9]+)"#,
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// A diagnostic in the form `path:line:col: message` (gcc, mypy, pyright, ruff), in the form `path(line,col): message`
/// (tsc), or after rustc's arrow, whose message is on the line before.
static DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"^\s*(?<arrow>--> )?",
        r"(?<path>(?:[A-Za-z]:)?[^:(\s][^:]*?)",
        r"(?::(?<line>[0-9]+)(?::[0-9]+)?|\((?<tsc_line>[0-9]+),[0-9]+\))",
        r"(?:(?::| -) +(?<message>.*))?$",
    ];
    Regex::new(&parts.concat()).expect("the pattern is valid")
});

/// An error that ended Node, which prints its place, that line of the source, a caret, and then the error.
static NODE_CRASH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?<path>\S+):(?<line>[0-9]+)\n.*\n[ \t]*\^*\n\n(?<message>[A-Za-z]*Error\S*(?: \S+)?: .*)$")
        .expect("the pattern is valid")
});

/// A line that is one frame of a stack. Python lists the innermost frame last, and the others list it first.
static STACK_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let python = r#"(?:E)?\s*File "[^"]+", line [0-9]+|\S+\.py:[0-9]+: "#;
    Regex::new(&format!(r"^(?:(?<python>{python})|\s*(?:at|❯) |\s+\S+\.go:[0-9]+(?: \+0x|$))"))
        .expect("the pattern is valid")
});

/// The paths of one tree, arranged for finding the file that a tool means.
#[derive(Debug, Clone)]
pub struct Locator {
    /// The tree's paths by file name. Each list is sorted from the paths' ends, so that an ending is found quickly.
    by_name: Arc<HashMap<String, Vec<String>>>,
    /// The worktree's root, with a closing `/`.
    root: String,
    /// The project's directory in the worktree, with a closing `/` unless it is empty.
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

    /// Gives the paths whose last parts are `ending`. A path that is the ending itself comes first.
    fn ending_with(&self, ending: &str) -> &[String] {
        let paths = self.by_name.get(file_name(ending)).map_or(&[][..], Vec::as_slice);
        let from_first = &paths[paths.partition_point(|path| from_the_end(path).lt(from_the_end(ending)))..];
        &from_first[..from_first.partition_point(|path| ends_with_path(path, ending))]
    }

    /// Turns a path from the repository's root into the path from the project's directory.
    pub fn within_project<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.project).unwrap_or(path)
    }

    /// Reads the text of one of the tree's files from the worktree, which must still hold the tree.
    pub fn source(&self, path: &str) -> Option<String> {
        let path = Path::new(&self.root).join(path);
        if !path.symlink_metadata().ok()?.is_file() {
            return None;
        }
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MOST_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Takes the worktree's path out of a text, since it differs from run to run and means nothing to a reader.
    pub fn without_root(&self, text: &str) -> String {
        let bare_root = self.root.trim_end_matches('/');
        if bare_root.is_empty() || !text.contains(bare_root) {
            return text.to_owned();
        }
        text.replace(&format!("file://{}", self.root), "").replace(&self.root, "").replace(bare_root, ".")
    }

    /// Finds the file that a tool means. `package` is a class or package name, which can tell files of one name apart.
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
            // This may be another machine's path, as from a container. One that exists here is simply some other file.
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

    /// Finds the file that a coverage report means. Go starts its paths with the module's own.
    pub fn measured_file(&self, mention: &str) -> Option<String> {
        let in_go_module = || {
            let (package, name) = mention.rsplit_once('/').filter(|(_, name)| name.ends_with(".go"))?;
            self.go_package(package).into_iter().find(|path| file_name(path) == name)
        };
        let from_project = normalise(&format!("{}{}", self.project, mention.trim().replace('\\', "/")));
        let exact = from_project.filter(|path| !mention.starts_with('/') && self.has(path));
        exact.or_else(|| self.resolve(mention, "")).or_else(in_go_module)
    }

    /// Finds the one file of this name that has the most of its last directories, in a row, in the package's name.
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

    /// Lists the Go files of the package with this import path, which is a module's path and then a directory below it.
    pub fn go_package(&self, import_path: &str) -> Vec<String> {
        // The module with the longest path wins, so each directory comes with the length of its module's path.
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

    /// Finds the file of a dotted name such as `tests.test_app.TestGreeting`.
    pub fn module(&self, dotted: &str) -> Option<String> {
        let path = dotted.replace('.', "/");
        let mut stem = path.as_str();
        for _ in 0..=MOST_CLASS_PARTS {
            for ending in ["py", "java", "kt"] {
                if let Some(file) = self.resolve(&format!("{stem}.{ending}"), "") {
                    return Some(file);
                }
            }
            stem = stem.rsplit_once('/')?.0;
        }
        None
    }

    /// Finds the file and the line at fault in a failure's text. That is the first frame in the test's own file, or
    /// else the first in the project.
    pub fn failing_line(&self, text: &str, own_file: Option<&str>, class: &str) -> Option<(String, u32)> {
        let text = first_bytes(text, MOST_FAILURE_BYTES);
        let frames = FRAME.captures_iter(text).take(MOST_FRAMES);
        let frames: Vec<(String, u32)> = frames.filter_map(|frame| self.frame(&frame, own_file, class)).collect();
        let is_own = |path: &str| match own_file {
            Some(own_file) => own_file == path,
            None => {
                let stem = file_name(path).split('.').next().unwrap_or_default();
                class.split(['.', '$', '+', ':', '\\']).any(|part| part == stem)
            }
        };
        frames.iter().find(|(path, _)| is_own(path)).or(frames.first()).cloned()
    }

    /// Finds the innermost frame of a failure's stack that is in the project, which is where its error was raised.
    pub fn origin(&self, text: &str, class: &str) -> Option<(String, u32)> {
        self.stack(text, class).into_iter().next()
    }

    /// Finds the file of the outermost such frame, which is usually the test's own.
    pub fn outermost_file(&self, text: &str, class: &str) -> Option<String> {
        self.stack(text, class).pop().map(|(path, _)| path)
    }

    /// Lists the frames of a failure's stack that are in the project, from the innermost.
    fn stack(&self, text: &str, class: &str) -> Vec<(String, u32)> {
        let lines = first_bytes(text, MOST_FAILURE_BYTES).lines();
        let stack = lines.filter_map(|line| Some((line, STACK_LINE.captures(line)?))).take(MOST_FRAMES);
        let (mut frames, mut of_python) = (Vec::new(), Vec::new());
        for (line, form) in stack {
            let list = if form.name("python").is_some() { &mut of_python } else { &mut frames };
            list.extend(FRAME.captures(line).and_then(|frame| self.frame(&frame, None, class)));
        }
        frames.extend(of_python.into_iter().rev());
        frames
    }

    /// Gives the file and the line of a frame, if it is in the tree.
    fn frame(&self, frame: &Captures, own_file: Option<&str>, class: &str) -> Option<(String, u32)> {
        let mut groups = frame.iter().skip(1).flatten().map(|group| group.as_str());
        let mention = groups.next()?;
        let line = groups.next()?.parse().ok().filter(|line| *line > 0)?;
        let path = if frame.name("jvm").is_some() {
            self.jvm_file(mention, class)?
        } else if let Some(own_file) = own_file
            && ends_with_path(own_file, mention)
        {
            own_file.to_owned()
        } else {
            self.resolve(mention, class)?
        };
        Some((path, line))
    }

    /// Finds the file of a mention such as `package.Class.method(File.java`, in which the package is the directory.
    fn jvm_file(&self, mention: &str, class: &str) -> Option<String> {
        let (method, file) = mention.split_once('(')?;
        let Some(package) = method.rsplitn(3, '.').nth(2) else { return self.resolve(file, "") };
        match self.resolve(&format!("{}/{file}", package.replace('.', "/")), "") {
            None if class.starts_with(package) => self.resolve(file, package),
            found => found,
        }
    }

    /// Reads the findings in the plain output of a compiler, type checker or linter. Each is given once.
    pub fn diagnostics(&self, output: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut seen = HashSet::new();
        let mut previous = "";
        for line in output.lines() {
            findings.extend(self.diagnostic(line, previous));
            previous = line;
        }
        findings.extend(NODE_CRASH.captures_iter(output).filter_map(|crash| self.node_crash(&crash)));
        findings.retain(|finding| seen.insert(finding.to_string()));
        findings
    }

    fn node_crash(&self, crash: &Captures) -> Option<Finding> {
        let message = self.without_root(first_bytes(&crash["message"], MOST_DIAGNOSTIC_BYTES));
        let line = crash["line"].parse().ok().filter(|line| *line > 0);
        Some(Finding { line, ..Finding::in_file(&self.resolve(&crash["path"], "")?, message) })
    }

    fn diagnostic(&self, line: &str, previous: &str) -> Option<Finding> {
        if line.len() > MOST_DIAGNOSTIC_BYTES || !line.contains(':') {
            return None;
        }
        let parts = DIAGNOSTIC.captures(line)?;
        let message = if parts.name("arrow").is_some() { previous } else { parts.name("message")?.as_str() };
        let message = self.without_root(message.trim());
        // pytest writes each frame of a traceback as `path:line:` or `path:line: in function`, which names no fault.
        if message.is_empty() || message.strip_prefix("in ").is_some_and(|function| !function.contains(' ')) {
            return None;
        }
        let level = match message.to_lowercase() {
            words if words.starts_with("warning") => Level::Warning,
            words if ["note", "info", "help"].iter().any(|word| words.starts_with(word)) => return None,
            _ => Level::Failure,
        };
        let mention = &parts["path"];
        let number = parts.name("line").or(parts.name("tsc_line"))?.as_str();
        if let Some(path) = self.resolve(mention, "") {
            let line = number.parse().ok().filter(|line| *line > 0);
            Some(Finding { path: Some(path), line, title: None, message, level })
        } else if self.by_name.contains_key(file_name(mention)) {
            // A name that fits several files is still a finding, but has no place.
            Some(Finding { path: None, line: None, title: None, message: line.trim().to_owned(), level })
        } else {
            None
        }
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

/// Gives the parts of a path, from the file's name to the first directory.
fn from_the_end(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/')
}

/// Resolves `.` and `..` in a path, or gives `None` if the path leaves the tree.
fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !part.is_empty() && *part != ".") {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    Some(parts.join("/"))
}
