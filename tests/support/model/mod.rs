//! A scripted model server on loopback, which real agent programs take for their provider.
//!
//! ```ignore
//! let model = Model::start(Script::write("greet.txt", "hi\n").saying("Wrote it."));
//! project.set_env("ANTHROPIC_BASE_URL", &model.url);
//! ```

mod wire;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub use wire::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS};
use wire::{Format, Turn};

/// What the model does in one conversation.
#[derive(Clone)]
pub struct Script {
    action: Action,
    answer: String,
}

#[derive(Clone)]
enum Action {
    Nothing,
    Shell(String),
    Write {
        path: String,
        content: String,
    },
    Call {
        tool: String,
        arguments: Value,
    },
    /// This runs a command in every turn. Without one, it is a new `echo` each time.
    Loop(Option<String>),
    Fail(u16),
    Reply(u16),
}

impl Script {
    /// Only answers.
    pub fn say(answer: &str) -> Self {
        Self::of(Action::Nothing).saying(answer)
    }

    /// Runs a command with the program's shell tool, then answers.
    pub fn shell(command: &str) -> Self {
        Self::of(Action::Shell(command.to_owned()))
    }

    /// Creates a file, by a path from the worktree's root, then answers. Works for aider too, which has no tools.
    pub fn write(path: &str, content: &str) -> Self {
        Self::of(Action::Write { path: path.to_owned(), content: content.to_owned() })
    }

    /// Calls a tool, offered or not, then answers. An MCP server's tool is `mcp__SERVER__TOOL`, whatever the program.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::of(Action::Call { tool: tool.to_owned(), arguments })
    }

    /// Calls a tool in every turn, and never answers.
    pub fn endless() -> Self {
        Self::of(Action::Loop(None))
    }

    /// Runs this command in every turn, whatever has been called before.
    pub fn endless_with(command: &str) -> Self {
        Self::of(Action::Loop(Some(command.to_owned())))
    }

    /// Gives every request this HTTP status.
    pub fn fail(status: u16) -> Self {
        Self::of(Action::Fail(status))
    }

    /// Gives every request this status and this body, which is a stream if it starts with `data:`.
    pub fn reply(status: u16, body: impl ToString) -> Self {
        Self::of(Action::Reply(status)).saying(&body.to_string())
    }

    /// Replaces the final message, which is "Done."
    pub fn saying(self, answer: &str) -> Self {
        Self { answer: answer.to_owned(), ..self }
    }

    fn of(action: Action) -> Self {
        Self { action, answer: "Done.".to_owned() }
    }

    fn turn(&self, request: &Received, format: Format, number: usize) -> Turn {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let answer = Turn::Text(self.answer.clone());
        if let Action::Call { tool, arguments } = &self.action {
            let is_due = request.body["tools"].is_array() && !format.holds_tool_result(&request.body);
            return if is_due { Turn::Call { tool: tool.clone(), arguments: arguments.clone() } } else { answer };
        }
        if wire::shell_tool(&request.body).is_none() {
            // Either aider, which takes edits from the text, or a side call such as one for a title.
            let edit = |path: &str, content: &str| {
                Turn::Text(format!(
                    "{}\n\n{path}\n```\n<<<<<<< SEARCH\n=======\n{content}>>>>>>> REPLACE\n```\n",
                    self.answer
                ))
            };
            return match &self.action {
                Action::Write { path, content } if request.mentions("SEARCH/REPLACE") => edit(path, content),
                // A file that does not parse makes aider ask again.
                Action::Loop(_) if request.mentions("SEARCH/REPLACE") => edit(&format!("broken{number}.py"), "def (\n"),
                _ => answer,
            };
        }
        match &self.action {
            Action::Loop(command) => Turn::Shell(command.clone().unwrap_or(format!("echo turn {number}"))),
            _ if format.holds_tool_result(&request.body) => answer,
            Action::Shell(command) => Turn::Shell(command.clone()),
            Action::Write { path, content } => Turn::Shell(format!("printf %s {} > {}", quoted(content), quoted(path))),
            Action::Nothing | Action::Call { .. } | Action::Fail(_) | Action::Reply(_) => answer,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    /// With its query.
    pub path: String,
    /// From whichever header held it. Empty when there was none.
    pub key: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Received {
    /// Whether the program offers a tool, named as for [`Script::call`].
    pub fn offers(&self, tool: &str) -> bool {
        wire::offered_tool(&self.body["tools"], tool).is_some()
    }

    /// Whether the text is anywhere in the body: in the prompt, say, or in a tool's result.
    pub fn mentions(&self, text: &str) -> bool {
        let escaped = Value::from(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }
}

/// Serves until it is dropped.
pub struct Model {
    /// The origin, such as `http://127.0.0.1:4000`. OpenAI's formats are under `/v1`.
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _stop: oneshot::Sender<()>,
}

impl Model {
    pub fn start(script: Script) -> Self {
        Self::choosing(move |_| script.clone())
    }

    /// Picks a script for each request, for runs with several agents.
    pub fn choosing(choose: impl Fn(&Received) -> Script + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let (log, choose) = (received.clone(), Arc::new(choose));
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let key = ["x-api-key", "x-goog-api-key", "authorization"].iter().find_map(|name| headers.get(*name));
            let key = key.map_or("", |key| key.to_str().unwrap()).trim_start_matches("Bearer ").to_owned();
            let request = Received {
                path: uri.to_string(),
                key,
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            let mut log = log.lock().unwrap();
            log.push(request.clone());
            respond(&request, &choose(&request), log.len())
        };
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let app = axum::Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
                let serving = axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app);
                tokio::select! { _ = serving.into_future() => {}, _ = stopped => {} }
            });
        });
        Self { url, received, _stop: stop }
    }

    /// Every request so far, oldest first, those to unknown paths included.
    pub fn requests(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The distinct keys of those requests.
    pub fn keys(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.key).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether any request mentioned this text.
    pub fn heard(&self, text: &str) -> bool {
        self.requests().iter().any(|request| request.mentions(text))
    }
}

fn respond(request: &Received, script: &Script, number: usize) -> Response {
    if let Action::Reply(status) = script.action {
        let kind = if script.answer.starts_with("data:") { "text/event-stream" } else { "application/json" };
        return (StatusCode::from_u16(status).unwrap(), [("content-type", kind)], script.answer.clone())
            .into_response();
    }
    let Some(format) = Format::of(&request.path) else { return StatusCode::NOT_FOUND.into_response() };
    if let Action::Fail(status) = script.action {
        let error = json!({"type": "scripted_error", "code": status, "message": format!("scripted failure {status}")});
        let body = axum::Json(json!({"type": "error", "error": error}));
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    format.respond(request, &script.turn(request, format, number), number)
}
