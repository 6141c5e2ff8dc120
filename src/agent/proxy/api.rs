//! The providers' APIs: which paths are model calls, and in which form each states its tokens.

use serde_json::Value;

use super::usage;
use crate::event::Usage;
use crate::plan::Api;

/// A kind of request that the proxy forwards.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Endpoint {
    AnthropicMessages,
    OpenAiResponses,
    OpenAiChat,
    GeminiContent,
    /// This request only counts a prompt's tokens, and costs nothing.
    CountTokens,
}

/// The two parts of a path of Gemini's API, as in `/v1beta/models/MODEL:METHOD`.
pub struct GeminiPath<'a> {
    pub model: &'a str,
    method: &'a str,
}

impl Api {
    pub fn usual_base_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com",
        }
    }

    /// Returns the start of a path that, by this API's custom, is part of the base URL.
    pub fn path_prefix(self) -> &'static str {
        match self {
            Self::OpenAi => "/v1",
            Self::Anthropic | Self::Gemini => "",
        }
    }
}

impl Endpoint {
    /// Recognises a model call by its path.
    ///
    /// Everything else that a key could do, such as to manage files, batches or the account, gives `None`.
    pub fn at(api: Api, path: &str) -> Option<Self> {
        match (api, path) {
            (Api::Anthropic, "/v1/messages") => Some(Self::AnthropicMessages),
            (Api::Anthropic, "/v1/messages/count_tokens") => Some(Self::CountTokens),
            (Api::OpenAi, "/v1/responses" | "/v1/responses/compact") => Some(Self::OpenAiResponses),
            (Api::OpenAi, "/v1/chat/completions") => Some(Self::OpenAiChat),
            (Api::Gemini, _) => match GeminiPath::parse(path)?.method {
                "generateContent" | "streamGenerateContent" => Some(Self::GeminiContent),
                "countTokens" => Some(Self::CountTokens),
                _ => None,
            },
            _ => None,
        }
    }

    /// Reads the token counts from a usage object of this kind of response.
    pub fn tokens(self, stated: &Value) -> Usage {
        match self {
            Self::AnthropicMessages => usage::anthropic(stated),
            Self::OpenAiResponses | Self::OpenAiChat => usage::openai(stated),
            Self::GeminiContent => usage::gemini(stated),
            Self::CountTokens => Usage::default(),
        }
    }
}

impl<'a> GeminiPath<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let call = path.strip_prefix("/v1beta/models/").or_else(|| path.strip_prefix("/v1/models/"))?;
        let (model, method) = call.split_once(':')?;
        let is_name = model.chars().all(|character| character.is_ascii_alphanumeric() || "-._@".contains(character));
        is_name.then_some(Self { model, method })
    }
}
