//! The model proxy: what it forwards, what it refuses, and how it ends a call.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::waiting_run::{CHAT, Caller, KEY, WaitingRun, manual_provider, read_past};
use crate::support::model::{Model, Script};
use crate::support::{Project, assert_contains, wait_for};

#[test]
fn each_wire_format_is_forwarded_with_the_real_key_and_counted() {
    let formats = [
        ("anthropic", "/v1/messages", "/v1/messages?beta=true"),
        ("openai", "/v1/responses", "/v1/responses"),
        ("openai", CHAT, CHAT),
        ("gemini", "/v1beta/models/own:generateContent", "/v1beta/models/own:streamGenerateContent?alt=sse"),
    ];
    for (api, whole, streamed) in formats {
        let model = Model::start(Script::say("Hello there."));
        let mut waiting =
            WaitingRun::start(api, &model.url, "prices: {own: {input: 1, output: 10, cache_read: 0.5}}", &["ask"]);
        let caller = waiting.caller("ask");

        assert_contains(&caller.post(whole, &json!({"model": "own"})).1, "Hello there.");
        assert_contains(&caller.post(streamed, &json!({"model": "own", "stream": true})).1, "data: ");

        let run = waiting.finish();
        let call = &run.events("agent_called")[0];
        let counted =
            ["input_tokens", "cache_read_tokens", "output_tokens"].map(|name| call["usage"][name].as_u64().unwrap());
        assert_eq!((counted, &run.summary["cost_usd"]), ([2000, 400, 100], &json!(0.0032)), "{whole}");
        assert_eq!((&call["metered"], &call["model"]), (&json!(true), &json!("own")));
        assert_eq!(model.keys(), [KEY]);
        assert_ne!(caller.token, KEY);
    }
}

#[test]
fn only_model_calls_with_this_calls_token_go_through() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting = WaitingRun::start("openai", &model.url, "", &["one", "two"]);
    let (one, two) = (waiting.caller("one"), waiting.caller("two"));

    for path in ["/v1/files", "/v1/batches", "/v1/messages", "/v1/chat/completions/../../files"] {
        assert_eq!(one.post(path, &json!({})).0, 404, "{path}");
    }
    assert_eq!(Caller { address: one.address.clone(), token: two.token }.chat("gpt-4o"), 401);
    assert!(model.requests().is_empty());

    waiting.finish().assert_fates(&[("one", "succeeded")]);
}

#[test]
fn the_budget_stops_every_agent_in_mid_run() {
    for (limit, name) in [("budget_usd: 0.005", "gpt-4o"), ("max_tokens: 2500", "unlisted")] {
        let model = Model::start(Script::say("Hello."));
        let mut waiting =
            WaitingRun::start("openai", &model.url, &format!("limits: {{{limit}}}"), &["one", "two", "idle"]);
        let (one, two, _) = (waiting.caller("one"), waiting.caller("two"), waiting.caller("idle"));

        assert_eq!([one.chat(name), two.chat(name), one.chat(name)], [200, 200, 402]);

        let run = waiting.wait();
        run.assert_fates(&[("one", "budget"), ("two", "budget"), ("idle", "budget")]);
        assert_eq!(model.requests().len(), 2);
        assert_contains(&run.stderr, &format!("limits.{}", limit.split(':').next().unwrap()));
    }
}

#[test]
fn work_whose_last_answer_spends_the_budget_is_kept() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting = WaitingRun::start("openai", &model.url, "limits: {max_tokens: 1}", &["ask"]);

    assert_eq!(waiting.caller("ask").chat("gpt-4o"), 200);

    waiting.finish().assert_fates(&[("ask", "succeeded")]);
}

#[test]
fn an_unknown_price_stays_unknown() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting = WaitingRun::start("openai", &model.url, "", &["ask"]);
    let caller = waiting.caller("ask");

    assert_eq!([caller.chat("gpt-4o"), caller.chat("unlisted")], [200, 200]);

    let run = waiting.finish();
    assert_eq!(run.summary["cost_usd"], Value::Null);
    assert_contains(&run.stderr, "the price of `unlisted` is unknown");
}

#[test]
fn without_a_real_key_only_a_model_that_is_named_like_a_vendors_meets_the_budget() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting =
        WaitingRun::start_with_key("ollama", "openai", &model.url, "limits: {budget_usd: 0.01}", &["ask"]);
    let caller = waiting.caller("ask");

    assert_eq!(
        ["gpt-oss", "gpt-oss", "us.openai.gpt-99", "gpt-99"].map(|name| caller.chat(name)),
        [200, 200, 200, 402]
    );

    let run = waiting.wait();
    run.assert_fates(&[("ask", "budget")]);
    assert_eq!(run.summary["cost_usd"], Value::Null);
}

#[test]
fn a_refused_key_stops_the_agent_and_is_never_shown_to_it() {
    let (url, answer) = manual_provider();
    let mut waiting = WaitingRun::start("openai", &url, "", &["ask"]);

    let (mut request, mut response) = (waiting.caller("ask").send(CHAT, &json!({})), String::new());
    drop(answer(&format!("HTTP/1.0 401 Unauthorized\r\n\r\n{KEY} is wrong")));
    request.read_to_string(&mut response).unwrap();

    assert_contains(&response, "*** is wrong");
    let run = waiting.wait();
    run.assert_fates(&[("ask", "auth")]);
    assert_contains(&run.stderr, "check the value of OPENAI_API_KEY");
}

#[test]
fn a_stream_passes_as_it_comes_and_is_counted_after_the_agent_hangs_up() {
    let (url, answer) = manual_provider();
    let mut waiting = WaitingRun::start("openai", &url, "", &["ask"]);

    let mut request = waiting.caller("ask").send(CHAT, &json!({"model": "gpt-4o"}));
    let mut provider = answer("HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {\"us");
    read_past(&mut request, "data: {\"us");
    drop(request);
    provider.write_all(b"age\": {\"prompt_tokens\": 1000000}}\r\n\r\n").unwrap();
    drop(provider);

    assert_eq!(waiting.finish().summary["cost_usd"], 2.5);
}

#[test]
fn a_response_with_no_usage_is_of_unknown_cost_and_not_free() {
    let (url, answer) = manual_provider();
    let mut waiting = WaitingRun::start("openai", &url, "limits: {max_tokens: 100}", &["ask"]);

    let _request = waiting.caller("ask").send(CHAT, &json!({"model": "gpt-4o", "prompt": "word ".repeat(200)}));
    drop(answer("HTTP/1.0 200 OK\r\n\r\n{}"));

    let run = waiting.wait();
    run.assert_fates(&[("ask", "budget")]);
    assert_eq!(run.summary["cost_usd"], Value::Null);
}

#[test]
fn what_an_interrupted_run_spent_is_in_its_receipt() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting = WaitingRun::start("openai", &model.url, "", &["ask"]);
    assert_eq!(waiting.caller("ask").chat("gpt-4o"), 200);

    kill_process(Pid::from_child(waiting.paraph.as_ref().unwrap()), Signal::TERM).unwrap();

    let run = waiting.wait();
    assert_eq!((&run.summary["status"], &run.summary["cost_usd"]), (&json!("interrupted"), &json!(0.00325)));
}

#[test]
fn a_token_dies_with_its_call() {
    let model = Model::start(Script::say("Hello."));
    let mut waiting = WaitingRun::start("openai", &model.url, "", &["early", "late"]);
    let (early, late) = (waiting.caller("early"), waiting.caller("late"));
    assert_eq!(early.chat("gpt-4o"), 200);
    // The port closes with the call, so only a request that began before can still bring the token there.
    let body = json!({"model": "gpt-4o"}).to_string();
    let mut held = TcpStream::connect(&early.address).unwrap();
    held.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let headers = format!("host: proxy\r\nauthorization: Bearer {}\r\ncontent-length: {}", early.token, body.len());
    write!(held, "POST {CHAT} HTTP/1.1\r\n{headers}\r\nexpect: 100-continue\r\nconnection: close\r\n\r\n").unwrap();
    read_past(&mut held, "100 Continue\r\n\r\n");

    waiting.project.write("../meeting/early-done", "");
    let log = waiting.evidence.join("audit.jsonl");
    assert!(wait_for(|| fs::read_to_string(&log).unwrap().contains(r#""event":"agent_called""#)));

    let mut response = String::new();
    held.write_all(body.as_bytes()).unwrap();
    held.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 401 "), "{response}");
    assert_contains(&response, "this call has ended");
    assert!(wait_for(|| TcpStream::connect(&early.address).is_err()));
    assert_eq!(Caller { address: late.address.clone(), token: early.token }.chat("gpt-4o"), 401);
    assert_eq!(model.requests().len(), 1);
    assert_eq!(late.chat("gpt-4o"), 200);
    waiting.finish();
}

#[test]
fn a_provider_that_never_answers_fails_the_attempt() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut waiting = WaitingRun::start("openai", &url, "limits: {max_attempts: 1}", &["ask"]);
    let caller = waiting.caller("ask");

    for _ in 0..4 {
        let mut request = caller.send(CHAT, &json!({}));
        drop(listener.accept());
        read_past(&mut request, " 502 ");
    }

    assert_contains(&waiting.wait().stderr, &format!("cannot reach the model provider at {url}"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let project = Project::new();
    let cases = [
        ("prices: {own: {input: -1, output: 1}}", "is not an amount"),
        ("clis: {claude: {api: openai}}", "only for a `command`"),
        ("clis: {claude: {base_url: example.com}}", "not a URL"),
        ("clis: {mine: {command: cat, base_url: 'https://example.com'}}", "no effect without `api`"),
        ("sandbox: {backend: none, network: proxy}", "nothing can keep children from the network"),
    ];
    for (policy, cause) in cases {
        project.policy(policy, &[]);
        project.refuses(&["id: nothing, command: 'true'"], &[], cause);
    }
}
