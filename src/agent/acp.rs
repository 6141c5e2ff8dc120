//! The client's side of the Agent Client Protocol, for one prompt: open a session, ask, and answer for permissions.
//!
//! paraph offers no files and no terminal, so the program does everything itself, inside its sandbox.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::adapter::{DenyList, RepositoryFiles};
use super::json_rpc::{self, RpcError, RpcMessage};
use super::mcp::{self, GrantedServer, ServerAddress};
use super::report::{ProgramError, ProgramReport};
use super::token_fields::TokenFields;
use super::turns::{self, TurnWriter};
use crate::event::{Reason, Turn};

const VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// A program has this long to open its session, which is enough for `npx` or `uvx` to download it.
const TIME_TO_OPEN: Duration = Duration::from_secs(120);
/// A program that starts with text which is no message, such as a banner, has this long to send one.
const TIME_AFTER_OTHER_TEXT: Duration = Duration::from_secs(5);
/// Once the session has ended, the program has this long to exit by itself.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);

/// paraph knows no switches of an ACP program, so every known file that could start a hook or a server is set aside.
pub const REPOSITORY_FILES: RepositoryFiles = RepositoryFiles {
    reads_guidance: true,
    set_aside: &[
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".codex/config.toml",
        ".codex/hooks.json",
        ".cursor/hooks.json",
        ".cursor/mcp.json",
        ".gemini/.env",
        ".gemini/settings.json",
        ".github/hooks/",
        ".github/mcp.json",
        ".mcp.json",
        ".opencode/",
        ".qwen/.env",
        ".qwen/settings.json",
        "opencode.json",
        "opencode.jsonc",
    ],
    deny_lists: &[DenyList::CLAUDE, DenyList::GEMINI, DenyList::QWEN, DenyList::OLDER_QWEN],
    ..RepositoryFiles::NONE
};

const TOKENS: TokenFields = TokenFields {
    input: &["inputTokens"],
    output: &["outputTokens"],
    cache_read: &["cachedReadTokens"],
    cache_write: &["cachedWriteTokens"],
    input_includes_cache: false,
};

/// What one session is to be given.
pub struct AcpTask<'a> {
    pub prompt: &'a str,
    pub directory: &'a Path,
    pub model: Option<&'a str>,
    pub servers: &'a [GrantedServer],
    pub denied: &'a [String],
}

pub struct AcpSession<'a> {
    task: AcpTask<'a>,
    id: Value,
    /// The ways to authenticate with a key that have not been tried yet.
    key_methods: Vec<Value>,
    has_spoken: bool,
    lacked_the_model: bool,
    /// The program is stopped at this time. There is none while it works on the prompt.
    deadline: Option<Instant>,
    has_ended: bool,
    /// What is known of each tool call, by its id. A later message may leave out what an earlier one said.
    tool_calls: HashMap<String, KnownToolCall>,
    /// A tool was called since the last words, so the next ones start a new message.
    message_is_over: bool,
    report: ProgramReport,
}

#[derive(Default)]
struct KnownToolCall {
    members: Value,
    is_shown: bool,
}

impl<'a> AcpSession<'a> {
    pub fn new(task: AcpTask<'a>) -> Self {
        Self {
            task,
            id: Value::Null,
            key_methods: Vec::new(),
            has_spoken: false,
            lacked_the_model: false,
            deadline: Some(Instant::now() + TIME_TO_OPEN),
            has_ended: false,
            tool_calls: HashMap::new(),
            message_is_over: false,
            report: ProgramReport::default(),
        }
    }

    pub fn first_request() -> Vec<u8> {
        let params =
            json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": json_rpc::client_info()});
        json_rpc::request("initialize", params)
    }

    /// Takes a line of the program's stdout, and returns what to send it.
    pub fn hear(&mut self, line: &[u8], turns: &mut TurnWriter) -> Vec<u8> {
        let Some(message) = RpcMessage::parse(line) else {
            if !self.has_spoken && !line.trim_ascii().is_empty() {
                self.deadline = self.deadline.min(Some(Instant::now() + TIME_AFTER_OTHER_TEXT));
            }
            return Vec::new();
        };
        if !std::mem::replace(&mut self.has_spoken, true) {
            self.deadline = Some(Instant::now() + TIME_TO_OPEN);
        }
        match message {
            _ if self.has_ended => {}
            RpcMessage::Response { id, outcome } => return self.go_on(id.as_str().unwrap_or_default(), outcome),
            RpcMessage::Request { id, method, params } if method == "session/request_permission" => {
                return json_rpc::response(&id, json!({"outcome": self.decide(&params, turns)}));
            }
            RpcMessage::Request { id, method, .. } => return json_rpc::unknown_method(&id, &method),
            RpcMessage::Notification { method, params } if method == "session/update" => {
                self.take_update(&params["update"], turns);
            }
            RpcMessage::Notification { .. } => {}
        }
        Vec::new()
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Tells whether the prompt was sent although the session did not offer the chosen model.
    pub fn lacked_the_model(&self) -> bool {
        self.lacked_the_model
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Gives what the program said of the call. If the session did not end, that says how far it got.
    pub fn into_report(mut self) -> ProgramReport {
        if !self.has_ended {
            let message = match (self.has_spoken, self.id.is_null()) {
                (false, _) => "it sent no message of the Agent Client Protocol",
                (true, true) => "it opened no session",
                (true, false) => "it did not finish its turn",
            };
            self.report.error = Some(ProgramError { reason: Reason::Exit, message: message.to_owned() });
        }
        self.report.answer = self.report.answer.trim().to_owned();
        self.report
    }

    /// Takes the response to the request with this method, and makes the next request.
    fn go_on(&mut self, method: &str, outcome: Result<Value, RpcError>) -> Vec<u8> {
        match (method, outcome) {
            ("initialize", Ok(agent)) => self.take_introduction(&agent),
            ("authenticate", Ok(_)) => self.open(),
            ("session/new", Ok(session)) => {
                self.id = session["sessionId"].clone();
                let choice = self.choose_model(&session);
                self.lacked_the_model = self.task.model.is_some() && choice.is_none();
                choice.unwrap_or_else(|| self.ask())
            }
            ("session/set_model" | "session/set_config_option", Ok(_)) => self.ask(),
            ("session/prompt", Ok(ending)) => {
                self.report.tokens = TOKENS.read(&ending["usage"]);
                let reason = ending["stopReason"].as_str().unwrap_or("no reason");
                self.end((reason != "end_turn").then(|| format!("it stopped early, with {reason}")))
            }
            ("session/new" | "authenticate", Err(error))
                if (error.code == AUTHENTICATION_REQUIRED || method == "authenticate")
                    && !self.key_methods.is_empty() =>
            {
                json_rpc::request("authenticate", json!({"methodId": self.key_methods.remove(0)}))
            }
            (_, Err(error)) => self.end(Some(error.message)),
            (_, Ok(_)) => Vec::new(),
        }
    }

    fn take_introduction(&mut self, agent: &Value) -> Vec<u8> {
        if agent["protocolVersion"] != VERSION {
            return self.end(Some(format!("it speaks version {} of ACP, not {VERSION}", agent["protocolVersion"])));
        }
        let has_url = |server: &&GrantedServer| matches!(server.address, ServerAddress::Url { .. });
        if let Some(server) = self.task.servers.iter().find(has_url)
            && agent["agentCapabilities"]["mcpCapabilities"]["http"] != true
        {
            return self.end(Some(format!("it cannot reach the MCP server `{}` by a URL", server.name)));
        }
        self.report.version = agent["agentInfo"]["version"].as_str().map(str::to_owned);
        // Any other way would open a browser or ask a question.
        let takes_a_key =
            |method: &&Value| format!("{} {}", method["id"], method["name"]).to_lowercase().contains("key");
        let methods = agent["authMethods"].as_array().into_iter().flatten();
        self.key_methods = methods.filter(takes_a_key).map(|method| method["id"].clone()).collect();
        self.open()
    }

    fn open(&self) -> Vec<u8> {
        let describe = |server: &GrantedServer| match &server.address {
            ServerAddress::Script(script) => {
                json!({"name": server.name, "command": script.to_string_lossy(), "args": [], "env": []})
            }
            ServerAddress::Url { url, authorization } => {
                let header = authorization.as_ref().map(|value| json!({"name": "Authorization", "value": value}));
                json!({"type": "http", "name": server.name, "url": url, "headers": header.as_slice()})
            }
        };
        let servers: Vec<Value> = self.task.servers.iter().map(describe).collect();
        json_rpc::request("session/new", json!({"cwd": self.task.directory.to_string_lossy(), "mcpServers": servers}))
    }

    /// Asks for the chosen model, if the session offers it in either of the protocol's two ways.
    fn choose_model(&self, session: &Value) -> Option<Vec<u8>> {
        let model = self.task.model?;
        let offers =
            |list: &Value, member: &str| list.as_array().into_iter().flatten().any(|item| item[member] == model);
        let mut options = session["configOptions"].as_array().into_iter().flatten();
        if let Some(option) =
            options.find(|option| option["category"] == "model" && offers(&option["options"], "value"))
        {
            let params = json!({"sessionId": self.id, "configId": option["id"], "value": model});
            return Some(json_rpc::request("session/set_config_option", params));
        }
        offers(&session["models"]["availableModels"], "modelId")
            .then(|| json_rpc::request("session/set_model", json!({"sessionId": self.id, "modelId": model})))
    }

    fn ask(&mut self) -> Vec<u8> {
        self.deadline = None;
        let params = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": self.task.prompt}]});
        json_rpc::request("session/prompt", params)
    }

    fn end(&mut self, error: Option<String>) -> Vec<u8> {
        self.has_ended = true;
        self.deadline = Some(Instant::now() + TIME_TO_EXIT);
        self.report.error = error.as_deref().map(ProgramError::from_message);
        Vec::new()
    }

    fn take_update(&mut self, update: &Value, turns: &mut TurnWriter) {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                let Some(text) = update["content"]["text"].as_str() else { return };
                if !text.trim().is_empty() && std::mem::take(&mut self.message_is_over) {
                    self.report.answer.clear();
                }
                self.report.answer += text;
                turns.take(Turn::Said { text: text.to_owned() });
            }
            "tool_call" | "tool_call_update" => {
                // A pending call may not have its input yet.
                let status = update["status"].as_str().unwrap_or("pending");
                let call = self.learn(update, status != "pending", turns).clone();
                if let "completed" | "failed" = status {
                    turns.take(turns::tool_result(&call["content"], status == "failed"));
                    self.tool_calls.remove(update["toolCallId"].as_str().unwrap_or_default());
                }
            }
            "usage_update" if update["cost"]["currency"] == "USD" => {
                self.report.cost_usd = update["cost"]["amount"].as_f64();
            }
            _ => {}
        }
    }

    /// Adds what a message says of a tool call to what is known, and shows the call once.
    fn learn(&mut self, message: &Value, may_show: bool, turns: &mut TurnWriter) -> &Value {
        self.message_is_over = true;
        let call = self.tool_calls.entry(message["toolCallId"].as_str().unwrap_or_default().to_owned()).or_default();
        for (name, value) in message.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            call.members[name] = value.clone();
        }
        let has_input = call.members["rawInput"].as_object().is_some_and(|input| !input.is_empty());
        if (may_show || has_input) && !std::mem::replace(&mut call.is_shown, true) {
            let input = &call.members[if has_input { "rawInput" } else { "title" }];
            let kind = call.members["kind"].as_str().filter(|kind| *kind != "other");
            turns.take(turns::tool_call(kind.or(call.members["title"].as_str()).unwrap_or("tool"), input));
        }
        &call.members
    }

    /// Answers a request for permission. Everything is allowed, one call at a time, but what the policy denies.
    fn decide(&mut self, request: &Value, turns: &mut TurnWriter) -> Value {
        let denied = self.task.denied;
        let call = self.learn(&request["toolCall"], true, turns);
        let refusal = denied.iter().find(|entry| is_meant(entry, call));
        if let Some(entry) = refusal {
            turns
                .take(Turn::ToolResult { text: format!("paraph refused it, since `{entry}` is denied"), failed: true });
        }
        let kinds = if refusal.is_some() { ["reject_once", "reject_always"] } else { ["allow_once", "allow_always"] };
        let options = || request["options"].as_array().into_iter().flatten();
        match kinds.iter().find_map(|kind| options().find(|option| option["kind"] == *kind)) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        }
    }
}

/// Tells whether an entry of `deny` means a tool call: by its kind, by its name, or by the start of its title.
fn is_meant(entry: &str, call: &Value) -> bool {
    let entry = entry.to_lowercase();
    let said = |member: &str| call[member].as_str().unwrap_or_default().to_lowercase();
    match mcp::server_and_tool(&entry) {
        // Each program has its own way to put the two names together.
        Some((server, tool)) => {
            [said("title"), said("name")].iter().any(|text| text.contains(server) && text.contains(tool))
        }
        None => said("kind") == entry || said("name") == entry || said("title").starts_with(&entry),
    }
}
