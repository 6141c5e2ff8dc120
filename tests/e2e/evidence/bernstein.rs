//! Evidence that Bernstein 3.23.0 wrote. Its keys were made for these files and guard nothing.

use super::*;
use crate::support::Output;

fn their_evidence() -> (Project, PathBuf) {
    let mut project = Project::empty();
    let theirs = copy_of(&project, &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/bernstein"), "theirs");
    project.set_env("PARAPH_AUDIT_KEY", fs::read_to_string(theirs.join("audit.key")).unwrap() + "\r\n");
    (project, theirs)
}

#[test]
fn their_receipt_is_authentic_and_the_verdict_lists_what_is_unsigned() {
    let (project, theirs) = their_evidence();
    let (receipt, key) = (theirs.join("run-receipt.json"), theirs.join("public-key.pem"));
    let pinned = ["verify", text(&receipt), "--public-key", text(&key)];
    project.paraph(&pinned).exits(0).says("AUTHENTIC").says("unsigned subject.name");
    project.paraph(&pinned[..2]).exits(3);
    project.verify(&receipt, &[]).exits(1).says("not among the given keys");
    project.paraph(&[&pinned[..], &["--repository", "acme/shop"]].concat()).exits(1).says("vouches for no repository");

    let document: Value = serde_json::from_slice(&fs::read(&receipt).unwrap()).unwrap();
    fs::write(&receipt, format!("\u{feff}{document:#}").replace('\n', "\r\n")).unwrap();
    project.paraph(&pinned).exits(0);
}

#[test]
fn only_the_fields_that_are_listed_as_unsigned_can_be_changed() {
    let (project, theirs) = their_evidence();
    let document: Value = serde_json::from_slice(&fs::read(theirs.join("run-receipt.json")).unwrap()).unwrap();
    let unsigned = ["/subject/name", "/key_id", "/alg", "/kid", "/index", "/payload_hash"];
    // The first and the last event stand for the rest.
    let is_tried = |pointer: &&String| match pointer.strip_prefix("/journal/events/") {
        Some(rest) => rest.starts_with("20") || (rest.starts_with("0/") && rest.matches('/').count() == 1),
        None => true,
    };
    for pointer in pointers(&document).iter().filter(is_tried) {
        let mut changed = document.clone();
        *changed.pointer_mut(pointer).unwrap() = "other".into();
        let path = project.write("../changed.json", changed.to_string());
        let code = project.paraph(&["verify", text(&path), "--integrity-only"]).code;
        assert_eq!(code == 0, unsigned.iter().any(|end| pointer.ends_with(end)), "{pointer}: exit {code}");
    }
}

#[test]
fn their_audit_directory_needs_its_key() {
    let (mut project, theirs) = their_evidence();
    let audit = theirs.join("audit");
    let zip = project.write("../audit.zip", archives::zip_of(&files_in(&audit)));
    let verify = |project: &Project, path: &Path| project.paraph(&["verify", text(path)]);
    verify(&project, &audit).exits(0).says("covers 15 events").says("unsigned");
    verify(&project, &zip).exits(0);
    project.verify(&audit, &[]).exits(1).says("not signed by any public key");
    project.set_env("PARAPH_AUDIT_KEY", "another");
    verify(&project, &audit).exits(1).says("PARAPH_AUDIT_KEY is not its key");
    project.env.remove("PARAPH_AUDIT_KEY");
    verify(&project, &audit).exits(2).says("set PARAPH_AUDIT_KEY");
}

#[test]
fn damage_to_their_audit_directory_is_found() {
    let (project, theirs) = their_evidence();
    let after = |edit: &dyn Fn(&Path)| -> Output {
        let copy = copy_of(&project, &theirs.join("audit"), "copy");
        edit(&copy);
        project.paraph(&["verify", text(&copy)]).exits(1)
    };
    let rewrite = |name: &str, edit: &dyn Fn(&mut Vec<String>)| {
        after(&|copy| {
            let mut lines = fs::read_to_string(copy.join(name)).unwrap().lines().map(str::to_owned).collect();
            edit(&mut lines);
            fs::write(copy.join(name), log_text(&lines)).unwrap();
        })
    };
    let (log, ledger) = ("2026-12-25.jsonl", "checkpoints/checkpoints.jsonl");
    for at in 0..15 {
        rewrite(log, &|lines| lines[at] = lines[at].replace("2026", "2025")).says(&format!("line {} of", at + 1));
        rewrite(log, &|lines| drop(lines.remove(at)));
        rewrite(log, &|lines| lines.insert(at, lines[at].clone()));
        rewrite(log, &|lines| lines.truncate(at)).says("cut short");
    }
    rewrite(ledger, &|lines| drop(lines.remove(0))).says("line 1 of checkpoints");
    rewrite(ledger, &|lines| drop(lines.pop())).says("latest.json");
    rewrite(ledger, &|lines| lines[1] = lines[1].replace(":15,", ":14,")).says("line 2 of checkpoints");
    after(&|copy| fs::remove_dir_all(copy.join("checkpoints")).unwrap()).says("without a keyed checkpoint");
    after(&|copy| fs::remove_file(copy.join(log)).unwrap());
}
