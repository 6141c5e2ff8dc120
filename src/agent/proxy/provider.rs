//! The server behind the proxy, and how a request is addressed to it.

use http::Uri;
use reqwest::{Client, RequestBuilder, Url};

use crate::plan::Api;
use crate::process::is_placeholder_key;

/// The server that the proxy forwards a call's requests to.
#[derive(Clone)]
pub struct Provider {
    pub api: Api,
    pub base_url: String,
    /// The real key. A local server may need none.
    pub key: Option<ApiKey>,
}

#[derive(Clone)]
pub struct ApiKey {
    /// The name of the variable that held the key.
    pub variable: &'static str,
    pub value: String,
}

impl Provider {
    /// Tells whether its requests carry a key that someone may be billed for.
    pub fn has_real_key(&self) -> bool {
        self.key.as_ref().is_some_and(|key| !is_placeholder_key(&key.value))
    }

    /// Starts the request that stands for an agent's request to `uri`, with the real key in place of the token.
    pub fn post(&self, client: &Client, uri: &Uri) -> RequestBuilder {
        let Ok(base_url) = Url::parse(&self.base_url) else {
            // Sending this request reports what is wrong with the URL.
            return client.post(&self.base_url);
        };
        let request = client.post(self.url_for(&base_url, uri));
        let Some(key) = &self.key else { return request };
        match self.api {
            // Azure takes a key in a header of its own, and a bearer token only on its newer paths.
            Api::OpenAi if is_azure(&base_url) => request.header("api-key", &key.value).bearer_auth(&key.value),
            Api::OpenAi => request.bearer_auth(&key.value),
            Api::Anthropic if key.variable == "ANTHROPIC_AUTH_TOKEN" => request.bearer_auth(&key.value),
            Api::Anthropic => request.header("x-api-key", &key.value),
            Api::Gemini => request.header("x-goog-api-key", &key.value),
        }
    }

    /// Masks the real key in the next part of a response, since some providers quote it in an error.
    ///
    /// An end that may be the start of the key is kept in `held`, for the next call.
    pub fn without_key(&self, held: &mut Vec<u8>, part: &[u8]) -> Vec<u8> {
        let Some(key) = self.key.as_ref().filter(|_| self.has_real_key()) else { return part.to_vec() };
        let (key, text) = (key.value.as_bytes(), [held, part].concat());
        let (mut masked, mut start) = (Vec::new(), 0);
        for found in memchr::memmem::find_iter(&text, key) {
            masked.extend([&text[start..found], b"***"].concat());
            start = found + key.len();
        }
        let unsure = (1..key.len()).rev().find(|length| text[start..].ends_with(&key[..*length])).unwrap_or(0);
        masked.extend(&text[start..]);
        *held = masked.split_off(masked.len() - unsure);
        masked
    }

    /// Adds a request's path to that of the base URL. Of two parameters with one name, the base URL's is kept.
    fn url_for(&self, base_url: &Url, uri: &Uri) -> Url {
        let path = uri.path().strip_prefix(self.api.path_prefix()).unwrap_or(uri.path());
        let mut url = base_url.clone();
        url.set_path(&format!("{}{path}", base_url.path().trim_end_matches('/')));
        let is_new = |parameter: &&str| !has_parameter(base_url, parameter.split('=').next().unwrap_or_default());
        let added = uri.query().unwrap_or_default().split('&').filter(is_new);
        let parameters: Vec<&str> = base_url.query().into_iter().chain(added).filter(|part| !part.is_empty()).collect();
        url.set_query((!parameters.is_empty()).then(|| parameters.join("&")).as_deref());
        url
    }
}

fn is_azure(url: &Url) -> bool {
    has_parameter(url, "api-version") || url.host_str().is_some_and(|host| host.ends_with(".azure.com"))
}

fn has_parameter(url: &Url, name: &str) -> bool {
    url.query_pairs().any(|(known, _)| known == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_masked_wherever_the_response_is_cut() {
        let key = Some(ApiKey { variable: "OPENAI_API_KEY", value: "dummy-Zq8vT31xLmPa0".to_owned() });
        let provider = Provider { api: Api::OpenAi, base_url: String::new(), key };
        let response = b"bad dummy-Zq8vT31xLmPa0, not dummy-Z";
        for size in 1..=response.len() {
            let mut held = Vec::new();
            let passed: Vec<u8> =
                response.chunks(size).flat_map(|part| provider.without_key(&mut held, part)).collect();
            assert_eq!([passed, held].concat(), b"bad ***, not dummy-Z", "{size}");
        }
    }
}
