//! Caches that last: who may write them, what they never hold, and that they change no verdict.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Output, Project, assert_contains, wait_for};

/// Fetches a package unless the cache has it, and notes each fetch in the file `fetches` beside the repository.
const FETCH: &str = "test -f ~/.cache/shop/package || \
    { mkdir -p ~/.cache/shop && echo good > ~/.cache/shop/package && echo fetched >> $FETCHES; }";
const GATE: &str = "grep -q good ~/.cache/shop/package";

/// A project with this `setup` and this gate. `more` is the rest of its policy.
fn project_with(setup: &str, gate: &str, more: &str, scripts: &[(&str, &str)]) -> Project {
    let mut project = Project::new();
    let fetches = project.write("../log/fetches", "");
    project.set_env("FETCHES", fetches.display());
    let mut policy = format!("setup: {}\ngates: {{check: {{command: {}}}}}\n{more}\n", json!(setup), json!(gate));
    for default in ["cache: [.cache/shop]", "sandbox: {write: [../log]}", "env: [FETCHES]"] {
        if !more.contains(default.split(' ').next().unwrap()) {
            policy += &format!("{default}\n");
        }
    }
    project.policy(&policy, scripts);
    project
}

/// Runs without the check on a fresh clone, which would fetch too.
#[track_caller]
fn passes(project: &Project, nodes: &[&str], flags: &[&str]) -> Output {
    Output::of(&mut project.run_command(nodes, flags).0).exits(0)
}

fn fetches(project: &Project) -> usize {
    fs::read_to_string(project.root.join("log/fetches")).unwrap().lines().count()
}

/// Lists the files that last, in all versions, by their paths from the home.
fn lasting(project: &Project) -> Vec<String> {
    let found = walkdir::WalkDir::new(project.root.join("home/.cache/paraph")).sort_by_file_name().into_iter();
    let files = found.flatten().filter(|entry| !entry.file_type().is_dir());
    let from_home = |entry: walkdir::DirEntry| {
        let skipped = entry.path().components().count() + 2 - entry.depth();
        entry.path().components().skip(skipped).collect::<PathBuf>().display().to_string()
    };
    files.map(from_home).collect()
}

#[test]
fn a_package_is_fetched_once_and_no_agent_or_change_can_spoil_it() {
    let spoil = "echo bad > ~/.cache/shop/package; touch ~/.cache/shop/planted";
    let agent = format!("{GATE} && {spoil} && rm -r ~/.cache && mkdir -p ~/.cache/shop && echo '{spoil}' > more.sh");
    // Without a sandbox there is no overlay, so each home gets a copy.
    for sandbox in ["", "sandbox: {backend: none}"] {
        let gate = format!("{GATE} && if test -f more.sh; then sh more.sh; fi");
        let project = project_with(FETCH, &gate, sandbox, &[("a", &agent)]);

        for _ in 0..2 {
            passes(&project, &["@a, max_attempts: 1", &format!("id: plain, command: '{spoil}'")], &[]);
        }

        assert_eq!(lasting(&project), [".cache/shop/package"]);
        let before = fetches(&project);
        passes(&project, &["@a, max_attempts: 1"], &[]);
        assert_eq!(fetches(&project), before);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_home_gets_an_overlay_or_else_a_copy() {
    let gate = format!("{GATE} && stat -f -c %T ~ && echo more >> ~/.cache/shop/package");
    let project = project_with(FETCH, "true", "", &[]);
    passes(&project, &[], &[]);
    let node = format!("id: look, command: {}", json!(format!("{gate} >> $FETCHES; stat -f -c %T ~ > $FETCHES")));
    let kind_of_home = || fs::read_to_string(project.root.join("log/fetches")).unwrap();

    passes(&project, &[&node], &[]);
    assert_eq!(kind_of_home(), "overlayfs\n");

    let (mut command, _) = project.run_command(&[&format!("id: look, command: {}", json!(gate))], &[]);
    Output::of(crate::support::refuse_system_call(&mut command, libc::SYS_unshare)).exits(0);
    assert_eq!(kind_of_home(), "overlayfs\n", "nothing was fetched");
    passes(&project, &["id: look, command: '! grep more ~/.cache/shop/package'"], &[]);
}

#[test]
fn the_receipt_names_the_caches_and_a_run_can_go_without() {
    let project = project_with(FETCH, GATE, "", &[]);
    let caches = |flags| project.run(&[], flags, 0).statement()["predicate"]["caches"].clone();

    let cold = caches(&[]);
    assert_contains(&cold["directories"].to_string(), r#"".cache/shop""#);
    assert_eq!((&cold["warm"], &cold["writable"]), (&json!([]), &json!(true)));
    assert_eq!(caches(&[])["warm"], json!([".cache/shop"]));

    for flags in [&["--no-cache"][..], &["--no-agents"]] {
        let before = fetches(&project);
        assert_eq!(caches(flags), json!(null));
        assert_eq!(fetches(&project), before + 1);
    }
}

#[test]
fn the_policy_can_turn_caching_off() {
    for off in ["cache: false", "cache: No"] {
        let project = project_with("mkdir -p ~/.cache/pip && touch ~/.cache/pip/wheel", "true", off, &[]);
        passes(&project, &[], &[]);
        assert_eq!(lasting(&project), [""; 0]);
    }
}

#[test]
fn a_cache_outside_the_home_is_refused() {
    for path in ["/var/cache", "../x", "~", ".", "~bob/x", ".cache/*"] {
        let project = project_with("true", "true", &format!("cache: ['{path}']"), &[]);
        project.refuses(&[], &[], "is not a directory within the home");
    }
}

#[test]
fn in_ci_only_the_policys_own_commit_writes_and_another_checkout_finds_it() {
    let mut project = project_with(FETCH, GATE, "cache: ['~/.cache/shop/']", &[]);
    project.set_env("CI", "true");
    project.set_env("GITHUB_REPOSITORY", "acme/shop");
    project.commit(&[("proposed.txt", "")]);

    passes(&project, &[], &["--policy-ref", "HEAD~"]);
    assert_eq!(lasting(&project), [""; 0]);
    passes(&project, &[], &["--policy-ref", "HEAD"]);

    project.git(&["clone", "-q", ".", "../elsewhere"]);
    project.repo = project.root.join("elsewhere");
    passes(&project, &[], &["--policy-ref", "HEAD~"]);
    assert_eq!(fetches(&project), 2);
}

#[test]
fn a_setup_that_fails_saves_nothing() {
    let project = project_with(&format!("{FETCH}; false"), GATE, "", &[]);

    project.run(&[], &[], 1);

    assert_eq!(lasting(&project), [""; 0]);
}

#[test]
fn what_a_tool_remembers_by_path_cannot_vouch_for_another_tree() {
    // As uv does for a project's own build, this trusts whatever it once built from the same directory.
    let setup =
        "mkdir -p ~/.cache/shop$PWD && { test -f ~/.cache/shop$PWD/built || cp app.txt ~/.cache/shop$PWD/built; }";
    let project = project_with(setup, "grep -q one ~/.cache/shop$PWD/built", "", &[("a", "echo two > app.txt")]);

    for _ in 0..2 {
        project.run(&["@a, max_attempts: 1"], &[], 1).assert_fates(&[("a", "gate")]);
    }
}

#[test]
fn credentials_secrets_and_a_trees_own_packages_do_not_last() {
    let setup = "cd && mkdir -p .cargo/bin .cache/pip .m2/repository/own/1 .m2/repository/other/1 .cache/shop \
        && touch .npmrc .cargo/credentials.toml .cargo/bin/tool .cache/pip/wheel .m2/settings.xml \
        && touch .m2/repository/own/maven-metadata-local.xml .m2/repository/own/1/a.jar .m2/repository/other/1/b.jar \
        && echo https://me:$SHOP_TOKEN@example.com > .cache/pip/origin && ln -s $OUTSIDE .cache/uv";
    let more = "cache: [.cargo, .m2]\nsecrets: [SHOP_TOKEN]\nenv: [OUTSIDE]";
    let mut project = project_with(setup, "true", more, &[]);
    project.set_env("SHOP_TOKEN", "dummy-token-0123456789");
    project.set_env("OUTSIDE", project.write("../private/note", "mine").parent().unwrap().display());

    passes(&project, &[], &[]).says("holds a secret");

    assert_eq!(lasting(&project), [".cargo/bin/tool", ".m2/repository/other/1/b.jar"]);
}

#[test]
fn links_modes_removals_and_rewrites_last() {
    let setup = "mkdir -p ~/.cache/shop && cd ~/.cache/shop
        if test -e link; then test -x link && cat link >> $FETCHES && rm -f gone && echo two > tool
        else echo one > tool && chmod +x tool && ln -s $PWD/tool link && touch gone; fi && touch -d 2001-01-01 tool";
    let project = project_with(setup, "true", "", &[]);

    for _ in 0..3 {
        passes(&project, &[], &[]);
    }

    assert_eq!(fs::read_to_string(project.root.join("log/fetches")).unwrap(), "one\ntwo\n");
    assert_eq!(lasting(&project), [".cache/shop/link", ".cache/shop/tool"]);
}

#[test]
fn the_largest_cache_goes_when_the_limit_is_passed() {
    let setup = format!("{FETCH}; mkdir -p ~/.cache/pip && head -c 2000000 /dev/zero > ~/.cache/pip/wheel");
    let project = project_with(&setup, GATE, "limits: {cache_mb: 1}", &[]);

    passes(&project, &[], &[]).says("`limits.cache_mb`");

    assert_eq!(lasting(&project), [".cache/shop/package"]);
}

#[test]
fn a_run_keeps_its_version_while_others_save_and_prune_and_a_killed_one_holds_nothing() {
    let project = project_with(&format!("{FETCH}; echo $$ > ~/.cache/shop/last"), GATE, "", &[]);
    passes(&project, &[], &[]);
    let log = project.root.join("log");
    let step =
        |file: &str| format!("touch {0}/{file}; until test -e {0}/{file}-seen; do sleep 0.05; done", log.display());
    let waits = format!("id: waits, command: '{}; {GATE} && {}'", step("started"), step("found"));
    let mut slow = project.run_command(&[&waits], &[]).0.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| log.join("started").exists()));

    passes(&project, &[], &[]);
    project.paraph(&["prune", "--caches"]).exits(0).says("which a run is using");
    project.write("../log/started-seen", "");
    assert!(wait_for(|| log.join("found").exists()));
    slow.kill().and_then(|()| slow.wait()).unwrap();

    let folder = fs::read_dir(project.root.join("home/.cache/paraph")).unwrap().next().unwrap().unwrap().path();
    fs::create_dir(folder.join("unfinished")).unwrap();
    fs::write(folder.join("unfinished/half"), "").unwrap();
    passes(&project, &[], &[]);
    assert_eq!(lasting(&project), [".cache/shop/last", ".cache/shop/package"]);
    assert_eq!(fetches(&project), 1);
}

#[test]
fn prune_removes_caches_when_asked_and_when_they_are_abandoned() {
    let project = project_with(FETCH, GATE, "", &[]);
    passes(&project, &[], &[]);
    let abandoned = project.write("../home/.cache/paraph/0123456789abcdef-0123456789abcdef/1/old", "");
    fs::File::open(abandoned.ancestors().nth(2).unwrap()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    project.paraph(&["prune"]).exits(0);
    project.paraph(&["prune", "--caches", "--dry-run"]).exits(0).says("would go");
    assert_eq!(lasting(&project), [".cache/shop/package"]);

    project.paraph(&["prune", "--caches"]).exits(0);
    assert_eq!(lasting(&project), [""; 0]);
}

#[test]
fn a_cache_directory_that_cannot_be_written_only_draws_a_warning() {
    let mut project = project_with(FETCH, GATE, "", &[]);
    project.set_env("XDG_CACHE_HOME", project.write("../a-file", "").display());

    passes(&project, &[], &[]).says("cannot save the caches");
}
