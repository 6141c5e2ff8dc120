//! What will be merged: the commits that landed, the files that they change together, and how to take them.

use std::collections::HashMap;

use maud::{Markup, html};

use super::parts::{MESSAGE_CHARACTERS, fit, left_out, links};
use super::patch::ShownPatch;
use super::source::PageSource;
use crate::base::count;
use crate::event::{Landing, RunStart};
use crate::evidence::PATCH;
use crate::report::text::headline;
use crate::report::words::{AgentWords, FinalMessage};

pub const TITLE: &str = "Changes";

const LINES_BYTES: usize = 768 << 10;
const COMMITS_BYTES: usize = 64 << 10;
/// A longer list of commits starts out folded.
const MOST_COMMITS_UNFOLDED: usize = 10;

pub fn render(source: &PageSource, words: &AgentWords) -> Markup {
    let Some(landed) = &source.state.landed else { return Markup::default() };
    let patch = ShownPatch::new(&source.result_patch().unwrap_or_default());
    let whole = html! { a href=(PATCH) { (PATCH) } };
    html! {
        p.why {
            "What will be merged: " b { (patch.figures()) } ", all in " (whole) ". "
            (how_to_merge(&source.state.run, landed))
        }
        (patch.render(LINES_BYTES, &whole))
        details.more open[landed.nodes.len() <= MOST_COMMITS_UNFOLDED] {
            summary { (count(landed.nodes.len(), "commit")) }
            (commits(source, landed, words))
        }
    }
}

fn how_to_merge(run: &RunStart, landed: &Landing) -> Markup {
    html! {
        @if run.dirty {
            "The branch also holds the uncommitted files that the run started from. To add only these changes, give "
            "that file to " code { "git apply" } "."
        } @else if run.identity.stage.is_some() {
            "It applies to the commit " code { (run.start.commit.short()) } ". "
            "The job's summary says where it was delivered."
        } @else {
            "To take it: " code { "git merge " (landed.branch) }
        }
        @if let Some(after) = &run.after {
            " These changes lie on top of the result of run " code { (after.run_id) } ", which comes with them."
        }
    }
}

fn commits(source: &PageSource, landed: &Landing, words: &AgentWords) -> Markup {
    let messages: HashMap<&str, &FinalMessage> =
        words.of_changes.iter().map(|message| (message.node.as_str(), message)).collect();
    let items = landed.nodes.iter().zip(&landed.patches).map(|(node, patch)| {
        let said = messages.get(node.as_str()).map(|message| message.subject.as_ref().unwrap_or(&message.text));
        html! {
            li {
                b { (source.node_link(node)) } " "
                @if let Some(said) = said { (headline(said, MESSAGE_CHARACTERS)) " " }
                (links(source.link(patch, "patch")))
            }
        }
    });
    let items = fit(items, COMMITS_BYTES);
    html! { ol.commit-list { (items.markup) } (left_out(items.left_out, "commit")) }
}
