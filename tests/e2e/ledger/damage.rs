//! Ledgers that are damaged, absent or rolled back, and clones and arguments that allow no audit.

use super::*;

/// A project with three gated commits, each with an entry.
fn with_three_entries() -> Project {
    let project = project();
    for agent in ["@a", "@b", "@top"] {
        squash(&project, &project.recorded(&[agent], &[], 0));
    }
    project
}

#[test]
fn each_kind_of_damage_exits_1_with_its_cause() {
    let project = with_three_entries();
    let sound = project.git(&["rev-parse", "paraph-ledger"]);
    let cases = [
        ("rm -r 01", "entry 1 has been removed"),
        ("rm -r 02", "entry 2 has been removed"),
        ("rm -r 01; mv 02 01", "entry 2 is in the place of entry 1"),
        ("mv 00 x; mv 01 00; mv x 01", "removed or reordered"),
        ("echo >> 00/entry.json", "entry 0 has been changed"),
        ("echo >> 02/entry.json", "entry 2 has been changed"),
        ("echo '{' > 01/entry.json", "entry 1: it is malformed"),
        ("echo '{\"format\": 2}' > 01/entry.json", "read it with a newer paraph"),
        ("cp 00/receipt.json 01", "receipt.json of entry 1 has been changed"),
        ("rm 01/receipt.json", "receipt.json of entry 1 has been removed"),
        ("for patch in 01/blobs/*; do echo >> $patch; done", "of entry 1 has been changed"),
        ("echo > 01/more", "more was added to entry 1"),
        ("ln -sf ../00/receipt.json 01/receipt.json", "is not an ordinary file"),
        ("echo > stray", "belongs to no entry"),
        ("git show HEAD~:checkpoint > ../../../../checkpoint", "entry 2 was added"),
        ("rm ../../../../checkpoint", "it has no checkpoint"),
        ("echo >> ../../../../checkpoint", "the checkpoint is not signed by the key that recorded entry 2"),
    ];
    for (script, cause) in cases {
        edit_ledger(&project, &format!("cd entries/00/00/00; {script}"));
        let document = audit(&project, &[]).exits(1).json();
        assert_contains(document["error"]["message"].as_str().unwrap(), cause);
        assert_eq!((&document["passed"], &document["commits"]), (&json!(false), &json!([])));
        project.git(&["branch", "-f", "paraph-ledger", &sound]);
    }
    assert_eq!(audit(&project, &[]).exits(0).statuses(), "gated gated gated");
}

#[test]
fn record_signs_over_no_damage() {
    let project = with_three_entries();
    let sound = project.git(&["rev-parse", "paraph-ledger"]);
    let run = project.run(&[], &[], 0);
    edit_ledger(&project, "echo >> entries/00/00/00/02/entry.json");
    Output::of(&mut project.record_command(&run.evidence)).exits(1).says("entry 2 has been changed");

    // It reads only the last entry, but its checkpoint covers the others as they once were.
    project.git(&["branch", "-f", "paraph-ledger", &sound]);
    edit_ledger(&project, "echo >> entries/00/00/00/00/entry.json");
    Output::of(&mut project.record_command(&run.evidence)).exits(0);
    audit(&project, &[]).exits(1).says("entry 0 has been changed");

    std::fs::write(run.evidence.join("changes.patch"), "x").unwrap();
    Output::of(&mut project.record_command(&run.evidence)).exits(1).says("changes.patch has been changed");
}

#[test]
fn only_an_earlier_checkpoint_shows_a_ledger_that_was_rolled_back_rewritten_or_replaced() {
    let project = with_three_entries();
    let checkpoint = project.git(&["show", "paraph-ledger~:checkpoint"]);
    let saved = project.write("../seen", format!("\u{feff}{}", checkpoint.replace('\n', "\r\n")));
    let since = ["--since", saved.to_str().unwrap()];
    assert_eq!(audit(&project, &since).exits(0).json()["not_checked"], json!([]));
    audit(&project, &[]).exits(0).says("whether the ledger was rolled back whole");

    project.git(&["branch", "-f", "paraph-ledger", "paraph-ledger~2"]);
    audit(&project, &since).exits(1).says("rolled back from 2 entries to 1");
    project.recorded(&[], &[], 0);
    audit(&project, &since).exits(1).says("rewritten before entry 2");
    project.git(&["branch", "-D", "paraph-ledger"]);
    audit(&project, &since).exits(1).says("there is no ledger");
    project.recorded(&[], &[], 0);
    audit(&project, &since).exits(1).says("so it was replaced");
}

#[test]
fn a_shallow_or_partial_clone_exits_2_with_a_command_that_mends_it() {
    let project = project();
    squash(&project, &project.recorded(&["@a"], &[], 0));
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    for (name, option) in [("shallow", "--depth=1"), ("partial", "--filter=blob:none")] {
        let clone = project.root.join(name);
        project.git(&["clone", "-q", option, &format!("file://{}", project.repo.display()), clone.to_str().unwrap()]);
        let audit = || {
            let mut command = project.command(BINARY);
            Output::of(command.args(["audit", "HEAD^!", "--public-key"]).arg(&project.public_key).current_dir(&clone))
        };

        let refused = audit().exits(2).says(name).stderr;
        let remedy = refused.split_once("help: ").unwrap().1;
        Output::of(project.command("sh").args(["-c", remedy]).current_dir(&clone)).exits(0);
        audit().exits(0);
    }
}

#[test]
fn bad_usage_exits_2() {
    let project = project();
    project.recorded(&[], &[], 0);
    project.audit_of(".", "main..base", &[]).exits(2).says("has no commit");
    project.audit_of(".", "nowhere..main", &[]).exits(2).says("is not a range");
    project.audit_of(".", "main", &["--since", "app.txt"]).exits(2).says("cannot use the checkpoint");
    project.paraph(&["audit"]).exits(2).says("--public-key");
    project.paraph(&["record", "nothing"]).exits(2).says("there is no run");
}
