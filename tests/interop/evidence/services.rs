//! A timestamp authority that is `openssl ts`, and a collector that decodes with OpenTelemetry's definitions.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::*;

/// The request line and the headers, and the body.
type Request = (String, Vec<u8>);

/// Answers one request on loopback, and hands it back.
fn serve_once(answer: impl FnOnce(&[u8]) -> Vec<u8> + Send + 'static) -> (String, JoinHandle<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<String> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        let answer = answer(&body);
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", answer.len()).unwrap();
        stream.get_mut().write_all(&answer).unwrap();
        (head.join("\n"), body)
    };
    (url, thread::spawn(serve))
}

/// A run stamped by `tsa.pem`, which `root.pem` certified. `stranger.pem` is another root of the same name.
fn stamped_run(key: &str, digest: &str) -> (Project, Run, PathBuf) {
    let project = Project::new();
    let settings = "[tsa]\ndefault_tsa = own\n[own]\nserial = serial\ndefault_policy = 1.2.3.4\ndigests = sha256\n";
    project.write("../tsa.cnf", format!("{settings}signer_digest = {digest}\nclock_precision_digits = 3\n"));
    project.write("../usage.cnf", "extendedKeyUsage = critical,timeStamping\n");
    let certificates = format!(
        "for name in root stranger; do openssl req -x509 -newkey {key} -nodes -subj /CN=root -keyout $name.key -out $name.pem; done
        openssl req -newkey {key} -nodes -subj /CN=tsa -keyout tsa.key -out tsa.csr
        openssl x509 -req -in tsa.csr -CA root.pem -CAkey root.key -extfile usage.cnf -out tsa.pem"
    );
    shell(&project, &certificates);
    let (mut openssl, root) = (project.command("openssl"), project.root.clone());
    let (url, _) = serve_once(move |query| {
        fs::write(root.join("query"), query).unwrap();
        let reply = "ts -reply -config tsa.cnf -queryfile query -signer tsa.pem -inkey tsa.key";
        openssl.args(reply.split(' ')).current_dir(root).output().unwrap().stdout
    });
    project.policy(&format!("{TESTS_GATE}timestamp_authority: {url}"), &[]);
    let run = project.run(&[], &[], 0);
    let token = run.evidence.join("attestations").read_dir().expect(&run.stderr).next().unwrap().unwrap().path();
    (project, run, token)
}

#[test]
fn a_timestamp_from_openssl_verifies_here_and_there() {
    for (key, digest) in [("rsa:2048", "sha512"), ("ec -pkeyopt ec_paramgen_curve:P-256", "sha256")] {
        let (project, run, token) = stamped_run(key, digest);
        let trusting = |certificate: &str| project.verify(&run.evidence, &["--timestamp-cert", certificate]);

        trusting("../root.pem").exits(0).says("says the given authority");
        trusting("../tsa.pem").exits(0);
        trusting("../stranger.pem").exits(1).says("no timestamp from the given authority");
        trusting("../tsa.key").exits(2).says("no certificate");
        project.verify(&run.evidence, &[]).exits(0).says("no --timestamp-cert pins");
        shell(
            &project,
            &format!("openssl ts -verify -data {}/receipt.json -in {} -CAfile root.pem", run.path(), text(&token)),
        );
    }
}

#[test]
fn a_timestamp_that_is_damaged_backdated_or_borrowed_does_not_verify() {
    let (project, run, token) = stamped_run("rsa:2048", "sha256");
    let whole = fs::read(&token).unwrap();
    let renamed = |evidence: &Path, bytes: &[u8]| {
        let _ = fs::remove_dir_all(evidence.join("attestations"));
        fs::create_dir(evidence.join("attestations")).unwrap();
        let name = format!("attestations/timestamp-{}.tsr", &hex::encode(Sha256::digest(bytes))[..16]);
        fs::write(evidence.join(name), bytes).unwrap();
        project.verify(evidence, &["--timestamp-cert", "../root.pem"])
    };
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();

    fs::write(&token, flipped(whole.len() / 2)).unwrap();
    project.verify(&run.evidence, &[]).exits(1).says("is damaged");
    let stamped = renamed(&run.evidence, &whole).exits(0).stdout;
    let year = memchr::memmem::find(&whole, &run.summary["started"].as_str().unwrap().as_bytes()[..4]).unwrap();
    renamed(&run.evidence, &flipped(year + 2)).exits(1);
    renamed(&run.evidence, &flipped(whole.len() - 1)).exits(1).says("its signature does not hold");
    for at in (0..whole.len()).step_by(13) {
        // Some bytes are labels that no signature covers. They change nothing that is shown.
        let output = renamed(&run.evidence, &flipped(at));
        assert!(output.code == 1 || (output.code, &output.stdout) == (0, &stamped), "byte {at}: {}", output.stderr);
    }
    project.policy(TESTS_GATE, &[]);
    renamed(&project.run(&[], &[], 0).evidence, &whole).exits(1).says("something other than this receipt");
}

#[test]
fn traces_decode_with_opentelemetrys_definitions() {
    for (protocol, content_type) in [("", "application/json"), ("http/protobuf", "application/x-protobuf")] {
        let (mut project, (url, collector)) = (Project::new(), serve_once(|_| Vec::new()));
        project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt")]);
        project.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{url}/"));
        project.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        project.set_env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20dummy, x-team=a");
        project.set_env("OTEL_SERVICE_NAME", "shop");
        let run = project.run(&["@code", "id: broken, command: exit 1"], &[], 1);
        assert!(!run.stderr.contains("not sent"), "{}", run.stderr);
        let (head, body) = collector.join().unwrap();
        for part in ["POST /v1/traces ", "authorization: Bearer dummy", "x-team: a", content_type] {
            assert!(head.contains(part), "{head}");
        }

        let mut decoder = project.command(tool("python/bin/python"));
        decoder.arg(script("decode_traces.py")).arg(project.write("../request", body)).arg(content_type);
        let trace = Output::of(&mut decoder).exits(0).json()["resourceSpans"][0].take();

        let attribute = |of: &Value, key: &str| {
            of["attributes"].as_array().unwrap().iter().find(|pair| pair["key"] == key).unwrap()["value"].clone()
        };
        assert_eq!(attribute(&trace["resource"], "service.name")["stringValue"], "shop");
        let spans = trace["scopeSpans"][0]["spans"].as_array().unwrap();
        let names: HashMap<&Value, &str> =
            spans.iter().map(|span| (&span["spanId"], span["name"].as_str().unwrap())).collect();
        let describe = |span: &Value| {
            let failed = if span["status"]["code"] == "STATUS_CODE_ERROR" { "!" } else { "" };
            format!("{} > {}{failed}", names.get(&span["parentSpanId"]).unwrap_or(&""), names[&span["spanId"]])
        };
        let mut tree: Vec<String> = spans.iter().map(describe).collect();
        tree.sort();
        let expected = [
            " > run job!",
            "node broken > attempt 1!",
            "node code > attempt 1",
            "node code > gate tests",
            "run job > gate tests",
            "run job > node broken!",
            "run job > node code",
        ];
        assert_eq!(tree, expected);
        assert_eq!(attribute(&spans[0], "paraph.run.id")["stringValue"], run.summary["run_id"]);
        assert_eq!(attribute(&spans[1], "paraph.attempts")["intValue"], "1");
        let started: jiff::Timestamp = run.summary["started"].as_str().unwrap().parse().unwrap();
        assert_eq!(spans[0]["startTimeUnixNano"], started.as_nanosecond().to_string());
    }
}
