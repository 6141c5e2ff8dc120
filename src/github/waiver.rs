//! Reads `/paraph waive NODE DIGEST`, and finds the evidence of the run that refused that patch.
//!
//! That run's check names its artifact and its receipt. Only a workflow of someone who may write here can post a check,
//! so a fork cannot supply the evidence.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::download;
use super::job::Job;
use crate::base::with_hint;
use crate::engine::WaiverRequest;
use crate::event::RunState;
use crate::plan::Digest;
use crate::report::markdown::Provenance;
use crate::report::text::SHORT_DIGEST_DIGITS;

const FEWEST_DIGITS: usize = 7;
const MARKER: &str = "<!-- paraph evidence ";

/// The evidence of an earlier workflow run, as a zip.
pub struct RefusedRun {
    pub zip: PathBuf,
    pub receipt: Digest,
}

/// Reads the waivers in a comment, one from each line that has the command. If the first line is no waiver, the
/// comment is a goal, such as "/paraph waive the fee for members".
pub fn read(comment: &str, by: &str) -> Result<Vec<WaiverRequest>> {
    let mut waivers = Vec::new();
    for line in comment.to_lowercase().replace('`', "").lines() {
        let is_hex = |word: &str| word.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_short_digest = |word: &str| is_hex(word) && word.bytes().any(|digit| digit.is_ascii_digit());
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["/paraph", "waive", node, digits, ..] if is_hex(digits) && digits.len() >= FEWEST_DIGITS => {
                waivers.push(WaiverRequest {
                    node: node.to_owned(),
                    patch: Some(digits.to_owned()),
                    by: by.to_owned(),
                });
            }
            ["/paraph", "waive", ref rest @ ..] if rest.len() < 2 || (rest.len() == 2 && is_short_digest(rest[1])) => {
                bail!(with_hint(
                    format!("a waiver names a node, and its patch by at least {FEWEST_DIGITS} digits of its digest"),
                    "copy the line `/paraph waive NODE DIGEST` from the failed check"
                ))
            }
            _ if waivers.is_empty() => break,
            _ => {}
        }
    }
    Ok(waivers)
}

/// Writes the hidden first line of a check's summary, by which a waiver finds this run. It is empty if there is nothing
/// to waive.
pub fn marker(state: &RunState, provenance: &Provenance) -> String {
    let id = provenance.artifact.as_ref().and_then(|(_, url)| url.rsplit('/').next());
    match (id, state.waivable().next()) {
        (Some(id), Some(_)) => format!("{MARKER}{id} {} -->\n", provenance.receipt),
        _ => String::new(),
    }
}

/// Reads the artifact's id and the receipt's digest from a check, if it offers this waiver.
fn offer_in(check: &Value, waiver: &WaiverRequest) -> Option<(u64, Digest)> {
    let summary = check["output"]["summary"].as_str()?;
    let digits = waiver.patch.as_ref()?;
    if !summary.contains(&format!("/paraph waive {} {digits:.SHORT_DIGEST_DIGITS$}", waiver.node)) {
        return None;
    }
    let mut words = summary.strip_prefix(MARKER)?.split(' ');
    Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

impl Job<'_> {
    /// Downloads the evidence of the run on this commit that offered the waiver.
    pub fn refused_run(&self, waiver: &WaiverRequest) -> Result<RefusedRun> {
        let path = format!("commits/{}/check-runs", self.head);
        let names = [self.check_name.clone(), self.request_check_name()];
        let offers =
            |check: &Value| names.iter().any(|name| check["name"] == *name) && offer_in(check, waiver).is_some();
        let look = || self.api.find(&path, &[("filter", "all")], "/check_runs", offers);
        let check = self.api.retry.repeat(look).context(with_hint(
            "cannot read the checks of this commit, among which is the refusal to waive",
            "give the job `checks: read`",
        ))?;
        let (id, receipt) = check.and_then(|check| offer_in(&check, waiver)).with_context(|| {
            with_hint(
                format!(
                    "no check on the commit {} offers a waiver for that patch of `{}`",
                    self.head.short(),
                    waiver.node
                ),
                "copy the line from the newest failed check; a new commit needs a new run",
            )
        })?;
        let zip = self.job_record.directory.join("refused.zip");
        download::through_api(self.api, self.context, &format!("actions/artifacts/{id}/zip"), &zip).context(
            with_hint(
                "cannot download the evidence that holds the patch",
                "give the job `actions: read`; if the artifact has expired, run the task again",
            ),
        )?;
        Ok(RefusedRun { zip, receipt })
    }
}
