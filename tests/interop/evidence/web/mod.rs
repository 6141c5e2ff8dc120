//! The web page in Chromium and the Worker in workerd.
//!
//! The suites that attack `paraph verify` run here a second time, unchanged. Only their `Project` differs: its `verify`
//! also gives each case to the page and the Worker, and demands the binary's answer of both.

#[path = "../../../e2e/evidence/archives.rs"]
mod archives;
#[path = "../../../e2e/evidence/lies.rs"]
mod lies;
#[path = "../../../e2e/evidence/tampering.rs"]
mod tampering;
mod visits;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::script;
use crate::support::evidence::*;
use crate::support::{self, Output, Run, assert_contains};
use crate::tool;

/// A few cases are sparse files of a terabyte, which cannot be sent anywhere.
const MAX_SENT_BYTES: u64 = 1 << 30;

/// One browser and one Worker serve every test. They end with this process, when their input closes.
static DRIVER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let built = std::env::var("PARAPH_WEB").expect("start this suite with tests/interop/run");
    let workerd = tool("web/node_modules/@cloudflare/workerd-linux-64/bin/workerd");
    let mut node = Command::new(tool("conda/bin/node"));
    node.env("NODE_PATH", tool("web/node_modules")).arg(script("drive_web.cjs")).arg(built).arg(workerd);
    Mutex::new(node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
});

/// Makes one of the requests of `drive_web.cjs`.
fn ask(name: &str, request: Value) -> Value {
    let mut driver = DRIVER.lock();
    writeln!(driver.stdin.as_mut().unwrap(), "{}", json!([name, request])).unwrap();
    let mut answer = String::new();
    BufReader::new(driver.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    serde_json::from_str(&answer).expect("the driver has ended")
}

struct Project(support::Project);

fn passed_run() -> (Project, Run) {
    let (project, run) = support::evidence::passed_run();
    (Project(project), run)
}

impl Project {
    fn new() -> Self {
        Self(support::Project::new())
    }

    /// Verifies with the binary, and checks that the page and the Worker say the same.
    #[track_caller]
    fn verify(&self, evidence: &Path, flags: &[&str]) -> Output {
        let binary = self.0.verify(evidence, flags);
        let Some(file) = self.as_one_file(evidence) else { return binary };
        let mut options = options_of(flags);
        let page = ask("drop", json!({"files": [file, self.public_key], "options": options}));
        options.push(("public-key", fs::read_to_string(&self.public_key).unwrap()));
        let worker = ask("worker", json!({"evidence": file, "options": options}));

        let verdict = ["verified", "rejected", "unsupported", "unpinned", "not-passed"][binary.code as usize];
        assert_eq!(worker["answer"]["verdict"], verdict, "{worker}\n{}", binary.stdout);
        assert_eq!(worker["status"], if binary.code == 0 { 200 } else { 422 });
        let account = &worker["answer"]["account"]["verdict"];
        assert_eq!((&page["label"], &page["meaning"]), (&account["label"], &account["text"]), "{page}");
        assert_eq!(page["trouble"], json!([]));

        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let printed = words(&binary.stdout);
        assert_contains(&printed, &words(&format!("{} {}", str_of(&page["label"]), str_of(&page["meaning"]))));
        // A link in a directory and a link in a zip are refused in different words.
        if !printed.contains("is a link or a special file") {
            page["checks"]
                .as_array()
                .unwrap()
                .iter()
                .for_each(|check| assert_contains(&printed, &words(str_of(check))));
        }
        binary
    }

    /// Gives a file as it is, and a directory as a zip that keeps its links. Nothing is given for what cannot be sent.
    fn as_one_file(&self, evidence: &Path) -> Option<PathBuf> {
        let entries: Vec<_> = walkdir::WalkDir::new(evidence).into_iter().collect::<Result<_, _>>().ok()?;
        if entries.iter().any(|entry| entry.metadata().unwrap().len() > MAX_SENT_BYTES) {
            return None;
        }
        if evidence.is_file() {
            return Some(evidence.to_owned());
        }
        let path = self.root.join("sent.zip");
        let mut zip = zip::ZipWriter::new(std::io::BufWriter::new(fs::File::create(&path).unwrap()));
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        for entry in entries.iter().filter(|entry| !entry.file_type().is_dir()) {
            let name = text(entry.path().strip_prefix(evidence).unwrap());
            if entry.path_is_symlink() {
                zip.add_symlink(name, text(&fs::read_link(entry.path()).unwrap()), stored).unwrap();
            } else {
                zip.start_file(name, stored).unwrap();
                zip.write_all(&fs::read(entry.path()).unwrap()).unwrap();
            }
        }
        zip.finish().unwrap().flush().unwrap();
        Some(path)
    }
}

/// Turns flags into names and values.
fn options_of<'a>(flags: &[&'a str]) -> Vec<(&'a str, String)> {
    let mut options: Vec<(&str, String)> = Vec::new();
    for flag in flags {
        match flag.strip_prefix("--") {
            Some(name) => options.push((name, String::new())),
            None => options.last_mut().unwrap().1 = (*flag).to_owned(),
        }
    }
    options
}

fn str_of(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Deref for Project {
    type Target = support::Project;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
