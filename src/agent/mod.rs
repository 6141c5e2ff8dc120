//! Drives one agent program: gives it a prompt, and takes its answer, its usage and its failure.

mod claude;
pub mod prompt;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::event::{AgentCall, Event, Failure, Purpose, Reason, Recorder, Usage};
use crate::plan::{Choice, Policy, suggest};
use crate::process::{Launcher, Place, Ran, find_program};

/// Variables that hold a model provider's credentials. Their values are always masked.
pub fn credential_variables() -> Vec<&'static str> {
    claude::CREDENTIALS.to_vec()
}

/// Refuses a program that could not be started. Returns what the user should know about one that can.
pub fn check(policy: &Policy, cli: &str) -> Result<Vec<String>> {
    if custom_command(policy, cli).is_some() {
        return Ok(Vec::new());
    }
    if cli != "claude" {
        bail!(
            "unknown agent program `{cli}`\nhelp: {} Or describe it under `clis` in the policy",
            suggest(cli, policy.cli_names())
        );
    }
    if find_program(cli).is_none() {
        bail!("the agent program `{cli}` is not installed\nhelp: run `npm install --global @anthropic-ai/claude-code`");
    }
    Ok(Vec::new())
}

fn custom_command<'a>(policy: &'a Policy, cli: &str) -> Option<&'a str> {
    policy.clis.get(cli)?.command.as_deref()
}

/// What agents may spend in one run.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub usd: f64,
    pub tokens: u64,
}

impl Budget {
    /// One of `shares` equal parts of what the policy's limits leave after `spent`.
    pub fn left(policy: &Policy, spent: Usage, shares: u32) -> Self {
        let limits = &policy.limits;
        Self {
            usd: (limits.budget_usd - spent.priced_usd).max(0.0) / f64::from(shares),
            tokens: limits.max_tokens.saturating_sub(spent.tokens()) / u64::from(shares),
        }
    }
}

pub struct Agents<'a> {
    policy: &'a Policy,
    launcher: &'a Launcher,
    recorder: &'a dyn Recorder,
    budget: Budget,
    spent: Mutex<Usage>,
}

pub struct Request<'a> {
    pub purpose: Purpose,
    pub node: Option<&'a str>,
    pub choice: Choice<'a>,
    pub prompt: String,
    pub place: Place,
    pub timeout: Duration,
}

pub struct Reply {
    pub ran: Ran,
    /// Its final message.
    pub answer: String,
    pub failure: Option<Failure>,
}

impl<'a> Agents<'a> {
    pub fn new(policy: &'a Policy, launcher: &'a Launcher, recorder: &'a dyn Recorder, budget: Budget) -> Self {
        Self { policy, launcher, recorder, budget, spent: Mutex::default() }
    }

    pub fn budget_spent(&self) -> bool {
        let spent = *self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        spent.priced_usd >= self.budget.usd || spent.tokens() >= self.budget.tokens
    }

    pub fn call(&self, request: Request) -> Result<Reply> {
        let Request { purpose, node, choice, prompt, place, timeout } = request;
        let prompt = self.launcher.secrets.mask_text(&prompt);
        let prompt_digest = self.recorder.keep(prompt.as_bytes())?;
        let granted = self.policy.clis.get(choice.cli).map_or(&[][..], |cli| &cli.secrets);
        let mut place = place.granted(granted);
        let custom = custom_command(self.policy, choice.cli);
        let argv = match custom {
            Some(command) => {
                place.set("PARAPH_MODEL", choice.model.unwrap_or_default());
                place.set("PARAPH_EFFORT", choice.effort.unwrap_or_default());
                Launcher::shell_argv(command)
            }
            None => claude::prepare(choice, &mut place),
        };
        let ran = self.launcher.run(argv, prompt.into_bytes(), &place, timeout, &|| false)?;
        let stdout = String::from_utf8_lossy(&ran.stdout);
        let (answer, usage, error) =
            if custom.is_some() { (stdout.into_owned(), Usage::unknown(), None) } else { claude::read(&stdout) };
        {
            let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
            *spent = *spent + usage;
        }
        self.recorder.record(Event::AgentCalled(Box::new(AgentCall {
            purpose,
            node: node.map(str::to_owned),
            cli: choice.cli.to_owned(),
            version: None,
            model: choice.model.map(str::to_owned),
            exit: ran.exit,
            prompt: prompt_digest,
            stdout: self.recorder.keep(&ran.stdout)?,
            stderr: self.recorder.keep(&ran.stderr)?,
            usage,
            metered: false,
        })))?;
        let failure = error.or_else(|| ran.failure(&format!("`{}`", choice.cli), Reason::Exit));
        Ok(Reply { ran, answer, failure })
    }
}
