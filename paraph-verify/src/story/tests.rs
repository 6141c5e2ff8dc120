use serde_json::{Value, json};

use crate::{FinalStatus, audit_story};

/// Builds the log of a run in which one change passes one gate and lands.
fn passed_log() -> Vec<Value> {
    let gates = json!([{"gate": "tests", "status": "passed", "lost": {"count": 0}}]);
    vec![
        json!({"event": "run_started", "gates": ["tests"], "plan": {"nodes": [{"id": "code"}]}}),
        json!({"event": "attempt_started", "node": "code", "input": "old"}),
        json!({"event": "round_finished", "round": "result", "tree": "new", "gates": gates}),
        json!({"event": "attempt_finished", "node": "code", "tree": "new"}),
        json!({"event": "node_ended", "node": "code", "status": "succeeded"}),
        json!({"event": "landed", "tree": "new", "nodes": ["code"], "patch": "a blob that nothing lists"}),
        json!({"event": "run_finished", "status": "passed"}),
    ]
}

fn audit(edit: impl FnOnce(&mut Vec<Value>)) -> Result<FinalStatus, String> {
    let mut log = passed_log();
    edit(&mut log);
    let lines: Vec<String> = log.iter().map(Value::to_string).collect();
    audit_story(&lines).map_err(|refusal| refusal.to_string())
}

#[test]
fn unknown_events_and_members_are_passed_over() {
    let outcome = audit(|log| {
        log[1]["weather"] = json!({"node": 7});
        log.insert(1, json!({"event": "weather", "node": "nobody"}));
    });
    assert_eq!(outcome, Ok(FinalStatus::Passed));
}

#[test]
fn a_member_of_the_wrong_type_counts_as_empty() {
    let outcome = audit(|log| log[0]["plan"]["nodes"][0] = json!({"id": "code", "interactive": 1, "depends_on": "x"}));
    assert_eq!(outcome, Ok(FinalStatus::Passed));
}

#[test]
fn a_gate_holds_only_with_a_count_of_no_lost_tests() {
    for lost in [json!(null), json!([0]), json!({"count": "0"}), json!({"count": 0.0}), json!({"count": 1})] {
        let outcome = audit(|log| log[2]["gates"][0]["lost"] = lost);
        assert_eq!(outcome, Err(r#"line 4: the change of "code" passed no round"#.to_owned()));
    }
}

#[test]
fn only_a_late_seal_may_follow_the_end() {
    assert_eq!(audit(|log| log.push(json!({"event": "sealed_late"}))), Ok(FinalStatus::Interrupted));
    let refused = |message: &str| Err(message.to_owned());
    assert_eq!(audit(|log| log.push(json!({"event": "weather"}))), refused("line 8: the run was already closed"));
    assert_eq!(audit(|log| log.push(log[0].clone())), refused("line 8: a run starts once, on the first line"));
    assert_eq!(audit(Vec::clear), refused("the log does not close the run"));
}
