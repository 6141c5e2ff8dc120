//! Gives an agent the MCP servers of its role. The agent's program starts them, so they run in its sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::files;
use super::json_rpc::{self, RpcMessage};
use crate::base::{describe, shell_word};
use crate::event::{Exit, Failure, McpGrant, Reason, Recorder};
use crate::plan::McpServer;
use crate::process::{ChildRun, ChildSettings, Launcher, Listener, variable};
use crate::workspace::Stop;

/// A server has this long to answer when it is tried, which is enough for `npx` or `uvx` to download it.
pub const TIME_TO_START: Duration = Duration::from_secs(120);
const PROTOCOL_VERSION: &str = "2025-06-18";
/// The directory, in the child's temporary one, of the files that describe the servers.
const DIRECTORY: &str = "mcp";
/// No more than this many bytes are read of what a server at a URL answers.
const LONGEST_ANSWER: usize = 1 << 20;

/// A server as an agent program is told of it.
pub struct GrantedServer {
    pub name: String,
    pub address: ServerAddress,
}

pub enum ServerAddress {
    /// This file starts the server with all its variables, so that no program has to pass them on.
    Script(PathBuf),
    Url {
        url: String,
        /// The value of the header `Authorization`.
        authorization: Option<String>,
    },
}

/// The servers of one call. Their files, which hold secrets, are removed when this is dropped.
pub struct GrantedServers {
    pub servers: Vec<GrantedServer>,
    temp: PathBuf,
}

impl GrantedServers {
    pub fn write<'a>(
        servers: impl Iterator<Item = (&'a String, &'a McpServer)>,
        launcher: &Launcher,
        settings: &ChildSettings,
    ) -> Result<Self> {
        let mut granted = Self { servers: Vec::new(), temp: settings.temp.clone() };
        for (name, server) in servers {
            let address = match &server.url {
                Some(url) => {
                    let token = server.secrets.first().and_then(|name| variable(name));
                    let authorization = token.map(|token| format!("Bearer {}", token.trim()));
                    ServerAddress::Url { url: url.clone(), authorization }
                }
                None => ServerAddress::Script(write_script(name, server, launcher, settings)?),
            };
            granted.servers.push(GrantedServer { name: name.clone(), address });
        }
        if let Some(file) = granted.config_file() {
            let config = json!({"mcpServers": by_name(&granted.servers, GrantedServer::in_usual_form)});
            files::write(&granted.temp, file.strip_prefix(&granted.temp)?, config.to_string().as_bytes())?;
        }
        Ok(granted)
    }

    /// Gives the file that lists the servers in the form of `.mcp.json`, if there is any server.
    pub fn config_file(&self) -> Option<PathBuf> {
        (!self.servers.is_empty()).then(|| self.temp.join(DIRECTORY).join("servers.json"))
    }
}

impl Drop for GrantedServers {
    fn drop(&mut self) {
        if !self.servers.is_empty() {
            let _ = files::remove(&self.temp, Path::new(DIRECTORY));
        }
    }
}

fn write_script(name: &str, server: &McpServer, launcher: &Launcher, settings: &ChildSettings) -> Result<PathBuf> {
    let env = launcher.sandbox.environment(&settings.clone().granted(&server.secrets));
    let mut script = "#!/bin/sh\n".to_owned();
    // A shell cannot set a variable whose name starts with a digit or holds other signs.
    let is_name = |name: &str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !name.starts_with(|c: char| c.is_ascii_digit())
    };
    for (name, value) in env.iter().filter(|(name, _)| is_name(name)) {
        script += &format!("export {name}={}\n", shell_word(value));
    }
    script += &format!("cd \"$PWD\" || exit\n{}\n", server.command.as_deref().unwrap_or_default());
    let path = Path::new(DIRECTORY).join(format!("{name}.sh"));
    files::write(&settings.temp, &path, script.as_bytes())?;
    files::make_executable(&settings.temp.join(&path))?;
    Ok(settings.temp.join(path))
}

/// Makes an object with a member for each server.
pub fn by_name(servers: &[GrantedServer], describe: impl Fn(&GrantedServer) -> Value) -> Value {
    Value::Object(servers.iter().map(|server| (server.name.clone(), describe(server))).collect())
}

/// Splits a tool's name of the form `mcp__SERVER__TOOL`.
pub fn server_and_tool(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

impl GrantedServer {
    /// Describes the server as `.mcp.json` does.
    pub fn in_usual_form(&self) -> Value {
        match &self.address {
            ServerAddress::Script(script) => json!({"type": "stdio", "command": script.to_string_lossy(), "args": []}),
            ServerAddress::Url { url, .. } => json!({"type": "http", "url": url, "headers": self.headers()}),
        }
    }

    /// Describes the server as Gemini CLI and Qwen Code do.
    pub fn in_geminis_form(&self) -> Value {
        match &self.address {
            ServerAddress::Script(script) => json!({"command": script.to_string_lossy()}),
            ServerAddress::Url { url, .. } => json!({"httpUrl": url, "headers": self.headers()}),
        }
    }

    pub fn headers(&self) -> Value {
        match &self.address {
            ServerAddress::Url { authorization: Some(value), .. } => json!({"Authorization": value}),
            _ => json!({}),
        }
    }

    /// Lists this server's tools among the denied ones.
    pub fn denied_tools<'a>(&self, denied: &'a [String]) -> Vec<&'a str> {
        let tools = denied.iter().filter_map(|name| server_and_tool(name));
        tools.filter(|(server, _)| *server == self.name).map(|(_, tool)| tool).collect()
    }

    /// Starts or calls the server and has it introduce itself. Programs go on without a server that fails, and the
    /// model would be paid to work without its tools.
    pub fn try_out(
        &self,
        launcher: &Launcher,
        settings: &ChildSettings,
        timeout: Duration,
        recorder: &dyn Recorder,
    ) -> Result<McpGrant, Stop> {
        let timeout = timeout.min(TIME_TO_START);
        let params =
            json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": json_rpc::client_info()});
        let request = json_rpc::request("initialize", params);
        let failure = |why: &str| {
            let message = format!("the MCP server `{}` does not start: {why}", self.name);
            Failure::new(Reason::CouldNotRun, message)
                .with_hint(Some(format!("check `mcp.{}` in the policy", self.name)))
        };
        let mut greeting = Greeting::default();
        match &self.address {
            ServerAddress::Script(script) => {
                let argv = vec![script.to_string_lossy().into_owned()];
                let ran = launcher.run(
                    ChildRun { argv, stdin: request, settings, timeout },
                    Some(&mut greeting),
                    recorder,
                )?;
                if greeting.answer.is_none() {
                    let ending =
                        if ran.exit == Exit::TimedOut { "gave no answer".to_owned() } else { ran.exit.to_string() };
                    let failure = failure(&format!("it {ending}")).with_detail(ran.output_tail());
                    return Err(Failure { hint: ran.hint.or(failure.hint.clone()), ..failure }.into());
                }
            }
            ServerAddress::Url { url, authorization } => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let posted = runtime.block_on(post(url, authorization.as_deref(), request, timeout, &mut greeting));
                posted.map_err(|error| failure(&describe(&error)))?;
            }
        }
        let answer = greeting.answer.unwrap_or(Err("its answer is not MCP".to_owned())).map_err(|why| failure(&why))?;
        let stated = |member: &str| answer["serverInfo"][member].as_str().map(super::report::one_line);
        Ok(McpGrant { name: self.name.clone(), title: stated("name"), version: stated("version") })
    }
}

/// Waits for a server's answer to `initialize`.
#[derive(Default)]
struct Greeting {
    answer: Option<Result<Value, String>>,
}

impl Listener for Greeting {
    fn hear(&mut self, line: &[u8]) -> Vec<u8> {
        if let Some(RpcMessage::Response { outcome, .. }) = RpcMessage::parse(line) {
            self.answer = Some(outcome.map_err(|error| error.message));
        }
        Vec::new()
    }

    fn may_answer(&self) -> bool {
        self.answer.is_none()
    }

    fn wants_to_stop(&mut self) -> bool {
        self.answer.is_some()
    }
}

/// Sends a request to a server at a URL. Its answer is one JSON document, or a stream of events that may stay open.
async fn post(
    url: &str,
    authorization: Option<&str>,
    body: Vec<u8>,
    timeout: Duration,
    greeting: &mut Greeting,
) -> Result<()> {
    let client = reqwest::Client::builder().timeout(timeout).build()?;
    let mut request = client.post(url).body(body).header("content-type", "application/json");
    request = request.header("accept", "application/json, text/event-stream");
    if let Some(value) = authorization {
        request = request.header("authorization", value);
    }
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let mut answer = Vec::new();
    while greeting.answer.is_none() && answer.len() < LONGEST_ANSWER {
        let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? else { break };
        answer.extend_from_slice(&chunk);
        let events = answer.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        for message in events.chain([answer.as_slice()]) {
            greeting.hear(message);
        }
    }
    Ok(())
}
