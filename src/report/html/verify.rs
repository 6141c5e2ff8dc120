//! The last section: who signed, what the run started from, and the command that checks all of it.

use maud::{Markup, html};

use super::MOST_ITEMS;
use super::parts::{MESSAGE_CHARACTERS, links};
use super::source::PageSource;
use crate::event::{PolicySource, RunStatus};
use crate::evidence::{KeyOrigin, LOG, RECEIPT, Signer};
use crate::report::sandbox;
use crate::report::text::headline;

pub fn render(source: &PageSource, signer: &Signer) -> Markup {
    let (state, run) = (source.state, &source.state.run);
    let is_one_time = signer.origin == KeyOrigin::OneTime;
    let policy = run.policy.digest.as_ref().filter(|_| run.policy.source != PolicySource::Defaults);
    html! {
        p {
            "This page proves nothing by itself. "
            @if is_one_time {
                "The run had no signing key, so it made one and threw it away. That shows that the evidence is whole, "
                "but anyone could have made it. To name a signer, set " code { "PARAPH_SIGNING_KEY" } " or the "
                "Action's " code { "signing-key" } ". If the workflow attested the receipt, " code { "--identity" }
                " checks that. "
            } @else {
                "Get the signer's public key from a place that you trust. Save it " b { "outside" } " the page's "
                "directory, since evidence with an added file is rejected. "
            }
            "Run this in the page's directory. It needs no network, and it checks this page too."
        }
        pre.command {
            "paraph verify . " (if is_one_time { "--integrity-only" } else { "--public-key ../signer.pub.pem" })
        }
        p {
            @if state.status == RunStatus::Passed {
                "It exits with 0 if all is well, and with 1 if the evidence is rejected."
            } @else {
                "This run did not pass, so sound evidence exits with 4, or with 0 if you add " code { "--allow-failed" }
                ". It exits with 1 if the evidence is rejected."
            }
        }
        dl {
            dt { "Signer" }
            dd { @if is_one_time { "nobody: a one-time key, " } (signer.public_key().fingerprint()) }
            dt { "Run" } dd { (run.run_id) }
            @if let Some(repository) = &run.identity.repository { dt { "Repository" } dd { (repository) } }
            @if let Some(workflow) = &run.identity.workflow_ref { dt { "Workflow" } dd { (workflow) } }
            dt { "Start commit" } dd { (run.start.commit) }
            @if let Some(landed) = &state.landed { dt { "Result commit" } dd { (landed.commit) } }
            dt { "Manifest" } dd { (run.plan.spec_digest) }
            dt { "Policy" } dd { @if let Some(digest) = policy { (digest) } @else { "none; the defaults held" } }
            dt { "Sandbox" } dd { (run.isolation.backend) }
            @for (label, text) in sandbox::settings_and_refusals(state) { dt { (label) } dd { (text) } }
        }
        (links(html! {
            @if let Some(manifest) = &run.manifest { (source.link(manifest, "manifest")) }
            @if let Some(policy) = policy { (source.link(policy, "policy")) }
            @for material in run.context.iter().take(MOST_ITEMS) {
                (source.link(&material.text, &headline(&material.title, MESSAGE_CHARACTERS)))
            }
            @for name in [LOG, RECEIPT, "junit.xml"] { a href=(name) { (name) } " " }
        }))
        p {
            "A receipt proves what ran, on which tree, with what result, and who vouches for that. It does not prove "
            "that the code is right, or that no other run took place."
        }
    }
}
