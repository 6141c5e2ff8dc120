//! Recording and auditing, as tests do it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{BINARY, Output, Project, Run};

impl Project {
    /// `paraph record` with the project's key, not yet started.
    pub fn record_command(&self, evidence: &Path) -> Command {
        let mut command = self.command(BINARY);
        command.arg("record").arg(evidence).arg("--signing-key").arg(&self.key);
        command
    }

    /// Runs, checks the exit code, and records the run.
    #[track_caller]
    pub fn recorded(&self, nodes: &[&str], flags: &[&str], code: i32) -> Run {
        let (mut command, evidence) = self.run_command(nodes, flags);
        let output = Output::of(&mut command).exits(code);
        Output::of(&mut self.record_command(&evidence)).exits(0);
        Run { summary: output.json(), stderr: output.stderr, evidence }
    }

    /// Audits a fresh clone of a repository, with the project's key.
    pub fn audit_of(&self, repository: &str, range: &str, flags: &[&str]) -> Output {
        let clone = tempfile::tempdir_in(&self.root).unwrap();
        self.git(&["clone", "-q", "--no-local", repository, clone.path().to_str().unwrap()]);
        let mut command = self.command(BINARY);
        command.args(["audit", range, "--public-key"]).arg(&self.public_key).args(flags);
        Output::of(command.current_dir(&clone))
    }

    /// Makes `claude` a script that writes a file named after its node, and says that this cost a dollar.
    pub fn install_paid_agent(&mut self) {
        let usage = json!({"inputTokens": 1000, "outputTokens": 100, "costUSD": 1.0});
        let start = json!({"type": "system", "subtype": "init", "model": "claude-sonnet-4-5"});
        let result = json!({
            "type": "result", "subtype": "success", "result": "Done.", "total_cost_usd": 1.0,
            "usage": {"input_tokens": 1000, "output_tokens": 100}, "modelUsage": {"claude-sonnet-4-5": usage},
        });
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = --version ] && exec echo 1.2.3\necho new >> $PARAPH_NODE.txt\necho '{start}'\necho '{result}'\n"
        );
        fs::set_permissions(self.write("../bin/claude", script), fs::Permissions::from_mode(0o755)).unwrap();
        self.set_env("PATH", format!("{}/bin:{}", self.root.display(), self.env["PATH"]));
    }
}

impl Output {
    /// The status of each commit in an audit's JSON, oldest first.
    #[track_caller]
    pub fn statuses(&self) -> String {
        let document = self.json();
        let commits = document["commits"].as_array().unwrap().iter().rev();
        commits.map(|commit: &Value| commit["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}
