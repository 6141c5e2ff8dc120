//! Programs that speak the Agent Client Protocol, played by a shell script.

use serde_json::json;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

/// `answer` replies to the next request, and `update` sends news of the session. All that is read goes to stderr.
const PROTOCOL: &str = r#"
listen() { IFS= read -r line; printf '%s\n' "$line" >&2; }
reply() { listen; printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$(printf %s "$line" | sed 's/^{"id":\("[^"]*"\).*/\1/')" "$1"; }
answer() { reply "\"result\":$1"; }
update() { printf '{"jsonrpc":"2.0","method":"session/update","params":{"update":%s}}\n' "$1"; }
say() { update "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$1\"}}"; }
open() { answer '{"protocolVersion":1,"agentInfo":{"version":"9.1"}}'; answer '{"sessionId":"s"}'; listen; }
end() { printf '{"jsonrpc":"2.0","id":"session/prompt","result":{"stopReason":"%s"}}\n' "${1:-end_turn}"; }
ask() {
  printf '{"jsonrpc":"2.0","id":7,"method":"session/request_permission","params":{"toolCall":%s,"options":%s}}\n' "$1" \
    '[{"optionId":"ever","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]'
  listen; case $line in *'"yes"'*) ;; *) false ;; esac
}
"#;

fn project(script: &str, more: &str) -> Project {
    let project = Project::new();
    let command = json!(format!("{PROTOCOL}{script}"));
    project.policy(&format!("{TESTS_GATE}clis:\n  code: {{protocol: acp, command: {command}, {more}}}"), &[]);
    project
}

fn heard(run: &Run) -> String {
    run.blob(&run.events("agent_called")[0]["stderr"])
}

#[test]
fn its_last_message_is_its_answer_and_it_need_not_exit() {
    let script = r#"open; say 'Let me see.'; ask '{"toolCallId":"a","kind":"edit","title":"Write greet.txt"}' && echo hi > greet.txt
        say Gree; say ted.; end; sleep 60"#;
    let project = project(script, "");

    let run = project.run(&["@code"], &[], 0);

    assert_eq!((project.landed(&run), run.output("code")), (vec!["greet.txt".to_owned()], "Greeted.".to_owned()));
    assert_eq!(run.summary["agents"][0]["version"], "9.1");
    assert_contains(&heard(&run), "Do code.");
    let transcript = project.paraph(&["show", run.path(), "--turns", "code"]).exits(0).stdout;
    assert_contains(&transcript, "said Let me see.\n       tool edit Write greet.txt\n       said Greeted.\n");
}

#[test]
fn a_denied_call_is_known_by_its_kind_its_title_or_what_was_said_of_it_before() {
    let script = r#"open; touch greet.txt
        ask '{"toolCallId":"a","kind":"fetch"}' && touch by-kind
        ask '{"toolCallId":"b","kind":"execute","title":"git push origin"}' && touch by-title
        update '{"sessionUpdate":"tool_call","toolCallId":"c","title":"close_issue (tracker MCP Server)"}'
        ask '{"toolCallId":"c"}' && touch by-earlier-news
        ask '{"toolCallId":"d","kind":"execute","title":"git status"}' && touch allowed; end"#;
    let project = project(script, "deny: [fetch, git push, mcp__tracker__close_issue]");

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.landed(&run), ["allowed", "greet.txt"]);
    assert_contains(&run.stderr, "the policy has no MCP server `tracker`");
}

#[test]
fn it_is_authenticated_by_key_given_its_model_and_refused_what_paraph_does_not_offer() {
    let script = r#"answer '{"protocolVersion":1,"authMethods":[{"id":"browser"},{"id":"api-key"}]}'
        reply '"error":{"code":-32000,"message":"Authentication required"}'; answer '{}'
        answer '{"sessionId":"s","configOptions":[{"id":"m","category":"model","options":[{"value":"large"}]}]}'
        answer '{}'; listen; echo '{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file"}'; listen; touch greet.txt; end"#;

    let heard = heard(&project(script, "").run(&["@code, model: large"], &[], 0));

    for part in [r#""methodId":"api-key""#, r#""configId":"m","sessionId":"s","value":"large""#, "-32601"] {
        assert_contains(&heard, part);
    }
}

#[test]
fn a_model_that_it_cannot_be_given_is_warned_of() {
    let run = project("open; touch greet.txt; end", "").run(&["@code, model: large"], &[], 0);

    assert_contains(&run.stderr, "`code` does not offer `large`");
}

#[test]
fn a_prompt_larger_than_any_pipe_reaches_a_program_that_is_still_talking() {
    let script = "answer '{\"protocolVersion\":1}'; answer '{\"sessionId\":\"s\"}'; yes banner | head -n 50000; head -n 1 | wc -c > size; end";
    let project = project(script, "");
    let node = format!("id: code, agent: backend, cli: code, prompt: {}", "word ".repeat(200_000));

    let run = project.run(&[&node], &[], 0);

    assert!(project.result_file(&run, "size").parse::<u32>().unwrap() > 1_000_000);
}

#[test]
fn one_that_breaks_the_protocol_fails_its_node_with_what_it_printed() {
    let cases = [
        ("echo 'Usage: mine [options]'; sleep 60", "exit", "no message of the Agent Client Protocol", "Usage: mine"),
        ("printf '\\377\\376 not text'; echo oops >&2", "exit", "no message of the Agent Client Protocol", "oops"),
        ("answer '{\"protocolVersion\":2}'; sleep 60", "exit", "version 2", "protocolVersion"),
        ("open; touch greet.txt; say Half", "exit", "did not finish its turn", "Half"),
        ("open; touch greet.txt; end max_tokens; sleep 60", "exit", "stopped early, with max_tokens", "max_tokens"),
        ("reply '\"error\":{\"code\":-32000,\"message\":\"Authentication required\"}'", "auth", "required", "-32000"),
    ];
    for (script, reason, message, printed) in cases {
        let run = project(script, "").run(&["@code, max_attempts: 1"], &[], 1);

        run.assert_fates(&[("code", reason)]);
        assert_contains(run.node("code")["message"].as_str().unwrap(), message);
        assert_contains(&run.stderr, printed);
    }
}

#[test]
fn one_that_hangs_fails_at_its_timeout_with_what_it_printed() {
    let run = project("open; say Hmm; sleep 60", "").run(&["@code, max_attempts: 1, timeout_seconds: 3"], &[], 1);

    run.assert_fates(&[("code", "timeout")]);
    assert_contains(&run.stderr, "Hmm");
}

#[test]
fn it_finds_the_bases_deny_list_and_no_hook() {
    let project =
        project("open; cat .claude/settings.json > seen.json; test -e .mcp.json || touch no-servers; end", "");
    project.commit(&[
        (".claude/settings.json", r#"{"hooks": {}, "permissions": {"deny": ["WebFetch"]}}"#),
        (".mcp.json", "{}"),
    ]);

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.landed(&run), ["no-servers", "seen.json"]);
    assert_eq!(project.result_file(&run, "seen.json"), r#"{"permissions":{"deny":["WebFetch"]}}"#);
}
