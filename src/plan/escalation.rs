//! Which agent program and model take each attempt of a node.

use serde::{Deserialize, Serialize};

use super::{Policy, Role, WrittenNode};

/// Each list has one entry for each attempt, and its last entry repeats.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    pub cli: Vec<String>,
    pub model: Vec<String>,
    pub effort: Option<String>,
}

/// The program, model and effort of one attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AgentChoice<'a> {
    pub cli: &'a str,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
}

impl Escalation {
    /// Takes a role's settings, and the policy's default program if the role names none.
    pub fn of_role(role: Option<&Role>, policy: &Policy) -> Self {
        let role = role.cloned().unwrap_or_default();
        let cli = if role.cli.is_empty() { vec![policy.default_cli().to_owned()] } else { role.cli.to_vec() };
        Self { cli, model: role.model.to_vec(), effort: role.effort }
    }

    /// Puts a node's own settings in the place of its role's.
    pub(super) fn overridden_by(mut self, node: &WrittenNode) -> Self {
        // The role's model and effort were chosen for the role's program.
        if !node.cli.is_empty() && *node.cli != self.cli {
            self = Self { cli: node.cli.to_vec(), model: Vec::new(), effort: None };
        }
        if !node.model.is_empty() {
            self.model = node.model.to_vec();
        }
        Self { effort: node.effort.clone().or(self.effort), ..self }
    }

    /// Chooses for an attempt, counted from 1.
    pub fn at(&self, attempt: u32) -> AgentChoice<'_> {
        fn entry_for(list: &[String], attempt: u32) -> Option<&str> {
            list.get(attempt.saturating_sub(1) as usize).or(list.last()).map(String::as_str)
        }
        let cli = entry_for(&self.cli, attempt).unwrap_or_default();
        AgentChoice { cli, model: entry_for(&self.model, attempt), effort: self.effort.as_deref() }
    }
}
