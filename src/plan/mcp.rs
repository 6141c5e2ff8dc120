//! The MCP servers that a policy offers to its roles.

use schemars::JsonSchema;
use serde::Deserialize;

use super::allow_hosts::ChildKind;
use super::policy::Policy;
use super::policy_checks::is_http_url;
use super::problem::{Collector, Problem, suggest};
use super::values::Strings;
use super::yaml::YamlFile;

const LONGEST_NAME: usize = 32;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// Shell text that starts a server which speaks on stdin and stdout.
    pub command: Option<String>,
    /// The address of a server that speaks Streamable HTTP.
    pub url: Option<String>,
    /// The secret variables of a `command`, or the one that holds the bearer token of a `url`.
    pub secrets: Strings,
}

impl Policy {
    pub(super) fn check_mcp(&self, source: &YamlFile, found: &mut Collector) {
        for (name, server) in &self.mcp {
            let at = |field: &str, message: &str| source.problem(&format!("mcp/{name}/{field}"), message);
            // Programs build the names of tools from it, in which models take only these characters.
            let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
            let is_valid = (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_allowed);
            found.require(is_valid && !name.contains("__"), || {
                at("", &format!("`{name}` is not a valid name for an MCP server"))
                    .help(format!("use up to {LONGEST_NAME} letters, digits, `-` and single `_`"))
            });
            let has_command = server.command.as_ref().is_some_and(|text| !text.trim().is_empty());
            found.require(has_command != server.url.is_some(), || {
                at("", &format!("the MCP server `{name}` needs exactly one of `command` and `url`"))
                    .help("write the program and its arguments as one `command`")
            });
            let Some(url) = &server.url else { continue };
            found.require(is_http_url(url), || at("url", "this is not a URL").help("start it with https://"));
            found.require(server.secrets.len() <= 1, || {
                at("secrets", "a `url` takes one secret").help("name the variable that holds its bearer token")
            });
            if let Some(hosts) = self.sandbox.allowed_hosts()
                && let Some((host, port)) = host_and_port(url)
            {
                found.require(hosts.for_kind(ChildKind::Agent).lists(&host, port), || {
                    let setting = hosts.setting_for(ChildKind::Agent);
                    at("url", "no agent can reach this server from the sandbox")
                        .help(format!("add `{host}:{port}` to `{setting}`, or start the server with a `command`"))
                });
            }
        }
        let roles = self.roles.iter().map(|(name, role)| (format!("roles/{name}"), role));
        for (path, role) in roles.chain(self.review.iter().map(|review| ("review".to_owned(), review))) {
            for (position, name) in role.mcp.iter().enumerate() {
                self.check_mcp_name(name, found, |message| source.problem(&format!("{path}/mcp/{position}"), message));
            }
        }
    }

    pub(super) fn check_mcp_name(&self, name: &str, found: &mut Collector, at: impl Fn(String) -> Problem) {
        found.require(self.mcp.contains_key(name), || {
            let help = if self.mcp.is_empty() {
                "describe it under `mcp` in the policy".to_owned()
            } else {
                suggest(name, self.mcp.keys().map(String::as_str))
            };
            at(format!("unknown MCP server `{name}`")).help(help)
        });
    }
}

fn host_and_port(url: &str) -> Option<(String, u16)> {
    let url = url::Url::parse(url).ok()?;
    Some((url.host_str()?.to_owned(), url.port_or_known_default()?))
}
