//! A run as one page that needs no network.

use std::path::Path;

use super::{Summary, terminal};
use crate::event::Entry;
use crate::evidence::{Blobs, PublicKey};

pub fn render(summary: &Summary, _entries: &[Entry], _blobs: &Blobs, _signer: &PublicKey) -> String {
    let recap = terminal::recap(summary, Path::new("."), terminal::Style { colour: false });
    format!(
        "<!doctype html><meta charset=\"utf-8\"><title>paraph</title><pre>{}</pre>\n",
        recap.replace('&', "&amp;").replace('<', "&lt;")
    )
}
