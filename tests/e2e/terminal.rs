//! `paraph run` on a real pseudo-terminal: the question of an approval, and the live progress line.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use regex::Regex;

use crate::agents::programs::{TOOL_CALL, project_with};
use crate::support::model::{Model, Script};
use crate::support::{BINARY, Project, Run, assert_contains, wait_for};

const ROWS: NonZeroU16 = NonZeroU16::new(100).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(200).unwrap();
const CTRL_C: &str = "\x03";
const DEPLOY: &str = "id: deploy, command: echo deployed, interactive: true";
const QUESTION: &str = r"approve\? start deploy on the tree [0-9a-f]{10} \[y/N\]";
/// The live line starts with a spinner that is made of Braille patterns.
const SPINNER: &str = r"\p{Braille}";

/// A run whose input and output are a terminal, and what that terminal displays.
struct TerminalRun {
    child: Child,
    terminal: Arc<Pty>,
    display: Arc<Mutex<vt100::Parser>>,
    reader: Option<JoinHandle<()>>,
    evidence: PathBuf,
}

impl TerminalRun {
    fn start(project: &Project, nodes: &[&str]) -> Self {
        let (terminal, device) = pty_process::blocking::open().unwrap();
        terminal.resize(Size::new(ROWS.get(), COLUMNS.get())).unwrap();
        let evidence = project.root.join("evidence");
        let command = Command::new(BINARY).env_clear().envs(&project.env).current_dir(&project.repo);
        let command = command.arg("run").arg(project.manifest(nodes)).arg("--trust");
        let child = command.arg("--out").arg(&evidence).arg("--signing-key").arg(&project.key).spawn(device).unwrap();

        let terminal = Arc::new(terminal);
        let display = Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0)));
        let reader = thread::spawn({
            let terminal = Arc::clone(&terminal);
            let display = Arc::clone(&display);
            move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = (&*terminal).read(&mut buffer) {
                    display.lock().process(&buffer[..length]);
                }
            }
        });
        Self { child, terminal, display, reader: Some(reader), evidence }
    }

    fn text(&self) -> String {
        self.display.lock().screen().contents()
    }

    fn displays(&self, pattern: &str) -> bool {
        Regex::new(pattern).unwrap().is_match(&self.text())
    }

    #[track_caller]
    fn expect(&self, pattern: &str) {
        assert!(wait_for(|| self.displays(pattern)), "expected {pattern:?} in:\n{}", self.text());
    }

    fn press(&self, keys: &str) {
        (&*self.terminal).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the run to end, and checks its exit code, its evidence, and that the live line is gone.
    #[track_caller]
    fn finish(&mut self, project: &Project, exit_code: i32) -> Run {
        assert!(wait_for(|| self.child.try_wait().unwrap().is_some()), "the run did not end:\n{}", self.text());
        self.reader.take().unwrap().join().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(exit_code), "{}", self.text());
        assert!(!self.displays(SPINNER), "the live line was left behind:\n{}", self.text());
        project.verify(&self.evidence, &["--allow-failed"]).exits(0);
        let summary = project.paraph(&["show", self.evidence.to_str().unwrap(), "--json"]).exits(0).json();
        Run { summary, stderr: self.text(), evidence: self.evidence.clone() }
    }
}

impl Drop for TerminalRun {
    /// Ends a run that a failed test would leave waiting for an answer.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn yes_starts_the_node_and_the_receipt_names_who_said_it() {
    for answer in ["y\r", " YES \r"] {
        let project = Project::new();
        project.git(&["config", "user.name", "Ada"]);
        let mut terminal = TerminalRun::start(&project, &[DEPLOY]);

        terminal.expect(QUESTION);
        terminal.press(answer);

        let run = terminal.finish(&project, 0);
        assert_eq!(run.output("deploy"), "deployed\n");
        assert_contains(run.statement()["predicate"]["approvals"][0]["by"].as_str().unwrap(), "Ada");
        assert_contains(&run.stderr, "approved deploy by Ada");
    }
}

#[test]
fn any_other_answer_leaves_the_node_waiting() {
    let end_of_input = "\x04";
    for answer in ["n\r", "\r", "yesterday\r", end_of_input] {
        let project = Project::new();
        let mut terminal = TerminalRun::start(&project, &[DEPLOY]);

        terminal.expect(QUESTION);
        terminal.press(answer);

        let run = terminal.finish(&project, 3);
        run.assert_fates(&[("deploy", "waiting")]);
        assert!(run.events("attempt_started").is_empty());
        assert_contains(&run.stderr, "--approve deploy");
    }
}

#[test]
fn ctrl_c_at_the_question_seals_an_interrupted_run() {
    let project = Project::new();
    let mut terminal = TerminalRun::start(&project, &[DEPLOY]);

    terminal.expect(QUESTION);
    terminal.press(CTRL_C);

    let run = terminal.finish(&project, 1);
    assert_eq!(run.summary["status"], "interrupted");
    assert!(run.events("attempt_started").is_empty());
    assert_contains(&run.stderr, "SIGINT");
}

#[test]
fn the_live_line_counts_ended_nodes_and_names_what_runs() {
    let project = Project::new();
    let nodes = ["id: quick, command: 'true'", "id: slow, command: sleep 300, depends_on: [quick]"];
    let mut terminal = TerminalRun::start(&project, &nodes);

    terminal.expect(&format!(r"started slow\n +{SPINNER} 1/2, [^:\n]+: slow \d+s$"));
    terminal.press(CTRL_C);

    let run = terminal.finish(&project, 1);
    run.assert_fates(&[("quick", "succeeded"), ("slow", "cancelled")]);
    assert_contains(&run.stderr, "succeeded quick");
}

#[test]
fn nobody_is_asked_in_ci() {
    let mut project = Project::new();
    project.set_env("CI", "true");
    let mut terminal = TerminalRun::start(&project, &[DEPLOY]);

    terminal.finish(&project, 3).assert_fates(&[("deploy", "waiting")]);

    assert!(!terminal.displays(QUESTION), "{}", terminal.text());
}

#[test]
fn each_agent_at_work_has_a_live_line_with_its_latest_tool_call_and_its_cost() {
    let model = Model::start(Script::say("Thinking."));
    let script = format!(
        r#"curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{{"model": "claude-sonnet-4-6"}}' >&2
        for command in 'make first' 'make second'; do printf '{TOOL_CALL}\n' "$command"; done; sleep 60"#
    );
    let mut project = project_with("claude", "success", &script);
    project.set_env("ANTHROPIC_API_KEY", "dummy-provider-key");
    project.set_env("ANTHROPIC_BASE_URL", &model.url);
    let mut terminal = TerminalRun::start(&project, &["@claude"]);

    terminal.expect(r"\$0\.0038: claude \d+s\n +working claude \(claude\), \$0\.0038: Bash make second$");
    assert!(!terminal.displays("make first"));
    terminal.press(CTRL_C);

    terminal.finish(&project, 1);
    assert!(!terminal.displays("working"), "{}", terminal.text());
}
