//! The ways by which an agent program can reach a model through the proxy.

use crate::plan::Api;

/// One API that a program can speak, and the variables that configure it.
pub struct Route {
    pub api: Api,
    /// The variables in which paraph looks for the real key. The child finds its token in the first.
    pub key_variables: &'static [&'static str],
    /// The variables in which paraph looks for the provider's URL. The child finds the proxy's URL in each.
    pub url_variables: &'static [&'static str],
    /// The beginnings of the names of the models that take this route. If there is none, every model does.
    pub model_prefixes: &'static [&'static str],
    /// The model to ask for when the node names none.
    pub default_model: Option<&'static str>,
}

impl Route {
    pub const ANTHROPIC: Self =
        Self::new(Api::Anthropic, &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &["ANTHROPIC_BASE_URL"]);
    pub const OPENAI: Self = Self::new(Api::OpenAi, &["OPENAI_API_KEY"], &["OPENAI_BASE_URL", "OPENAI_API_BASE"]);
    pub const GEMINI: Self = Self::new(Api::Gemini, &["GEMINI_API_KEY"], &["GOOGLE_GEMINI_BASE_URL"]);

    const fn new(api: Api, key_variables: &'static [&'static str], url_variables: &'static [&'static str]) -> Self {
        Self { api, key_variables, url_variables, model_prefixes: &[], default_model: None }
    }

    /// Returns the route that has an API's usual variables.
    pub fn usual(api: Api) -> &'static Self {
        match api {
            Api::Anthropic => &Self::ANTHROPIC,
            Api::OpenAi => &Self::OPENAI,
            Api::Gemini => &Self::GEMINI,
        }
    }

    /// Tells whether a model takes this route.
    pub fn serves(&self, model: &str) -> bool {
        self.model_prefixes.is_empty() || self.model_prefixes.iter().any(|prefix| model.starts_with(prefix))
    }
}
