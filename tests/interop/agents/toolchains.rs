//! Ordinary projects and installations work in every sandbox, with no setting but the backend's name.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Output, Project};
use crate::{tool, use_tools};

fn passes_in_every_sandbox(project: &mut Project, policy: &str) {
    passes_in_every_sandbox_after(project, policy, "true");
}

/// The same, where a node with this command has to succeed as well.
fn passes_in_every_sandbox_after(project: &mut Project, policy: &str, command: &str) {
    project.set_env("PATH", format!("{}:{}", project.env["PATH"], tool("conda/bin").display()));
    for (backend, abi) in [("landlock", 7), ("landlock", 99), ("bubblewrap", 99)] {
        project.set_env("PARAPH_LANDLOCK_ABI", abi);
        project.policy(&format!("{policy}\nsandbox: {{backend: {backend}}}"), &[]);
        let run = project.run(&[&format!("id: first, command: '{command}'")], &[], 0);
        assert_eq!(run.gate("result", "tests")["status"], "passed");
    }
}

fn put_first_on_path(project: &mut Project, directory: &std::path::Path) {
    project.set_env("PATH", format!("{}:{}", directory.display(), project.env["PATH"]));
}

#[test]
fn a_cargo_project() {
    let mut project = Project::empty();
    put_first_on_path(&mut project, format!("{}/bin", std::env::var("RUST_SYSROOT").unwrap()).as_ref());
    project.commit(&[
        ("Cargo.toml", "[package]\nname = \"sums\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n"),
        (".gitignore", "target\nCargo.lock\n"),
    ]);
    passes_in_every_sandbox(&mut project, "gates: {tests: {command: cargo test}}");
}

#[test]
fn pytest_from_a_virtual_environment() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    let test = "import multiprocessing\n\ndef test_pool(tmp_path):\n    (tmp_path / 'a').write_text('a')\n    \
        with multiprocessing.Pool(1) as pool:\n        assert pool.map(abs, [-1]) == [1]\n";
    project.commit(&[("test_pool.py", test), (".gitignore", "report.xml\n")]);
    passes_in_every_sandbox(&mut project, "gates: {tests: {command: pytest --junitxml=report.xml, junit: report.xml}}");
}

#[test]
fn an_activated_virtual_environment_inside_the_checkout() {
    let mut project = Project::empty();
    project.commit(&[(".gitignore", ".venv\n")]);
    Output::of(project.command(tool("conda/bin/python")).args(["-m", "venv", "--without-pip", ".venv"])).exits(0);
    project.write(".venv/lib/python3.12/site-packages/installed.py", "");
    let bin = project.repo.join(".venv/bin");
    put_first_on_path(&mut project, &bin);
    passes_in_every_sandbox(&mut project, "gates: {tests: {command: python -c 'import installed'}}");
}

#[test]
fn an_npm_project() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    project.commit(&[
        ("package.json", r#"{"scripts": {"test": "node --test"}, "dependencies": {"two": "file:two"}}"#),
        ("two/package.json", r#"{"name": "two", "version": "1.0.0"}"#),
        ("two/index.js", "module.exports = 2\n"),
        ("two.test.js", "require('node:test')('two', () => require('node:assert').equal(require('two'), 2))\n"),
        (".gitignore", "node_modules\npackage-lock.json\n"),
    ]);
    passes_in_every_sandbox(
        &mut project,
        "setup: npm install --offline --no-audit\ngates: {tests: {command: npm test}}",
    );
}

#[test]
fn a_program_installed_as_pipx_and_uv_do_it() {
    let mut project = Project::new();
    let local = project.root.join("home/.local");
    let venv = local.join("share/uv/tools/greeter");
    Output::of(project.command(tool("conda/bin/python")).args(["-m", "venv", "--without-pip"]).arg(&venv)).exits(0);
    std::fs::write(venv.join("lib/python3.12/site-packages/greeter.py"), "print('hi')\n").unwrap();
    std::fs::write(venv.join("bin/greeter"), format!("#!{}/bin/python\nimport greeter\n", venv.display())).unwrap();
    std::fs::set_permissions(venv.join("bin/greeter"), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(local.join("bin")).unwrap();
    symlink(venv.join("bin/greeter"), local.join("bin/greeter")).unwrap();
    let neighbour = project.write("../home/.local/share/other/login.json", "{}");
    put_first_on_path(&mut project, &local.join("bin"));
    let hidden = format!("! cat {}", neighbour.display());
    passes_in_every_sandbox_after(&mut project, "gates: {tests: {command: greeter}}", &hidden);
}
