//! `paraph doctor` checks that a run would start, tries the gates, and gives a fix for each problem.

mod editable_install;
mod gates;
mod listed_tests;
mod registries;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repository::{self, RepositoryArgs};
use super::{BAD_INPUT, console, init};
use crate::base::{count, hint_of};
use crate::engine::{self, CheckedRequest, Document, RunRequest};
use crate::evidence::Signer;
use crate::git::Checkout;
use crate::plan::{POLICY_PATH, Problems, TASKS_DIRECTORY, is_manifest_file};
use crate::process::Halt;
use crate::report::terminal::Tone;
use gates::GateTrial;

/// Check that a run would start, and that the gates work in the sandbox
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The manifest to check [default: every one in .paraph/tasks]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    repository: RepositoryArgs,
    /// The key that runs will be signed with [default: PARAPH_SIGNING_KEY, or your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
}

/// Prints the outcome of each check as soon as it is known, and counts the problems.
#[derive(Default)]
struct Diagnosis {
    problems: usize,
    has_bad_manifest: bool,
}

impl Diagnosis {
    fn ok(&self, text: &str) {
        console::out_line(Tone::Good, "ok", text);
    }

    fn note(&self, text: &str) {
        console::out_line(Tone::Careful, "note", text);
    }

    fn fix(&self, text: &str) {
        console::out_line(Tone::Plain, "fix", text);
    }

    fn problem(&mut self, text: &str, fix: &str) {
        self.problems += 1;
        console::out_line(Tone::Bad, "problem", text);
        self.fix(fix);
    }

    /// Prints the verdict, and returns the exit code.
    fn conclude(self) -> u8 {
        console::out("\n");
        if self.problems == 0 {
            console::out_line(Tone::Good, "READY", "`paraph run` will start");
            return 0;
        }
        console::out_line(Tone::Bad, "NOT READY", &count(self.problems, "problem"));
        if self.has_bad_manifest { BAD_INPUT } else { 1 }
    }
}

pub fn execute(args: DoctorArgs) -> Result<u8> {
    let halt = Halt::on_signals();
    let checked = preflight(&args, None, &halt)?;
    let request = checked.request();
    let checkout = &request.checkout;
    let policy = &request.policy.parsed;
    let isolation = checked.isolation();

    let mut diagnosis = Diagnosis::default();
    diagnosis.ok(&format!("repository: {} at {}", checkout.project().display(), request.start.commit.short()));
    diagnosis.ok(&format!("signing key: {}", request.signer.public_key().fingerprint()));
    diagnosis.ok(&format!("sandbox: {} ({})", isolation.backend, isolation.enforced.join(", ")));
    for (label, text) in crate::report::sandbox::settings(&isolation) {
        diagnosis.ok(&format!("{}: {text}", label.to_lowercase()));
    }
    for warning in &request.warnings {
        diagnosis.note(warning);
    }
    if let Some(warning) = repository::unseen_edits(checkout, None, &halt) {
        diagnosis.note(&warning);
    }

    if let Some(warning) = init::placeholder_warning(checkout) {
        diagnosis.note(&warning);
    }

    let manifests = match &args.manifest {
        Some(path) => vec![path.clone()],
        None => saved_manifests(checkout),
    };
    for path in &manifests {
        check_manifest(path, &args, request, &halt, &mut diagnosis);
    }
    check_default_agent(&checked, &diagnosis);
    editable_install::check(checkout, policy, &mut diagnosis);
    registries::check(checkout, policy, &diagnosis);
    if policy.gates.is_empty() {
        let fix = match request.policy.document {
            Some(_) => format!("put the command that runs your tests under `gates` in {POLICY_PATH}"),
            None => "run `paraph init`".to_owned(),
        };
        diagnosis.problem("there is no gate, so a run can pass with nothing checked, and no change can land", &fix);
    } else {
        check_gates(checked, &args, &halt, &mut diagnosis)?;
    }
    Ok(diagnosis.conclude())
}

/// Tries the gates, and tries those that list tests once more, since a run compares the names in two rounds.
fn check_gates(checked: CheckedRequest, args: &DoctorArgs, halt: &Halt, diagnosis: &mut Diagnosis) -> Result<()> {
    let policy = checked.request().policy.parsed.clone();
    let first = GateTrial::run(checked)?;
    first.explain(&policy, diagnosis);

    let mut again = trial_request(args)?;
    again.policy.parsed.gates.truncate(first.gates_worth_repeating());
    if !again.policy.parsed.gates.is_empty() {
        console::err_line(Tone::Plain, "trying", "a second round, to see that the tests keep their names");
        first.compare(&GateTrial::run(engine::preflight(again, halt)?)?, &policy, diagnosis);
    }
    Ok(())
}

/// Checks what `paraph run` would check before it starts.
fn preflight(args: &DoctorArgs, manifest: Option<Document>, halt: &Halt) -> Result<CheckedRequest> {
    Ok(engine::preflight(RunRequest { manifest, ..trial_request(args)? }, halt)?)
}

fn trial_request(args: &DoctorArgs) -> Result<RunRequest> {
    let mut request = args.repository.request(Signer::choose(args.signing_key.as_deref())?)?;
    // The evidence of this trial is thrown away, so it is not worth a timestamp.
    request.policy.parsed.timestamp_authority = None;
    request.is_trial = true;
    request.hidden = args.signing_key.iter().cloned().collect();
    Ok(request)
}

fn saved_manifests(checkout: &Checkout) -> Vec<PathBuf> {
    let mut paths = paths_in(&checkout.project().join(TASKS_DIRECTORY));
    paths.retain(|path| is_manifest_file(&path.to_string_lossy()));
    paths.sort();
    paths
}

/// Lists what is in a directory. One that cannot be read counts as empty.
fn paths_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

/// Checks that a run of one manifest would start.
///
/// `base` is the request without a manifest, whose warnings have been printed already.
fn check_manifest(path: &Path, args: &DoctorArgs, base: &RunRequest, halt: &Halt, diagnosis: &mut Diagnosis) {
    let name = path.strip_prefix(&base.checkout.root).unwrap_or(path).display();
    match repository::read_manifest(path).and_then(|manifest| preflight(args, Some(manifest), halt)) {
        Ok(checked) => {
            diagnosis.ok(&format!("manifest: {name}"));
            for warning in &checked.request().warnings {
                if !base.warnings.contains(warning) {
                    diagnosis.note(warning);
                }
            }
        }
        Err(mut error) => {
            let fix = take_fix(&mut error).unwrap_or_else(|| "correct the manifest".to_owned());
            diagnosis.has_bad_manifest = true;
            let message = format!("{error:#}");
            let names_file = message.contains(&name.to_string());
            diagnosis.problem(&if names_file { message } else { format!("{name}: {message}") }, &fix);
        }
    }
}

/// Finds the hint of an error. The hint of a file's only mistake is taken out of its snippet, so that it is said once.
///
/// Where a file has several mistakes, each hint stays beside the line that it is about.
fn take_fix(error: &mut anyhow::Error) -> Option<String> {
    if let Some(Problems(problems)) = error.downcast_mut()
        && let [problem] = problems.as_mut_slice()
        && let Some(help) = problem.help.take()
    {
        return Some(help);
    }
    hint_of(error).map(str::to_owned)
}

/// A default program that cannot run is only worth a note, because a manifest may name another or need none.
fn check_default_agent(checked: &CheckedRequest, diagnosis: &Diagnosis) {
    let policy = &checked.request().policy.parsed;
    match checked.check_agent(policy.default_cli()) {
        Ok(warnings) => {
            diagnosis.ok(&format!("default agent program: {}", policy.default_cli()));
            for warning in &warnings {
                diagnosis.note(warning);
            }
        }
        Err(error) => {
            diagnosis.note(&format!("only manifests without agents can use the default: {error:#}"));
            if let Some(hint) = hint_of(&error) {
                diagnosis.fix(hint);
            }
        }
    }
}
