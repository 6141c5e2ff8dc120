//! A run as one page that needs no network and has no script. Its size is bounded, however large the run.
//!
//! `maud` escapes every value that a template takes in, so other people's text cannot become markup.

mod diffs;
mod gates;
mod graph;
mod heading;
mod nodes;
mod parts;
mod tables;
mod timeline;

use std::collections::HashSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::event::{Entry, NodeStatus, PolicySource, RunState};
use crate::evidence::{Blobs, PublicKey};
pub use heading::tile;
pub use parts::badge;

/// The most nodes that are drawn and listed, and the most items of any table, list or lane.
const MOST_ITEMS: usize = 400;

/// The ids of the nodes that the page has room for.
type ShownNodes<'a> = HashSet<&'a str>;

pub fn render(state: &RunState, entries: &[Entry], blobs: &Blobs, signer: &PublicKey) -> String {
    let shown = shown_nodes(state);
    let sections = vec![
        ("Graph", graph::render(state, &shown)),
        ("Timeline", timeline::render(state, entries, &shown)),
        ("Gates", gates::render(state)),
        ("Nodes", nodes::render(state, &shown, blobs)),
        ("Steps", tables::steps(state)),
        ("Changes", diffs::render(state, blobs)),
        ("Cost", tables::cost(state)),
        ("Verify", how_to_verify(state, signer)),
    ];
    page(&format!("{}: {}", state.run.plan.name, state.status), heading::render(state), sections)
}

/// Writes a whole page, with a link to each section that is not empty.
pub fn page(title: &str, heading: Markup, mut sections: Vec<(&str, Markup)>) -> String {
    sections.retain(|(_, body)| !body.0.is_empty());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · paraph" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                main {
                    nav {
                        b { "paraph" }
                        @for (title, _) in &sections { a href={ "#" (title) } { (title) } }
                    }
                    (heading)
                    @for (title, body) in &sections {
                        section id=(title) { h2 { (title) } (body) }
                    }
                }
            }
        }
        "\n"
    };
    parts::final_text(&page)
}

/// Chooses the nodes that the page shows.
///
/// In a large run, those that failed or wait come first, then those that ran, and among equals the agents and changes.
fn shown_nodes(state: &RunState) -> ShownNodes<'_> {
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.sort_by_key(|(node, planned)| {
        let needs_attention = matches!(node.status, NodeStatus::Failed | NodeStatus::Waiting);
        let never_ran = node.attempts() == 0;
        (!needs_attention, never_ran, planned.is_plain())
    });
    nodes.into_iter().take(MOST_ITEMS).map(|(node, _)| node.id.as_str()).collect()
}

fn how_to_verify(state: &RunState, signer: &PublicKey) -> Markup {
    let run = &state.run;
    let policy = match (run.policy.source, &run.policy.digest) {
        (PolicySource::Defaults, _) | (_, None) => "none; the defaults held".to_owned(),
        (_, Some(digest)) => digest.to_string(),
    };
    html! {
        p {
            "This page proves nothing by itself. Get the signer's public key from a place that you trust, and run this "
            "in the page's directory. It needs no network, and it checks this page too."
        }
        pre { "paraph verify . --public-key signer.pub.pem" }
        dl {
            dt { "Signer" } dd { (signer.fingerprint()) }
            dt { "Run" } dd { (run.run_id) }
            @if let Some(repository) = &run.identity.repository { dt { "Repository" } dd { (repository) } }
            @if let Some(workflow) = &run.identity.workflow_ref { dt { "Workflow" } dd { (workflow) } }
            dt { "Start commit" } dd { (run.start.commit) }
            @if let Some(landed) = &state.landed { dt { "Result commit" } dd { (landed.commit) } }
            dt { "Manifest" } dd { (run.plan.spec_digest) }
            dt { "Policy" } dd { (policy) }
            dt { "Sandbox" } dd { (run.isolation.backend) }
            @for (label, text) in super::sandbox::settings_and_refusals(state) { dt { (label) } dd { (text) } }
        }
        p {
            "A receipt proves what ran, on which tree, with what result, and who vouches for that. It does not prove "
            "that the code is right, or that no other run took place."
        }
    }
}
