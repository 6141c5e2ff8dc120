//! The patches: first those that landed, and then those that did not.

use maud::{Markup, html};

use super::MOST_ITEMS;
use super::parts::{badge, final_text, left_out};
use crate::base::{count, first_bytes};
use crate::event::RunState;
use crate::evidence::Blobs;
use crate::plan::{Digest, NodeId};
use crate::process::Secrets;
use crate::report::tone::Tone;

const LINES_OF_A_PATCH: usize = 1000;
const BYTES_OF_A_LINE: usize = 400;
/// Once the section is this large, further patches are only linked to.
const SECTION_BYTES: usize = 1 << 20;
/// This many of the patches that landed start out unfolded.
const MOST_OPEN: usize = 5;

struct ListedPatch<'a> {
    node: &'a NodeId,
    digest: &'a Digest,
    fate: PatchFate,
}

#[derive(PartialEq)]
enum PatchFate {
    Landed,
    NotLanded { attempt: u32 },
}

/// One line of a patch, as it is shown.
struct PatchLine<'a> {
    kind: PatchLineKind,
    text: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum PatchLineKind {
    FileName,
    /// The line starts a hunk, or says something about the file, such as its mode.
    Header,
    Added,
    Removed,
    Context,
}

/// The part of a file's patch that a line is in, which decides what its first characters mean.
#[derive(Clone, Copy)]
enum PatchPart {
    Headers,
    Hunks,
    BinaryData,
}

pub fn render(state: &RunState, blobs: &Blobs) -> Markup {
    let mut patches = landed_patches(state);
    patches.extend(other_patches(state));

    let mut items = Vec::new();
    let mut bytes_used = 0;
    for (index, patch) in patches.iter().enumerate().take(MOST_ITEMS) {
        let bytes = if bytes_used < SECTION_BYTES { blobs.get(patch.digest).unwrap_or_default() } else { Vec::new() };
        // A patch is stored exactly, so it may show a key that the repository already held.
        let text = Secrets::default().mask_text(&String::from_utf8_lossy(&bytes));
        let item = item(patch, &parse(&text), index < MOST_OPEN);
        bytes_used += final_text(&item).len();
        items.push(item);
    }
    html! {
        @if !items.is_empty() {
            div.card.list { @for item in &items { (item) } }
            (left_out(patches.len() - items.len(), "change"))
        }
    }
}

fn landed_patches(state: &RunState) -> Vec<ListedPatch<'_>> {
    let Some(landed) = &state.landed else { return Vec::new() };
    let patches = landed.nodes.iter().zip(&landed.patches);
    patches.map(|(node, digest)| ListedPatch { node, digest, fate: PatchFate::Landed }).collect()
}

/// Lists the patch of every candidate that did not land, by node and then by attempt.
fn other_patches(state: &RunState) -> Vec<ListedPatch<'_>> {
    let mut patches = Vec::new();
    for node in &state.nodes {
        let has_landed = state.landed.as_ref().is_some_and(|landed| landed.nodes.contains(&node.id));
        let landed_work = if has_landed { node.work.as_ref() } else { None };
        for candidate in node.history.iter().flat_map(|attempt| attempt.candidates.values()) {
            if let Some(work) = &candidate.work
                && let Some(diff) = &work.diff
                && landed_work != Some(work)
            {
                let fate = PatchFate::NotLanded { attempt: work.attempt };
                patches.push(ListedPatch { node: &node.id, digest: &diff.patch, fate });
            }
        }
    }
    patches
}

fn item(patch: &ListedPatch, lines: &[PatchLine], is_near_the_top: bool) -> Markup {
    let has_landed = patch.fate == PatchFate::Landed;
    html! {
        details open[has_landed && is_near_the_top] {
            summary {
                @if has_landed { (badge(Tone::Good, "landed")) } @else { (badge(Tone::Plain, "not landed")) }
                " " b { (patch.node) } " "
                small {
                    @if let PatchFate::NotLanded { attempt } = patch.fate { "attempt " (attempt) " · " }
                    @if !lines.is_empty() { (figures(lines)) }
                }
            }
            @if !lines.is_empty() { (first_lines(lines)) }
            div { a href={ "blobs/" (patch.digest) } { "The whole patch" } }
        }
    }
}

/// Counts a patch's files and lines, such as "2 files · +10 −3".
fn figures(lines: &[PatchLine]) -> String {
    let number_of = |kind| lines.iter().filter(|line| line.kind == kind).count();
    let files = count(number_of(PatchLineKind::FileName), "file");
    format!("{files} · +{} −{}", number_of(PatchLineKind::Added), number_of(PatchLineKind::Removed))
}

fn first_lines(lines: &[PatchLine]) -> Markup {
    html! {
        pre.diff {
            @for line in lines.iter().take(LINES_OF_A_PATCH) {
                span class=(class(line.kind)) {
                    (first_bytes(line.text, BYTES_OF_A_LINE))
                    @if line.text.len() > BYTES_OF_A_LINE { "…" }
                }
            }
            @if lines.len() > LINES_OF_A_PATCH { span.file { "The rest is in the whole patch." } }
        }
    }
}

fn class(kind: PatchLineKind) -> &'static str {
    match kind {
        PatchLineKind::FileName => "file",
        PatchLineKind::Header => "hunk",
        PatchLineKind::Added => "good",
        PatchLineKind::Removed => "bad",
        PatchLineKind::Context => "",
    }
}

/// Sorts the lines of a patch by kind, and leaves out those that tell a reader nothing.
fn parse(patch: &str) -> Vec<PatchLine<'_>> {
    let mut lines = Vec::new();
    let mut part = PatchPart::Headers;
    for text in patch.lines() {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            part = PatchPart::Headers;
            lines.push(PatchLine { kind: PatchLineKind::FileName, text: file_name(paths) });
            continue;
        }
        let kind = match part {
            PatchPart::BinaryData => continue,
            _ if text.starts_with("@@") => {
                part = PatchPart::Hunks;
                PatchLineKind::Header
            }
            PatchPart::Hunks if text.starts_with('+') => PatchLineKind::Added,
            PatchPart::Hunks if text.starts_with('-') => PatchLineKind::Removed,
            PatchPart::Hunks => PatchLineKind::Context,
            PatchPart::Headers if ["index ", "--- ", "+++ "].iter().any(|start| text.starts_with(start)) => continue,
            PatchPart::Headers => {
                if text == "GIT binary patch" {
                    part = PatchPart::BinaryData;
                }
                PatchLineKind::Header
            }
        };
        lines.push(PatchLine { kind, text });
    }
    lines
}

/// Shortens `a/NAME b/NAME` to the name. Two names that differ are both kept.
fn file_name(paths: &str) -> &str {
    match paths.strip_prefix("a/").and_then(|rest| rest.split_once(" b/")) {
        Some((old, new)) if old == new => new,
        _ => paths,
    }
}
