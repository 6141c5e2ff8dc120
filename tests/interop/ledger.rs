//! A real Gitea merges pull requests in each of its ways, and a fresh clone is audited.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Output, Project, TESTS_GATE, wait_for};
use crate::tool;

const LOGIN: &str = "dev:dummy-password-1";
/// Gitea does not run as root, so root starts it as `nobody`.
const NOBODY: u32 = 65534;

struct Gitea {
    server: Child,
    address: String,
    _home: tempfile::TempDir,
}

impl Gitea {
    fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::set_permissions(&home, fs::Permissions::from_mode(0o777)).unwrap();
        // The directory of tools may be closed to `nobody`.
        let program = home.path().join("gitea");
        Output::of(Command::new("cp").arg(tool("gitea/bin/gitea")).arg(&program)).exits(0);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n"
        );
        let file: PathBuf = home.path().join("app.ini");
        fs::write(&file, settings).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o666)).unwrap();
        let gitea = |arguments: &str| {
            let mut command = Command::new(&program);
            command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", home.path());
            command.current_dir(&home).arg("--config").arg(&file).args(arguments.split(' '));
            if rustix::process::geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let (name, password) = LOGIN.split_once(':').unwrap();
        let user = format!("--username {name} --password {password} --email dev@example.com");
        Output::of(&mut gitea("migrate")).exits(0);
        Output::of(&mut gitea(&format!("admin user create {user} --must-change-password=false"))).exits(0);
        let server = gitea("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let started = Self { server, address: format!("http://{LOGIN}@127.0.0.1:{port}"), _home: home };
        assert!(wait_for(|| started.post("user/repos", &json!({"name": "shop", "default_branch": "main"})).is_some()));
        started
    }

    /// Gives the reply, unless the request failed.
    fn post(&self, path: &str, body: &Value) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--json", &body.to_string(), &format!("{}/api/v1/{path}", self.address)]);
        Some(Output::of(&mut curl)).filter(|reply| reply.code == 0).map(|reply| reply.stdout)
    }

    fn merge(&self, branch: &str, style: &str) {
        let mut opened = None;
        // Gitea takes a push in, and finds a pull request fit to merge, in the background.
        assert!(wait_for(|| {
            opened = self.post("repos/dev/shop/pulls", &json!({"head": branch, "base": "main", "title": "Work"}));
            opened.is_some()
        }));
        let number = &serde_json::from_str::<Value>(&opened.unwrap()).unwrap()["number"];
        let request = json!({"Do": style, "delete_branch_after_merge": true});
        assert!(wait_for(|| self.post(&format!("repos/dev/shop/pulls/{number}/merge"), &request).is_some()));
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
fn what_gitea_merges_in_each_way_onto_a_still_and_a_moved_base_keeps_its_receipt_and_agents() {
    let gitea = Gitea::start();
    let origin = format!("{}/dev/shop.git", gitea.address);
    let project = Project::new();
    project.write("list.txt", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let agents = [("top", "{ echo top; cat list.txt; } > new; mv new list.txt"), ("more", "echo more >> more.txt")];
    project.policy(TESTS_GATE, &agents);
    project.git(&["remote", "add", "origin", &origin]);
    let record = |nodes: &[&str]| {
        let (mut run, evidence) = project.run_command(nodes, &[]);
        let summary = Output::of(&mut run).exits(0).json();
        Output::of(project.record_command(&evidence).arg("--push")).exits(0);
        summary["result"]["branch"].as_str().unwrap_or_default().to_owned()
    };
    let cases = [
        ("squash", false, "gated"),
        ("rebase", false, "within gated"),
        ("merge", false, "gated"),
        ("squash", true, "carried"),
        ("rebase", true, "carried carried"),
        ("merge", true, "carried"),
    ];
    project.git(&["push", "-q", "origin", "main"]);

    for (style, has_moved, statuses) in cases {
        let branch = record(&["@top", "@more, depends_on: top"]);
        if has_moved {
            let list = fs::read_to_string(project.repo.join("list.txt")).unwrap();
            project.commit(&[("list.txt", &format!("{list}{style}\n"))]);
        }
        let range = format!("{}..main", project.git(&["rev-parse", "main"]));
        project.git(&["push", "-q", "origin", "main", &branch]);
        gitea.merge(&branch, style);
        project.git(&["pull", "-q", "--ff-only", "origin", "main"]);

        let check = |statuses: &str, code| {
            let audit = project.audit_of(&origin, &range, &["--json"]).exits(code);
            assert_eq!(audit.statuses(), statuses, "{style}");
            let document = audit.json();
            let agents =
                document["commits"].as_array().unwrap().iter().rev().flat_map(|commit| commit["agents"].as_array());
            assert_eq!(agents.flatten().map(|agent| &agent["node"]).collect::<Vec<_>>(), ["top", "more"], "{style}");
        };
        check(statuses, i32::from(has_moved));
        if has_moved {
            // This is the run that a workflow makes for the push.
            record(&[]);
            let last_is_gated = format!("{}gated", statuses.strip_suffix("carried").unwrap());
            check(&last_is_gated, i32::from(style == "rebase"));
        }
    }
}
