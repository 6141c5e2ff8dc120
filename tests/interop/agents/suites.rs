//! Real suites that need `/tmp`, Unix sockets or a cache, in the default sandbox as a hosted runner has it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::confinement::users::User;
use crate::support::{Output, Project, assert_contains};
use crate::{tool, use_tools};

fn hosted_project(tools: &[&str], files: &[(&str, &str)]) -> Project {
    let mut project = Project::empty();
    project.set_env("PARAPH_LANDLOCK_ABI", 7);
    // A runner sets no TMPDIR, and a socket's path must be short.
    project.env.remove("TMPDIR");
    use_tools(&mut project, tools);
    project.commit(files);
    project
}

#[track_caller]
fn passes_as_a_gate(project: &Project, command: &str) {
    project.policy(&format!("gates: {{suite: {{command: {}}}}}", json!(command)), &[]);
    assert_eq!(project.run(&[], &[], 0).summary["sandbox"], "landlock");
}

#[test]
fn a_python_forkserver_pool() {
    let script = "import multiprocessing
if __name__ == '__main__':
    with multiprocessing.get_context('forkserver').Pool(2) as pool:
        assert pool.map(abs, [-2, -3]) == [2, 3]
";
    passes_as_a_gate(&hosted_project(&["conda/bin"], &[("pool.py", script)]), "python pool.py");
}

#[test]
fn tsx() {
    let files = [("sum.ts", "const sum: number = 1 + 2;\nconsole.log(sum.toFixed(1));\n")];
    passes_as_a_gate(&hosted_project(&["conda/bin", "tsx/node_modules/.bin"], &files), "tsx sum.ts | grep -x 3.0");
}

#[test]
fn a_jvm_that_attaches_to_itself() {
    let source = r#"public class Attach {
    public static void main(String[] arguments) throws Exception {
        var self = com.sun.tools.attach.VirtualMachine.attach("" + ProcessHandle.current().pid());
        System.out.println(self.getSystemProperties().getProperty("shop"));
    }
}
"#;
    let project = hosted_project(&["java/bin"], &[("Attach.java", source)]);
    passes_as_a_gate(&project, "java -Djdk.attach.allowAttachSelf -Dshop=open Attach.java | grep -x open");
}

const GO_TEST: &str = r#"package shop

import (
	"net"
	"os/exec"
	"testing"
)

func TestSocket(t *testing.T) {
	if _, err := net.Listen("unix", t.TempDir()+"/socket"); err != nil {
		t.Fatal(err)
	}
}

func TestScript(t *testing.T) {
	if err := exec.Command("sh", "check.sh").Run(); err != nil {
		t.Fatal(err)
	}
}
"#;

#[test]
fn go_keeps_its_builds_and_never_its_test_results() {
    let files = [("go.mod", "module shop\n\ngo 1.26\n"), ("shop_test.go", GO_TEST), ("check.sh", "true\n")];
    let project = hosted_project(&["go/bin"], &files);
    // Go cannot know that a test depends on the script. With `-trimpath`, its cache holds for any directory.
    let gates = "gates: {suite: {command: go test -trimpath -vet=off ./...}}";
    project.policy(gates, &[("breaks", "echo false > check.sh")]);

    Output::of(&mut project.run_command(&[], &[]).0).exits(0);
    let run = project.run(&["@breaks, max_attempts: 1"], &[], 1);

    assert_eq!(run.statement()["predicate"]["caches"]["warm"], json!([".cache/go-build"]));
    assert_eq!(run.gate("baseline", "suite")["status"], "passed");
    run.assert_fates(&[("breaks", "gate")]);
}

#[test]
fn a_suite_that_starts_its_own_postgresql() {
    // The server refuses root, and the ordinary user may be unable to reach the installed programs.
    let copy = tempfile::tempdir().unwrap();
    fs::set_permissions(copy.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let script = format!(
        "set -e; PATH={}/bin:$PATH
        initdb --no-sync data
        pg_ctl -D data -o '-c listen_addresses= -k /tmp' -l log start || {{ cat log; exit 1; }}
        psql -h /tmp -d postgres -Atc 'select 6 * 7' | grep -x 42",
        copy.path().display()
    );
    let mut project = hosted_project(&[], &[("suite.sh", &script)]);
    Output::of(project.command("cp").arg("-a").arg(tool("postgresql/.")).arg(copy.path())).exits(0);
    // The programs have their place compiled in, so the copy's is written over it, padded to the same length.
    let installed = tool("postgresql").display().to_string();
    let relocate = format!("s|{installed}|{:/<1$}|g", copy.path().display().to_string(), installed.len());
    let programs = ["initdb", "pg_ctl", "postgres"].map(|name| copy.path().join("bin").join(name));
    Output::of(project.command("sed").env("LC_ALL", "C").args(["-i", &relocate]).args(programs)).exits(0);
    let sandbox = json!({"read": copy.path()});
    project.policy(&format!("sandbox: {sandbox}\ngates: {{suite: {{command: sh suite.sh}}}}"), &[]);

    assert_eq!(User::Ordinary.run(&mut project, &[]).gate("result", "suite")["status"], "passed");
}

#[test]
fn an_ordinary_user_gets_a_tmp_and_a_layer_over_the_caches_from_both_backends() {
    for backend in ["landlock", "bubblewrap"] {
        let mut project = hosted_project(&[], &[]);
        let setup = "test -f ~/.cache/pip/wheel || { mkdir -p ~/.cache/pip && touch ~/.cache/pip/wheel /tmp/fetched; }";
        project.policy(&format!("sandbox: {{backend: {backend}}}\nsetup: {}", json!(setup)), &[]);
        let node = "id: look, command: 'ls /tmp/fetched; stat -f -c %T ~ && rm -r ~/.cache && mkdir ~/.cache'";

        let outputs = [(); 3].map(|()| User::Ordinary.run(&mut project, &[node]).output("look"));

        assert_contains(&outputs[0], "/tmp/fetched");
        assert_eq!(outputs[1..], ["overlayfs\n"; 2], "under {backend}");
    }
}

#[test]
fn uv_builds_the_project_again_for_each_tree() {
    let pyproject = "[project]\nname = 'shop'\nversion = '1'\n[tool.setuptools]\npy-modules = ['shop']\n";
    let files = [("pyproject.toml", pyproject), ("shop.py", "PRICE = 1\n"), (".gitignore", ".venv\nbuild\n*-info\n")];
    let project = hosted_project(&["installers/bin", "conda/bin"], &files);
    let wheels = tool("wheels").display().to_string();
    // uv builds a directory again only when a file such as `pyproject.toml` has changed.
    let policy = format!(
        "sandbox: {{read: {wheels}}}\nsetup: uv venv && uv pip install --no-index --find-links {wheels} .\n\
         gates: {{suite: {{command: .venv/bin/python -Ic 'import shop; assert shop.PRICE == 1'}}}}"
    );
    project.policy(&policy, &[("breaks", "echo 'PRICE = 2' > shop.py")]);

    for warm in [json!([]), json!([".cache/uv"])] {
        let run = project.run(&["@breaks, max_attempts: 1"], &[], 1);

        assert_eq!(run.statement()["predicate"]["caches"]["warm"], warm);
        assert_eq!(run.gate("baseline", "suite")["status"], "passed", "{}", run.stderr);
        run.assert_fates(&[("breaks", "gate")]);
    }
}

#[test]
fn pnpm_keeps_its_store_where_it_lasts() {
    let project = hosted_project(&["installers/bin"], &[("package.json", "{}"), ("pnpm-lock.yaml", "")]);

    let run = project.run(&["id: ask, command: pnpm store path"], &[], 0);

    assert_contains(&run.output("ask"), "/home/.local/share/pnpm/store/");
}
