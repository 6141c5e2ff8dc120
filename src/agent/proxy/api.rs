//! The providers' APIs: which paths are model calls, and where a response states its tokens.

use serde_json::Value;

use crate::agent::token_fields::TokenFields;
use crate::event::Usage;
use crate::plan::Api;

const OPENAI_RESPONSES_TOKENS: TokenFields = TokenFields {
    input: &["input_tokens"],
    output: &["output_tokens"],
    cache_read: &["input_tokens_details/cached_tokens"],
    cache_write: &["input_tokens_details/cache_write_tokens"],
    input_includes_cache: true,
};

const OPENAI_CHAT_TOKENS: TokenFields = TokenFields {
    input: &["prompt_tokens"],
    output: &["completion_tokens"],
    cache_read: &["prompt_tokens_details/cached_tokens"],
    cache_write: &["prompt_tokens_details/cache_write_tokens"],
    input_includes_cache: true,
};

const GEMINI_TOKENS: TokenFields = TokenFields {
    input: &["promptTokenCount", "toolUsePromptTokenCount"],
    output: &["candidatesTokenCount", "thoughtsTokenCount"],
    cache_read: &["cachedContentTokenCount"],
    cache_write: &[],
    input_includes_cache: true,
};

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

    /// Reads the running totals from one event of a stream, or from a whole response.
    pub fn tokens(self, event: &Value) -> Option<Usage> {
        let fields = match self {
            Self::AnthropicMessages => TokenFields::ANTHROPIC,
            Self::OpenAiResponses => OPENAI_RESPONSES_TOKENS,
            Self::OpenAiChat => OPENAI_CHAT_TOKENS,
            Self::GeminiContent => GEMINI_TOKENS,
            Self::CountTokens => return None,
        };
        let places =
            [&event["usage"], &event["message"]["usage"], &event["response"]["usage"], &event["usageMetadata"]];
        places.into_iter().find_map(|usage| fields.read(usage))
    }
}

impl<'a> GeminiPath<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let call = path.strip_prefix("/v1beta/models/").or_else(|| path.strip_prefix("/v1/models/"))?;
        let (model, method) = call.split_once(':')?;
        let is_name = model.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character));
        is_name.then_some(Self { model, method })
    }
}
