//! `paraph-verify` as a WebAssembly module. It calls nothing outside itself.
//!
//! `verifier.js` is its one caller. That writes the options and the evidence into one buffer, calls [`verify`], and
//! reads the answer from the same buffer.

mod options;
mod timeline;

use std::cell::RefCell;

use paraph_verify::account::Account;
use paraph_verify::{Verification, verify_zip_or_receipt};
use serde::Serialize;

use timeline::Timeline;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The document of `paraph verify --json`, with what the page shows added to it.
#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    verification: Verification,
    account: Account,
    timeline: Timeline,
}

/// Gives the buffer this length, and returns its address. What it holds is kept, as far as it fits.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Reads options from the start of the buffer, and evidence from the rest. It leaves JSON there, and returns its length.
#[unsafe(no_mangle)]
pub extern "C" fn verify(options_length: usize) -> usize {
    BUFFER.with_borrow_mut(|buffer| {
        let (options, evidence) = buffer.split_at(options_length.min(buffer.len()));
        let json = answer(options, evidence).unwrap_or_else(|error| serde_json::json!({"error": error}).to_string());
        *buffer = json.into_bytes();
        buffer.len()
    })
}

fn answer(options: &[u8], evidence: &[u8]) -> Result<String, String> {
    let verification = verify_zip_or_receipt(evidence, &options::demands(options)?);
    let run = verification.run.as_ref().or(verification.intact_run.as_ref());
    let timeline = Timeline::of(run.map_or(&[], |run| &run.log));
    let answer = Answer { account: Account::of(&verification), timeline, verification };
    serde_json::to_string(&answer).map_err(|error| error.to_string())
}
