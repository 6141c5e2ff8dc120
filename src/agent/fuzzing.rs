//! The fuzz target for all that a model's provider or an agent program can send.

use std::path::Path;

use super::acp::{AcpSession, AcpTask};
use super::programs;
use super::proxy::{Endpoint, Reading};
use super::report::Transcript;
use super::turns::{Audience, TurnWriter};
use crate::event::{CallHeading, Caller, Purpose};
use crate::process::Secrets;

/// Reads the input as each API's response, as each built-in program's output, and as an ACP program's.
pub fn streams(input: &[u8]) {
    as_responses(input);
    let caller = Caller { purpose: Purpose::Work, node: None, attempt: 1, candidate: None };
    let (heading, mut secrets) = (CallHeading { caller, cli: String::new() }, Secrets::default());
    secrets.add("KEY", "end_turn");
    let mut turns = TurnWriter::start(&heading, &secrets, &Audience { watcher: |_| {}, open_file: Box::new(|| None) });

    let transcript = Transcript::new(input, String::from_utf8_lossy(input).into_owned());
    for adapter in programs::ALL {
        drop((adapter.read)(&transcript));
        transcript.text.lines().flat_map(adapter.turns).for_each(|turn| turns.take(turn));
    }
    let denied = ["Edit".to_owned()];
    let task = AcpTask { prompt: "Go.", directory: Path::new("/"), model: Some("m"), servers: &[], denied: &denied };
    let mut session = AcpSession::new(task);
    for line in input.split(|byte| *byte == b'\n') {
        session.hear(line, &mut turns);
    }
    drop(session.into_report());
    turns.finish();
}

/// A stream must count the same however the network cuts it into pieces.
fn as_responses(input: &[u8]) {
    let endpoints =
        [Endpoint::AnthropicMessages, Endpoint::OpenAiResponses, Endpoint::OpenAiChat, Endpoint::GeminiContent];
    let endpoint = endpoints[input.len() % endpoints.len()];
    let read = |piece_bytes: usize, is_stream: bool| {
        let mut reading = Reading::default();
        input.chunks(piece_bytes).for_each(|piece| reading.feed(endpoint, piece, is_stream));
        reading.finish(endpoint);
        (reading.tokens.tokens(), reading.answer_bytes)
    };
    assert_eq!(read(7, true), read(usize::MAX, true));
    read(usize::MAX, false);
}
