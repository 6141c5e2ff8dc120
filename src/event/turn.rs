//! What an agent says and does during a call. None of this is in the log: a call's turns are one blob.

use serde::{Deserialize, Serialize};

use super::{Purpose, Usage};
use crate::plan::NodeId;

/// One step of an agent's call, in the same form for every program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "turn", rename_all = "snake_case")]
pub enum Turn {
    /// Words of the agent. A long message can come as several of these in a row.
    Said {
        text: String,
    },
    ToolCall {
        tool: String,
        input: String,
    },
    ToolResult {
        text: String,
        failed: bool,
    },
    /// A turn that a later release added.
    #[serde(other)]
    Other,
}

impl Turn {
    /// Reads the turns of a call, one from each line. A last line that is still being written is passed over.
    pub fn read_lines(bytes: &[u8]) -> Vec<Self> {
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

/// Whom a call of an agent works for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub purpose: Purpose,
    /// The node, or `None` for planning.
    pub node: Option<NodeId>,
    pub attempt: u32,
    /// The candidate, or `None` for a call that is about no single one.
    pub candidate: Option<u32>,
}

/// The first line of the file in which a call's turns are written while it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallHeading {
    #[serde(flatten)]
    pub caller: Caller,
    pub cli: String,
}

/// News of a call that is under way, for whoever watches the run.
pub struct Activity<'a> {
    pub call: &'a CallHeading,
    pub change: ActivityChange<'a>,
    /// What the call has used so far. It is empty for a call that is not metered.
    pub usage: Usage,
}

pub enum ActivityChange<'a> {
    Started,
    /// The agent has called a tool. Both texts are masked.
    ToolCall {
        tool: &'a str,
        input: &'a str,
    },
    Spent,
    Ended,
}

/// Sees each piece of news. It must not block.
pub type ActivityWatcher = fn(&Activity);
