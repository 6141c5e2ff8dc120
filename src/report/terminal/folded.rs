//! The output of nodes, steps and gates, as groups that open on a click in the log of a GitHub Actions job.

use super::Style;
use crate::base::last_bytes;
use crate::event::{Event, Note};
use crate::evidence::Blobs;
use crate::plan::Digest;
use crate::process::without_colour;
use crate::report::text::{self};

/// A group shows this much of the end of an output. The rest is in the evidence.
const GROUP_BYTES: usize = 32 << 10;

/// Writes a group for each output that an event brings. Most events bring none.
pub fn folded_output(event: &Event, blobs: &Blobs) -> String {
    match event {
        Event::Note(Note::WorkFinished(work)) => group(&work.node, &[&work.output, &work.stderr], blobs),
        Event::Note(Note::StepFinished(result)) => group(&text::step_title(&result.step), &[&result.log], blobs),
        Event::Note(Note::RoundFinished(round)) if !round.reused => {
            let mut groups = String::new();
            for gate in &round.gates {
                if let Some(log) = gate.logs.last() {
                    groups += &group(&text::gate_title(&gate.gate, round.round, round.node.as_ref()), &[log], blobs);
                }
            }
            groups
        }
        _ => String::new(),
    }
}

fn group(source: &str, parts: &[&Digest], blobs: &Blobs) -> String {
    let mut output = String::new();
    for part in parts {
        let Ok(bytes) = blobs.get(part) else { continue };
        // Each part was masked by itself, so the end of one must not run into the start of the next.
        if !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        output += &String::from_utf8_lossy(&bytes);
    }
    let lines = Style { colour: false }.quote(without_colour(last_bytes(&output, GROUP_BYTES)).lines());
    if lines.is_empty() {
        return String::new();
    }
    format!("::group::output of {source}\n{lines}::endgroup::\n")
}
