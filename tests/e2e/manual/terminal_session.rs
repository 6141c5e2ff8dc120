//! Types the commands of a page into a shell, as its reader would.
//!
//! A block marked `console` holds commands, each after `$ ` and followed by its output. A block marked `sh tested` is a
//! script that must succeed and print nothing. No other block is run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use regex::{Captures, Regex};

use super::stand_ins::{StandIns, without_times_and_backend};
use crate::support::{BINARY, Output, Project};

/// A page shows that a command fails by following it with this one.
const SHOW_EXIT_CODE: &str = "echo $?";

pub struct TerminalSession {
    project: Project,
    directory: PathBuf,
    last_exit_code: i32,
    stand_ins: StandIns,
}

impl TerminalSession {
    /// Starts in the home directory of a user who has installed paraph and has told git their name.
    pub fn new() -> Self {
        let mut project = Project::empty();
        let (home, programs) = (project.root.join("home"), project.root.join("bin"));
        fs::create_dir(&programs).unwrap();
        symlink(BINARY, programs.join("paraph")).unwrap();
        project.set_env("PATH", format!("{}:{}", programs.display(), project.env["PATH"]));
        project.write("../home/.gitconfig", "[user]\nname = You\nemail = you@example.com\n");
        Self { stand_ins: StandIns::new(&home), project, directory: home, last_exit_code: 0 }
    }

    /// Runs the blocks of a text in order, and returns the text with the output that its commands really gave.
    pub fn follow(&mut self, text: &str) -> String {
        let block = Regex::new(r"(?ms)^```(console|sh tested)\n(.*?)^```$").unwrap();
        assert!(block.is_match(text), "there is no command in:\n{text}");
        let followed = block.replace_all(text, |found: &Captures| {
            let (kind, shown) = (&found[1], &found[2]);
            if kind == "console" {
                let real = self.transcript(shown);
                if without_times_and_backend(&real) != without_times_and_backend(shown) {
                    return format!("```console\n{real}```");
                }
            } else {
                let printed = self.enter(&format!("set -e\n{shown}"));
                assert_eq!((self.last_exit_code, printed.as_str()), (0, ""), "{shown}");
            }
            found[0].to_owned()
        });
        followed.into_owned()
    }

    /// Ends the session, and gives the project in whose directory it was.
    pub fn into_project(mut self) -> Project {
        self.project.repo = self.directory;
        self.project
    }

    /// Runs the commands of a `console` block, and writes each down with its output.
    fn transcript(&mut self, block: &str) -> String {
        let mut commands = block.lines().filter_map(|line| line.strip_prefix("$ ")).peekable();
        let mut transcript = String::new();
        while let Some(command) = commands.next() {
            transcript += &format!("$ {command}\n{}", self.enter(command));
            let is_failure_shown = commands.peek() == Some(&SHOW_EXIT_CODE);
            assert!(self.last_exit_code == 0 || is_failure_shown, "the last command failed:\n{transcript}");
        }
        transcript
    }

    /// Runs shell text where the last command left off, and returns both of its streams as a terminal would mix them.
    fn enter(&mut self, text: &str) -> String {
        let directory_file = self.project.root.join("directory");
        let script = format!(
            "exec 2>&1\ntrap 'printf %s \"$PWD\" > \"$1\"' EXIT\n(exit {})\n{}",
            self.last_exit_code,
            self.stand_ins.to_real(text)
        );
        let mut shell = self.project.command("sh");
        let output = Output::of(shell.current_dir(&self.directory).args(["-c", &script, "sh"]).arg(&directory_file));
        self.last_exit_code = output.code;
        self.directory = fs::read_to_string(directory_file).unwrap().into();
        self.stand_ins.for_page(&output.stdout)
    }
}
