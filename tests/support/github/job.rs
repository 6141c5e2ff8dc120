//! A project that is hosted on the fake, and its jobs, set up as GitHub's runner would.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{Hub, REPOSITORY, TOKEN, runtime_token};
use crate::support::{BINARY, Output, Project, Run};

pub struct Site {
    pub hub: Hub,
    /// The developer's clone.
    pub project: Project,
    /// The bare repository that the fake serves.
    pub origin: String,
    jobs: Cell<u32>,
}

pub struct Job<'a> {
    site: &'a Site,
    pub directory: PathBuf,
    pub env: BTreeMap<String, String>,
}

pub struct Ended {
    /// Both streams.
    pub log: String,
    pub outputs: BTreeMap<String, String>,
    pub summary: String,
}

impl Site {
    pub fn new(project: Project) -> Self {
        let origin = project.root.join(format!("hub/{REPOSITORY}.git")).display().to_string();
        project.git(&["init", "-q", "--bare", "-b", "main", &origin]);
        Self { hub: Hub::start(&project.root.join("hub")), project, origin, jobs: Cell::new(0) }
    }

    /// Commits these files on the branch `topic`, and pushes. Returns the event of its pull request, number 7.
    pub fn pull_request(&self, files: &[(&str, &str)]) -> Value {
        let project = &self.project;
        let is_new = project.git(&["branch", "--list", "topic"]).is_empty();
        project.git(if is_new { &["switch", "-q", "-c", "topic"] } else { &["switch", "-q", "topic"] });
        let head = project.commit(files);
        project.git(&["switch", "-q", "main"]);
        let base = self.push_main();
        let merge = project.git(&[
            "commit-tree",
            &project.git(&["merge-tree", "--write-tree", "main", "topic"]),
            "-p",
            "main",
            "-p",
            "topic",
            "-m",
            "merge",
        ]);
        project.git(&["push", "-q", "-f", &self.origin, "topic", &format!("{merge}:refs/pull/7/merge")]);
        let repository = json!({"full_name": REPOSITORY, "default_branch": "main"});
        let pull = json!({
            "number": 7, "state": "open", "user": {"login": "dev"}, "author_association": "MEMBER",
            "title": "Add tax", "body": "Tax is due in March.",
            "head": {"sha": head, "ref": "topic", "repo": repository}, "base": {"sha": base, "ref": "main", "repo": repository},
        });
        let pulls = &mut self.hub.state().pulls;
        pulls.retain(|pull| pull["number"] != 7);
        pulls.push(pull.clone());
        json!({"action": "synchronize", "number": 7, "pull_request": pull, "repository": repository})
    }

    pub fn push_main(&self) -> String {
        self.project.git(&["push", "-q", &self.origin, "main"]);
        self.tip("main")
    }

    /// Git in the hosted repository.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.project.git(&[&["-C", &self.origin], arguments].concat())
    }

    #[track_caller]
    pub fn tip(&self, name: &str) -> String {
        self.git(&["rev-parse", name])
    }

    pub fn branches(&self) -> Vec<String> {
        self.git(&["branch", "--format=%(refname:short)"]).lines().map(str::to_owned).collect()
    }

    /// A fresh runner, with the one commit that actions/checkout fetches for this event.
    pub fn job(&self, event: &str, payload: &Value) -> Job<'_> {
        self.jobs.set(self.jobs.get() + 1);
        let name = format!("job-{}", self.jobs.get());
        let directory = self.project.root.join(&name);
        let inside = |name: &str| directory.join(name).display().to_string();
        let reference = if event == "pull_request" { "refs/pull/7/merge" } else { "refs/heads/main" };
        let workspace = inside("work");
        self.project.git(&["init", "-q", &workspace]);
        let git = |arguments: &[&str]| self.project.git(&[&["-C", &workspace], arguments].concat());
        git(&["fetch", "-q", "--depth=1", &self.origin, &format!("{reference}:refs/remotes/origin/checked-out")]);
        git(&["checkout", "-q", "--detach", "FETCH_HEAD"]);
        git(&["remote", "add", "origin", &format!("{}/{REPOSITORY}.git", self.hub.url)]);
        fs::create_dir(inside("temp")).unwrap();
        fs::write(inside("event.json"), payload.to_string()).unwrap();

        let env = [
            ("CI", "true"),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_ACTOR", "dev"),
            ("GITHUB_API_URL", &self.hub.api_url()),
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_EVENT_PATH", &inside("event.json")),
            ("GITHUB_OUTPUT", &inside("output")),
            ("GITHUB_REF", reference),
            ("GITHUB_REPOSITORY", REPOSITORY),
            ("GITHUB_RUN_ATTEMPT", "1"),
            ("GITHUB_RUN_ID", "42"),
            ("GITHUB_SERVER_URL", &self.hub.url),
            ("GITHUB_SHA", &self.tip(reference)),
            ("GITHUB_STATE", &inside("state")),
            ("GITHUB_STEP_SUMMARY", &inside("summary")),
            ("GITHUB_WORKFLOW_REF", "acme/shop/.github/workflows/paraph.yml@refs/heads/main"),
            ("GITHUB_WORKSPACE", &workspace),
            ("RUNNER_TEMP", &inside("temp")),
            ("ACTIONS_RESULTS_URL", &format!("{}/", self.hub.url)),
            ("ACTIONS_RUNTIME_TOKEN", &runtime_token("attempt-1", &name)),
            ("INPUT_GITHUB-TOKEN", TOKEN),
            ("INPUT_SIGNING-KEY", &fs::read_to_string(&self.project.key).unwrap()),
        ];
        Job { site: self, env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into(), directory }
    }

    /// The zip of the one artifact whose name starts so, as a file.
    #[track_caller]
    pub fn download(&self, name: &str) -> PathBuf {
        let mut found = self.hub.state().artifacts.clone();
        found.retain(|artifact| artifact.finalized && artifact.name.starts_with(name));
        assert_eq!(found.len(), 1, "artifacts named {name}");
        self.project.write(&format!("../{}.zip", found[0].name), &found[0].zip)
    }
}

impl Job<'_> {
    pub fn with(self, input: &str, value: &str) -> Self {
        self.env(&format!("INPUT_{}", input.to_uppercase()), value)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Makes this a job of a later attempt of the workflow run.
    pub fn attempt(self, number: u32) -> Self {
        let token = runtime_token(&format!("attempt-{number}"), self.directory.file_name().unwrap().to_str().unwrap());
        self.env("GITHUB_RUN_ATTEMPT", &number.to_string()).env("ACTIONS_RUNTIME_TOKEN", &token)
    }

    pub fn workspace(&self) -> &str {
        &self.env["GITHUB_WORKSPACE"]
    }

    /// Any program, with this job's environment and the state that it has saved so far.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.site.project.command(program.as_ref());
        let state = self.assignments("state").into_iter().map(|(name, value)| (format!("STATE_{name}"), value));
        command.envs(&self.env).envs(state).current_dir(self.workspace());
        command
    }

    /// Runs `paraph action`, and checks its exit code.
    #[track_caller]
    pub fn run(&self, code: i32) -> Ended {
        self.ended(Output::of(self.command(BINARY).arg("action")).exits(code))
    }

    #[track_caller]
    pub fn post(&self) -> Ended {
        self.ended(Output::of(self.command(BINARY).args(["action", "--post"])).exits(0))
    }

    /// Also checks what must hold after every job.
    #[track_caller]
    pub fn ended(&self, output: Output) -> Ended {
        let summary = fs::read_to_string(self.directory.join("summary")).unwrap_or_default();
        let ended = Ended { log: output.stdout + &output.stderr, outputs: self.assignments("output"), summary };
        let state = self.site.hub.state();
        assert_eq!(state.violations, [""; 0]);
        let config = fs::read_to_string(Path::new(self.workspace()).join(".git/config")).unwrap();
        let shown = format!("{}{}{config}{:?}", ended.log, ended.summary, state.requests);
        assert!(!shown.contains(TOKEN) && !shown.contains("dummy-signature"), "a credential shows:\n{shown}");
        ended
    }

    fn assignments(&self, file: &str) -> BTreeMap<String, String> {
        let text = fs::read_to_string(self.directory.join(file)).unwrap_or_default();
        let (mut found, mut lines) = (BTreeMap::new(), text.split_terminator('\n'));
        while let Some(line) = lines.next() {
            let (name, value) = match line.split_once("<<").filter(|(name, _)| !name.contains('=')) {
                Some((name, end)) => {
                    (name, lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>().join("\n"))
                }
                None => line.split_once('=').map(|(name, value)| (name, value.to_owned())).unwrap(),
            };
            found.insert(name.to_owned(), value);
        }
        found
    }
}

impl Ended {
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        crate::support::assert_contains(&self.log, part);
        self
    }

    /// The run, with its receipt's predicate as the summary.
    pub fn run(&self) -> Run {
        let run =
            Run { summary: Value::Null, stderr: self.log.clone(), evidence: self.outputs["evidence"].clone().into() };
        Run { summary: run.statement()["predicate"].take(), ..run }
    }
}
