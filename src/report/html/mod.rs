//! A run as one page that needs no network and has no script. Its size is bounded, however large the run.
//!
//! `maud` escapes every value that a template takes in, so other people's text cannot become markup.

mod attempts;
mod calls;
mod failures;
mod gates;
mod graph;
mod heading;
mod idle;
mod invisible;
mod merge;
mod nodes;
mod outputs;
mod parts;
mod patch;
mod quotes;
mod refusals;
mod source;
mod tables;
mod timeline;
mod verify;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::event::{Entry, RunState};
use crate::evidence::{Blobs, Signer};
use crate::report::words::AgentWords;
pub use parts::{badge, tile, with_code};
use source::PageSource;

/// The page's name in a run's evidence.
pub const FILE_NAME: &str = "report.html";

/// The most nodes that are drawn and listed, and the most items of any table, list or lane.
const MOST_ITEMS: usize = 400;

/// Writes the page for the evidence in `directory`, which must hold the run's blobs already.
pub fn render(state: &RunState, entries: &[Entry], directory: &Path, blobs: &Blobs, signer: &Signer) -> String {
    let source = PageSource::new(state, entries, directory, blobs);
    // The sections are made in the order of their importance, since they share the room for reading blobs.
    let failures = failures::render(&source);
    let words = AgentWords::of(state, |digest| source.read(digest));
    let sections = vec![
        (failures::TITLE, failures),
        (merge::TITLE, merge::render(&source, &words)),
        ("Answers", outputs::answers(&source, &words)),
        ("Graph", graph::render(&source)),
        ("Timeline", timeline::render(&source, entries)),
        ("Gates", gates::render(&source)),
        ("Nodes", nodes::render(&source)),
        ("Steps", tables::steps(&source)),
        ("Cost", tables::cost(&source)),
        ("Verify", verify::render(&source, signer)),
    ];
    page(&format!("{}: {}", state.run.plan.name, state.status), heading::render(&source, signer), sections)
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
    invisible::final_text(&page)
}
