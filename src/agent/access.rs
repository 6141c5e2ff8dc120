//! How a program gets to its model: through the proxy, in a cloud, on a login of its own, or not at all.

use anyhow::{Result, bail, ensure};

use super::cloud::{Cloud, given_value};
use super::login::Login;
pub use super::login::StoredLogin;
use super::programs::{self, Program};
use super::proxy::{ApiKey, Provider, ProxySession};
use super::route::Route;
use crate::base::with_hint;
use crate::plan::{ChildKind, Policy};
use crate::process::{ChildSettings, Launcher, is_placeholder_key, variable};

/// Claude Code sends the headers in this variable to a gateway.
const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// A variable whose name ends like this is meant for a model's key.
const MODEL_KEY_ENDINGS: [&str; 2] = ["API_KEY", "AUTH_TOKEN"];
/// A variable whose name ends like this may let a program buy tokens, from a provider or from a cloud.
const CREDENTIAL_ENDINGS: [&str; 5] = ["_KEY", "_TOKEN", "_BEDROCK", "_CREDENTIALS", "AWS_PROFILE"];

pub enum ModelAccess {
    /// The program talks to the proxy, which holds the key and meters the call.
    Proxied { route: &'static Route, provider: Provider },
    /// The program talks to a cloud by itself, unmetered, with the credentials that the policy grants it.
    Cloud(&'static Cloud),
    /// The program uses the user's subscription, unmetered.
    Login(Login),
    /// The program has only the `secrets` that the policy grants it.
    Unaided,
}

impl ModelAccess {
    /// Finds the access that the policy and paraph's environment give to the program named `cli`.
    ///
    /// A program that is sent to a cloud ignores all else. Otherwise an API key comes first, since only it can be
    /// metered. A login is next, and then a server that needs no key.
    pub fn find(policy: &Policy, cli: &str, program: Program, model: Option<&str>) -> Self {
        let settings = policy.clis.get(cli);
        let mut routes = Vec::new();
        match program {
            Program::BuiltIn(adapter) => {
                if let Some(cloud) = Cloud::in_use(policy, cli) {
                    return Self::Cloud(cloud);
                }
                routes.extend(adapter.routes.iter().filter(|route| model.is_none_or(|model| route.serves(model))));
            }
            Program::Custom(_) | Program::Acp(_) => {
                if let Some(api) = settings.and_then(|cli| cli.api) {
                    routes.push(Route::usual(api));
                }
            }
        }
        let chosen_url = |route: &Route| match settings.and_then(|cli| cli.base_url.clone()) {
            Some(url) => Some(url),
            None => route.url_variables.iter().find_map(|name| variable(name)),
        };

        for &route in &routes {
            if let Some(key) = find_key(route) {
                let base_url = chosen_url(route).unwrap_or_else(|| route.api.usual_base_url().to_owned());
                return Self::Proxied { route, provider: Provider { api: route.api, base_url, key: Some(key) } };
            }
        }
        if let Program::BuiltIn(adapter) = program
            && let Some(mut login) = Login::find(adapter)
        {
            for route in routes {
                if let (Some(name), Some(url)) = (route.url_variables.first(), chosen_url(route)) {
                    login.base_urls.insert(name, url);
                }
            }
            return Self::Login(login);
        }
        for route in routes {
            if let Some(base_url) = chosen_url(route) {
                return Self::Proxied { route, provider: Provider { api: route.api, base_url, key: None } };
            }
        }
        Self::Unaided
    }

    /// Tells whether the program pays for its tokens with a real key, rather than by subscription or not at all.
    pub fn has_key(&self, policy: &Policy, cli: &str) -> bool {
        match self {
            Self::Proxied { provider, .. } => provider.has_real_key(),
            Self::Cloud(_) => true,
            Self::Login(login) if login.holds_key() => true,
            Self::Login(_) => false,
            Self::Unaided => given_key(policy, cli, &CREDENTIAL_ENDINGS).is_some(),
        }
    }

    pub fn default_model(&self) -> Option<&'static str> {
        match self {
            Self::Proxied { route, .. } => route.default_model,
            _ => None,
        }
    }

    pub fn stored_login(&self) -> Option<&StoredLogin> {
        match self {
            Self::Login(login) => login.file.as_ref(),
            _ => None,
        }
    }

    /// Gives a child the variables by which it finds its model.
    pub fn grant_to(&self, mut settings: ChildSettings, session: Option<&ProxySession>) -> ChildSettings {
        match (self, session) {
            (Self::Proxied { route, .. }, Some(session)) => point_at_proxy(&mut settings, route, session),
            (Self::Login(login), _) => {
                settings = settings.granted(&login.variables);
                for (name, url) in &login.base_urls {
                    settings.set(name, url);
                }
            }
            _ => {}
        }
        settings
    }

    /// Says what to do when the provider refuses the credentials.
    pub fn hint_for_refusal(&self, program: Program) -> String {
        match self {
            Self::Proxied { route, provider } => match &provider.key {
                Some(key) => format!("check the value of {}", key.variable),
                None => format!("set {}", route.key_variables.join(" or ")),
            },
            Self::Cloud(cloud) => cloud.hint_for_refusal(),
            Self::Login(login) => match &login.file {
                Some(file) => format!("log in again, to renew ~/{}", file.path),
                None => format!("check the value of {}", login.variables.join(" and ")),
            },
            Self::Unaided => match program {
                Program::BuiltIn(adapter) => adapter.how_to_authenticate(),
                Program::Custom(_) | Program::Acp(_) => "check its `secrets` in the policy".to_owned(),
            },
        }
    }
}

fn find_key(route: &Route) -> Option<ApiKey> {
    route.key_variables.iter().find_map(|name| Some(ApiKey { variable: name, value: variable(name)?.trim().into() }))
}

/// Names a variable with one of these endings in which the policy gives a program more than a placeholder.
fn given_key<'a>(policy: &'a Policy, cli: &str, endings: &[&str]) -> Option<&'a String> {
    let secrets = policy.clis.get(cli).into_iter().flat_map(|cli| cli.secrets.iter());
    let names = secrets.chain(policy.env.0.iter().map(|passed| &passed.name));
    let mut keys = names.filter(|name| endings.iter().any(|ending| name.ends_with(ending)));
    keys.find(|name| given_value(policy, cli, name).is_some_and(|value| !is_placeholder_key(&value)))
}

/// Gives a child the proxy's address and its call's token, in the variables where it expects a provider's.
fn point_at_proxy(settings: &mut ChildSettings, route: &Route, session: &ProxySession) {
    // Even if the policy grants the real key by name, the child gets the token in its place.
    settings.env.retain(|name, _| !route.key_variables.contains(&name.as_str()));
    if let Some(name) = route.key_variables.first() {
        settings.set(name, session.token());
    }
    let url = format!("{}{}", session.origin(), route.api.path_prefix());
    for name in route.url_variables {
        settings.set(name, &url);
    }
    // The machine's HTTP proxy, if it has one, cannot reach this loopback address.
    for name in ["NO_PROXY", "no_proxy"] {
        match [name, "NO_PROXY", "no_proxy"].into_iter().find_map(variable) {
            Some(hosts) => settings.set(name, format!("{hosts},127.0.0.1")),
            None => settings.set(name, "127.0.0.1"),
        }
    }
    settings.model_proxy = Some(session.address);
}

/// Refuses a program that could not be started. For one that can, it returns what the user should be warned of.
pub fn check(policy: &Policy, cli: &str, launcher: &Launcher) -> Result<Vec<String>> {
    let program = Program::named(policy, cli)?;
    if let Program::BuiltIn(adapter) = program
        && !launcher.sandbox.has_program(cli, &launcher.halt)?
    {
        let (place, step) = match &policy.sandbox.image {
            Some(image) => (format!(" in the image {image}"), "have its build run"),
            None => (String::new(), "run"),
        };
        bail!(with_hint(
            format!("the agent program `{cli}` is not installed{place}"),
            format!("{step} `{}`", adapter.install)
        ));
    }
    // A program that passes the model proxy by needs its provider's hosts in the policy.
    let lacks_hosts = policy.sandbox.allowed_hosts().is_some_and(|hosts| hosts.for_kind(ChildKind::Agent).0.is_empty());
    let settings = policy.clis.get(cli);
    let withheld_cloud = Cloud::withheld(policy, cli).filter(|_| matches!(program, Program::BuiltIn(_)));
    let mut warnings = Vec::from_iter(withheld_cloud.map(Cloud::how_to_pass_on));
    match (ModelAccess::find(policy, cli, program, None), program) {
        (ModelAccess::Proxied { route, provider }, _) => {
            let url = reqwest::Url::parse(&provider.base_url);
            ensure!(
                url.is_ok_and(|url| ["http", "https"].contains(&url.scheme())),
                with_hint(
                    format!("the base URL of `{cli}` is not an http(s) URL"),
                    format!("check {} and `clis.{cli}.base_url`", route.url_variables.join(", "))
                )
            );
        }
        (ModelAccess::Cloud(cloud), _) if lacks_hosts => bail!(with_hint(
            format!("`{cli}` is set up for {}, which cannot go through the proxy", cloud.name),
            "use a gateway with an API key, or list its provider's hosts in `sandbox.allow_hosts`"
        )),
        (ModelAccess::Cloud(cloud), _) => warnings.push(format!(
            "`{cli}` runs on {}, unmetered: it holds the credentials, and its usage counts only when a call ends",
            cloud.name
        )),
        (ModelAccess::Login(_), _) if lacks_hosts => bail!(with_hint(
            format!("`{cli}` has only a login, which cannot go through the proxy"),
            "set an API key, or list its provider's hosts in `sandbox.allow_hosts`"
        )),
        (ModelAccess::Login(_), _) => {
            warnings.push(format!(
                "`{cli}` runs on your login, unmetered: it can read that login, and its usage counts only when a call ends"
            ));
            warnings.extend(Login::ending(cli).map(str::to_owned));
        }
        (ModelAccess::Unaided, Program::BuiltIn(adapter)) => {
            if withheld_cloud.is_none() && settings.is_none_or(|cli| cli.secrets.is_empty()) {
                warnings.push(format!("`{cli}` has no credentials; {}", adapter.how_to_authenticate()));
            }
        }
        (ModelAccess::Unaided, Program::Custom(_) | Program::Acp(_)) => {
            if let Some(api) = settings.and_then(|cli| cli.api) {
                warnings.push(format!("`{cli}` asks for the {api} API, and no key for it is set"));
            } else if let Some(key) = given_key(policy, cli, &MODEL_KEY_ENDINGS) {
                warnings.push(format!(
                    "`{cli}` gets {key} and reports no usage, so no budget limits it; set `clis.{cli}.api` to meter it"
                ));
            }
        }
    }
    if cli == "claude" && variable(CUSTOM_HEADERS).is_some() && given_value(policy, cli, CUSTOM_HEADERS).is_none() {
        warnings
            .push(format!("{CUSTOM_HEADERS} is set, and `claude` does not get it; list it in `clis.claude.secrets`"));
    }
    Ok(warnings)
}

/// Lists the variables that hold a model provider's credentials. Their values are masked, unless they are placeholders.
pub fn credential_variables() -> Vec<&'static str> {
    let mut names = Vec::new();
    for route in programs::ALL.iter().flat_map(|adapter| adapter.routes) {
        names.extend(route.key_variables);
    }
    for adapter in programs::ALL {
        names.extend(adapter.login_variables);
    }
    names
}
