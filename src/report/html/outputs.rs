//! What some work delivered: its answer or output, and the files that it wrote under `$PARAPH_OUT`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};
use paraph_verify::layout;

use super::invisible::revealed;
use super::parts::{fit, left_out, left_out_of, links};
use super::quotes::quote;
use super::source::PageSource;
use crate::base::{count, shell_word};
use crate::event::Work;
use crate::plan::Digest;
use crate::report::words::{AgentWords, FinalMessage};

const ANSWER_BYTES: usize = 32 << 10;
/// The room for all the answers, and for one list of files. Both leave room for the files that the page holds.
const ANSWERS_BYTES: usize = 1 << 20;
const FILES_BYTES: usize = 768 << 10;

/// Shows the answers that are meant for people, which are those that no later agent took up.
pub fn answers(source: &PageSource, words: &AgentWords) -> Markup {
    let card = |answer: &FinalMessage| {
        html! {
            article.card.answer {
                header { b { (source.node_link(&answer.node)) } }
                (quote(&answer.text, ANSWER_BYTES))
                @if let Some(work) = source.state.node(&answer.node).and_then(|node| node.work.as_ref()) {
                    (links(source.link(&work.output, "the whole answer")))
                    (files(source, work))
                }
            }
        }
    };
    let cards = fit(words.answers.iter().map(card), ANSWERS_BYTES);
    html! { (cards.markup) (left_out_of(cards.left_out, "answer", html! { a href="#Nodes" { "Nodes" } })) }
}

pub fn files(source: &PageSource, work: &Work) -> Markup {
    let items = fit(work.files.iter().map(|(name, digest)| file(source, name, digest)), FILES_BYTES);
    html! {
        @if !work.files.is_empty() {
            h3 { (count(work.files.len(), "file")) }
            ul.delivered { (items.markup) }
            (left_out(items.left_out, "file"))
        }
    }
}

/// Offers a file under its own name.
///
/// On a page that is opened from disk, browsers give a download the name of the blob, whatever the link asks for. They
/// do take the name for data that is in the link itself. A file too large for that comes with a command that copies it.
fn file(source: &PageSource, name: &str, digest: &Digest) -> Markup {
    let (path, saved_as) = (layout::blob(digest), name.rsplit('/').next().unwrap_or(name));
    html! {
        li {
            @if let Some(bytes) = source.read_to_embed(digest) {
                a href={ "data:application/octet-stream;base64," (STANDARD.encode(bytes)) } download=(saved_as) {
                    (revealed(name))
                }
                " " small { (source.link(digest, "view")) }
            } @else {
                a href=(path) download=(saved_as) { (revealed(name)) }
                // The copy goes outside the evidence, where it cannot count as an added file.
                " " small { "To keep its name: " code { "cp -i " (path) " " (shell_word(&format!("../{saved_as}"))) } }
            }
        }
    }
}
