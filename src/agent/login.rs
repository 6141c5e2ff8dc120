//! The user's subscriptions, on which a program runs when it has no API key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::adapter::Adapter;
use super::programs;
use crate::process::{is_placeholder_key, variable};

/// In a stored login, a field whose name ends like this holds a secret.
const SECRET_FIELD_ENDINGS: [&str; 5] = ["token", "key", "secret", "access", "refresh"];
/// In a stored login, a value with fewer bytes than this is not taken for a token.
const SHORTEST_TOKEN: usize = 16;

/// Each of these programs still stores a login that its maker has stopped serving, to all users or to some.
const ENDED_LOGINS: [(&str, &str); 2] = [
    ("qwen", "Qwen's free login ended in April 2026; set OPENAI_API_KEY and OPENAI_BASE_URL"),
    ("gemini", "Gemini's login for individuals ended in June 2026; without a company's licence, set GEMINI_API_KEY"),
];

/// A subscription's credentials. They are in variables or, if none of those is set, in a file.
pub struct Login {
    /// The names of the token variables that are set.
    pub variables: Vec<String>,
    pub file: Option<StoredLogin>,
    /// The provider URLs that the user has chosen, each by the variable in which the program expects it.
    pub base_urls: BTreeMap<&'static str, String>,
}

/// A copy of the file in which a program keeps the user's login.
pub struct StoredLogin {
    /// The file's path from a home directory.
    pub path: &'static str,
    pub content: Vec<u8>,
}

impl Login {
    pub fn find(adapter: &Adapter) -> Option<Self> {
        let set_variables = adapter.login_variables.iter().filter(|name| variable(name).is_some());
        let variables: Vec<String> = set_variables.map(ToString::to_string).collect();
        let file = if variables.is_empty() { Some(StoredLogin::read(adapter)?) } else { None };
        Some(Self { variables, file, base_urls: BTreeMap::new() })
    }

    /// Tells whether the login is only a stored API key, as `codex login --with-api-key` leaves one.
    pub fn holds_key(&self) -> bool {
        self.file.iter().flat_map(StoredLogin::secrets).any(|(field, _)| field.ends_with("key"))
    }

    /// Says why a program's login may no longer work, if its maker has ended it.
    pub fn ending(cli: &str) -> Option<&'static str> {
        ENDED_LOGINS.iter().find(|(name, _)| *name == cli).map(|(_, ending)| *ending)
    }
}

impl StoredLogin {
    fn read(adapter: &Adapter) -> Option<Self> {
        let path = adapter.login_file?;
        let home = std::env::home_dir()?;
        Some(Self { path, content: std::fs::read(home.join(path)).ok()? })
    }

    /// Lists the secrets in the file, each after the name of its field in lower case.
    fn secrets(&self) -> Vec<(String, String)> {
        let mut secrets = Vec::new();
        let mut pending = vec![serde_json::from_slice(&self.content).unwrap_or_default()];
        while let Some(value) = pending.pop() {
            let Value::Object(fields) = value else { continue };
            for (name, value) in fields {
                let name = name.to_lowercase();
                match value {
                    Value::String(text) if is_token(&name, &text) => secrets.push((name, text)),
                    inner => pending.push(inner),
                }
            }
        }
        secrets
    }
}

/// Lists the tokens in the user's stored logins, each after a name for it. They are masked like any other secret.
pub fn stored_logins() -> Vec<(String, String)> {
    let mut tokens = Vec::new();
    for login in programs::ALL.into_iter().filter_map(StoredLogin::read) {
        tokens.extend(login.secrets().into_iter().map(|(_, text)| (format!("a token in ~/{}", login.path), text)));
    }
    tokens
}

fn is_token(field: &str, value: &str) -> bool {
    SECRET_FIELD_ENDINGS.iter().any(|ending| field.ends_with(ending))
        && value.len() >= SHORTEST_TOKEN
        && !is_placeholder_key(value)
}
