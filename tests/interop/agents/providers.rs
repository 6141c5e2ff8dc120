//! The recipes of docs/providers.md, with the real programs, against the scripted model server.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::model::{CACHED_TOKENS, INPUT_TOKENS, Model, OUTPUT_TOKENS, Received, Script};
use crate::support::{Project, Run, assert_contains};
use crate::use_tools;

const KEY: &str = "dummy-provider-key-0123456789";
/// What one scripted response of Claude Sonnet 4.6 costs, in millionths of a dollar.
const SONNET_PRICE: u64 = 3810;

/// One recipe, with every address in it turned to the scripted server.
struct Recipe {
    project: Project,
    model: Model,
    policy: Value,
}

impl Recipe {
    /// Takes the recipe at this position under a heading of the page.
    fn from_page(heading: &str, position: usize) -> Self {
        let model = Model::choosing(|request| match request.path.as_str() {
            "/token" => Script::reply(200, json!({"access_token": KEY, "token_type": "Bearer", "expires_in": 3600})),
            _ => Script::write("greet.txt", "hi\n"),
        });
        let (_, section) = include_str!("../../../docs/providers.md").split_once(&format!("## {heading}\n")).unwrap();
        let (text, _) = section.split("```yaml\n").nth(1 + position).unwrap().split_once("```").unwrap();
        let text = Regex::new("https?://[^/]+").unwrap().replace_all(text, &model.url);
        let mut project = Project::new();
        use_tools(&mut project, &["agents/node_modules/.bin", "conda/bin", "aider/bin"]);
        Self { project, policy: serde_yaml::from_str(&text).unwrap(), model }
    }

    fn with_key(mut self, variable: &str) -> Self {
        self.project.set_env(variable, KEY);
        self
    }

    /// Sends every request of an AWS client to the scripted server.
    fn on_scripted_aws(mut self) -> Self {
        for name in ["ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL"] {
            self.policy["env"][name] = json!(self.model.url);
        }
        self.policy["env"]["AWS_EC2_METADATA_DISABLED"] = json!("true");
        self
    }

    /// Writes the file of a federated identity, whose tokens and models come from the scripted server.
    fn on_scripted_google(mut self) -> Self {
        let subject = self.project.write("../home/vertex/subject", "dummy-subject-token");
        let identity = json!({"type": "external_account", "audience": "dummy-pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("{}/token", self.model.url), "credential_source": {"file": subject}});
        let file = self.project.write("../home/vertex/identity.json", identity.to_string());
        self.project.set_env("GOOGLE_APPLICATION_CREDENTIALS", file.display());
        self.policy["env"]["GOOGLE_VERTEX_BASE_URL"] = json!(self.model.url);
        self.policy["env"]["METADATA_SERVER_DETECTION"] = json!("none");
        self
    }

    /// Has the agent make its edit, and checks that all its requests, whose paths hold `path`, are counted.
    fn edits(mut self, path: &str, is_metered: bool, price: u64) -> (Run, Vec<Received>) {
        self.policy["gates"] = json!({"tests": {"command": "sh run-tests.sh"}});
        self.project.policy(&self.policy.to_string(), &[]);

        let node = "id: code, agent: backend, prompt: Add a greeting., max_attempts: 1, timeout_seconds: 150";
        let run = self.project.run(&[node], &[], 0);

        assert_eq!(self.project.landed(&run), ["greet.txt"]);
        let (requests, others): (Vec<_>, Vec<_>) =
            self.model.requests().into_iter().partition(|request| request.path.contains(path));
        let count = requests.len() as u64;
        let found = [&run.summary["agents"][0]["metered"], &run.summary["tokens"], &run.summary["cost_usd"]];
        let tokens = count * (INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS);
        let other_paths: Vec<_> = others.iter().map(|request| &request.path).collect();
        assert_eq!(json!(found), json!([is_metered, tokens, (count * price) as f64 / 1e6]), "{other_paths:?}");
        assert!(!run.holds(KEY) && !run.stderr.contains("has no credentials"), "{}", run.stderr);
        (run, requests)
    }
}

#[test]
fn claude_works_on_bedrock_with_an_api_key() {
    let recipe = Recipe::from_page("Bedrock", 0).with_key("AWS_BEARER_TOKEN_BEDROCK").on_scripted_aws();
    // Claude Code first tries which models the account has. Those requests are no streams, and get a 404 here.
    let path = "/model/us.anthropic.claude-sonnet-4-6/invoke-with-response-stream";

    let (run, requests) = recipe.edits(path, false, SONNET_PRICE);

    assert_eq!(requests[0].key, KEY);
    assert_contains(&run.stderr, "runs on Bedrock, unmetered");
}

#[test]
fn claude_stops_at_the_budget_on_bedrock_with_access_keys_and_a_model_that_nobody_knows() {
    let mut recipe = Recipe::from_page("Bedrock", 0);
    recipe.model = Model::start(Script::endless());
    let secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    // An API key beside them must not make the call look metered, which would leave it with no limit.
    let Recipe { project, model, mut policy } =
        secrets.into_iter().fold(recipe, Recipe::with_key).with_key("ANTHROPIC_API_KEY").on_scripted_aws();
    policy["clis"]["claude"] = json!({"secrets": secrets, "base_url": model.url});
    policy["limits"] = json!({"budget_usd": 0.02});
    project.policy(&policy.to_string(), &[]);
    let profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3";

    let run = project.run(&[&format!("@claude, model: '{profile}', timeout_seconds: 150")], &[], 1);

    run.assert_fates(&[("claude", "budget")]);
    let mut requests = model.requests();
    requests.retain(|request| request.path.ends_with("/invoke-with-response-stream"));
    assert!((1..=6).contains(&requests.len()), "{} requests", requests.len());
    assert_contains(&requests[0].key, "AWS4-HMAC-SHA256");
}

/// Claude Code takes a Google credential only to Google's own token service, so this tests everything but signing in.
#[test]
fn claude_works_on_vertex_with_no_credential() {
    let mut recipe = Recipe::from_page("Vertex", 0);
    recipe.policy["env"]["CLAUDE_CODE_SKIP_VERTEX_AUTH"] = json!(1);
    recipe.policy["env"]["METADATA_SERVER_DETECTION"] = json!("none");
    recipe.policy["env"]["ANTHROPIC_VERTEX_BASE_URL"] = json!(recipe.model.url);
    let path = "/projects/my-project/locations/global/publishers/anthropic/models/claude-sonnet-4-6:";

    assert_contains(&recipe.edits(path, false, SONNET_PRICE).0.stderr, "runs on Vertex, unmetered");
}

#[test]
fn gemini_works_on_vertex() {
    let recipe = Recipe::from_page("Vertex", 1).on_scripted_google();

    assert_eq!(recipe.edits("/publishers/google/models/gemini-3.1-pro-preview", false, 2640).1[0].key, KEY);
}

#[test]
fn codex_and_claude_are_metered_on_azure() {
    let codex = Recipe::from_page("Azure", 0).with_key("OPENAI_API_KEY");
    let (_, requests) = codex.edits("/openai/v1/responses?api-version=preview", true, 6600);
    assert_eq!(requests[0].headers["api-key"], KEY);

    let claude = Recipe::from_page("Azure", 1).with_key("ANTHROPIC_API_KEY");
    assert_eq!(claude.edits("/anthropic/v1/messages", true, SONNET_PRICE).1[0].headers["x-api-key"], KEY);
}

#[test]
fn claude_and_aider_are_metered_on_openrouter() {
    let claude = Recipe::from_page("OpenRouter", 0).with_key("ANTHROPIC_AUTH_TOKEN");
    let (_, requests) = claude.edits("/api/v1/messages", true, SONNET_PRICE);
    assert_eq!(requests[0].headers["authorization"], format!("Bearer {KEY}"));

    let aider = Recipe::from_page("OpenRouter", 1).with_key("OPENAI_API_KEY");
    let (_, requests) = aider.edits("/api/v1/chat/completions", true, SONNET_PRICE);
    assert_eq!(requests[0].body["model"], "anthropic/claude-sonnet-4.6:nitro");
}

#[test]
fn codex_is_metered_on_a_local_model_with_no_key() {
    assert_eq!(Recipe::from_page("A local model", 0).edits("/v1/responses", true, 0).1[0].key, "");
}

#[test]
fn each_default_model_is_one_that_its_program_accepts_and_that_has_a_price() {
    let defaults = [
        ("codex", "OPENAI_API_KEY", "/v1"),
        ("copilot", "COPILOT_PROVIDER_API_KEY", "/v1"),
        ("opencode", "ANTHROPIC_API_KEY", ""),
        ("opencode", "GEMINI_API_KEY", ""),
        ("aider", "OPENAI_API_KEY", "/v1"),
    ];
    for (cli, variable, path) in defaults {
        let Recipe { project, model, .. } = Recipe::from_page("A local model", 0).with_key(variable);
        project.policy(&format!("clis: {{{cli}: {{base_url: '{}{path}'}}}}", model.url), &[]);

        let run = project.run(&[&format!("@{cli}, produces: report, max_attempts: 1")], &[], 0);

        assert!(run.summary["cost_usd"].as_f64() > Some(0.0), "{cli}: {}", run.stderr);
        // OpenAI's current models refuse a temperature of 0, which aider sends to a model that it does not know.
        assert!(variable != "OPENAI_API_KEY" || model.requests()[0].body["temperature"].is_null());
    }
}
