//! Writes patches that rebuild a change exactly and yet hold no secret's value.
//!
//! Masking would spoil a patch. A value can only be in one because the repository held it before the change, so where
//! a file has one, its part of the patch is a binary delta that copies the value from the old file.

use std::ops::Range;

use anyhow::{Context, Result};
use memchr::memmem;

use crate::event::TreeId;
use crate::git::{DeltaPiece, FilePatch, Store};
use crate::process::Secrets;

/// Writes the patch between two trees, of which `to` adds no secret.
pub fn without_secrets(store: &Store, secrets: &Secrets, from: &TreeId, to: &TreeId) -> Result<Vec<u8>> {
    let whole = store.patch(from, to, true)?;
    let mut patch = Vec::new();
    for part in FilePatch::split(&whole) {
        // A binary file's part is compressed, so the files themselves are searched.
        let in_text = !secrets.value_ranges(part.bytes()).is_empty();
        if !in_text && !part.is_binary() {
            patch.extend_from_slice(part.bytes());
            continue;
        }
        let [old, new] =
            [part.old_blob(), part.new_blob()].map(|blob| blob.map_or(Ok(Vec::new()), |blob| store.blob(&blob)));
        let (old, new) = (old?, new?);
        let values = secrets.value_ranges(&new);
        if !in_text && values.is_empty() && secrets.value_ranges(&old).is_empty() {
            patch.extend_from_slice(part.bytes());
            continue;
        }
        let pieces = copy_from(&old, &new, values).context("a patch would hold the value of a secret")?;
        patch.extend(part.as_delta(old.len(), &pieces)?);
    }
    Ok(patch)
}

/// Spells out `new`, but copies the `hidden` ranges from `old`. Returns `None` if `old` does not hold one of them.
fn copy_from<'a>(old: &[u8], new: &'a [u8], mut hidden: Vec<Range<usize>>) -> Option<Vec<DeltaPiece<'a>>> {
    hidden.sort_unstable_by_key(|range| range.start);
    let mut pieces = Vec::new();
    let mut done = 0;
    for range in hidden {
        if range.end <= done {
            continue;
        }
        let start = range.start.max(done);
        let found = memmem::find(old, &new[start..range.end])?;
        pieces.push(DeltaPiece::Literal(&new[done..start]));
        pieces.push(DeltaPiece::Copied(found..found + range.end - start));
        done = range.end;
    }
    pieces.push(DeltaPiece::Literal(&new[done..]));
    Some(pieces)
}
