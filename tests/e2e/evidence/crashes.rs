//! Signals, `kill -9` and a failing disk. Finished work survives, and no child does.

use std::process::{Child, Stdio};

use super::*;
use crate::support::{BINARY, Output, is_sleeping, marked_pause, wait_for};

const WAITING: [&str; 2] = ["@code", "id: wait, command: trap '' TERM INT; sleep $PAUSE, depends_on: [code]"];
/// Its change is different each time, so a second call would show.
const AGENT: (&str, &str) = ("code", "od -An -N8 -tx8 /dev/urandom > nonce.txt");

/// A run whose agent has finished, and whose last node will not end by itself or when asked.
fn stuck_run(project: &mut Project) -> (Child, PathBuf, String) {
    let pause = marked_pause();
    project.policy(&format!("{TESTS_GATE}env: [PAUSE]"), &[AGENT]);
    project.set_env("PAUSE", &pause);
    let (mut command, evidence) = project.run_command(&WAITING, &[]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| is_sleeping(&pause)));
    project.set_env("PAUSE", "0");
    (child, evidence, pause)
}

fn seal(project: &Project, evidence: &Path) -> Output {
    project.paraph(&["seal", text(evidence), "--signing-key", text(&project.key)])
}

/// Resumes, and expects the agent to be called again only if the log does not show its work.
#[track_caller]
fn assert_resumes(project: &Project, nodes: &[&str], evidence: &Path) {
    project.verify(evidence, &[]).exits(4).says("interrupted");
    project.paraph(&["replay", text(evidence)]).exits(0);
    let is_work = |event: &Value| event["event"] == "work_finished" && event["node"] == "code";
    let finished = log_events(evidence).into_iter().find(is_work);

    let resumed = project.run(nodes, &["--resume", text(evidence)], 0);

    assert_eq!(resumed.events("agent_called").len(), usize::from(finished.is_none()));
    assert!(finished.is_none_or(|work| work["diff"]["tree"] == resumed.summary["result"]["tree"]));
    project.paraph(&["replay", resumed.path()]).exits(0);
}

#[test]
fn after_sigint_or_sigterm_the_run_seals_itself() {
    for (signal, name) in [(libc::SIGINT, "SIGINT"), (libc::SIGTERM, "SIGTERM")] {
        let mut project = Project::new();
        let (mut child, evidence, pause) = stuck_run(&mut project);

        // SAFETY: it only sends a signal to the child above.
        unsafe { libc::kill(child.id() as i32, signal) };

        assert_eq!(child.wait().unwrap().code(), Some(1));
        assert!(!is_sleeping(&pause));
        project.paraph(&["show"]).exits(0).says(name);
        assert_resumes(&project, &WAITING, &evidence);
    }
}

#[test]
fn a_run_is_shown_while_it_lives_and_after_kill_9_and_can_then_be_sealed() {
    let mut project = Project::new();
    let (mut child, evidence, pause) = stuck_run(&mut project);
    let live = project.paraph(&["show", "--json"]).exits(0).json();
    assert_eq!([&live["status"], &live["nodes"][0]["status"]], ["running", "succeeded"]);
    project.paraph(&["show"]).exits(0).says("running wait");
    project.paraph(&["replay"]).exits(0).says("so far");
    seal(&project, &evidence).exits(1).says("still going");

    child.kill().unwrap();
    child.wait().unwrap();

    assert!(wait_for(|| !is_sleeping(&pause)), "a child outlived paraph");
    project.paraph(&["runs"]).exits(0).says("killed, not sealed");
    project.paraph(&["show"]).exits(0).says("INTERRUPTED").says("paraph seal");
    project.verify(&evidence, &["--allow-failed"]).exits(1).says("paraph seal");
    project.paraph(&["seal", text(&evidence)]).exits(1).says("another key");
    seal(&project, &evidence).exits(0);
    seal(&project, &evidence).exits(1).says("already sealed");
    assert_eq!(project.root.join("tmp").read_dir().unwrap().count(), 0, "scratch files are left");
    assert_resumes(&project, &WAITING, &evidence);
}

#[test]
fn a_log_that_is_torn_in_any_line_is_sealed_and_resumes() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[AGENT]);
    let whole = project.run(&["@code"], &[], 0);
    let lines = log_lines(&whole.evidence);
    for kept in 1..=lines.len() {
        let killed = copy_of(&project, &whole.evidence, "killed");
        for name in ["receipt.json", "checkpoint", "report.html", "junit.xml", "changes.patch"] {
            fs::remove_file(killed.join(name)).unwrap();
        }
        let torn = lines.get(kept).map_or("", |line| &line[..line.len() / 2]);
        fs::write(killed.join("audit.jsonl"), log_text(&lines[..kept]) + torn).unwrap();
        fs::write(killed.join(format!("blobs/{}.partial", sha256("half"))), "ha").unwrap();

        seal(&project, &killed).exits(0);

        assert_resumes(&project, &["@code"], &killed);
    }
}

#[test]
fn a_real_kill_9_at_many_points_loses_no_finished_work() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[AGENT]);
    let nodes = ["@code", "id: after, command: cat nonce.txt, depends_on: [code]"];
    let logged =
        |evidence: &Path| fs::read_to_string(evidence.join("audit.jsonl")).unwrap_or_default().matches('\n').count();
    let mut cut_short = 0;
    for lines in (1..logged(&project.run(&nodes, &[], 0).evidence)).step_by(3) {
        let (mut command, evidence) = project.run_command(&nodes, &[]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while logged(&evidence) < lines && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        if !evidence.join("receipt.json").exists() {
            cut_short += 1;
            seal(&project, &evidence).exits(0);
            assert_resumes(&project, &nodes, &evidence);
        }
    }
    assert!(cut_short > 0);
}

#[test]
fn a_late_seal_refuses_evidence_that_was_edited_meanwhile() {
    let (project, run) = passed_run();
    let lines = log_lines(&run.evidence);
    let output = format!("blobs/{}", run.node("code")["output"].as_str().unwrap());
    let edits = [
        ("audit.jsonl", log_text(&lines).replace("cat greet", "cut greet"), "line 1 of"),
        ("audit.jsonl", log_text(&[&lines[..3], &lines[4..]].concat()), "line 4 of"),
        ("audit.jsonl", log_text(&lines[..5]), "shorter than its checkpoint"),
        (&output, "kinder words".to_owned(), "has been changed"),
        ("notes.txt", "more".to_owned(), "notes.txt was added"),
    ];
    for (name, content, why) in edits {
        let copy = copy_of(&project, &run.evidence, "copy");
        fs::remove_file(copy.join("receipt.json")).unwrap();
        fs::write(copy.join(name), content).unwrap();
        seal(&project, &copy).exits(1).says(why);
        assert!(!copy.join("receipt.json").exists());
    }
}

/// Runs with no file allowed to grow past 40 KiB or so.
fn run_on_a_failing_disk(project: &Project, nodes: &[&str]) -> (Output, PathBuf) {
    project.policy(TESTS_GATE, &[AGENT]);
    let (run, evidence) = project.run_command(nodes, &[]);
    let mut limited = project.command("sh");
    limited.args(["-c", r#"ulimit -f 80 && exec "$@""#, "sh", BINARY]).args(run.get_args());
    let output = Output::of(&mut limited).exits(1).says("cannot write").says("succeeded code");
    (output, evidence)
}

#[test]
fn a_run_that_cannot_store_an_output_seals_itself() {
    let project = Project::new();
    let nodes = ["@code", "id: loud, command: yes | head -c 900000, depends_on: [code]"];
    let (_, evidence) = run_on_a_failing_disk(&project, &nodes);
    assert_resumes(&project, &nodes, &evidence);
}

#[test]
fn a_run_that_cannot_write_its_log_stops_and_is_sealed_later() {
    let project = Project::new();
    let many: Vec<String> =
        (0..50).map(|number| format!("id: n{number}, command: 'true', depends_on: [code]")).collect();
    let nodes: Vec<&str> = many.iter().map(String::as_str).chain(["@code"]).collect();
    let (output, evidence) = run_on_a_failing_disk(&project, &nodes);
    output.says("audit.jsonl").says("paraph seal");
    seal(&project, &evidence).exits(0);
    assert_resumes(&project, &nodes, &evidence);
}

#[test]
#[cfg(target_os = "linux")]
fn neither_a_receipt_nor_an_entry_is_written_unless_the_disk_takes_it() {
    use crate::support::{Output, refuse_system_call};
    let project = Project::new();
    let (mut run, evidence) = project.run_command(&["id: idle, command: 'true'"], &[]);
    let with_key = |command: &str| {
        let mut paraph = project.command(crate::support::BINARY);
        paraph.arg(command).arg(&evidence).arg("--signing-key").arg(&project.key);
        paraph
    };

    Output::of(refuse_system_call(&mut run, libc::SYS_fsync)).exits(1).says("paraph seal");
    assert!(!evidence.join("receipt.json").exists());

    Output::of(&mut with_key("seal")).exits(0);
    Output::of(refuse_system_call(&mut with_key("record"), libc::SYS_fsync)).exits(1).says("fsync");
    assert_eq!(project.git(&["branch", "--list", "paraph-ledger"]), "");
}
