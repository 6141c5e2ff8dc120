//! One model turn, in each of the four wire formats.

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Received;

/// What every response reports. The input tokens are those not read from the cache.
pub const INPUT_TOKENS: u64 = 1000;
pub const CACHED_TOKENS: u64 = 200;
pub const OUTPUT_TOKENS: u64 = 50;
const PROMPT_TOKENS: u64 = INPUT_TOKENS + CACHED_TOKENS;
const TOTAL_TOKENS: u64 = PROMPT_TOKENS + OUTPUT_TOKENS;
const BEDROCK_STREAM: &str = "/invoke-with-response-stream";

pub enum Turn {
    Text(String),
    Shell(String),
    Call { tool: String, arguments: Value },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Messages,
    Responses,
    Chat,
    Gemini,
}

/// The name under which the program offers a shell.
pub fn shell_tool(body: &Value) -> Option<&'static str> {
    let offered = format!("{}{}", body["tools"], body["input"]);
    let names = ["Bash", "bash", "exec_command", "run_shell_command"];
    names.into_iter().find(|name| offered.contains(&format!(r#""name":"{name}""#)))
}

/// The name under which a tool is offered. Each program has its own way to join a server's name and its tool's.
pub fn offered_tool<'a>(tools: &'a Value, wanted: &str) -> Option<&'a str> {
    let is_meant = |name: &&str| match wanted.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        Some((server, tool)) => name.contains(server) && name.ends_with(tool),
        None => *name == wanted,
    };
    tools.as_array()?.iter().find_map(|tool| {
        let name = tool["name"].as_str().or(tool["function"]["name"].as_str());
        name.filter(is_meant).or_else(|| offered_tool(&tool["functionDeclarations"], wanted))
    })
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let path = path.split('?').next()?;
        let endings = [
            ("/v1/messages", Self::Messages),
            (":streamRawPredict", Self::Messages),
            (BEDROCK_STREAM, Self::Messages),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::Chat),
            ("enerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, format)| format)
    }

    pub fn holds_tool_result(self, body: &Value) -> bool {
        body.to_string().contains(match self {
            Self::Messages => r#""type":"tool_result""#,
            Self::Responses => r#""type":"function_call_output""#,
            Self::Chat => r#""role":"tool""#,
            Self::Gemini => r#""functionResponse":"#,
        })
    }

    pub fn respond(self, request: &Received, turn: &Turn, number: usize) -> Response {
        let tool = shell_tool(&request.body).unwrap_or_default();
        let arguments = |command: &str| match (tool, self) {
            ("exec_command", _) => json!({"cmd": command}),
            ("bash", _) => json!({"command": command, "description": "a scripted step"}),
            ("run_shell_command", Self::Chat) => json!({"command": command, "is_background": false}),
            _ => json!({"command": command}),
        };
        let content = match turn {
            Turn::Text(text) => Content::Text(text),
            Turn::Shell(command) => Content::Call { id: format!("call_{number}"), tool, arguments: arguments(command) },
            Turn::Call { tool, arguments } => {
                let (tools, id) = (&request.body["tools"], format!("call_{number}"));
                match (offered_tool(tools, tool), offered_tool(tools, "tool_call")) {
                    // Qwen Code offers one tool through which all of the servers' are called.
                    (None, Some(indirect)) if tool.starts_with("mcp__") => {
                        Content::Call { id, tool: indirect, arguments: json!({"name": tool, "arguments": arguments}) }
                    }
                    (offered, _) => Content::Call { id, tool: offered.unwrap_or(tool), arguments: arguments.clone() },
                }
            }
        };
        let (id, model) = (format!("reply_{number}"), &request.body["model"]);
        let (whole, events) = match self {
            Self::Messages => messages(&id, model, &content),
            Self::Responses => responses(&id, model, &content),
            Self::Chat => chat(&id, &request.body, &content),
            Self::Gemini => gemini(&content),
        };
        if request.path.ends_with(BEDROCK_STREAM) {
            let frames: Vec<u8> = events.iter().flat_map(bedrock_frame).collect();
            return ([("content-type", "application/vnd.amazon.eventstream")], frames).into_response();
        }
        if request.body["stream"] != true && !request.path.contains(":stream") {
            return axum::Json(whole).into_response();
        }
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = if self == Self::Chat { "data: [DONE]\n\n" } else { "" };
        ([("content-type", "text/event-stream")], events.iter().map(frame).collect::<String>() + end).into_response()
    }
}

/// Wraps an event in the binary framing of AWS: two lengths, a checksum, headers, the payload, and a checksum.
fn bedrock_frame(event: &Value) -> Vec<u8> {
    const STRING_TYPE: u8 = 7;
    let mut headers = Vec::new();
    for (name, value) in [(":message-type", "event"), (":event-type", "chunk"), (":content-type", "application/json")] {
        headers.extend(
            [&[name.len() as u8], name.as_bytes(), &[STRING_TYPE, 0, value.len() as u8], value.as_bytes()].concat(),
        );
    }
    let payload = json!({"bytes": STANDARD.encode(event.to_string())}).to_string().into_bytes();
    let with_checksum = |bytes: Vec<u8>| {
        let mut checksum = flate2::Crc::new();
        checksum.update(&bytes);
        [bytes, checksum.sum().to_be_bytes().to_vec()].concat()
    };
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    with_checksum([with_checksum(lengths.concat()), headers, payload].concat())
}

enum Content<'a> {
    Text(&'a str),
    Call { id: String, tool: &'a str, arguments: Value },
}

/// A response as one document, and as the events of a stream.
type Forms = (Value, Vec<Value>);

fn messages(id: &str, model: &Value, content: &Content) -> Forms {
    let block = |filled: bool| match content {
        Content::Text(text) => json!({"type": "text", "text": if filled { text } else { "" }}),
        Content::Call { id, tool, arguments } => {
            json!({"type": "tool_use", "id": id, "name": tool, "input": if filled { arguments.clone() } else { json!({}) }})
        }
    };
    let (delta, stop) = match content {
        Content::Text(text) => (json!({"type": "text_delta", "text": text}), "end_turn"),
        Content::Call { arguments, .. } => {
            (json!({"type": "input_json_delta", "partial_json": arguments.to_string()}), "tool_use")
        }
    };
    let message = |content: Value, stop: Option<&str>, output: u64| {
        let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": output,
            "cache_read_input_tokens": CACHED_TOKENS, "cache_creation_input_tokens": 0});
        json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": content,
            "stop_reason": stop, "usage": usage})
    };
    let events = vec![
        json!({"type": "message_start", "message": message(json!([]), None, 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": block(false)}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ];
    (message(json!([block(true)]), Some(stop), OUTPUT_TOKENS), events)
}

fn responses(id: &str, model: &Value, content: &Content) -> Forms {
    let item = match content {
        Content::Text(text) => json!({"type": "message", "id": format!("{id}_text"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}]}),
        Content::Call { id, tool, arguments } => {
            let mut call = json!({"type": "function_call", "id": format!("{id}_item"), "call_id": id, "name": tool,
                "arguments": arguments.to_string(), "status": "completed"});
            if let Some((namespace, name)) = tool.rsplit_once("__") {
                (call["namespace"], call["name"]) = (namespace.into(), name.into());
            }
            call
        }
    };
    let usage = json!({"input_tokens": PROMPT_TOKENS, "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": TOTAL_TOKENS});
    let whole = json!({"id": id, "model": model, "output": [item], "usage": usage});
    let mut events = vec![
        json!({"type": "response.created", "response": {"id": id, "created_at": 1, "model": model}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": whole}),
    ];
    if let Content::Text(text) = content {
        events.insert(2, json!({"type": "response.output_text.delta", "item_id": item["id"], "delta": text}));
    }
    (whole, events)
}

fn chat(id: &str, request: &Value, content: &Content) -> Forms {
    let (message, finish) = match content {
        Content::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Content::Call { id, tool, arguments } => {
            let function = json!({"name": tool, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let usage = json!({"prompt_tokens": PROMPT_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS, "total_tokens": TOTAL_TOKENS});
    let document = |object: &str, choice: Value, usage: Option<&Value>| json!({"id": id, "object": object, "created": 1, "model": request["model"], "choices": [choice], "usage": usage});
    // As at OpenAI, a stream reports its usage only when asked to.
    let streamed_usage = (request["stream_options"]["include_usage"] == true).then_some(&usage);
    let events = vec![
        document("chat.completion.chunk", json!({"index": 0, "delta": message}), None),
        document("chat.completion.chunk", json!({"index": 0, "delta": {}, "finish_reason": finish}), streamed_usage),
    ];
    let choice = json!({"index": 0, "message": message, "finish_reason": finish});
    (document("chat.completion", choice, Some(&usage)), events)
}

fn gemini(content: &Content) -> Forms {
    let part = match content {
        Content::Text(text) => json!({"text": text}),
        Content::Call { tool, arguments, .. } => json!({"functionCall": {"name": tool, "args": arguments}}),
    };
    let whole = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": PROMPT_TOKENS, "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": TOTAL_TOKENS},
    });
    (whole.clone(), vec![whole])
}
