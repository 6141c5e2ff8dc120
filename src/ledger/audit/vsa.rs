//! Writes an audit as a SLSA verification summary attestation (VSA) for the newest commit of its range.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use paraph_verify::envelope::STATEMENT_TYPE;
use serde_json::{Value, json};

use super::{AuditReport, AuditRequest, CommitStatus};
use crate::git::{Checkout, Git};
use crate::process::Halt;

const PREDICATE_TYPE: &str = "https://slsa.dev/verification_summary/v1";
/// The higher levels are promises about the forge and its branch rules, which a clone cannot show.
const LEVEL: &str = "SLSA_SOURCE_LEVEL_1";
/// SLSA leaves properties that start with `ORG_SOURCE_` to others. This one says that the commit's own tree is gated.
const GATED: &str = "ORG_SOURCE_PARAPH_GATED";

/// Gives the in-toto Statement. If the ledger could not be used, it states a failure.
pub fn statement(report: &AuditReport, request: &AuditRequest, checkout: &Checkout) -> Result<Value> {
    let (oldest, newest) = report.in_range.first().zip(report.in_range.last()).context("the range has no commit")?;
    let git = Git::as_user(&checkout.root, &Halt::default())?;
    let refs = git.text(&["for-each-ref", "--format=%(refname)", "--points-at", newest.id.as_str()]);
    let refs = refs.context("cannot list the commit's branches")?.replace("refs/remotes/origin/", "refs/heads/");
    let is_source = |name: &&str| name.starts_with("refs/tags/") || name.starts_with("refs/heads/");
    let refs: BTreeSet<&str> = refs.lines().filter(is_source).filter(|name| *name != "refs/heads/HEAD").collect();

    let levels = match (report.passed, report.commits.first().map(|audited| audited.status)) {
        (true, Some(CommitStatus::Gated)) => vec![LEVEL, GATED],
        (true, _) => vec![LEVEL],
        (false, _) => vec!["FAILED"],
    };
    let repository = format!("git+{}", checkout.address());
    let mut receipts = Vec::new();
    if let Some((audited, ledger)) = report.commits.first().zip(report.ledger.as_ref()) {
        for receipt in &audited.receipts {
            let directory = paraph_verify::ledger::entry_directory(receipt.entry as u64);
            let uri = format!("{repository}@{}#{directory}/receipt.json", ledger.commit);
            receipts.push(json!({"uri": uri, "digest": {"sha256": receipt.digest}}));
        }
    }
    Ok(json!({
        "_type": STATEMENT_TYPE,
        "subject": [{
            "digest": {"gitCommit": newest.id, "gitTree": newest.tree},
            "annotations": {"sourceRefs": refs},
        }],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "verifier": {"id": "urn:paraph:audit:v1", "version": {"paraph": env!("CARGO_PKG_VERSION")}},
            "timeVerified": jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
            "resourceUri": repository,
            "policy": {"uri": format!(
                "urn:paraph:audit:v1:from={}:allow-carried={}:allow-other-policy={}",
                oldest.id, request.allow_carried, request.allow_other_policy
            )},
            "inputAttestations": receipts,
            "verificationResult": if report.passed { "PASSED" } else { "FAILED" },
            "verifiedLevels": levels,
        },
    }))
}
