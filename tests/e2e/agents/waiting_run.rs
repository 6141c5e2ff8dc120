//! A run whose agent is a script that hands the proxy's address and its token to the test, which makes its requests.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, Run, wait_for};

pub const KEY: &str = "dummy-provider-key-0123456789";
pub const CHAT: &str = "/v1/chat/completions";

/// A run whose agents wait, while the test makes requests in their name.
pub struct WaitingRun {
    pub project: Project,
    pub paraph: Option<Child>,
    pub evidence: std::path::PathBuf,
}

/// The address and the token that the proxy gave to one agent's call.
pub struct Caller {
    pub address: String,
    pub token: String,
}

impl WaitingRun {
    /// Starts a run of these agent nodes, which wait until it is finished.
    pub fn start(api: &str, base_url: &str, policy: &str, nodes: &[&str]) -> Self {
        Self::start_with_key(KEY, api, base_url, policy, nodes)
    }

    pub fn start_with_key(key_value: &str, api: &str, base_url: &str, policy: &str, nodes: &[&str]) -> Self {
        let mut project = Project::new();
        let (key, url) = match api {
            "anthropic" => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
            "openai" => ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
            _ => ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        };
        project.set_env(key, key_value);
        let is_origin = base_url.matches('/').count() == 2;
        project.set_env(url, if api == "openai" && is_origin { format!("{base_url}/v1") } else { base_url.to_owned() });
        let meeting = project.root.join("meeting");
        fs::create_dir(&meeting).unwrap();
        let script = format!(
            "cd {}; echo ${url} ${key} > $PARAPH_NODE; until [ -e done -o -e $PARAPH_NODE-done ]; do sleep 0.05; done; echo Asked.",
            meeting.display()
        );
        let cli = json!({"command": script, "api": api, "secrets": [key]});
        project.policy(&format!("{policy}\nsandbox: {{write: [../meeting]}}\nclis: {{mine: {cli}}}"), &[]);
        let nodes: Vec<String> = nodes
            .iter()
            .map(|id| format!("id: {id}, agent: analyst, prompt: Ask., cli: mine, timeout_seconds: 60"))
            .collect();
        let (mut command, evidence) = project.run_command(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[]);
        let paraph = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { project, paraph: Some(paraph), evidence }
    }

    /// Starts a run that resumes this one, which has ended.
    pub fn resume(&mut self) {
        let meeting = self.project.root.join("meeting");
        fs::remove_dir_all(&meeting).unwrap();
        fs::create_dir(&meeting).unwrap();
        let (mut command, evidence) = self.project.run_command(&[], &["--resume", self.evidence.to_str().unwrap()]);
        self.paraph = Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        self.evidence = evidence;
    }

    pub fn caller(&self, node: &str) -> Caller {
        let read = || fs::read_to_string(self.project.root.join("meeting").join(node)).unwrap_or_default();
        assert!(wait_for(|| read().ends_with('\n')));
        let line = read();
        let (url, token) = line.trim().split_once(' ').unwrap();
        Caller { address: url.split('/').nth(2).unwrap().to_owned(), token: token.to_owned() }
    }

    pub fn finish(&mut self) -> Run {
        self.project.write("../meeting/done", "");
        self.wait()
    }

    pub fn wait(&mut self) -> Run {
        let output = self.paraph.take().unwrap().wait_with_output().unwrap();
        self.project.verify(&self.evidence, &["--allow-failed"]).exits(0);
        let stderr = String::from_utf8(output.stderr).unwrap();
        Run { summary: serde_json::from_slice(&output.stdout).unwrap(), stderr, evidence: self.evidence.clone() }
    }
}

impl Caller {
    pub fn send(&self, path: &str, body: &Value) -> TcpStream {
        let (mut stream, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let head =
            format!("POST {path} HTTP/1.0\r\nauthorization: Bearer {}\r\ncontent-length: {}", self.token, body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    /// Returns the status and the whole response.
    pub fn post(&self, path: &str, body: &Value) -> (u16, String) {
        let mut response = String::new();
        self.send(path, body).read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    pub fn chat(&self, model: &str) -> u16 {
        self.post(CHAT, &json!({"model": model})).0
    }
}

/// A provider whose one response the test writes by hand. The closure gives its connection once a request is there.
pub fn manual_provider() -> (String, impl FnOnce(&str) -> TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (format!("http://{}", listener.local_addr().unwrap()), move |start: &str| {
        let mut stream = listener.accept().unwrap().0;
        read_past(&mut stream, "}");
        stream.write_all(start.as_bytes()).unwrap();
        stream
    })
}

pub fn read_past(stream: &mut TcpStream, text: &str) {
    let mut seen = Vec::new();
    while !seen.ends_with(text.as_bytes()) {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
}
