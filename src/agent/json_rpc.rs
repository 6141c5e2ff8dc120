//! The messages of JSON-RPC, one on each line, as ACP programs and MCP servers speak it.

use serde_json::{Value, json};

use super::report::one_line;

const METHOD_NOT_FOUND: i64 = -32601;

pub enum RpcMessage {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, outcome: Result<Value, RpcError> },
}

pub struct RpcError {
    pub code: i64,
    pub message: String,
}

impl RpcMessage {
    /// Reads a message. Any other text gives `None`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let Value::Object(mut members) = serde_json::from_slice(line).ok()? else { return None };
        let params = members.remove("params").unwrap_or_default();
        match (members.remove("id"), members.remove("method")) {
            (Some(id), Some(Value::String(method))) => Some(Self::Request { id, method, params }),
            (None, Some(Value::String(method))) => Some(Self::Notification { method, params }),
            (Some(id), None) => match members.remove("error").filter(|error| !error.is_null()) {
                Some(error) => Some(Self::Response { id, outcome: Err(RpcError::read(&error)) }),
                None => Some(Self::Response { id, outcome: Ok(members.remove("result")?) }),
            },
            _ => None,
        }
    }
}

impl RpcError {
    fn read(error: &Value) -> Self {
        let mut message = error["message"].as_str().unwrap_or("an error").to_owned();
        // The message is often only "Internal error", and the cause is in the data.
        if !error["data"].is_null() {
            message += &format!(": {}", error["data"]);
        }
        Self { code: error["code"].as_i64().unwrap_or_default(), message }
    }
}

/// Writes a request. Its id is its method, since no method is asked for twice at a time.
pub fn request(method: &str, params: Value) -> Vec<u8> {
    line(&json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
}

pub fn response(id: &Value, result: Value) -> Vec<u8> {
    line(&json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

pub fn unknown_method(id: &Value, method: &str) -> Vec<u8> {
    let error = json!({"code": METHOD_NOT_FOUND, "message": format!("paraph does not offer {}", one_line(method))});
    line(&json!({"jsonrpc": "2.0", "id": id, "error": error}))
}

/// Describes paraph, as both protocols ask a client to.
pub fn client_info() -> Value {
    json!({"name": "paraph", "version": env!("CARGO_PKG_VERSION")})
}

fn line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}
