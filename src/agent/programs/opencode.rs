//! The adapter for opencode, whose models are named `provider/model`.

use serde_json::json;

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, Launch, RepositoryFiles};
use crate::agent::mcp::{self, GrantedServer, ServerAddress};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::turns;
use crate::event::Turn;

pub const ADAPTER: Adapter = Adapter {
    name: "opencode",
    install: "npm install --global opencode-ai",
    routes: &[
        Route {
            model_prefixes: &["anthropic/"],
            default_model: Some("anthropic/claude-sonnet-5-5"),
            ..Route::ANTHROPIC
        },
        Route { model_prefixes: &["openai/"], default_model: Some("openai/gpt-5.5"), ..Route::OPENAI },
        Route {
            key_variables: &["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"],
            model_prefixes: &["google/"],
            default_model: Some("google/gemini-3.1-pro-preview"),
            ..Route::GEMINI
        },
    ],
    login_variables: &[],
    login_file: Some(".local/share/opencode/auth.json"),
    fixed_env: &[
        ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ],
    files: RepositoryFiles {
        instructions: &["AGENTS.md", "CLAUDE.md"],
        reads_guidance: true,
        // opencode's switches stop MCP servers, but a project's plugins would still load.
        set_aside: &[".opencode/", "opencode.json", "opencode.jsonc"],
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::AnyTool,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

const TOKENS: TokenFields = TokenFields {
    input: &["input"],
    output: &["output", "reasoning"],
    cache_read: &["cache/read"],
    cache_write: &["cache/write"],
    input_includes_cache: false,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    // Without a title, opencode pays a second model to make one up.
    launch.add(&["run", "--format", "json", "--pure", "--title", "paraph"]);
    launch.add_optional("--model", call.model);
    launch.add_optional("--variant", call.effort);
    // The last rule that matches counts, and `*` is sorted first.
    let mut permission = json!({"*": "allow"});
    for name in call.denied {
        let own_name = mcp::server_and_tool(name).map_or(name.clone(), |(server, tool)| format!("{server}_{tool}"));
        permission[own_name] = "deny".into();
    }
    let describe = |server: &GrantedServer| match &server.address {
        ServerAddress::Script(script) => json!({"type": "local", "command": [script.to_string_lossy()]}),
        ServerAddress::Url { url, .. } => json!({"type": "remote", "url": url, "headers": server.headers()}),
    };
    let servers = mcp::by_name(call.servers, describe);
    let settings = json!({"share": "disabled", "snapshot": false, "permission": permission, "mcp": servers});
    launch.write_in_home(".config/opencode/opencode.json", settings.to_string());
    if let Connection::Proxy { origin } = call.connection {
        let provider = |path: &str| format!(r#"{{"options": {{"baseURL": "{origin}{path}"}}}}"#);
        let providers = format!(
            r#"{{"provider": {{"anthropic": {v1},
                "openai": {v1},
                "google": {v1beta}}}}}"#,
            v1 = provider("/v1"),
            v1beta = provider("/v1beta"),
        );
        launch.set("OPENCODE_CONFIG_CONTENT", providers);
        launch.set("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1");
        // opencode fetches a package as it starts. The proxy's 404 ends that at once.
        launch.write_in_home(".config/opencode/.npmrc", format!("registry={origin}/npm/\n"));
    }
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let steps = || transcript.all("step_finish").map(|event| &event["part"]);
    let cost: f64 = steps().filter_map(|step| step["cost"].as_f64()).sum();
    ProgramReport {
        version: None,
        answer: text_of(&transcript.last("text")["part"]["text"]),
        model: None,
        tokens: TOKENS.read_all(steps().map(|step| &step["tokens"])),
        // opencode reports 0 for a model whose price it does not know.
        cost_usd: (cost > 0.0).then_some(cost),
        error: last_error(transcript),
    }
}

fn last_error(transcript: &Transcript) -> Option<ProgramError> {
    let error = &transcript.last("error")["error"];
    if error.is_null() {
        return None;
    }
    let mut message = text_of(error["data"].get("message").unwrap_or(&error["name"]));
    if let Some(status) = error["data"]["statusCode"].as_u64() {
        message = format!("{status} {message}");
    }
    Some(ProgramError::from_message(&message))
}

/// opencode prints a call of a tool only when that has ended, together with its result.
fn turns(line: &str) -> Vec<Turn> {
    let event = event_in(line);
    let (part, state) = (&event["part"], &event["part"]["state"]);
    match event["type"].as_str().unwrap_or_default() {
        "text" => turns::message(&part["text"]).into_iter().collect(),
        "tool_use" => {
            let failed = state["status"] == "error";
            let result = turns::tool_result(&state[if failed { "error" } else { "output" }], failed);
            vec![turns::tool_call(&text_of(&part["tool"]), &state["input"]), result]
        }
        _ => Vec::new(),
    }
}
