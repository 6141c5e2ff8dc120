//! The two real binaries give the same answer on the frozen samples.

use std::path::Path;
use std::process::{Command, Output};

const PROGRAM: &str = env!("CARGO_BIN_EXE_paraph-verify");
const KEY: &str = "--public-key signer.pub.pem";

fn run(program: &Path, line: &str) -> Output {
    assert!(program.exists(), "{} is missing; run `cargo build` at the top of the workspace", program.display());
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/format-1");
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command.current_dir(samples).args(line.split_whitespace()).output().unwrap()
}

#[test]
fn the_program_prints_and_exits_as_paraph_verify_does() {
    let paraph = Path::new(PROGRAM).with_file_name("paraph");
    let cases = [
        (0, format!("passed {KEY} --witness witness.pub.pem --timestamp-cert authority.pem")),
        (0, format!("passed/receipt.json {KEY} --json")),
        (1, "passed --public-key witness.pub.pem".to_owned()),
        (1, format!("authority.pem {KEY}")),
        (2, "passed --public-key failed.json".to_owned()),
        (3, "passed".to_owned()),
        (4, format!("failed.json {KEY}")),
    ];
    for (code, line) in cases {
        let alone = run(Path::new(PROGRAM), &line);
        assert_eq!(alone.status.code(), Some(code), "{line}: {alone:?}");
        assert_eq!(alone, run(&paraph, &format!("verify {line}")), "{line}");
    }
}

#[test]
fn what_needs_a_repository_is_bad_input() {
    for (line, message) in [("", "<RUN>"), ("1a2b", "1a2b does not exist"), ("passed --commit HEAD", "git rev-parse")] {
        let output = run(Path::new(PROGRAM), line);
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{line}: {output:?}");
    }
}
