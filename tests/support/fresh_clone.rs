//! Checks a run that passed as a sceptic would: with a fresh clone, `git apply` and a shell, and without paraph.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Output, Project, Run};

impl Project {
    /// Asserts that the run's patch gives its result's tree, and that this tree passes the policy's gates.
    #[track_caller]
    pub fn assert_holds_on_a_fresh_clone(&self, run: &Run) {
        let scratch = tempfile::tempdir_in(&self.root).unwrap();
        let clone = scratch.path().join("repo");
        let in_clone = |arguments: &[&str]| {
            self.git(&[&["-c", "core.autocrlf=false", "-C", clone.to_str().unwrap()], arguments].concat())
        };
        let top = self.git(&["rev-parse", "--show-toplevel"]);
        self.git(&["clone", "-q", "--no-checkout", &top, clone.to_str().unwrap()]);
        in_clone(&["read-tree", run.summary["start"].as_str().unwrap()]);

        let mut commit = &run.summary["start"];
        if let Some(tree) = run.summary["result"]["tree"].as_str() {
            in_clone(&[
                "apply",
                "--cached",
                "--whitespace=nowarn",
                run.evidence.join("changes.patch").to_str().unwrap(),
            ]);
            assert_eq!(in_clone(&["write-tree"]), tree, "changes.patch does not give the result's tree");
            commit = &run.summary["result"]["commit"];
        }
        in_clone(&["checkout", "-q", "--force", "--detach", commit.as_str().unwrap()]);
        if clone.join(".gitmodules").exists() {
            // Each is named, since git fails on a gitlink that the file does not declare.
            let declared = in_clone(&["config", "--file", ".gitmodules", "--get-regexp", r"\.path$"]);
            for (_, path) in declared.lines().filter_map(|line| line.split_once(".path ")) {
                in_clone(&["submodule", "-q", "update", "--init", "--recursive", "--", path]);
            }
        }
        self.assert_gates_pass(run, &clone);
    }

    #[track_caller]
    fn assert_gates_pass(&self, run: &Run, clone: &Path) {
        let log = fs::read_to_string(run.evidence.join("audit.jsonl")).unwrap();
        let started: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
        let Some(digest) = started["policy"]["digest"].as_str() else { return };
        let policy = fs::read_to_string(run.evidence.join("blobs").join(digest)).unwrap();
        let policy: serde_yaml::Value = serde_yaml::from_str(policy.trim_start_matches('\u{feff}')).unwrap();
        let directory = clone.join(started["directory"].as_str().unwrap());
        let shell = |script: &serde_yaml::Value, secrets: &serde_yaml::Value| {
            let script = script.as_str().map_or_else(|| serde_yaml::to_string(script).unwrap(), str::to_owned);
            let mut command = self.command("sh");
            let granted = serde_yaml::to_string(&[secrets, &policy["env"]]).unwrap();
            let is_usual = |name: &str| ["PATH", "HOME", "TMPDIR", "LANG"].contains(&name);
            for name in self.env.keys().filter(|name| !is_usual(name) && !granted.contains(*name)) {
                command.env_remove(name);
            }
            Output::of(command.current_dir(&directory).args(["-c", &script]))
        };

        if let Some(setup) = policy.get("setup") {
            shell(setup, &policy["secrets"]).exits(0);
        }
        let results = run.summary["gates"].as_array().unwrap().iter().filter(|gate| gate["round"] == "result");
        for result in results {
            assert_eq!(result["clean"], true);
            let gate = &policy["gates"][result["gate"].as_str().unwrap()];
            let output = shell(gate.get("command").unwrap_or(gate), &gate["secrets"]);
            // The run has said of these that their command may well fail.
            if result["tolerated"] == 0 && result["flaky"] == false {
                output.exits(0);
            }
        }
    }
}
