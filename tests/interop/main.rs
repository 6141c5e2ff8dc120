//! paraph with other people's programs. `tests/interop/run` installs them, and runs this cut off from the network.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod builds;
mod confinement;
mod coverage;
mod edited_tests;
mod evidence;
mod github;
mod ledger;
mod manifests;
mod needs_test;
mod projects;
mod recipes;
mod repositories;
mod runners;
mod version_managers;

use std::path::PathBuf;

use support::Project;

/// A path in the directory of pinned tools.
fn tool(path: &str) -> PathBuf {
    let tools = std::env::var("PARAPH_INTEROP_TOOLS").expect("start this suite with tests/interop/run");
    let path = PathBuf::from(tools).join(path);
    assert!(path.exists(), "{} is not installed", path.display());
    path
}

/// Puts these directories of the pinned tools first on the project's PATH.
fn use_tools(project: &mut Project, directories: &[&str]) {
    let first: String = directories.iter().map(|directory| format!("{}:", tool(directory).display())).collect();
    project.set_env("PATH", format!("{first}{}", project.env["PATH"]));
}
