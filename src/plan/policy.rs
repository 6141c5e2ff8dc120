//! The policy: what a run is allowed to do, and what a change must pass.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::globs::PathGlobs;
use super::problem::{Collector, Problems, suggest};
use super::yaml::{self, Source, Strings};

pub const POLICY_PATH: &str = ".paraph/policy.yaml";
const BUILT_IN_CLIS: [&str; 7] = ["claude", "codex", "gemini", "opencode", "qwen", "copilot", "aider"];

/// Variables that hold paraph's own keys or steer the job around it. No policy can hand them to a child.
const RESERVED_VARIABLES: [&str; 8] = [
    "PARAPH_",
    "ACTIONS_",
    "INPUT_",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Prepares a worktree before use. It must leave tracked files as they are.
    pub setup: Option<String>,
    /// What every change must pass, in the order written.
    #[serde(deserialize_with = "yaml::section")]
    pub gates: IndexMap<String, Gate>,
    /// Paths that no change may touch, besides `.paraph` and `.github`.
    pub protect: Strings,
    /// The agent program for roles that name none.
    pub default_cli: Option<String>,
    /// Agent programs of your own, and settings for the built-in ones.
    #[serde(deserialize_with = "yaml::section")]
    pub clis: IndexMap<String, Cli>,
    #[serde(deserialize_with = "yaml::section")]
    pub roles: IndexMap<String, Role>,
    /// A second model that must approve every change.
    pub review: Option<Role>,
    /// Plain variables that every child inherits.
    pub env: Strings,
    /// Secret variables for setup and command nodes.
    pub secrets: Strings,
    #[serde(deserialize_with = "yaml::section")]
    pub limits: Limits,
    /// Prices by model name. They add to the built-in table, and override it.
    #[serde(deserialize_with = "yaml::section")]
    pub prices: IndexMap<String, Price>,
    #[serde(deserialize_with = "yaml::section")]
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
    /// Tolerate what already failed on the baseline.
    #[serde(default, deserialize_with = "yaml::switch")]
    pub only_new_failures: bool,
    #[serde(default, deserialize_with = "yaml::count")]
    pub timeout_seconds: Option<u32>,
    /// Further tries after a failure. A pass on one of them is recorded as flaky.
    #[serde(default, deserialize_with = "yaml::count")]
    pub retries: Option<u32>,
    /// Names or files of the tests that a change may remove or skip. `*` matches any text.
    #[serde(default)]
    pub may_drop: Strings,
    #[serde(default)]
    pub secrets: Strings,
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
    pub max_tokens: u64,
    pub run_seconds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parallel: None,
            parallel_rounds: 1,
            max_attempts: 5,
            budget_usd: 5.0,
            max_tokens: 20_000_000,
            run_seconds: 18_000,
        }
    }
}

impl Limits {
    pub fn slots(&self, jobs: Option<u32>) -> u32 {
        jobs.or(self.parallel).unwrap_or(8).min(self.parallel.unwrap_or(u32::MAX))
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub backend: Backend,
    /// More paths that children may read.
    pub read: Strings,
    /// More paths that children may read and write.
    pub write: Strings,
    /// Under Landlock, let children connect to any Unix socket, the host's included.
    #[serde(deserialize_with = "yaml::switch")]
    pub unix_sockets: bool,
    pub network: Network,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Children reach whatever the machine does.
    #[default]
    Open,
    /// Agents reach the model proxy, and no child reaches anything else. Needs bubblewrap.
    Proxy,
}

impl SandboxSettings {
    pub fn cuts_network(&self) -> bool {
        self.network == Network::Proxy
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    None,
}

impl Policy {
    /// No change may touch a folder with one of these names, wherever it lies in the repository.
    pub const ALWAYS_PROTECTED: [&str; 2] = [".paraph", ".github"];

    /// Reads and checks a policy. `file` is only for messages.
    pub fn read(file: &str, bytes: &[u8]) -> Result<Self, Problems> {
        let source = Source::new(file, bytes)?;
        let policy: Self = source.parse()?.unwrap_or_default();
        let mut found = Collector::default();
        policy.check_gates(&source, &mut found);
        policy.check_agents(&source, &mut found);
        policy.check_variables(&source, &mut found);
        policy.check_limits(&source, &mut found);
        policy.check_sandbox(&source, &mut found);
        PathGlobs::check(&policy.protect, &mut found, |at, message| source.problem(&format!("protect/{at}"), message));
        found.finish().map(|()| policy)
    }

    pub fn default_cli(&self) -> &str {
        self.default_cli.as_deref().unwrap_or(BUILT_IN_CLIS[0])
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, role)| role)
    }

    pub fn cli_names(&self) -> impl Iterator<Item = &str> {
        let built_in = BUILT_IN_CLIS.into_iter().filter(|name| !self.clis.contains_key(*name));
        self.clis.keys().map(String::as_str).chain(built_in)
    }

    /// Every list of secret names, with its place in the file.
    pub fn secret_grants(&self) -> impl Iterator<Item = (String, &Strings)> {
        let gates = self.gates.iter().map(|(name, gate)| (format!("gates/{name}/secrets"), &gate.secrets));
        let clis = self.clis.iter().map(|(name, cli)| (format!("clis/{name}/secrets"), &cli.secrets));
        gates.chain(clis).chain([("secrets".to_owned(), &self.secrets)])
    }

    fn check_gates(&self, source: &Source, found: &mut Collector) {
        for (name, gate) in &self.gates {
            let at = |field: &str, message: String| source.problem(&format!("gates/{name}/{field}"), message);
            let plain = |letter: char| letter.is_alphanumeric() || "-_.: ".contains(letter);
            found.require((1..=64).contains(&name.len()) && name.chars().all(plain), || {
                at("", format!("`{name}` is not a valid gate name")).help("use up to 64 letters, digits, `-` and `_`")
            });
            found.require(!gate.command.trim().is_empty(), || {
                at("command", format!("gate `{name}` has an empty command, so it would check nothing"))
            });
            found.require(gate.timeout_seconds != Some(0), || {
                at("timeout_seconds", "the timeout is 0".into()).help("use 1 or more")
            });
            found.require(gate.retries <= Some(10), || at("retries", "too many retries".into()).help("use 0 to 10"));
            for (field, globs) in [("junit", &gate.junit), ("sarif", &gate.sarif)] {
                PathGlobs::check(globs, found, |position, message| at(&format!("{field}/{position}"), message));
            }
        }
    }

    fn check_agents(&self, source: &Source, found: &mut Collector) {
        for (name, cli) in &self.clis {
            let runnable =
                cli.command.as_ref().map_or(BUILT_IN_CLIS.contains(&name.as_str()), |text| !text.trim().is_empty());
            found.require(runnable, || {
                source
                    .problem(&format!("clis/{name}"), format!("agent program `{name}` has no `command`"))
                    .help("give the shell text that takes a prompt on stdin")
            });
            let at = |field: &str, message: &str| source.problem(&format!("clis/{name}/{field}"), message);
            found.require(cli.api.is_none() || cli.command.is_some(), || {
                at("api", "`api` is only for a `command`").help("remove it: a built-in program knows its API")
            });
            if let Some(url) = &cli.base_url {
                found.require(url.starts_with("https://") || url.starts_with("http://"), || {
                    at("base_url", "this is not a URL").help("start it with https://")
                });
                found.require(cli.command.is_none() || cli.api.is_some(), || {
                    at("base_url", "`base_url` has no effect without `api`")
                        .help("add `api: anthropic`, `openai` or `gemini`")
                });
            }
        }
        let roles = self.roles.iter().map(|(name, role)| (format!("roles/{name}/cli"), &role.cli[..]));
        let review = self.review.iter().map(|review| ("review/cli".to_owned(), &review.cli[..]));
        for (path, names) in roles.chain(review).chain([("default_cli".to_owned(), self.default_cli.as_slice())]) {
            for (position, name) in names.iter().enumerate() {
                found.require(self.cli_names().any(|known| known == name), || {
                    source
                        .problem(&format!("{path}/{position}"), format!("unknown agent program `{name}`"))
                        .help(suggest(name, self.cli_names()))
                });
            }
        }
    }

    fn check_variables(&self, source: &Source, found: &mut Collector) {
        for (path, names) in self.secret_grants().chain([("env".to_owned(), &self.env)]) {
            for (position, name) in names.iter().enumerate() {
                let at = |message: String| source.problem(&format!("{path}/{position}"), message);
                found.require(!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), || {
                    at("this is not the name of a variable".into())
                        .help("give the name only; the value comes from paraph's environment")
                });
                found.require(!RESERVED_VARIABLES.iter().any(|prefix| name.starts_with(prefix)), || {
                    at(format!("`{name}` cannot be given to a child")).help("it belongs to paraph or to the runner")
                });
            }
        }
    }

    fn check_limits(&self, source: &Source, found: &mut Collector) {
        let limits = &self.limits;
        let counts = [
            ("parallel", limits.parallel.unwrap_or(1)),
            ("parallel_rounds", limits.parallel_rounds),
            ("max_attempts", limits.max_attempts),
            ("run_seconds", limits.run_seconds),
        ];
        for (name, count) in counts {
            found.require(count > 0, || {
                source.problem(&format!("limits/{name}"), format!("`{name}` is 0")).help("use 1 or more")
            });
        }
        found.require(limits.budget_usd.is_finite() && limits.budget_usd >= 0.0, || {
            source.problem("limits/budget_usd", "the budget is not an amount").help("give US dollars, such as 2.50")
        });
        for (model, price) in &self.prices {
            let mut rates = [price.input, price.output].into_iter().chain(price.cache_read).chain(price.cache_write);
            found.require(rates.all(|rate| rate.is_finite() && rate >= 0.0), || {
                source
                    .problem(&format!("prices/{model}"), format!("the price of `{model}` is not an amount"))
                    .help("give US dollars for a million tokens, such as 2.50")
            });
        }
    }

    fn check_sandbox(&self, source: &Source, found: &mut Collector) {
        let can_cut = matches!(self.sandbox.backend, Backend::Auto | Backend::Bubblewrap);
        found.require(can_cut || !self.sandbox.cuts_network(), || {
            source.problem("sandbox/network", "only bubblewrap can cut the network").help("set `backend: bubblewrap`")
        });
    }
}
