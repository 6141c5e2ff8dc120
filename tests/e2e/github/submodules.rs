//! A job whose checkout has a submodule at another commit than the run needs.

use super::*;
use crate::support::{BINARY, Output};

/// Hosts a library on a site's server, and gives its address there.
fn host_library(site: &Site, library: &Project) -> String {
    let origin = site.project.root.join("hub/acme/library.git").display().to_string();
    library.git(&["init", "-q", "--bare", "-b", "main", &origin]);
    library.git(&["push", "-q", &origin, "main"]);
    origin
}

/// Puts the submodule at a commit, for the next commit of the project.
fn pin(site: &Site, commit: &str) {
    site.project.git(&["-C", "lib", "checkout", "-q", commit]);
}

/// Makes a site whose test demands that the library says "one". Of the library's commits, the last breaks that.
fn site_with_library(gates: &str) -> (Site, [String; 3]) {
    let (site, library) = (site_with(gates, GREETER), Project::new());
    let commits = [("a.txt", ""), ("b.txt", ""), ("app.txt", "two\n")].map(|file| library.commit(&[file]));
    site.project.git(&["submodule", "add", "-q", &format!("file://{}", host_library(&site, &library)), "lib"]);
    pin(&site, &commits[0]);
    site.project.commit(&[("tests/lib.sh", "grep -q one lib/app.txt\n")]);
    (site, commits)
}

/// Checks the submodule out as actions/checkout does, with only the commit that the job's own ref names.
fn check_out_library(site: &Site, workspace: &str, address: &str) {
    let git = |arguments: &[&str]| site.project.git(&[&["-C", workspace], arguments].concat());
    let commit = git(&["rev-parse", "HEAD:lib"]);
    git(&["init", "-q", "lib"]);
    git(&[
        "-C",
        "lib",
        "fetch",
        "-q",
        "--depth=1",
        site.project.root.join("hub/acme/library.git").to_str().unwrap(),
        &commit,
    ]);
    git(&["-C", "lib", "checkout", "-q", "FETCH_HEAD"]);
    git(&["-C", "lib", "remote", "add", "origin", address]);
}

/// Makes a pull request whose base has since moved the submodule on.
fn pull_request_behind_its_base(site: &Site, commits: &[String; 3]) -> Value {
    site.pull_request(&[("notes.txt", "a\n")]);
    pin(site, &commits[2]);
    site.project.commit(&[]);
    pin(site, &commits[0]);
    site.pull_request(&[("notes.txt", "b\n")])
}

#[test]
fn the_heads_commit_of_a_submodule_is_fetched_when_the_base_has_moved_it_on() {
    let (site, commits) = site_with_library(TESTS_GATE);
    let event = pull_request_behind_its_base(&site, &commits);
    let job = site.job("pull_request", &event);
    job.run(2).says("the submodule lib is not checked out").says("submodules: recursive");

    let job = site.job("pull_request", &event);
    check_out_library(&site, job.workspace(), &format!("{}/acme/library.git", site.hub.url));
    job.run(0);
}

#[test]
fn a_submodule_on_another_server_does_not_get_the_token() {
    let (site, commits) = site_with_library(TESTS_GATE);
    let event = pull_request_behind_its_base(&site, &commits);
    // This server has the same repositories, and would serve them for the same token.
    let other = crate::support::github::Hub::start(&site.project.root.join("hub"));
    let job = site.job("pull_request", &event);
    check_out_library(&site, job.workspace(), &format!("{}/acme/library.git", other.url));

    job.run(2).says("in the submodule").says("could not read Username").says("a private submodule needs");
}

#[test]
fn the_merge_base_is_judged_with_its_own_commit_of_a_submodule() {
    let (site, commits) = site_with_library(&TESTS_GATE.replace("report.xml}", "report.xml, only_new_failures: true}"));
    pin(&site, &commits[2]);
    let event = site.pull_request(&[]);
    let job = site.job("pull_request", &event);
    check_out_library(&site, job.workspace(), &format!("{}/acme/library.git", site.hub.url));

    job.run(1).says("gate tests failed: 1 new failure");
}

#[test]
fn a_job_works_on_a_workspace_that_another_user_owns_and_a_local_run_does_not() {
    let (site, commits) = site_with_library(TESTS_GATE);
    let event = pull_request_behind_its_base(&site, &commits);
    // With this variable, git takes every repository for another user's.
    let job = site.job("pull_request", &event).env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    check_out_library(&site, job.workspace(), &format!("{}/acme/library.git", site.hub.url));
    job.run(0);

    Output::of(job.command(BINARY).args(["run", "--trust"])).exits(2).says("safe.directory");
}
