//! Runs an agent program of any kind for one call, and follows what it prints.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::access::StoredLogin;
use super::acp::{AcpSession, AcpTask};
use super::adapter::{Adapter, Call};
use super::files;
use super::report::{ProgramReport, Transcript};
use super::turns::TurnWriter;
use crate::event::{Exit, Recorder, Turn, Usage};
use crate::process::{ChildResult, ChildRun, ChildSettings, Launcher, Listener};

/// A program gets at most this long to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// How a call of an agent program ended, and what the program said of it.
pub struct FinishedCall {
    pub ran: ChildResult,
    pub report: ProgramReport,
    /// paraph ended the program because it did not speak its protocol in time.
    pub was_given_up: bool,
    /// A model was chosen, and the program had no way to learn of that.
    pub missed_its_model: bool,
}

impl FinishedCall {
    pub fn new(ran: ChildResult, report: ProgramReport) -> Self {
        Self { ran, report, was_given_up: false, missed_its_model: false }
    }
}

/// One call that is ready to start.
pub struct ProgramRunner<'a, 'b> {
    pub launcher: &'a Launcher,
    pub recorder: &'a dyn Recorder,
    pub call: &'a Call<'a>,
    pub prompt: &'a str,
    /// The policy's `args` for the program.
    pub arguments: &'a [String],
    pub settings: ChildSettings,
    pub timeout: Duration,
    pub turns: &'a mut TurnWriter<'b>,
    /// This gives what the call has used so far, or `None` once it is to be stopped.
    pub meter: &'a dyn Fn() -> Option<Usage>,
}

/// How the lines of a program's stdout are to be understood.
enum Speech<'a, 'b> {
    Lines(fn(&str) -> Vec<Turn>),
    Acp(&'a mut AcpSession<'b>),
}

struct Follower<'a, 'b, 'c> {
    speech: Speech<'a, 'c>,
    turns: &'a mut TurnWriter<'b>,
    meter: &'a dyn Fn() -> Option<Usage>,
}

impl ProgramRunner<'_, '_> {
    /// Runs a program of the policy's own, which takes the prompt on stdin and answers on stdout.
    pub fn plain_command(mut self, command: &str) -> Result<FinishedCall> {
        let argv = self.argv_of(command);
        let ran =
            self.start(argv, self.prompt.into(), Speech::Lines(|line| vec![Turn::Said { text: line.to_owned() }]))?;
        let answer = String::from_utf8_lossy(&ran.stdout).into_owned();
        Ok(FinishedCall::new(ran, ProgramReport { answer, ..ProgramReport::default() }))
    }

    pub fn acp_command(mut self, command: &str) -> Result<FinishedCall> {
        let (argv, directory) = (self.argv_of(command), self.settings.directory.clone());
        let Call { model, servers, denied, .. } = *self.call;
        let mut session =
            AcpSession::new(AcpTask { prompt: self.prompt, directory: &directory, model, servers, denied });
        let mut ran = self.start(argv, AcpSession::first_request(), Speech::Acp(&mut session))?;
        let (has_ended, was_given_up) = (session.has_ended(), session.is_overdue());
        let missed_its_model = session.lacked_the_model() && !command.contains("PARAPH_MODEL");
        let report = session.into_report();
        // Such a program serves until it is told to go, so the end of its turn stands for its exit.
        if has_ended && report.error.is_none() && !matches!(ran.exit, Exit::OutOfMemory | Exit::TooManyProcesses) {
            ran.exit = Exit::Code(0);
        }
        Ok(FinishedCall { ran, report, was_given_up, missed_its_model })
    }

    /// Runs a built-in program. Its settings and the user's stored login are in the child's home only meanwhile.
    pub fn built_in(mut self, adapter: &Adapter, login: Option<&StoredLogin>) -> Result<FinishedCall> {
        let (call, home) = (self.call, self.settings.home_from_outside());
        let launch = (adapter.launch)(call);
        let mut argv = vec![adapter.name.to_owned()];
        argv.extend(launch.arguments.into_iter().chain(self.arguments.iter().cloned()));
        set_fixed_env(adapter, &mut self.settings);
        for (name, value) in launch.env {
            self.settings.set(name, value);
        }
        let mut home_files: Vec<(&str, &[u8])> =
            launch.home_files.iter().map(|(path, text)| (*path, text.as_bytes())).collect();
        home_files.extend(login.map(|login| (login.path, login.content.as_slice())));
        for (path, content) in &home_files {
            files::write(&home, Path::new(path), content)?;
        }
        files::write(call.temp, call.prompt_file().strip_prefix(call.temp)?, self.prompt.as_bytes())?;
        files::remove(call.temp, call.record_file().strip_prefix(call.temp)?)?;

        let ran = self.start(argv, self.prompt.into(), Speech::Lines(adapter.turns));
        for (path, _) in home_files {
            files::remove(&home, Path::new(path))?;
        }
        let ran = ran?;

        let record = files::read_within(call.temp, &call.record_file()).unwrap_or_default();
        let transcript = Transcript::new(&ran.unmasked_stdout, String::from_utf8_lossy(&record).into_owned());
        Ok(FinishedCall::new(ran, (adapter.read)(&transcript)))
    }

    /// Makes the arguments that run a policy's `command`, and sets the variables that tell it of the call.
    fn argv_of(&mut self, command: &str) -> Vec<String> {
        self.settings.set("PARAPH_MODEL", self.call.model.unwrap_or_default());
        self.settings.set("PARAPH_EFFORT", self.call.effort.unwrap_or_default());
        if let Some(file) = self.call.servers_file {
            self.settings.set("PARAPH_MCP_CONFIG", file.display());
        }
        if self.arguments.is_empty() {
            return Launcher::shell_argv(command);
        }
        let mut argv = Launcher::shell_argv(&format!("{} \"$@\"", command.trim_end()));
        argv.push("sh".to_owned());
        argv.extend_from_slice(self.arguments);
        argv
    }

    fn start(&mut self, argv: Vec<String>, stdin: Vec<u8>, speech: Speech) -> Result<ChildResult> {
        let mut follower = Follower { speech, turns: self.turns, meter: self.meter };
        let run = ChildRun { argv, stdin, settings: &self.settings, timeout: self.timeout };
        self.launcher.run(run, Some(&mut follower), self.recorder)
    }
}

impl Listener for Follower<'_, '_, '_> {
    fn hear(&mut self, line: &[u8]) -> Vec<u8> {
        if let Some(usage) = (self.meter)() {
            self.turns.spend(usage);
        }
        match &mut self.speech {
            Speech::Acp(session) => session.hear(line, self.turns),
            Speech::Lines(read) => {
                for turn in read(&String::from_utf8_lossy(line)) {
                    self.turns.take(turn);
                }
                Vec::new()
            }
        }
    }

    fn may_answer(&self) -> bool {
        matches!(&self.speech, Speech::Acp(session) if !session.has_ended())
    }

    fn wants_to_stop(&mut self) -> bool {
        let Some(usage) = (self.meter)() else { return true };
        self.turns.spend(usage);
        matches!(&self.speech, Speech::Acp(session) if session.is_overdue())
    }
}

/// Asks a program for its version. It runs in the home and temporary directories of `child`, away from the project.
pub fn version(
    adapter: &Adapter,
    launcher: &Launcher,
    child: &ChildSettings,
    timeout: Duration,
    recorder: &dyn Recorder,
) -> Option<String> {
    let mut settings = ChildSettings {
        directory: child.temp.clone(),
        home: child.home.clone(),
        temp: child.temp.clone(),
        home_layer: child.home_layer.clone(),
        writable: vec![child.home.clone(), child.temp.clone()],
        kind: child.kind,
        ..ChildSettings::default()
    };
    set_fixed_env(adapter, &mut settings);
    let argv = vec![adapter.name.to_owned(), "--version".to_owned()];
    let run = ChildRun { argv, stdin: Vec::new(), settings: &settings, timeout: timeout.min(VERSION_TIMEOUT) };
    let ran = launcher.run(run, None, recorder).ok()?;

    let text = String::from_utf8_lossy(&ran.stdout);
    for word in text.lines().next()?.split(' ') {
        let word = word.trim_matches(['v', '.']);
        if word.starts_with(|first: char| first.is_ascii_digit()) && word.contains('.') {
            return Some(word.to_owned());
        }
    }
    None
}

fn set_fixed_env(adapter: &Adapter, settings: &mut ChildSettings) {
    for (name, value) in adapter.fixed_env {
        settings.set(name, value);
    }
}
