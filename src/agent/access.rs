//! How a program gets to its model: through the proxy, on a login of its own, or not at all.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::adapter::Route;
use super::proxy::{Session, Upstream};
use super::{Program, programs};
use crate::base::with_hint;
use crate::plan::{AgentChoice, Policy, suggest};
use crate::process::{ChildSettings, find_program, is_placeholder_key, variable};

pub enum Access {
    Proxied {
        route: &'static Route,
        upstream: Upstream,
    },
    /// A subscription: its token variables that are set, and its stored login, by its path from a home directory.
    Login {
        variables: Vec<String>,
        file: Option<(&'static str, Vec<u8>)>,
        base_urls: Vec<(&'static str, String)>,
    },
    /// Only the `secrets` that the policy grants it.
    Unaided,
}

impl<'a> Program<'a> {
    pub(super) fn named(policy: &'a Policy, cli: &str) -> Result<Self> {
        let custom = policy.clis.get(cli).and_then(|cli| cli.command.as_deref()).map(Self::Custom);
        let built_in = || programs::ALL.into_iter().find(|adapter| adapter.name == cli).map(Self::BuiltIn);
        custom.or_else(built_in).with_context(|| {
            let nearest = suggest(cli, policy.cli_names());
            with_hint(
                format!("unknown agent program `{cli}`"),
                format!("{nearest} Or describe it under `clis` in the policy"),
            )
        })
    }
}

impl Access {
    /// An API key comes first, since only it can be metered. Then a login, then a server that needs no key.
    pub(super) fn find(policy: &Policy, program: Program, choice: AgentChoice) -> Self {
        let settings = policy.clis.get(choice.cli);
        let routes: Vec<&'static Route> = match program {
            Program::BuiltIn(adapter) => adapter.routes_for(choice.model).collect(),
            Program::Custom(_) => {
                let api = settings.and_then(|cli| cli.api).map(|api| api.to_string());
                Route::USUAL.into_iter().filter(|route| Some(route.api.to_string()) == api).collect()
            }
        };
        let base_url = |route: &Route| {
            settings
                .and_then(|cli| cli.base_url.clone())
                .or_else(|| route.base_urls.iter().find_map(|name| variable(name)))
        };
        let key = |route: &Route| route.keys.iter().find_map(|name| Some((*name, variable(name)?.trim().to_owned())));
        let base_urls = routes.iter().filter_map(|route| Some((*route.base_urls.first()?, base_url(route)?)));
        let proxied = |route: &&'static Route| {
            let base_url = base_url(route).unwrap_or_else(|| route.api.usual_base_url().to_owned());
            Self::Proxied { route, upstream: Upstream { api: route.api, base_url, key: key(route) } }
        };
        (routes.iter().find(|route| key(route).is_some()).map(proxied))
            .or_else(|| Self::login(program, base_urls.collect()))
            .or_else(|| routes.iter().find(|route| base_url(route).is_some()).map(proxied))
            .unwrap_or(Self::Unaided)
    }

    fn login(program: Program, base_urls: Vec<(&'static str, String)>) -> Option<Self> {
        let Program::BuiltIn(adapter) = program else { return None };
        let variables: Vec<String> =
            adapter.login_variables.iter().filter(|name| variable(name).is_some()).map(ToString::to_string).collect();
        let stored = adapter.login_file.filter(|_| variables.is_empty());
        let file = stored.and_then(|path| Some((path, std::fs::read(in_home(path)?).ok()?)));
        (file.is_some() || !variables.is_empty()).then_some(Self::Login { variables, file, base_urls })
    }

    pub(super) fn default_model(&self) -> Option<&'static str> {
        match self {
            Self::Proxied { route, .. } => route.default_model,
            _ => None,
        }
    }

    /// Gives a child the variables by which it finds its model.
    pub(super) fn equip(&self, settings: &mut ChildSettings, session: Option<&Session>) {
        match (self, session) {
            (Self::Proxied { route, upstream }, Some(session)) => {
                // Even if the policy grants the real key by name, the child gets the token in its place.
                settings.env.retain(|name, _| !route.keys.contains(&name.as_str()));
                route.keys.iter().take(1).for_each(|name| settings.set(name, &session.token));
                let url = format!("{}{}", session.origin, upstream.api.prefix());
                route.base_urls.iter().for_each(|name| settings.set(name, &url));
                for name in ["NO_PROXY", "no_proxy"] {
                    let others = variable(name).or_else(|| variable("NO_PROXY")).or_else(|| variable("no_proxy"));
                    settings
                        .set(name, others.map_or_else(|| "127.0.0.1".to_owned(), |hosts| format!("{hosts},127.0.0.1")));
                }
                settings.proxy_socket = session.proxy_socket();
            }
            (Self::Login { variables, base_urls, .. }, _) => {
                *settings = std::mem::take(settings).granted(variables);
                base_urls.iter().for_each(|(name, url)| settings.set(name, url));
            }
            _ => {}
        }
    }

    /// What to do when the provider refuses.
    pub(super) fn help(&self, program: Program) -> String {
        match (self, program) {
            (Self::Proxied { upstream: Upstream { key: Some((name, _)), .. }, .. }, _) => {
                format!("check the value of {name}")
            }
            (Self::Proxied { route, .. }, _) => format!("set {}", route.keys.join(" or ")),
            (Self::Login { file: Some((path, _)), .. }, _) => format!("log in again, to renew ~/{path}"),
            (Self::Login { variables, .. }, _) => format!("check the value of {}", variables.join(" and ")),
            (Self::Unaided, Program::BuiltIn(adapter)) => adapter.how_to_authenticate(),
            (Self::Unaided, Program::Custom(_)) => "check its `secrets` in the policy".to_owned(),
        }
    }
}

/// Refuses a program that could not be started. Returns what the user should know about one that can.
pub fn check(policy: &Policy, cli: &str) -> Result<Vec<String>> {
    let program = Program::named(policy, cli)?;
    if let Program::BuiltIn(adapter) = program {
        let install = adapter.install;
        ensure!(
            find_program(cli).is_some(),
            with_hint(format!("the agent program `{cli}` is not installed"), format!("run `{install}`"))
        );
    }
    let settings = policy.clis.get(cli);
    let warning = match (Access::find(policy, program, AgentChoice { cli, model: None, effort: None }), program) {
        (Access::Proxied { route, upstream }, _) => {
            let is_url =
                reqwest::Url::parse(&upstream.base_url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
            let sources = route.base_urls.join(", ");
            ensure!(
                is_url,
                with_hint(
                    format!("the base URL of `{cli}` is not an http(s) URL"),
                    format!("check {sources} and `clis.{cli}.base_url`")
                )
            );
            None
        }
        (Access::Login { .. }, _) if policy.sandbox.cuts_network() => bail!(with_hint(
            format!("`{cli}` has only a login, which cannot go through the proxy"),
            "set an API key, or remove `sandbox.network` from the policy"
        )),
        (Access::Login { .. }, _) => Some(format!(
            "`{cli}` runs on your login, unmetered: it can read that login, and its usage counts only when a call ends"
        )),
        (Access::Unaided, Program::BuiltIn(adapter)) => settings
            .is_none_or(|cli| cli.secrets.is_empty())
            .then(|| format!("`{cli}` has no credentials; {}", adapter.how_to_authenticate())),
        (Access::Unaided, Program::Custom(_)) => settings
            .and_then(|cli| cli.api)
            .map(|api| format!("`{cli}` asks for the {api} API, and no key for it is set")),
    };
    Ok(warning.into_iter().collect())
}

/// Variables that hold a model provider's credentials. Their values are masked, unless they are placeholders.
pub fn credential_variables() -> Vec<&'static str> {
    let keys = programs::ALL.iter().flat_map(|adapter| adapter.routes).flat_map(|route| route.keys);
    keys.chain(programs::ALL.iter().flat_map(|adapter| adapter.login_variables)).copied().collect()
}

/// The tokens in the user's stored logins, each with its file's name. They are masked like any other secret.
pub fn stored_logins() -> Vec<(String, String)> {
    let mut tokens = Vec::new();
    for path in programs::ALL.iter().filter_map(|adapter| adapter.login_file) {
        let login = in_home(path).and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        let mut pending: Vec<Value> = login.into_iter().collect();
        while let Some(Value::Object(fields)) = pending.pop() {
            for (name, value) in fields {
                let name = name.to_lowercase();
                let is_secret = ["token", "key", "secret", "access", "refresh"].iter().any(|end| name.ends_with(end));
                match value {
                    Value::String(token) if is_secret && token.len() >= 16 && !is_placeholder_key(&token) => {
                        tokens.push((format!("a token in ~/{path}"), token));
                    }
                    Value::Object(_) => pending.push(value),
                    _ => {}
                }
            }
        }
    }
    tokens
}

fn in_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}
