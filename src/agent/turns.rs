//! Takes an agent's turns as they come: masks them, tells whoever watches, and writes them down.

use std::io::Write;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::base::first_bytes;
use crate::event::{Activity, ActivityChange, ActivityWatcher, CallHeading, Turn, Usage};
use crate::process::Secrets;

/// Of a tool's input or result, at most this many bytes are kept.
const LONGEST_TOOL_TEXT: usize = 4000;
/// Of one call's turns, about this many bytes are kept.
const MOST_BYTES: usize = 2 << 20;
/// The first of these members that a tool's input has says best what the call is about.
const TELLING_MEMBERS: [&str; 10] =
    ["command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "skill", "description"];

/// Who learns of agents' turns while they run.
pub struct Audience<'a> {
    pub watcher: ActivityWatcher,
    /// This makes a file from which `paraph show` can read one call's turns, if the run has a place for that yet.
    pub open_file: Box<dyn Fn() -> Option<NamedTempFile> + Sync + 'a>,
}

/// The turns of one call.
pub struct TurnWriter<'a> {
    heading: &'a CallHeading,
    secrets: &'a Secrets,
    watcher: ActivityWatcher,
    /// The file is removed when this is dropped.
    file: Option<NamedTempFile>,
    lines: String,
    /// The agent's latest words. They are held until they end a line, since a secret can come in several pieces.
    unfinished_words: String,
    usage: Usage,
}

impl<'a> TurnWriter<'a> {
    pub fn start(heading: &'a CallHeading, secrets: &'a Secrets, audience: &Audience) -> Self {
        let mut writer = Self {
            heading,
            secrets,
            watcher: audience.watcher,
            file: (audience.open_file)(),
            lines: String::new(),
            unfinished_words: String::new(),
            usage: Usage::default(),
        };
        writer.write_to_file(&json_line(heading));
        writer.tell(ActivityChange::Started);
        writer
    }

    /// Takes a turn as the program printed it.
    pub fn take(&mut self, turn: Turn) {
        match turn {
            Turn::Said { text } => self.take_words(&text),
            Turn::ToolCall { tool, input } => {
                self.finish_words();
                let (tool, input) = (self.masked_and_cut(&tool), self.masked_and_cut(&input));
                self.tell(ActivityChange::ToolCall { tool: &tool, input: &input });
                self.keep(&Turn::ToolCall { tool, input });
            }
            Turn::ToolResult { text, failed } => {
                self.finish_words();
                self.keep(&Turn::ToolResult { text: self.masked_and_cut(&text), failed });
            }
            Turn::Other => {}
        }
    }

    /// Takes what the call has used so far.
    pub fn spend(&mut self, usage: Usage) {
        if std::mem::replace(&mut self.usage, usage) != usage {
            self.tell(ActivityChange::Spent);
        }
    }

    /// Ends the call, and gives all its turns, one on each line.
    pub fn finish(&mut self) -> &str {
        self.finish_words();
        if self.is_full() {
            self.lines += &json_line(&Turn::Said { text: "[paraph: later turns are left out]\n".to_owned() });
        }
        self.tell(ActivityChange::Ended);
        &self.lines
    }

    fn take_words(&mut self, text: &str) {
        if self.is_full() || self.unfinished_words.len() > MOST_BYTES {
            return;
        }
        let (whole_lines, rest) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
        self.unfinished_words += whole_lines;
        if !whole_lines.is_empty() && !self.secrets.may_go_on_after(self.unfinished_words.as_bytes()) {
            self.finish_words();
        }
        self.unfinished_words += rest;
    }

    fn finish_words(&mut self) {
        let words = std::mem::take(&mut self.unfinished_words);
        if !words.is_empty() {
            // Cutting comes after masking, and well before the place where pieces were dropped.
            let masked = self.secrets.mask_text(&words);
            let line_break = if masked.ends_with('\n') && masked.len() <= MOST_BYTES / 2 { "" } else { "\n" };
            self.keep(&Turn::Said { text: format!("{}{line_break}", first_bytes(&masked, MOST_BYTES / 2)) });
        }
    }

    fn masked_and_cut(&self, text: &str) -> String {
        let masked = self.secrets.mask_text(text);
        if masked.len() > LONGEST_TOOL_TEXT {
            format!("{}…", first_bytes(&masked, LONGEST_TOOL_TEXT))
        } else {
            masked
        }
    }

    fn is_full(&self) -> bool {
        self.lines.len() > MOST_BYTES
    }

    fn keep(&mut self, turn: &Turn) {
        if !self.is_full() {
            let line = json_line(turn);
            self.write_to_file(&line);
            self.lines += &line;
        }
    }

    fn write_to_file(&mut self, line: &str) {
        // This file is only for watching. The turns that count are stored when the call ends.
        if let Some(file) = &mut self.file {
            let _ = file.write_all(line.as_bytes());
        }
    }

    fn tell(&self, change: ActivityChange) {
        (self.watcher)(&Activity { call: self.heading, change, usage: self.usage });
    }
}

fn json_line(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}

/// Makes the turn for a whole message.
pub fn message(text: &Value) -> Option<Turn> {
    let text = text.as_str().filter(|text| !text.trim().is_empty())?;
    Some(Turn::Said { text: format!("{}\n", text.trim_end()) })
}

/// Makes the turn for a call of a tool, whose input is a text or an object.
pub fn tool_call(tool: &str, input: &Value) -> Turn {
    let telling = TELLING_MEMBERS.iter().find_map(|name| input[name].as_str());
    let input = match telling.or(input.as_str()) {
        Some(text) => text.to_owned(),
        None if input.as_object().is_some_and(|members| !members.is_empty()) => input.to_string(),
        None => String::new(),
    };
    Turn::ToolCall { tool: tool.to_owned(), input }
}

/// Makes the turn for a tool's result, which is a text or a list of blocks with text in them.
pub fn tool_result(content: &Value, failed: bool) -> Turn {
    let text = match content {
        Value::Array(blocks) => {
            let texts = blocks.iter().filter_map(|block| block["text"].as_str().or(block["content"]["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    Turn::ToolResult { text, failed }
}

/// Reads the turns in a line of the stream that Claude Code and Qwen Code print.
pub fn in_content_blocks(event: &Value) -> Vec<Turn> {
    let blocks = event["message"]["content"].as_array().into_iter().flatten();
    let turn = |block: &Value| match block["type"].as_str()? {
        "text" if event["type"] == "assistant" => message(&block["text"]),
        "tool_use" => Some(tool_call(block["name"].as_str()?, &block["input"])),
        "tool_result" => Some(tool_result(&block["content"], block["is_error"] == true)),
        _ => None,
    };
    blocks.filter_map(turn).collect()
}
