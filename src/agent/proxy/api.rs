//! The providers' APIs: which paths are model calls, and where a response states its tokens.

use serde_json::Value;

use crate::event::Usage;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    Anthropic,
    OpenAi,
    Gemini,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Endpoint {
    Messages,
    Responses,
    Chat,
    Gemini,
    /// Counts a prompt's tokens, and costs nothing.
    Count,
}

impl Api {
    pub fn usual_base_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com",
        }
    }

    /// The start of a path that, by this API's custom, is part of the base URL.
    pub fn prefix(self) -> &'static str {
        if self == Self::OpenAi { "/v1" } else { "" }
    }

    /// `None` for everything else that a key could do, such as to manage files, batches or the account.
    pub fn endpoint(self, path: &str) -> Option<Endpoint> {
        match (self, path) {
            (Self::Anthropic, "/v1/messages") => Some(Endpoint::Messages),
            (Self::Anthropic, "/v1/messages/count_tokens") => Some(Endpoint::Count),
            (Self::OpenAi, "/v1/responses" | "/v1/responses/compact") => Some(Endpoint::Responses),
            (Self::OpenAi, "/v1/chat/completions") => Some(Endpoint::Chat),
            (Self::Gemini, _) => match gemini_call(path)?.1 {
                "generateContent" | "streamGenerateContent" => Some(Endpoint::Gemini),
                "countTokens" => Some(Endpoint::Count),
                _ => None,
            },
            _ => None,
        }
    }
}

/// The model and the method.
pub fn gemini_call(path: &str) -> Option<(&str, &str)> {
    let call = path.strip_prefix("/v1beta/models/").or_else(|| path.strip_prefix("/v1/models/"))?;
    let is_name = |model: &str| model.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    call.split_once(':').filter(|(model, _)| is_name(model))
}

impl Endpoint {
    /// The running totals in one event of a stream, or in a whole response.
    pub fn tokens(self, event: &Value) -> Option<Usage> {
        let places =
            [&event["usage"], &event["message"]["usage"], &event["response"]["usage"], &event["usageMetadata"]];
        let usage = places.into_iter().find(|usage| usage.is_object())?;
        let count = |pointer: &str| usage.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let openai = |input: &str, output: &str| {
            let part = |name: &str| count(&format!("/{input}_details/{name}"));
            let (input, output) = (count(&format!("/{input}")), count(&format!("/{output}")));
            Usage::of_whole_input([input, output, part("cached_tokens"), part("cache_write_tokens")])
        };
        match self {
            Self::Messages => Some(Usage::of_tokens([
                count("/input_tokens"),
                count("/output_tokens"),
                count("/cache_read_input_tokens"),
                count("/cache_creation_input_tokens"),
            ])),
            Self::Responses => Some(openai("input_tokens", "output_tokens")),
            Self::Chat => Some(openai("prompt_tokens", "completion_tokens")),
            Self::Gemini => Some(Usage::of_whole_input([
                count("/promptTokenCount").saturating_add(count("/toolUsePromptTokenCount")),
                count("/candidatesTokenCount").saturating_add(count("/thoughtsTokenCount")),
                count("/cachedContentTokenCount"),
                0,
            ])),
            Self::Count => None,
        }
    }
}
