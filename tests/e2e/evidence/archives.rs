//! Evidence as a zip, and input that is meant to hurt the verifier.

use std::io::{Cursor, Write};

use proptest::prelude::any;
use proptest::sample::Index;
use zip::write::SimpleFileOptions;

use super::*;

pub fn zip_of(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Makes the zip's directory claim another unpacked size for one file.
fn declare_size(zip: &mut [u8], name: &str, size: u32) {
    let header = memchr::memmem::rfind(zip, name.as_bytes()).unwrap() - 46;
    assert_eq!(zip[header..header + 4], *b"PK\x01\x02");
    zip[header + 24..header + 28].copy_from_slice(&size.to_le_bytes());
}

#[test]
fn a_zip_or_the_receipt_alone_verifies_with_no_repository() {
    let (mut project, run) = passed_run();
    let files = files_in(&run.evidence);
    let in_a_folder: Vec<_> = files.iter().map(|(name, bytes)| (format!("run/{name}"), bytes.clone())).collect();
    let zips = [project.write("../flat.zip", zip_of(&files)), project.write("../folder.zip", zip_of(&in_a_folder))];
    fs::remove_dir_all(&project.repo).unwrap();
    project.repo = project.root.join("home");

    for zip in zips {
        project.verify(&zip, &[]).exits(0).says("there are no others");
        assert_eq!(project.paraph(&["show", text(&zip), "--log", "after"]).exits(0).stdout, "hi\n");
        project.paraph(&["replay", text(&zip)]).exits(0);
    }
    let (receipt, commit) = (run.evidence.join("receipt.json"), run.summary["result"]["commit"].as_str().unwrap());
    project.verify(&receipt, &["--commit", commit]).exits(0).says("not checked: given the receipt alone");
    project.paraph(&["show", text(&receipt)]).exits(0).says("PASSED");
    project.paraph(&["show", text(&receipt), "--log", "after"]).exits(2).says("give its directory or zip");
}

#[test]
fn what_other_programs_do_to_evidence_is_harmless_or_named() {
    let (project, run) = passed_run();
    let receipt = fs::read_to_string(run.evidence.join("receipt.json")).unwrap();
    project.verify(&project.write("../saved.json", format!("\u{feff}{receipt}\r\n")), &[]).exits(0);

    let in_a_folder = files_in(&run.evidence).into_iter().map(|(name, bytes)| (format!("run/{name}"), bytes));
    let by_finder: Vec<_> = in_a_folder.chain([("__MACOSX/._run".to_owned(), Vec::new())]).collect();
    project.verify(&project.write("../finder.zip", zip_of(&by_finder)), &[]).exits(1).says("__MACOSX/._run was added");
    fs::write(run.evidence.join("audit.jsonl"), log_text(&log_lines(&run.evidence)).replace('\n', "\r\n")).unwrap();
    project.verify(&run.evidence, &[]).exits(1).says("CRLF");
}

#[test]
fn an_entry_that_escapes_or_hides_behind_another_is_refused() {
    let (project, run) = passed_run();
    let with = |name: &str| zip_of(&[vec![(name.to_owned(), b"x".to_vec())], files_in(&run.evidence)].concat());
    for name in ["../escaped", "/escaped", "blobs/../../escaped", "..\\escaped"] {
        project.verify(&project.write("../bad.zip", with(name)), &[]).exits(1).says("leads outside it");
    }
    assert!(!project.root.join("escaped").exists());
    project.verify(&project.write("../bad.zip", with("./changes.patch")), &[]).exits(1).says("twice");

    // Unpacking programs differ in which of two entries of one name they keep.
    let mut twins = with("changes.batch");
    while let Some(at) = memchr::memmem::find(&twins, b"changes.batch") {
        twins[at + 8] = b'p';
    }
    project.verify(&project.write("../bad.zip", twins), &[]).exits(1).says("twice");
}

#[test]
fn bombs_are_refused_by_their_size() {
    let (project, run) = passed_run();
    let declaring = |sizes: &[(&str, u32)]| {
        let mut zip = zip_of(&files_in(&run.evidence));
        sizes.iter().for_each(|(name, size)| declare_size(&mut zip, name, *size));
        project.verify(&project.write("../bomb.zip", zip), &[]).exits(1)
    };
    declaring(&[("junit.xml", 3 << 30), ("report.html", 3 << 30)]).says("more than 4 GiB");
    declaring(&[("receipt.json", 300 << 20)]).says("larger than 256 MiB");
    declaring(&[("report.html", 3 << 30)]).says("report.html has been changed");
    declaring(&[("report.html", 10)]).says("cannot read report.html");

    let swell =
        |name: &str| fs::File::options().write(true).open(run.evidence.join(name)).unwrap().set_len(1 << 40).unwrap();
    swell("junit.xml");
    project.verify(&run.evidence, &[]).exits(1).says("junit.xml has been changed");
    swell("audit.jsonl");
    project.verify(&run.evidence, &[]).exits(1).says("audit.jsonl differs");
    swell("receipt.json");
    project.verify(&run.evidence.join("receipt.json"), &[]).exits(1).says("larger than 256 MiB");
}

#[test]
fn what_is_not_evidence_is_refused() {
    let project = Project::new();
    let deep = format!(r#"{{"receipt_type": "bernstein", "x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for content in ["", "PK", "PK\x03\x04 and then nothing", "{}", "[1]", "\u{feff}", &deep] {
        project.verify(&project.write("../odd", content), &[]).exits(1).says("REJECTED");
    }
    project.verify(&project.root.join("home"), &[]).exits(1).says("there is no receipt.json");
    project.verify(&project.root.join("nowhere"), &[]).exits(2);
}

#[test]
fn a_mutated_zip_verifies_only_if_its_files_are_whole() {
    let (project, run) = passed_run();
    let files = files_in(&run.evidence);
    let zip = zip_of(&files);
    for_seeded_cases(100, (any::<Index>(), 1..=255_u8), |(place, flip)| {
        let mut mutated = zip.clone();
        mutated[place.index(zip.len())] ^= flip;
        let code = project.verify(&project.write("../mutated.zip", &mutated), &[]).code;
        if code != 1 {
            // The byte was in a date or the like.
            let mut archive = zip::ZipArchive::new(Cursor::new(mutated)).unwrap();
            let mut read = |name: &str| std::io::read_to_string(archive.by_name(name).unwrap()).unwrap().into_bytes();
            assert!(code == 0 && files.iter().all(|(name, bytes)| read(name) == *bytes), "exit {code}");
        }
    });
}
