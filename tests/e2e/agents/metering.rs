//! What the proxy charges for the responses that providers and gateways really give.

use std::io::{Read, Write};

use serde_json::{Value, json};

use super::waiting_run::{CHAT, KEY, WaitingRun, manual_provider};
use crate::support::model::{Model, Script};
use crate::support::{Run, assert_contains};

const MESSAGES: &str = "/v1/messages";
const RESPONSES: &str = "/v1/responses";
const GEMINI: &str = "/v1beta/models/own:streamGenerateContent?alt=sse";
/// One token costs a dollar going in, ten coming out, and nothing from the cache.
const PRICES: &str = "limits: {budget_usd: 100000}\n\
    prices: {own: {input: 1000000, output: 10000000, cache_read: 0, cache_write: 0}}";

fn api_of(path: &str) -> &'static str {
    match path {
        MESSAGES => "anthropic",
        GEMINI => "gemini",
        _ => "openai",
    }
}

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Makes one request for a model, and gives the run with the usage in its log.
fn ask(path: &str, model: &str, response: impl ToString) -> (Run, Value) {
    let provider = Model::start(Script::reply(200, response));
    let mut waiting = WaitingRun::start(api_of(path), &provider.url, PRICES, &["ask"]);
    assert_eq!(waiting.caller("ask").post(path, &json!({"model": model})).0, 200);
    let run = waiting.finish();
    let usage = run.events("agent_called")[0]["usage"].clone();
    (run, usage)
}

fn totals(run: &Run) -> Value {
    json!([run.summary["tokens"], run.summary["cost_usd"]])
}

#[test]
fn compaction_and_advice_are_counted_streamed_or_not() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 7},
        {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 100_000, "output_tokens": 0},
        {"type": "message", "input_tokens": 10, "output_tokens": 2},
    ]);
    let whole = json!({"usage": {"input_tokens": 10, "output_tokens": 2, "iterations": iterations}});
    let streamed = stream(&[
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}),
        json!({"type": "content_block_delta", "delta": {"text": "Hello."}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"},
            "usage": {"input_tokens": null, "output_tokens": 2, "iterations": iterations}}),
        json!({"type": "message_stop"}),
    ]);
    for response in [whole.to_string(), streamed] {
        assert_eq!(totals(&ask(MESSAGES, "own", response).0), json!([100_139, 330.5]));
    }
}

#[test]
fn a_stream_is_charged_by_its_last_totals() {
    let chat = stream(&[
        json!({"choices": [{"delta": {"content": "Hel"}}], "usage": {"prompt_tokens": 100, "completion_tokens": 1}}),
        json!({"choices": [{"delta": {"content": "lo."}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 100,
            "completion_tokens": 2, "total_tokens": 105, "prompt_tokens_details": {"cached_tokens": 90}}}),
        json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}),
    ]);
    let gemini = stream(&[
        json!({"candidates": [{"content": {"parts": [{"text": "Hel"}]}}], "usageMetadata": {"promptTokenCount": 100}}),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 100,
            "cachedContentTokenCount": 90, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}}),
    ]);
    for (path, response) in [(CHAT, chat), (GEMINI, gemini)] {
        assert_eq!(totals(&ask(path, "own", response).0), json!([105, 60.0]), "{path}");
    }
}

#[test]
fn a_request_that_is_refused_inside_a_success_costs_nothing() {
    let limited = json!({"error": {"code": "rate_limit_exceeded", "message": "Slow down."}, "usage": null});
    let created = json!({"type": "response.created", "response": {"error": null, "usage": null}});
    let refusals = [
        (RESPONSES, stream(&[created, json!({"type": "response.failed", "response": limited})])),
        (MESSAGES, stream(&[json!({"type": "error", "error": {"type": "overloaded_error"}})])),
        (GEMINI, stream(&[json!({"error": {"code": 429, "message": "You exceeded your current quota."}})])),
        (CHAT, json!({"error": {"code": 502, "message": "The provider is down."}}).to_string()),
    ];
    for (path, response) in refusals {
        let (run, usage) = ask(path, "own", response);

        run.assert_fates(&[("ask", "succeeded")]);
        assert_eq!(totals(&run), json!([0, 0.0]), "{path}");
        assert_eq!(usage.get("estimated_tokens"), None);
    }
}

#[test]
fn text_whose_tokens_are_not_stated_is_charged_by_its_size() {
    let text = "word".repeat(100);
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 4, "output_tokens": 1}}});
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error"}, "usage": null}});
    let zeros = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
    // The request has 15 bytes, which are taken for 4 tokens where the response states no input.
    let cases = [
        (MESSAGES, stream(&[start, json!({"type": "content_block_delta", "delta": {"text": text}})]), 100, 1000),
        (RESPONSES, stream(&[json!({"type": "response.output_text.delta", "delta": text}), failed]), 104, 1004),
        (CHAT, json!({"choices": [{"message": {"content": text}}], "usage": zeros}).to_string(), 104, 1004),
    ];
    for (path, response, tokens, usd) in cases {
        let (run, usage) = ask(path, "own", response);

        assert_eq!((&usage["estimated_tokens"], &usage["stand_in_usd"]), (&json!(tokens), &json!(usd)), "{path}");
        assert_eq!(run.summary["cost_usd"], Value::Null);
    }
}

#[test]
fn what_a_broken_connection_had_stated_is_counted_and_the_rest_is_unknown() {
    let (url, answer) = manual_provider();
    let mut waiting = WaitingRun::start("anthropic", &url, PRICES, &["ask"]);

    let mut request = waiting.caller("ask").send(MESSAGES, &json!({"model": "own"}));
    let mut provider = answer("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 9999\r\n\r\n");
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 40}}});
    provider.write_all(stream(&[start]).as_bytes()).unwrap();
    drop(provider);
    let _ = request.read_to_end(&mut Vec::new());

    assert_eq!(totals(&waiting.finish()), json!([40, null]));
}

#[test]
fn a_name_with_no_price_takes_the_cost_or_the_model_that_the_response_states() {
    let response = |cost: Value| json!({"model": "own", "usage": {"prompt_tokens": 3, "cost": cost}});

    assert_eq!(totals(&ask(CHAT, "team-deployment", response(json!(null))).0), json!([3, 3.0]));
    assert_eq!(totals(&ask(CHAT, "openrouter/auto", response(json!(0.25))).0), json!([3, 0.25]));
}

#[test]
fn a_stated_cost_counts_if_it_is_higher_and_a_stated_usage_also_in_an_error() {
    let response = |cost: f64| json!({"usage": {"prompt_tokens": 3, "cost": cost}});
    assert_eq!(totals(&ask(CHAT, "own", response(1.0)).0), json!([3, 3.0]));
    assert_eq!(totals(&ask(CHAT, "own:online", response(5.0)).0), json!([3, 5.0]));

    let provider =
        Model::start(Script::reply(500, json!({"error": {"message": "Oops."}, "usage": {"prompt_tokens": 3}})));
    let mut waiting = WaitingRun::start("openai", &provider.url, PRICES, &["ask"]);
    assert_eq!(waiting.caller("ask").post(CHAT, &json!({"model": "own"})).0, 500);
    assert_eq!(totals(&waiting.finish()), json!([3, 3.0]));
}

#[test]
fn an_empty_account_or_a_forbidden_key_is_not_tried_again() {
    let error = |error: Value| json!({"error": error}).to_string();
    let quota = json!({"code": "insufficient_quota", "message": "You exceeded your current quota."});
    let cases = [
        (MESSAGES, 400, error(json!({"message": "Your credit balance is too low to go on."})), "budget"),
        (CHAT, 429, error(quota.clone()), "budget"),
        (RESPONSES, 200, stream(&[json!({"type": "response.failed", "response": {"error": quota}})]), "budget"),
        (CHAT, 402, error(json!({"message": "Buy more."})), "budget"),
        (GEMINI, 403, json!([{"error": {"message": "This key was reported as leaked."}}]).to_string(), "auth"),
    ];
    for (path, status, response, reason) in cases {
        let provider = Model::start(Script::reply(status, response));
        let mut waiting = WaitingRun::start(api_of(path), &provider.url, "", &["ask"]);

        waiting.caller("ask").post(path, &json!({"model": "gpt-4o"}));

        let run = waiting.wait();
        run.assert_fates(&[("ask", reason)]);
        assert_eq!((&run.node("ask")["attempts"], &run.summary["cost_usd"]), (&json!(1), &json!(0.0)));
        assert_contains(&run.stderr, if reason == "auth" { "reported as leaked" } else { "add credit" });
    }
}

#[test]
fn a_rate_limit_is_left_to_the_program() {
    let error = json!({"error": {"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota."}});
    let provider = Model::start(Script::reply(429, error));
    let mut waiting = WaitingRun::start("gemini", &provider.url, "", &["ask"]);
    let caller = waiting.caller("ask");

    assert_eq!([(); 2].map(|()| caller.post(GEMINI, &json!({})).0), [429, 429]);

    waiting.finish().assert_fates(&[("ask", "succeeded")]);
}

#[test]
fn stand_in_charges_and_estimates_bind_any_model_with_a_key_across_resumes() {
    // Each request is charged $0.0127 in the first case, and 5 tokens in the second.
    let cases = [(Script::say("Hello."), "budget_usd: 0.03"), (Script::reply(200, "{}"), "max_tokens: 12")];
    for (script, limit) in cases {
        let provider = Model::choosing(move |request| match request.body["model"].as_str() {
            Some("stop") => Script::fail(401),
            _ => script.clone(),
        });
        let mut waiting = WaitingRun::start("openai", &provider.url, &format!("limits: {{{limit}}}"), &["ask"]);
        for _ in 0..2 {
            let caller = waiting.caller("ask");
            assert_eq!([caller.chat("unlisted"), caller.chat("stop")], [200, 401]);
            waiting.wait().assert_fates(&[("ask", "auth")]);
            waiting.resume();
        }

        let caller = waiting.caller("ask");
        assert_eq!([caller.chat("unlisted"), caller.chat("unlisted")], [200, 402], "{limit}");
        let run = waiting.wait();
        run.assert_fates(&[("ask", "budget")]);
        assert_contains(&run.stderr, "what was left for it");
    }
}

#[test]
fn a_base_url_keeps_its_query_and_azure_gets_its_header() {
    let provider = Model::start(Script::say("Hello."));
    let base_url = format!("{}/openai/deployments/team/?api-version=2025-04-01-preview", provider.url);
    let mut waiting = WaitingRun::start("openai", &base_url, "", &["ask"]);

    let path = format!("{CHAT}?api-version=1&beta=true");
    assert_eq!(waiting.caller("ask").post(&path, &json!({"model": "gpt-4o"})).0, 200);

    waiting.finish();
    let request = &provider.requests()[0];
    assert_eq!(request.path, "/openai/deployments/team/chat/completions?api-version=2025-04-01-preview&beta=true");
    assert_eq!(request.headers["api-key"], KEY);
}
