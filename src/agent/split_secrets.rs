//! Masks the secrets that a program printed in pieces, each piece in a JSON line of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::Value;

use crate::process::Secrets;

/// All the texts that the lines have at one place, such as `/data/deltaContent`, joined in order.
#[derive(Default)]
struct JoinedTexts {
    text: String,
    /// The index of each piece's line, and where in `text` the piece is.
    pieces: Vec<(usize, Range<usize>)>,
}

/// Returns a program's output with every piece of such a secret blanked, or `None` if it has no such secret.
pub fn mask(stdout: &[u8], secrets: &Secrets) -> Option<Vec<u8>> {
    let lines: Vec<&[u8]> = stdout.split_inclusive(|byte| *byte == b'\n').collect();
    let mut events: Vec<Value> = lines.iter().map(|line| serde_json::from_slice(line).unwrap_or_default()).collect();
    let mut places = BTreeMap::new();
    for (line, event) in events.iter().enumerate() {
        join_texts(event, String::new(), line, &mut places);
    }

    let mut changed = BTreeSet::new();
    for (place, joined) in &places {
        for secret in secrets.ranges(joined.text.as_bytes()) {
            let first = joined.pieces.partition_point(|(_, piece)| piece.end <= secret.start);
            let end = joined.pieces.partition_point(|(_, piece)| piece.start < secret.end);
            // A secret within one piece is masked like any other.
            for (line, _) in joined.pieces.get(first..end).filter(|pieces| pieces.len() > 1).unwrap_or_default() {
                *events[*line].pointer_mut(place)? = "***".into();
                changed.insert(*line);
            }
        }
    }
    let written = |(index, line): (usize, &&[u8])| {
        if changed.contains(&index) { format!("{}\n", events[index]).into_bytes() } else { line.to_vec() }
    };
    (!changed.is_empty()).then(|| lines.iter().enumerate().flat_map(written).collect())
}

fn join_texts(value: &Value, place: String, line: usize, places: &mut BTreeMap<String, JoinedTexts>) {
    match value {
        Value::String(text) => {
            let joined = places.entry(place).or_default();
            joined.pieces.push((line, joined.text.len()..joined.text.len() + text.len()));
            joined.text += text;
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                join_texts(item, format!("{place}/{index}"), line, places);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                join_texts(member, format!("{place}/{}", name.replace('~', "~0").replace('/', "~1")), line, places);
            }
        }
        _ => {}
    }
}
