//! The policy: what a run is allowed to do, and what a change must pass.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::cache::CacheSetting;
use super::mcp::McpServer;
use super::problem::Problems;
use super::role_file::RoleDetails;
use super::sandbox::SandboxSettings;
use super::test_rules::{OnOthers, TestRules};
use super::values::{self, Strings};
use super::variables::PolicyVariables;
use super::yaml::YamlFile;

pub const POLICY_PATH: &str = ".paraph/policy.yaml";
/// Where `init` leaves the public key of the project's workflow. No agent may write there, and many projects ignore `*.pem`.
pub const PUBLIC_KEY_PATH: &str = ".paraph/signer.pub";
const DEFAULT_SLOTS: u32 = 8;
pub(super) const BUILT_IN_CLIS: [&str; 7] = ["claude", "codex", "gemini", "opencode", "qwen", "copilot", "aider"];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Prepares a worktree before use. It must leave tracked files as they are.
    pub setup: Option<String>,
    /// More directories of a child's home that last from run to run. `false` turns all caching off.
    pub cache: CacheSetting,
    /// What every change must pass, in the order written.
    #[serde(deserialize_with = "values::section")]
    pub gates: IndexMap<String, Gate>,
    /// Paths that no change may touch, besides `.paraph` and `.github`. `FILE#KEY` means one key of a TOML, JSON or YAML file.
    pub protect: Strings,
    /// What holds for changes that edit tests.
    #[serde(deserialize_with = "values::section")]
    pub tests: TestRules,
    /// Whether a person may waive a refusal. By default they may.
    #[serde(deserialize_with = "values::optional_switch")]
    waivers: Option<bool>,
    /// The agent program for roles that name none.
    pub default_cli: Option<String>,
    /// Agent programs of your own, and settings for the built-in ones.
    #[serde(deserialize_with = "values::section")]
    pub clis: IndexMap<String, Cli>,
    #[serde(deserialize_with = "values::section")]
    pub roles: IndexMap<String, Role>,
    /// MCP servers. An agent gets those that its role names.
    #[serde(deserialize_with = "values::section")]
    pub mcp: IndexMap<String, McpServer>,
    /// A second model that must approve every change.
    pub review: Option<Role>,
    /// Plain variables for every child: names to inherit, or a map of values in which null inherits.
    pub env: PolicyVariables,
    /// Secret variables for setup and command nodes.
    pub secrets: Strings,
    #[serde(deserialize_with = "values::section")]
    pub limits: Limits,
    /// Prices by model name. They add to the built-in table, and override it.
    #[serde(deserialize_with = "values::section")]
    pub prices: IndexMap<String, Price>,
    #[serde(deserialize_with = "values::section")]
    pub sandbox: SandboxSettings,
    /// The URL of an RFC 3161 authority that is to timestamp each receipt.
    pub timestamp_authority: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub command: String,
    /// Globs of the JUnit reports that the command writes.
    #[serde(default)]
    pub junit: Strings,
    /// Globs of the SARIF reports that the command writes.
    #[serde(default)]
    pub sarif: Strings,
    /// Globs of the LCOV or Cobertura reports that the command writes.
    #[serde(default)]
    pub coverage: Strings,
    /// The percentage of the changed lines that the tests must run.
    #[serde(default, deserialize_with = "values::percentage")]
    pub min_changed_coverage: Option<f64>,
    /// Tolerate what already failed on the baseline.
    #[serde(default, deserialize_with = "values::switch")]
    pub only_new_failures: bool,
    #[serde(default, deserialize_with = "values::count")]
    pub timeout_seconds: Option<u32>,
    /// Further tries after a failure. A pass on one of them is recorded as flaky.
    #[serde(default, deserialize_with = "values::count")]
    pub retries: Option<u32>,
    /// Names or files of the tests that a change may remove or skip. `*` matches any text.
    #[serde(default)]
    pub may_drop: Strings,
    #[serde(default)]
    pub secrets: Strings,
}

impl Gate {
    pub fn report_globs(&self) -> impl Iterator<Item = &String> {
        self.junit.iter().chain(self.sarif.iter()).chain(self.coverage.iter())
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cli {
    /// Shell text that takes the prompt on stdin and answers on stdout.
    pub command: Option<String>,
    pub secrets: Strings,
    /// Helps the manager role to choose a program for a node.
    pub good_at: Option<String>,
    /// Sends a `command` through the metering proxy. It finds a token and a base URL in this API's usual variables.
    pub api: Option<Api>,
    /// Where the proxy sends this program's requests, written as the API's usual base-URL variable would be.
    pub base_url: Option<String>,
    /// More arguments for the program.
    pub args: Strings,
    /// Tools that the program may not use, by its own names for them. An MCP server's tool is `mcp__SERVER__TOOL`.
    pub deny: Strings,
    /// What a `command` speaks on stdin and stdout, if not a prompt and an answer.
    pub protocol: Option<Protocol>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// The Agent Client Protocol.
    #[serde(alias = "ACP")]
    Acp,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    Anthropic,
    OpenAi,
    Gemini,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The same as `input` if not given.
    pub cache_read: Option<f64>,
    /// The same as `input` if not given.
    pub cache_write: Option<f64>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub cli: Strings,
    pub model: Strings,
    pub effort: Option<String>,
    /// Added to the role's built-in instructions.
    pub prompt: Option<String>,
    /// The names of the MCP servers that it gets.
    pub mcp: Strings,
    #[serde(skip)]
    pub details: RoleDetails,
    #[serde(skip)]
    pub(super) model_is_from_file: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Nodes at a time. When written, `--jobs` cannot exceed it.
    pub parallel: Option<u32>,
    /// Gate rounds at a time.
    pub parallel_rounds: u32,
    /// The most that a node's `max_attempts` can be.
    pub max_attempts: u32,
    pub budget_usd: f64,
    /// What all the runs in the ledger may spend on one day in UTC.
    pub budget_usd_per_day: Option<f64>,
    pub max_tokens: u64,
    pub run_seconds: u32,
    /// The most megabytes that the caches may hold.
    pub cache_mb: u32,
    /// The most megabytes of memory that one child may use, with all that it starts.
    #[serde(deserialize_with = "values::count")]
    pub memory_mb: Option<u32>,
    /// The most processes and threads that one child may have at a time.
    #[serde(deserialize_with = "values::count")]
    pub processes: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parallel: None,
            parallel_rounds: 1,
            max_attempts: 5,
            budget_usd: 5.0,
            budget_usd_per_day: None,
            max_tokens: 20_000_000,
            run_seconds: 18_000,
            cache_mb: 4096,
            memory_mb: None,
            processes: None,
        }
    }
}

impl Limits {
    /// Gives the number of nodes that may run at a time, where `jobs` is what `--jobs` asks for.
    pub fn slots(&self, jobs: Option<u32>) -> u32 {
        jobs.or(self.parallel).unwrap_or(DEFAULT_SLOTS).min(self.parallel.unwrap_or(u32::MAX))
    }
}

impl Policy {
    /// No change may touch a folder with one of these names, wherever it lies in the repository.
    pub const ALWAYS_PROTECTED: [&str; 2] = [".paraph", ".github"];

    /// Reads and checks a policy. `file` is only for messages.
    pub fn read(file: &str, bytes: &[u8]) -> Result<Self, Problems> {
        let source = YamlFile::new(file, bytes)?;
        let policy: Self = source.parse()?.unwrap_or_default();
        policy.check(&source)?;
        Ok(policy)
    }

    /// Tells whether commits can be refused for how they differ from their base, and not only for a red gate.
    pub fn judges_commits_of_others(&self) -> bool {
        self.tests.by_others == OnOthers::Refuse || self.gates.values().any(|gate| gate.min_changed_coverage.is_some())
    }

    pub fn tolerates_old_failures(&self) -> bool {
        self.gates.values().any(|gate| gate.only_new_failures)
    }

    pub fn allows_waivers(&self) -> bool {
        self.waivers.unwrap_or(true)
    }

    /// Tells whether any gate has a JUnit report.
    pub fn lists_tests(&self) -> bool {
        self.gates.values().any(|gate| !gate.junit.is_empty())
    }

    pub fn default_cli(&self) -> &str {
        self.default_cli.as_deref().unwrap_or(BUILT_IN_CLIS[0])
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        let by_name = self.roles.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, role)| role);
        let has_alias =
            |role: &&Role| role.details.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(name));
        by_name.or_else(|| self.roles.values().find(has_alias))
    }

    pub fn cli_names(&self) -> impl Iterator<Item = &str> {
        let built_in = BUILT_IN_CLIS.into_iter().filter(|name| !self.clis.contains_key(*name));
        self.clis.keys().map(String::as_str).chain(built_in)
    }

    /// Lists each field that grants secrets, with its path in the file.
    pub fn secret_grants(&self) -> impl Iterator<Item = (String, &Strings)> {
        let gates = self.gates.iter().map(|(name, gate)| (format!("gates/{name}/secrets"), &gate.secrets));
        let clis = self.clis.iter().map(|(name, cli)| (format!("clis/{name}/secrets"), &cli.secrets));
        let servers = self.mcp.iter().map(|(name, server)| (format!("mcp/{name}/secrets"), &server.secrets));
        gates.chain(clis).chain(servers).chain([("secrets".to_owned(), &self.secrets)])
    }
}
