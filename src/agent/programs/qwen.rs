//! The adapter for Qwen Code.

use serde_json::json;

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, DenyList, Launch, RepositoryFiles};
use crate::agent::mcp::{self, GrantedServer};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::turns;
use crate::event::Turn;

pub const ADAPTER: Adapter = Adapter {
    name: "qwen",
    install: "npm install --global @qwen-code/qwen-code",
    routes: &[Route::OPENAI],
    login_variables: &[],
    login_file: Some(".qwen/oauth_creds.json"),
    fixed_env: &[],
    files: RepositoryFiles {
        instructions: &["QWEN.md", "AGENTS.md", "CLAUDE.md"],
        set_aside: &[".qwen/settings.json", ".qwen/.env"],
        switched_off: &[".qwen/agents/", ".qwen/skills/"],
        deny_lists: &[DenyList::QWEN, DenyList::QWEN_ASK, DenyList::OLDER_QWEN],
        is_told_deny_lists: true,
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::AnyTool,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

/// Qwen Code has Anthropic's names for its counts, but its input count includes the cached tokens.
const TOKENS: TokenFields = TokenFields { input_includes_cache: true, ..TokenFields::ANTHROPIC };

const SERVERS_FILE: &str = ".qwen/paraph-mcp.json";
const SETTINGS: &str = r#"{"general": {"enableAutoUpdate": false}, "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false}}"#;

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["--output-format", "stream-json", "--approval-mode", "yolo", "--safe-mode"]);
    launch.add_optional("--model", call.model);
    match call.connection {
        Connection::Proxy { .. } => launch.add(&["--auth-type", "openai"]),
        Connection::Login => launch.add(&["--auth-type", "qwen-oauth"]),
        Connection::Unaided => {}
    }
    launch.add_each("--exclude-tools", call.denied);
    if !call.servers.is_empty() {
        let servers = mcp::by_name(call.servers, GrantedServer::in_geminis_form);
        launch.write_in_home(SERVERS_FILE, json!({"mcpServers": servers}).to_string());
        launch.add_path("--mcp-config", &call.home.join(SERVERS_FILE));
    }
    launch.write_in_home(".qwen/settings.json", SETTINGS);
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    let has_failed = result["is_error"] == true;
    ProgramReport {
        version: None,
        answer: text_of(&result["result"]),
        model: transcript.last("assistant")["message"]["model"].as_str().map(str::to_owned),
        tokens: TOKENS.read(&result["usage"]),
        cost_usd: None,
        error: has_failed.then(|| ProgramError::from_message(&text_of(&result["error"]["message"]))),
    }
}

fn turns(line: &str) -> Vec<Turn> {
    turns::in_content_blocks(&event_in(line))
}
