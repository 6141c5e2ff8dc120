//! Finds the mistakes in a policy that its types cannot rule out.

use super::globs::PathGlobs;
use super::policy::{BUILT_IN_CLIS, Policy};
use super::problem::{Collector, Problem, Problems, suggest};
use super::protected_key::ProtectedKey;
use super::values::Strings;
use super::yaml::YamlFile;

/// Variables that start like this hold paraph's own keys, or steer the job around it.
/// No policy can give them to a child.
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
/// These variables name a child's own directories.
const OWN_DIRECTORIES: [&str; 3] = ["HOME", "TMPDIR", "PWD"];

/// Checks that a child can be given a variable of this name. `help` is for text that is not a name at all.
fn check_name(name: &str, help: &str, found: &mut Collector, at: impl Fn(String) -> Problem) {
    found.require(!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), || {
        at("this is not the name of a variable".into()).help(help)
    });
    found.require(!RESERVED_VARIABLES.iter().any(|prefix| name.starts_with(prefix)), || {
        at(format!("`{name}` cannot be given to a child")).help("it belongs to paraph or to the runner")
    });
}

impl Policy {
    pub(super) fn check(&self, source: &YamlFile) -> Result<(), Problems> {
        let mut found = Collector::default();
        self.check_gates(source, &mut found);
        self.check_agents(source, &mut found);
        self.check_mcp(source, &mut found);
        self.check_variables(source, &mut found);
        self.check_limits(source, &mut found);
        self.sandbox.check(source, &mut found);
        self.cache.check(source, &mut found);
        self.check_protect(source, &mut found);
        PathGlobs::check(&self.tests.files, &mut found, |at, message| {
            source.problem(&format!("tests/files/{at}"), message)
        });
        found.finish()
    }

    fn check_protect(&self, source: &YamlFile, found: &mut Collector) {
        for (position, entry) in self.protect.iter().enumerate() {
            let at = |message: String| source.problem(&format!("protect/{position}"), message);
            let key = ProtectedKey::parse(entry);
            PathGlobs::check(
                std::slice::from_ref(key.as_ref().map_or(entry, |key| &key.files)),
                found,
                |_, message| at(message),
            );
            found.require(key.is_none_or(|key| key.key.split('.').all(|part| !part.is_empty())), || {
                at(format!("`{entry}` names no key"))
                    .help("write the key with dots, such as `package.json#scripts.test`")
            });
        }
    }

    fn check_gates(&self, source: &YamlFile, found: &mut Collector) {
        for (name, gate) in &self.gates {
            let at = |field: &str, message: String| source.problem(&format!("gates/{name}/{field}"), message);
            let is_allowed = |character: char| character.is_alphanumeric() || "-_.: ".contains(character);
            found.require((1..=64).contains(&name.len()) && name.chars().all(is_allowed), || {
                at("", format!("`{name}` is not a valid gate name")).help("use up to 64 letters, digits, `-` and `_`")
            });
            found.require(!gate.command.trim().is_empty(), || {
                at("command", format!("gate `{name}` has an empty command, so it would check nothing"))
            });
            found.require(gate.timeout_seconds != Some(0), || {
                at("timeout_seconds", "the timeout is 0".into()).help("use 1 or more")
            });
            found.require(gate.retries <= Some(10), || at("retries", "too many retries".into()).help("use 0 to 10"));
            found.require(gate.min_changed_coverage.is_none() || !gate.coverage.is_empty(), || {
                at("min_changed_coverage", "there is no report to measure this by".into())
                    .help("name one with `coverage`")
            });
            found.require(gate.min_changed_coverage.is_none_or(|least| least == 0.0 || least >= 1.0), || {
                at("min_changed_coverage", "this is less than one percent".into()).help("write 80 for 80%")
            });
            for (field, globs) in [("junit", &gate.junit), ("sarif", &gate.sarif), ("coverage", &gate.coverage)] {
                PathGlobs::check(globs, found, |position, message| at(&format!("{field}/{position}"), message));
            }
        }
    }

    fn check_agents(&self, source: &YamlFile, found: &mut Collector) {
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
            found.require(cli.protocol.is_none() || cli.command.is_some(), || {
                at("protocol", "`protocol` is only for a `command`").help("add one, such as `command: gemini --acp`")
            });
            found.require(!matches!(&cli.args, Strings::One(text) if text.contains(' ')), || {
                at("args", "this would be one argument").help("write a list, such as `[--max-turns, 20]`")
            });
            found.require(cli.deny.is_empty() || cli.command.is_none() || cli.protocol.is_some(), || {
                at("deny", "paraph cannot keep a plain `command` from using a tool")
                    .help("put the program's own option for that into the command")
            });
            if let Some(url) = &cli.base_url {
                found.require(is_http_url(url), || at("base_url", "this is not a URL").help("start it with https://"));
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

    fn check_variables(&self, source: &YamlFile, found: &mut Collector) {
        for (path, names) in self.secret_grants() {
            for (position, name) in names.iter().enumerate() {
                let at = |message: String| source.problem(&format!("{path}/{position}"), message);
                check_name(name, "give the name only; the value comes from paraph's environment", found, at);
            }
        }
        for variable in &self.env.0 {
            let (name, at) = (&variable.name, |message| source.problem(&format!("env/{}", variable.place), message));
            check_name(name, "give the name only, or write `env` as a map of `NAME: value`", found, at);
            let Some(value) = &variable.value else { continue };
            found.require(!OWN_DIRECTORIES.contains(&name.as_str()), || {
                at(format!("`{name}` cannot be set, since each worktree has its own")).help("set it in the command")
            });
            found.require(!value.contains('\0'), || at(format!("`{name}` holds a NUL character")).help("remove it"));
        }
    }

    fn check_limits(&self, source: &YamlFile, found: &mut Collector) {
        let limits = &self.limits;
        let counts = [
            ("parallel", limits.parallel.unwrap_or(1)),
            ("parallel_rounds", limits.parallel_rounds),
            ("max_attempts", limits.max_attempts),
            ("run_seconds", limits.run_seconds),
            ("cache_mb", limits.cache_mb),
        ];
        for (name, count) in counts {
            found.require(count > 0, || {
                source.problem(&format!("limits/{name}"), format!("`{name}` is 0")).help("use 1 or more")
            });
        }
        for (name, limit, least) in [("memory_mb", limits.memory_mb, 16), ("processes", limits.processes, 4)] {
            found.require(limit.is_none_or(|limit| limit >= least), || {
                source
                    .problem(&format!("limits/{name}"), format!("`{name}` leaves no room for a shell in a sandbox"))
                    .help(format!("use {least} or more, or remove it"))
            });
        }
        for (name, usd) in [("budget_usd", Some(limits.budget_usd)), ("budget_usd_per_day", limits.budget_usd_per_day)]
        {
            found.require(usd.is_none_or(|usd| usd.is_finite() && usd >= 0.0), || {
                source
                    .problem(&format!("limits/{name}"), "the budget is not an amount")
                    .help("give US dollars, such as 2.50")
            });
        }
        for (model, price) in &self.prices {
            let mut rates = [price.input, price.output].into_iter().chain(price.cache_read).chain(price.cache_write);
            found.require(rates.all(|rate| rate.is_finite() && rate >= 0.0), || {
                source
                    .problem(&format!("prices/{model}"), format!("the price of `{model}` is not an amount"))
                    .help("give US dollars for a million tokens, such as 2.50")
            });
        }
    }
}

pub(super) fn is_http_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}
