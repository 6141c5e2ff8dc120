//! Runs a built-in agent program as its adapter describes it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::access::StoredLogin;
use super::adapter::{Adapter, Call};
use super::files::{self, SetAside};
use super::report::{ProgramReport, Transcript};
use crate::process::{ChildResult, ChildSettings, Launcher};

/// A program gets at most this long to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// How a call of an agent program ended, and what the program said of it.
pub struct FinishedCall {
    pub ran: ChildResult,
    pub report: ProgramReport,
}

/// Prepares the child's directories, has `start` run the program, and reads its output.
///
/// The user's stored login is in the child's home, and the project's settings are away, only while the program runs.
pub fn run(
    adapter: &Adapter,
    call: &Call,
    prompt: &str,
    login: Option<&StoredLogin>,
    mut settings: ChildSettings,
    start: impl Fn(Vec<String>, &ChildSettings) -> Result<ChildResult>,
) -> Result<FinishedCall> {
    let launch = (adapter.launch)(call);
    let mut argv = vec![adapter.name.to_owned()];
    argv.extend(launch.arguments);
    set_fixed_env(adapter, &mut settings);
    for (name, value) in launch.env {
        settings.set(name, value);
    }
    for (path, text) in launch.home_files {
        files::write(&settings.home_from_outside(), Path::new(path), text.as_bytes())?;
    }
    files::write(call.temp, call.prompt_file().strip_prefix(call.temp)?, prompt.as_bytes())?;
    files::remove(call.temp, call.record_file().strip_prefix(call.temp)?)?;
    if let Some(login) = login {
        files::write(&settings.home_from_outside(), Path::new(login.path), &login.content)?;
    }
    let project_settings = SetAside::take(&settings, adapter.set_aside)?;

    let ran = start(argv, &settings);
    if let Some(login) = login {
        files::remove(&settings.home_from_outside(), Path::new(login.path))?;
    }
    project_settings.put_back()?;
    let ran = ran?;

    let record = files::read_within(call.temp, &call.record_file()).unwrap_or_default();
    let report = (adapter.read)(&Transcript::new(&ran.unmasked_stdout, record));
    Ok(FinishedCall { ran, report })
}

/// Asks a program for its version. It runs in the home and temporary directories of `child`, away from the project.
pub fn version(adapter: &Adapter, launcher: &Launcher, child: &ChildSettings, timeout: Duration) -> Option<String> {
    let mut settings = ChildSettings {
        directory: child.temp.clone(),
        home: child.home.clone(),
        temp: child.temp.clone(),
        home_layer: child.home_layer.clone(),
        writable: vec![child.home.clone(), child.temp.clone()],
        ..ChildSettings::default()
    };
    set_fixed_env(adapter, &mut settings);
    let argv = vec![adapter.name.to_owned(), "--version".to_owned()];
    let ran = launcher.run(argv, Vec::new(), &settings, timeout.min(VERSION_TIMEOUT), &|| false).ok()?;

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
