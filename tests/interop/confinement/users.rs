//! Runs paraph as root or as an ordinary user, whoever runs the tests.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{BINARY, Output, Project, Run};
use crate::tool;

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

impl User {
    /// A command that becomes this user, and then runs its arguments.
    pub fn command(self, project: &Project) -> Command {
        let becoming = match (self, rustix::process::geteuid().is_root()) {
            (Self::Root, true) => "env".to_owned(),
            (Self::Root, false) => "unshare --map-root-user".to_owned(),
            (Self::Ordinary, false) => "setpriv --ambient-caps -all".to_owned(),
            (Self::Ordinary, true) => format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"),
        };
        let mut command = project.command("env");
        command.args(becoming.split(' '));
        command
    }

    /// `paraph run`, not yet started. The programs are copied, since their own place may be closed to this user.
    pub fn run_command(self, project: &mut Project, nodes: &[&str]) -> (Command, PathBuf) {
        let bin = project.root.join("tools/bin");
        for (from, to) in [
            (BINARY.into(), "bin/paraph"),
            (tool("conda/bin/bwrap"), "bin/bwrap"),
            (tool("conda/lib/libcap.so.2"), "lib/libcap.so.2"),
        ] {
            let to = project.root.join("tools").join(to);
            Output::of(project.command("install").arg("-D").args([from, to])).exits(0);
        }
        project.set_env("PATH", format!("{}:{}", bin.display(), project.env["PATH"]));
        let (template, evidence) = project.run_command(nodes, &[]);
        if self == Self::Ordinary && rustix::process::geteuid().is_root() {
            let owner = format!("{NOBODY}:{NOBODY}");
            Output::of(project.command("chown").args(["-R", &owner]).arg(&project.root)).exits(0);
        }
        let mut command = self.command(project);
        command.arg(bin.join("paraph")).args(template.get_args());
        (command, evidence)
    }

    pub fn run(self, project: &mut Project, nodes: &[&str]) -> Run {
        let (mut command, evidence) = self.run_command(project, nodes);
        Run::of(&mut command, evidence, 0)
    }
}
