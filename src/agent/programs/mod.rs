//! The agent programs that a policy can name. Each built-in one has a file, which holds its adapter.

mod aider;
mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod qwen;

use anyhow::{Context, Result, bail, ensure};

use super::adapter::{Adapter, Deniable, RepositoryFiles};
use super::{acp, mcp};
use crate::base::with_hint;
use crate::plan::{Policy, Protocol, Role, suggest};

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
    /// The program is this shell text, and speaks the Agent Client Protocol.
    Acp(&'a str),
}

impl<'a> Program<'a> {
    /// Looks a name up. A `command` in the policy takes the place of a built-in program of the same name.
    pub fn named(policy: &'a Policy, cli: &str) -> Result<Self> {
        if let Some(settings) = policy.clis.get(cli)
            && let Some(command) = &settings.command
        {
            return Ok(match settings.protocol {
                Some(Protocol::Acp) => Self::Acp(command),
                None => Self::Custom(command),
            });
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

    /// Says what becomes of the repository's settings. A plain command finds its worktree as it is.
    pub fn repository_files(self) -> Option<&'static RepositoryFiles> {
        match self {
            Self::BuiltIn(adapter) => Some(&adapter.files),
            Self::Acp(_) => Some(&acp::REPOSITORY_FILES),
            Self::Custom(_) => None,
        }
    }

    /// Tells whether a role's `tools` and `disallowedTools`, which are names of Claude Code's, mean anything to it.
    pub fn is_claude(self) -> bool {
        matches!(self, Self::BuiltIn(adapter) if adapter.name == claude::ADAPTER.name)
    }
}

/// Refuses a role or a deny list that a program cannot be held to, and returns what the user should be warned of.
pub fn check_role(policy: &Policy, cli: &str, role: Option<&Role>) -> Result<Vec<String>> {
    let program = Program::named(policy, cli)?;
    let mut warnings = Vec::new();
    for entry in policy.clis.get(cli).iter().flat_map(|cli| cli.deny.iter()) {
        check_denial(program, entry).with_context(|| format!("`{cli}` cannot be kept from using `{entry}`"))?;
        // It is probably misspelt, but a program can also bring servers of its own.
        let server = entry.strip_prefix("mcp__").and_then(|rest| rest.split("__").next());
        if let Some(server) = server.filter(|server| *server != "*" && !policy.mcp.contains_key(*server)) {
            warnings.push(format!("`clis.{cli}.deny` has `{entry}`, but the policy has no MCP server `{server}`"));
        }
    }
    if let Program::BuiltIn(adapter) = program {
        ensure!(
            adapter.takes_mcp_servers || role.is_none_or(|role| role.mcp.is_empty()),
            with_hint(format!("`{cli}` cannot use MCP servers"), "take `mcp` out of the role, or use another program")
        );
    }
    let Some(details) = role.map(|role| &role.details) else { return Ok(warnings) };
    let mut unused = details.unused_fields.clone();
    if !program.is_claude() {
        let lists = [("tools", &details.tools), ("disallowedTools", &details.disallowed_tools)];
        unused.extend(lists.iter().filter(|(_, tools)| !tools.is_empty()).map(|(field, _)| field));
    }
    if !unused.is_empty() {
        warnings.push(format!("`{cli}` goes without `{}` in {}", unused.join("` and `"), details.path));
    }
    Ok(warnings)
}

/// Refuses an entry of `deny` that would never match a call.
fn check_denial(program: Program, entry: &str) -> Result<()> {
    let servers_tool = mcp::server_and_tool(entry);
    if entry.starts_with("mcp__") {
        ensure!(
            program.is_claude() || servers_tool.is_some_and(|(_, tool)| !tool.contains('*')),
            with_hint(
                "only `claude` can be denied a whole server",
                "name each tool, or take the server out of the role"
            )
        );
    }
    let can_deny = match program {
        Program::BuiltIn(adapter) => {
            adapter.deniable == Deniable::AnyTool || (adapter.deniable == Deniable::McpTools && servers_tool.is_some())
        }
        Program::Acp(_) => !entry.contains(['(', '*']),
        Program::Custom(_) => false,
    };
    let help = match program {
        Program::Acp(_) => "write a kind of call, such as `execute`, or the start of its title, such as `git push`",
        _ => "take it out of `deny`, or use another program",
    };
    ensure!(can_deny, with_hint("it has no rule of that kind", help));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_accepts_exactly_the_programs_that_have_an_adapter() {
        assert_eq!(Policy::default().cli_names().collect::<Vec<_>>(), ALL.map(|adapter| adapter.name));
    }
}
