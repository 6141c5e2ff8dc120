//! Seals a run: writes the views and the checkpoint, then signs a receipt over everything.

mod anchors;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

pub(super) use anchors::anchor;

use super::{RunRequest, Sealed};
use crate::base::with_hint;
use crate::event::{Entry, RunState};
use crate::evidence::envelope::{Envelope, PREDICATE_TYPE, STATEMENT_TYPE};
use crate::evidence::{
    self, ATTESTATIONS, BLOBS, Blobs, CHECKPOINT, LOG, Log, OpenLog, PATCH, RECEIPT, Signer, checkpoint, write_file,
};
use crate::git::{Store, remove_tree};
use crate::plan::Digest;
use crate::report::{self, html, junit};

/// Seals a run that has just ended.
pub(super) fn finish(directory: &Path, open: OpenLog, blobs: &Blobs, request: &RunRequest) -> Result<Sealed> {
    let traces = anchors::Traces::if_wanted(&open.state, &open.entries);
    let mut sealed = seal(directory, open.log.lines(), open.entries, blobs, &request.signer, &[])?;
    anchor(&mut sealed, request.policy.rules.timestamp_authority.as_deref(), traces);
    Ok(sealed)
}

/// `lines` is the log that `directory` holds, and `entries` the same, parsed. `stated` adds facts to the receipt.
pub(super) fn seal(
    directory: &Path,
    lines: &[String],
    entries: Vec<Entry>,
    blobs: &Blobs,
    signer: &Signer,
    stated: &[(&str, Value)],
) -> Result<Sealed> {
    let state = RunState::of(&entries).context("the log does not start a run")?;
    let note = checkpoint::sign(&state.run.run_id, lines, signer);
    let views = [
        (PATCH, state.landed.as_ref().map(|landed| blobs.get(&landed.patch)).transpose()?.unwrap_or_default()),
        ("junit.xml", junit::render(&state)?),
        ("report.html", html::render(&state, &entries, blobs, &signer.public_key()).into_bytes()),
        (CHECKPOINT, note.clone().into_bytes()),
    ];
    drop(entries);
    let mut files: BTreeMap<String, Digest> =
        blobs.list().into_iter().map(|digest| (format!("{BLOBS}/{digest}"), digest)).collect();
    files.insert(LOG.to_owned(), Digest::of((lines.join("\n") + "\n").as_bytes()));
    for (name, bytes) in views {
        write_file(&directory.join(name), &bytes)?;
        files.insert(name.to_owned(), Digest::of(&bytes));
    }
    let size = |name: &String| fs::metadata(directory.join(name)).map(|found| found.len());
    let bytes = files.keys().map(|name| size(name).with_context(|| format!("{name} is gone"))).sum::<Result<u64>>()?;
    // Whatever attested to an earlier receipt says nothing of this one.
    remove_tree(&directory.join(ATTESTATIONS));

    let tree = state.landed.as_ref().map_or(&state.run.start.tree, |landed| &landed.tree);
    let subject = json!([{"name": PATCH, "digest": {"sha256": files.get(PATCH)}}, {"name": "result", "digest": {"gitTree": tree}}]);
    let predicate =
        Predicate { facts: facts(&state, signer, stated), checkpoint: &note, files: &files, bytes, log: lines };
    let payload =
        serde_json::to_vec(&Statement { kind: STATEMENT_TYPE, subject, predicate_type: PREDICATE_TYPE, predicate })?;
    // No closing newline: a receipt that is one byte shorter must not verify.
    let receipt = serde_json::to_vec(&Envelope::sign(&payload, signer))?;
    write_file(&directory.join(RECEIPT), &receipt)?;
    Ok(Sealed { state, warnings: Vec::new(), evidence: directory.to_owned(), receipt: Digest::of(&receipt) })
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Statement<'a> {
    #[serde(rename = "_type")]
    kind: &'a str,
    subject: Value,
    predicate_type: &'a str,
    predicate: Predicate<'a>,
}

#[derive(serde::Serialize)]
struct Predicate<'a> {
    #[serde(flatten)]
    facts: Value,
    checkpoint: &'a str,
    files: &'a BTreeMap<String, Digest>,
    bytes: u64,
    log: &'a [String],
}

fn facts(state: &RunState, signer: &Signer, stated: &[(&str, Value)]) -> Value {
    let run = &state.run;
    let clean = state.result_round().is_some_and(|round| round.clean);
    let proofs = state.result_round().into_iter().flat_map(|round| &round.gates).map(|gate| {
        json!({
            "gate": gate.gate, "status": gate.status, "proof": gate.proof, "tests": gate.tests, "flaky": gate.flaky,
            "added": gate.added.count, "fixed": gate.fixed.count, "lost": gate.lost.count,
            "dropped": gate.dropped.count, "tolerated": gate.tolerated,
            "clean": clean, "lost_unchecked": gate.lost_unchecked,
        })
    });
    let mut facts = report::json::facts(state);
    let more = [
        ("format", json!(evidence::FORMAT)),
        ("finished", json!(state.updated)),
        ("identity", json!(run.identity)),
        ("start", json!(run.start)),
        ("manifest", json!(run.manifest)),
        ("policy", json!(run.policy)),
        ("isolation", json!(run.isolation)),
        ("resumes", json!(run.resumes)),
        ("gates", proofs.collect()),
        ("signer", json!({"public_key": signer.public_key().to_pem(), "origin": signer.origin})),
    ];
    stated.iter().cloned().chain(more).for_each(|(name, value)| facts[name] = value);
    facts
}

/// Closes and signs the evidence of a run that was killed. Edits are found; a lost tail cannot be, so it is "interrupted".
pub fn seal_late(directory: &Path, signer: &Signer) -> Result<Sealed> {
    ensure!(!directory.join(RECEIPT).exists(), with_hint("this run is already sealed", "`paraph verify` checks it"));
    let log = Log::recover(directory, &signer.audit_key())?;
    let entries = evidence::read_entries(directory)?;
    let state = RunState::of(&entries).context("the log does not start a run")?;
    if let Ok(note) = fs::read_to_string(directory.join(CHECKPOINT)) {
        let size = note.lines().nth(1).and_then(|size| size.parse().ok());
        let covered =
            size.and_then(|size| log.lines().get(..size)).map(|lines| checkpoint::body(&state.run.run_id, lines));
        ensure!(
            covered.is_some_and(|body| note.starts_with(&body)),
            "the log is shorter than its checkpoint, or is not the one that it sealed"
        );
    }
    let blobs = Blobs::recover(directory)?;
    let mut open = OpenLog { log, entries, state };
    for event in open.state.late_ending() {
        open.append(event)?;
    }
    remove_tree(&Store::scratch_root(&open.state.run.run_id));
    evidence::remove_partial_files(directory);

    let sealed = seal(directory, open.log.lines(), open.entries, &blobs, signer, &[])?;
    let report = crate::verify::verify(directory, &crate::verify::Demands::default());
    if report.run.is_none() {
        fs::remove_file(directory.join(RECEIPT)).map_err(|error| anyhow!("cannot withdraw the receipt: {error}"))?;
        bail!("the evidence is not whole: {}", report.checks.last().map_or("", |check| &check.detail));
    }
    Ok(sealed)
}
