//! Witnesses, and outside services that fail. The interop suite has those that work.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use super::*;
use crate::support::{Output, assert_contains};

fn witness(project: &Project, evidence: &Path, key: &Path) -> Output {
    let keys = ["--signing-key", text(key), "--public-key", text(&project.public_key)];
    project.paraph(&[&["witness", text(evidence), "--name", "audit.example.com", "--json"], &keys[..]].concat())
}

#[test]
fn a_witness_cosigns_the_seal_and_verify_can_demand_it() {
    let (project, run) = passed_run();
    let ((private, public), (_, absent)) = (another_key(&project, "witness"), another_key(&project, "absent"));
    let demand = ["--witness", text(&public)];
    project.verify(&run.evidence, &demand).exits(1).says("no cosignature");

    let file = witness(&project, &run.evidence, &private).exits(0).json()["file"].clone();

    project.verify(&run.evidence, &demand).exits(0).says("audit.example.com saw this seal");
    project.verify(&run.evidence, &[]).exits(0).says("no --witness gives the key");
    project.verify(&run.evidence, &[&demand[..], &["--witness", text(&absent)]].concat()).exits(1);
    project.verify(&run.evidence.join("receipt.json"), &demand).exits(1).says("a receipt alone");

    // c2sp.org/tlog-cosignature, spelled out.
    let cosigned = fs::read_to_string(file.as_str().unwrap()).unwrap();
    let body = String::from_utf8(signed_note::Note::from_bytes(cosigned.as_bytes()).unwrap().text().to_vec()).unwrap();
    let line = STANDARD.decode(cosigned.trim_end().rsplit_once("— audit.example.com ").unwrap().1).unwrap();
    let (key, time) = (signing_key(&private).verifying_key(), u64::from_be_bytes(line[4..12].try_into().unwrap()));
    let id = signed_note::key_id("audit.example.com", &[&[4], &key.as_bytes()[..]].concat());
    assert_eq!(line[..4], id.to_be_bytes());
    let message = format!("cosignature/v1\ntime {time}\n{body}");
    key.verify_strict(message.as_bytes(), &line[12..].try_into().unwrap()).unwrap();
}

#[test]
fn a_cosignature_that_is_damaged_or_borrowed_does_not_verify() {
    let (project, run) = passed_run();
    let (other, (private, public)) = (project.run(&NODES, &[], 0), another_key(&project, "witness"));
    let file = witness(&project, &run.evidence, &private).exits(0).json()["file"].clone();
    let cosigned = fs::read_to_string(file.as_str().unwrap()).unwrap();
    let attach = |note: &str| {
        let _ = fs::remove_dir_all(other.evidence.join("attestations"));
        fs::create_dir(other.evidence.join("attestations")).unwrap();
        fs::write(other.evidence.join(format!("attestations/witness-{}.note", &sha256(note)[..16])), note).unwrap();
    };

    fs::write(file.as_str().unwrap(), cosigned.replace("audit.", "other.")).unwrap();
    project.verify(&run.evidence, &[]).exits(1).says("is damaged");
    attach(&cosigned);
    project.verify(&other.evidence, &[]).exits(1).says("does not cosign this seal");
    let seal = fs::read_to_string(other.evidence.join("checkpoint")).unwrap();
    attach(&format!("{seal}{}\n", cosigned.lines().last().unwrap()));
    project.verify(&other.evidence, &["--witness", text(&public)]).exits(1).says("no cosignature");
}

#[test]
fn a_witness_refuses_bad_evidence_its_own_and_a_second_story() {
    let (project, run) = passed_run();
    let (private, _) = another_key(&project, "witness");
    witness(&project, &run.evidence, &project.key).exits(2).says("is no witness");
    project.paraph(&["witness", run.path(), "--name", "w", "--signing-key", text(&private)]).exits(3);
    let copy = copy_of(&project, &run.evidence, "copy");
    fs::write(copy.join("changes.patch"), "").unwrap();
    witness(&project, &copy, &private).exits(1).says("changes.patch has been changed");
    assert!(!copy.join("attestations").exists() && !run.evidence.join("attestations").exists());

    witness(&project, &run.evidence, &private).exits(0);
    let retold = copy_of(&project, &run.evidence, "copy");
    fs::remove_file(retold.join("receipt.json")).unwrap();
    project.paraph(&["seal", text(&retold), "--signing-key", text(&project.key)]).exits(0);
    witness(&project, &retold, &private).exits(1).says("another log");
}

/// A run that wants a timestamp and traces from one server.
fn project_with_server() -> (Project, TcpListener) {
    let (mut project, server) = (Project::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://user:hunter2@{}", server.local_addr().unwrap());
    project.policy(&format!("{TESTS_GATE}timestamp_authority: {url}/stamp"), &[]);
    project.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    (project, server)
}

fn read_request(stream: &TcpStream) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    reader.read_exact(&mut vec![0; length]).unwrap();
}

#[test]
fn a_service_that_fails_costs_only_a_warning() {
    let answers = [
        ("HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n", "the traces were not sent: the server answered 503"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello", "not a granted RFC 3161 timestamp"),
        ("", "the traces were not sent"),
    ];
    for (answer, warning) in answers {
        let (project, server) = project_with_server();
        std::thread::spawn(move || {
            for mut stream in server.incoming().flatten().take(2) {
                read_request(&stream);
                stream.write_all(answer.as_bytes()).unwrap();
            }
        });
        let run = project.run(&[], &[], 0);
        assert_contains(&run.stderr, warning);
        assert_contains(&run.stderr, "the receipt has no timestamp");
        assert!(!run.stderr.contains("hunter2") && !run.evidence.join("attestations").exists());
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_silent_service() {
    let (project, server) = project_with_server();
    let (mut command, evidence) = project.run_command(&[], &[]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let _unanswered = server.accept().unwrap();

    // SAFETY: it only sends a signal to the child above.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };

    assert_contains(&String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr), "no answer came at once");
    project.verify(&evidence, &[]).exits(0);
}

#[test]
fn traces_can_be_switched_off() {
    for (name, value) in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
        let (mut project, server) = project_with_server();
        project.policy(TESTS_GATE, &[]);
        project.set_env(name, value);
        project.run(&[], &[], 0);
        server.set_nonblocking(true).unwrap();
        assert!(server.accept().is_err());
    }
}
