//! The agent programs that a policy can name. Each built-in one has a file, which holds its adapter.

mod aider;
mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod qwen;

use anyhow::{Result, bail};

use super::adapter::Adapter;
use crate::base::with_hint;
use crate::plan::{Policy, suggest};

pub const ALL: [&Adapter; 7] = [
    &claude::ADAPTER,
    &codex::ADAPTER,
    &gemini::ADAPTER,
    &opencode::ADAPTER,
    &qwen::ADAPTER,
    &copilot::ADAPTER,
    &aider::ADAPTER,
];

/// What a policy's name for an agent program stands for.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    BuiltIn(&'static Adapter),
    /// The program is this shell text from the policy's `clis`.
    Custom(&'a str),
}

impl<'a> Program<'a> {
    /// Looks a name up. A `command` in the policy takes the place of a built-in program of the same name.
    pub fn named(policy: &'a Policy, cli: &str) -> Result<Self> {
        if let Some(command) = policy.clis.get(cli).and_then(|cli| cli.command.as_deref()) {
            return Ok(Self::Custom(command));
        }
        if let Some(adapter) = ALL.into_iter().find(|adapter| adapter.name == cli) {
            return Ok(Self::BuiltIn(adapter));
        }
        let nearest = suggest(cli, policy.cli_names());
        bail!(with_hint(
            format!("unknown agent program `{cli}`"),
            format!("{nearest} Or describe it under `clis` in the policy")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_accepts_exactly_the_programs_that_have_an_adapter() {
        assert_eq!(Policy::default().cli_names().collect::<Vec<_>>(), ALL.map(|adapter| adapter.name));
    }
}
