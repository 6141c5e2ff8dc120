//! The holder of the right key signs a story that no run could have. The signature holds, and the audit refuses it.

use proptest::prelude::any;
use proptest::sample::{Index, select};

use super::*;

#[track_caller]
fn refuted(project: &Project, run: &Run, why: &str, lie: impl FnOnce(&mut Vec<Value>, &mut Value)) {
    project.verify(&forge(project, run, lie), &["--allow-failed"]).exits(1).says("FAILED story").says(why);
}

fn position(events: &[Value], name: &str, node: &str) -> usize {
    events.iter().position(|event| event["event"] == name && event["node"] == node).unwrap()
}

fn result_gates(events: &mut [Value]) -> &mut Value {
    let is_result = |event: &&mut Value| event["event"] == "round_finished" && event["round"] == "result";
    &mut events.iter_mut().find(is_result).unwrap()["gates"]
}

#[test]
fn the_truth_signed_again_verifies() {
    let (project, run) = passed_run();
    project.verify(&forge(&project, &run, |_, _| {}), &[]).exits(0);
}

#[test]
fn a_tree_cannot_land_without_a_passing_round() {
    let (project, run) = passed_run();
    let ungated = "the landed tree did not pass every gate";
    refuted(&project, &run, ungated, |events, _| events.retain(|event| event["round"] != "result"));
    refuted(&project, &run, ungated, |events, _| first(events, "landed")["tree"] = "f".repeat(40).into());
    refuted(&project, &run, ungated, |events, _| *result_gates(events) = json!([]));
    let flaws = [
        ("/0/status", json!("empty")),
        ("/0/gate", json!("an-easier-one")),
        ("/0/lost/count", json!(1)),
        ("/0/tests/failed", json!(1)),
        ("/0/tests/total", json!(0)),
    ];
    for (pointer, value) in flaws {
        refuted(&project, &run, ungated, |events, _| *result_gates(events).pointer_mut(pointer).unwrap() = value);
    }
    refuted(&project, &run, "passed no round", |events, _| events.retain(|event| event["round"] != "candidate"));
    refuted(&project, &run, "not accepted", |events, _| first(events, "landed")["nodes"] = json!(["code", "after"]));
}

#[test]
fn a_node_cannot_begin_early_or_go_unaccounted_for() {
    let (project, run) = passed_run();
    refuted(&project, &run, r#""after" began before "code" had ended"#, |events, _| {
        let (begins, ends) = (position(events, "attempt_started", "after"), position(events, "node_ended", "code"));
        events.swap(begins, ends);
    });
    refuted(&project, &run, "never ended", |events, _| drop(events.remove(position(events, "node_ended", "after"))));
    refuted(&project, &run, "its attempts say otherwise", |events, _| {
        events.retain(|event| event["node"] != "after" || event["event"] == "node_ended")
    });
    refuted(&project, &run, "skipped for no reason", |events, _| {
        events.retain(|event| event["node"] != "after" || event["event"] == "node_ended");
        let ends = position(events, "node_ended", "after");
        events[ends]["status"] = "skipped".into();
    });
    refuted(&project, &run, "began without approval", |events, _| {
        events[0]["plan"]["nodes"][0]["interactive"] = true.into()
    });
    refuted(&project, &run, "does not close the run", |events, _| drop(events.pop()));
    refuted(&project, &run, "already closed", |events, _| events.push(events[events.len() - 1].clone()));
    refuted(&project, &run, "does not list the blob", |events, _| {
        first(events, "work_finished")["stdout"] = sha256("kinder words").into()
    });
}

#[test]
fn a_verdict_must_follow_from_the_events() {
    let project = Project::new();
    let run = project.run(&["id: broken, command: exit 1"], &[], 1);
    refuted(&project, &run, "the verdict is `passed`, but the events make it `failed`", |events, claims| {
        (first(events, "run_finished")["status"], claims["status"]) = ("passed".into(), "passed".into());
    });
    refuted(&project, &run, "`status` is not what its log says", |_, claims| claims["status"] = "passed".into());
    refuted(&project, &run, "`checked` is not what its log says", |_, claims| claims["checked"] = true.into());
}

#[test]
fn what_verify_shows_must_be_what_the_log_says() {
    let (project, run) = passed_run();
    let shown = [
        "/name",
        "/started",
        "/spec_digest",
        "/identity/repository",
        "/start/commit",
        "/policy/digest",
        "/isolation/backend",
        "/result/commit",
        "/gates/0/proof",
        "/nodes/1/status",
    ];
    for pointer in shown {
        let field = format!("`{}`", pointer.split('/').nth(1).unwrap());
        refuted(&project, &run, &field, |_, claims| *claims.pointer_mut(pointer).unwrap() = "other".into());
    }
}

#[test]
fn a_newer_format_is_unsupported_and_an_unknown_event_is_passed_over() {
    let (project, run) = passed_run();
    project.verify(&forge(&project, &run, |_, claims| claims["format"] = 2.into()), &[]).exits(2).says("newer paraph");
    let newer = forge(&project, &run, |events, _| {
        events.insert(1, json!({"event": "weather", "time": events[0]["time"], "mac": events[0]["mac"]}))
    });
    project.verify(&newer, &[]).exits(0);
    project.paraph(&["replay", text(&newer)]).exits(0);
}

#[test]
fn signed_nonsense_panics_nothing() {
    let (project, run) = passed_run();
    let places = pointers(&log_events(&run.evidence).into());
    let places: Vec<&String> = places.iter().filter(|pointer| pointer.matches('/').count() > 1).collect();
    let nonsense = select(vec![json!(null), json!(0), json!(u32::MAX), json!("after"), json!([]), json!(["code"])]);
    for_seeded_cases(120, (any::<Index>(), nonsense), |(place, value)| {
        let forged = forge(&project, &run, |events, _| {
            let mut log = Value::from(std::mem::take(events));
            *log.pointer_mut(places[place.index(places.len())]).unwrap() = value.clone();
            *events = serde_json::from_value(log).unwrap();
        });
        for command in ["verify", "show", "replay"] {
            let output = if command == "verify" {
                project.verify(&forged, &[])
            } else {
                project.paraph(&[command, text(&forged)])
            };
            assert!(
                (0..=4).contains(&output.code),
                "{command} with {value} at {}: {}",
                places[place.index(places.len())],
                output.stderr
            );
        }
    });
}
