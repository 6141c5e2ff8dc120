//! A throwaway git project, driven through the real binary in an empty environment.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Run, assert_contains};

pub const BINARY: &str = env!("CARGO_BIN_EXE_paraph");

/// A policy's gates, for the project that `Project::new` makes.
pub const TESTS_GATE: &str = "gates:\n  tests: {command: sh run-tests.sh, junit: report.xml}\n";

/// Each `tests/*.sh` is a test case. Exit 77 skips it.
const RUNNER: &str = r#"status=0
exec 3>report.xml
echo '<testsuite name="checks">' >&3
for file in tests/*.sh; do
  [ -f "$file" ] || continue
  said=$(sh "$file" 2>&1)
  case $? in
    0) verdict= ;;
    77) verdict='<skipped/>' ;;
    *) verdict="<failure message=\"$file is red\">$said</failure>" status=1 ;;
  esac
  echo "<testcase classname=\"checks\" name=\"$file\" file=\"$file\">$verdict</testcase>" >&3
done
echo '</testsuite>' >&3
exit $status
"#;

pub struct Project {
    /// Holds the repository, the home directory, the keys and the evidence.
    pub root: PathBuf,
    pub repo: PathBuf,
    pub key: PathBuf,
    pub public_key: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<String, String>,
    runs: Cell<u32>,
    _guard: tempfile::TempDir,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A repository with no commit.
    pub fn empty() -> Self {
        let guard = tempfile::Builder::new().prefix("e2e-").tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        for directory in ["repo", "home", "tmp"] {
            fs::create_dir(root.join(directory)).unwrap();
        }
        let inside = |name: &str| root.join(name).display().to_string();
        let env = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME", inside("home")),
            ("TMPDIR", inside("tmp")),
            ("LANG", "C.UTF-8".into()),
        ];
        let mut env = BTreeMap::from(env.map(|(name, value)| (name.to_owned(), value)));
        // With this variable, the whole suite runs as on an older kernel.
        if let Ok(abi) = std::env::var("PARAPH_LANDLOCK_ABI") {
            env.insert("PARAPH_LANDLOCK_ABI".to_owned(), abi);
        }
        let project = Self {
            env,
            repo: root.join("repo"),
            key: root.join("signer.pem"),
            public_key: root.join("signer.pub.pem"),
            runs: Cell::new(0),
            root,
            _guard: guard,
        };
        project.git(&["init", "-q", "-b", "main"]);
        project.paraph(&["keygen", project.key.to_str().unwrap()]).exits(0);
        project
    }

    /// A project whose one test demands that `app.txt` says "one". It has no policy yet.
    pub fn new() -> Self {
        let project = Self::empty();
        let test = "grep -q one app.txt\n";
        project.commit(&[
            ("app.txt", "one\n"),
            ("run-tests.sh", RUNNER),
            (".gitignore", "report.xml\n"),
            ("tests/app.sh", test),
        ]);
        project
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    /// Any program, in the repository, with this project's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com", "-c", "protocol.file.allow=always"];
        Output::of(self.command("git").args(identity).args(arguments)).exits(0).stdout.trim_end().to_owned()
    }

    /// A path from the repository's root; `../name` is beside it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = path.strip_prefix("../").map_or_else(|| self.repo.join(path), |beside| self.root.join(beside));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.write(path, content);
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "work"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Commits a policy: `yaml`, and an agent program for each name and shell script.
    pub fn policy(&self, yaml: &str, scripts: &[(&str, &str)]) -> String {
        let clis: String =
            scripts.iter().map(|(name, script)| format!("  {name}: {{command: {}}}\n", Value::from(*script))).collect();
        let heading = if scripts.is_empty() { "" } else { "clis:\n" };
        self.commit(&[(".paraph/policy.yaml", &format!("{yaml}\n{heading}{clis}"))])
    }

    /// Writes a manifest beside the repository. Each node is the inside of a YAML flow mapping.
    /// `@name` is short for an agent node run by the program of the same name.
    pub fn manifest(&self, nodes: &[&str]) -> PathBuf {
        let expand = |node: &&str| match node.strip_prefix('@').map(|rest| rest.split_once(',').unwrap_or((rest, ""))) {
            Some((id, more)) => format!("  - {{id: {id}, agent: backend, prompt: Do {id}., cli: {id},{more}}}\n"),
            None => format!("  - {{{node}}}\n"),
        };
        self.write("../job.yaml", format!("name: job\nnodes:\n{}", nodes.iter().map(expand).collect::<String>()))
    }

    pub fn paraph(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(BINARY).args(arguments))
    }

    /// `paraph run`, not yet started, and where its evidence will be. With no nodes there is no manifest.
    pub fn run_command(&self, nodes: &[&str], flags: &[&str]) -> (Command, PathBuf) {
        self.runs.set(self.runs.get() + 1);
        let evidence = self.root.join(format!("evidence-{}", self.runs.get()));
        let mut command = self.command(BINARY);
        command.arg("run").args((!nodes.is_empty()).then(|| self.manifest(nodes))).args(["--json", "--trust"]);
        command.arg("--out").arg(&evidence).arg("--signing-key").arg(&self.key).args(flags);
        (command, evidence)
    }

    /// Runs, checks the exit code, and checks that the evidence verifies and that a pass holds on a fresh clone.
    #[track_caller]
    pub fn run(&self, nodes: &[&str], flags: &[&str], code: i32) -> Run {
        let (mut command, evidence) = self.run_command(nodes, flags);
        let run = Run::of(&mut command, evidence, code);
        self.verify(&run.evidence, &["--allow-failed"]).exits(0);
        if run.summary["status"] == "passed" {
            self.assert_holds_on_a_fresh_clone(&run);
        }
        run
    }

    /// Expects exit 2 with this cause, and no evidence.
    #[track_caller]
    pub fn refuses(&self, nodes: &[&str], flags: &[&str], cause: &str) {
        let (mut command, evidence) = self.run_command(nodes, flags);
        Output::of(&mut command).exits(2).says(cause);
        assert!(!evidence.exists(), "a refused run left evidence");
    }

    pub fn verify(&self, evidence: &Path, flags: &[&str]) -> Output {
        Output::of(
            self.command(BINARY).arg("verify").arg(evidence).arg("--public-key").arg(&self.public_key).args(flags),
        )
    }

    /// The paths that differ between a run's start and its result.
    pub fn landed(&self, run: &Run) -> Vec<String> {
        let Some(result) = run.summary["result"]["commit"].as_str() else { return Vec::new() };
        let names =
            self.git(&["diff", "--name-only", "--no-renames", "-z", run.summary["start"].as_str().unwrap(), result]);
        names.split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn result_file(&self, run: &Run, path: &str) -> String {
        self.git(&["show", &format!("{}:{path}", run.summary["result"]["commit"].as_str().expect("nothing landed"))])
    }
}

impl Output {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let stdout = &self.stdout[..self.stdout.floor_char_boundary(4000)];
        assert_eq!(self.code, code, "stdout:\n{stdout}\nstderr:\n{}", self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_contains(&format!("{}{}", self.stdout, self.stderr), part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}\n{}", self.stdout, self.stderr))
    }
}
