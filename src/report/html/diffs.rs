//! The patches: those that landed, and then those that did not.

use super::{MOST, badge, escape, left_out};
use crate::event::{Entry, Event, Note, RunState};
use crate::evidence::Blobs;
use crate::plan::{Digest, NodeId};
use crate::process::Secrets;
use crate::report::text::count;

const LINES_OF_A_PATCH: usize = 1000;
const BYTES_OF_A_LINE: usize = 400;
/// Patches beyond this much are only linked to.
const BYTES_IN_ALL: usize = 1 << 20;
const MOST_OPEN: usize = 5;

pub fn render(state: &RunState, entries: &[Entry], blobs: &Blobs) -> String {
    let landed = state.landed.iter().flat_map(|landed| landed.nodes.iter().zip(&landed.patches));
    let mut patches: Vec<(&NodeId, Option<u32>, &Digest)> = landed.map(|(node, patch)| (node, None, patch)).collect();
    let has_landed = |node: &NodeId| state.landed.as_ref().is_some_and(|landed| landed.nodes.contains(node));
    patches.extend(entries.iter().filter_map(|entry| {
        let Event::Note(Note::WorkFinished(work)) = &entry.event else { return None };
        let patch = &work.diff.as_ref()?.patch;
        let counts = state.node(&work.node)?.work.as_ref() == Some(work) && has_landed(&work.node);
        (!counts).then_some((&work.node, Some(work.attempt), patch))
    }));

    let mut out = String::new();
    for (index, (node, attempt, digest)) in patches.iter().enumerate().take(MOST) {
        let patch = if out.len() < BYTES_IN_ALL { blobs.get(digest).unwrap_or_default() } else { Vec::new() };
        // A patch is stored exactly, so it may show a key that the repository already held.
        let (figures, lines) = colour(&Secrets::default().mask_text(&String::from_utf8_lossy(&patch)));
        out += &format!(
            "<details{}><summary>{} <b>{}</b> <small>{}{figures}</small></summary>{lines}\
             <div><a href=\"blobs/{digest}\">The whole patch</a></div></details>\n",
            if attempt.is_none() && index < MOST_OPEN { " open" } else { "" },
            if attempt.is_none() { badge("good", "landed") } else { badge("plain", "not landed") },
            escape(node),
            attempt.map(|number| format!("attempt {number} · ")).unwrap_or_default(),
        );
    }
    let more = left_out(patches.len().saturating_sub(MOST), "change");
    if out.is_empty() { out } else { format!("<div class=\"card list\">{out}</div>{more}") }
}

/// A patch's counts, and its first lines as HTML.
fn colour(patch: &str) -> (String, String) {
    let (mut files, mut added, mut removed, mut lines) = (0, 0, 0, Vec::new());
    let (mut in_hunk, mut in_binary) = (false, false);
    for line in patch.lines() {
        let (class, text) = match line.strip_prefix("diff --git ") {
            Some(paths) => {
                (files, in_hunk, in_binary) = (files + 1, false, false);
                let same =
                    paths.strip_prefix("a/").and_then(|rest| rest.split_once(" b/")).filter(|(old, new)| old == new);
                ("file", same.map_or(paths, |(_, path)| path))
            }
            None if in_binary => continue,
            None if line.starts_with("@@") => {
                in_hunk = true;
                ("hunk", line)
            }
            None if in_hunk && line.starts_with('+') => {
                added += 1;
                ("good", line)
            }
            None if in_hunk && line.starts_with('-') => {
                removed += 1;
                ("bad", line)
            }
            None if in_hunk => ("", line),
            None if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => continue,
            None => {
                in_binary = line == "GIT binary patch";
                ("hunk", line)
            }
        };
        if lines.len() < LINES_OF_A_PATCH {
            let start = &text[..text.floor_char_boundary(BYTES_OF_A_LINE)];
            let cut = if start.len() < text.len() { "…" } else { "" };
            lines.push(format!("<span class=\"{class}\">{}{cut}</span>", escape(start)));
        } else if lines.len() == LINES_OF_A_PATCH {
            lines.push("<span class=\"file\">The rest is in the whole patch.</span>".to_owned());
        }
    }
    if lines.is_empty() {
        return Default::default();
    }
    (format!("{} · +{added} −{removed}", count(files, "file")), format!("<pre class=\"diff\">{}</pre>", lines.concat()))
}
