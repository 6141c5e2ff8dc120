//! The events of format 1, with only the members that the story depends on. Other events and members are passed over.

use std::fmt;

use serde_json::Value;

use crate::json::{list, optional_text, text};

pub(super) enum StoryEvent {
    RunStarted(Box<Opening>),
    ConditionAsked { node: Id },
    ApprovalAnswered { node: Id, approved_tree: Option<String> },
    AttemptStarted { node: Id, input: Option<String>, is_inherited: bool },
    AttemptFinished { node: Id, tree: Option<String>, has_failed: bool },
    SentBack { reopened: Vec<Id> },
    NodeEnded { node: Id, status: String },
    RoundFinished(LoggedRound),
    Landed(LoggedLanding),
    RunFinished { status: String },
    SealedLate,
    Other,
}

impl StoryEvent {
    pub fn read(event: &Value) -> Self {
        let node = || Id::read(&event["node"]);
        let status = || text(&event["status"]).to_owned();
        match text(&event["event"]) {
            "run_started" => Self::RunStarted(Box::new(Opening::read(event))),
            "condition_asked" => Self::ConditionAsked { node: node() },
            "approval_answered" => Self::ApprovalAnswered {
                node: node(),
                approved_tree: event["by"].is_string().then(|| text(&event["tree"]).to_owned()),
            },
            "attempt_started" => Self::AttemptStarted {
                node: node(),
                input: optional_text(&event["input"]),
                is_inherited: !event["inherited"].is_null(),
            },
            "attempt_finished" => Self::AttemptFinished {
                node: node(),
                tree: optional_text(&event["tree"]),
                has_failed: !event["failure"].is_null(),
            },
            "sent_back" => Self::SentBack { reopened: Id::read_list(&event["reopened"]) },
            "node_ended" => Self::NodeEnded { node: node(), status: status() },
            "round_finished" => Self::RoundFinished(LoggedRound::read(event)),
            "landed" => Self::Landed(LoggedLanding::read(event)),
            "run_finished" => Self::RunFinished { status: status() },
            "sealed_late" => Self::SealedLate,
            _ => Self::Other,
        }
    }
}

/// The name of a node, gate, tree or commit. An honest log has a string here, but format 1 compares whatever JSON it
/// finds. It is displayed as JSON too, which quotes it.
#[derive(Clone, PartialEq)]
pub(super) struct Id(pub Value);

impl Id {
    fn read(value: &Value) -> Self {
        Self(value.clone())
    }

    fn read_list(value: &Value) -> Vec<Self> {
        list(value).iter().map(Self::read).collect()
    }

    /// Gives the name, which is empty if it is not a string.
    pub fn as_str(&self) -> &str {
        text(&self.0)
    }

    pub fn is(&self, name: &str) -> bool {
        self.0 == name
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// The members of `run_started` that a receipt repeats under the same names.
const REPEATED_MEMBERS: [&str; 8] = ["run_id", "identity", "start", "dirty", "head", "manifest", "policy", "isolation"];

/// The event `run_started`.
pub(super) struct Opening {
    /// The nodes of the plan, or `None` if there is no list of them.
    pub nodes: Option<Vec<NodeRules>>,
    /// The names of the policy's gates, in order.
    pub gates: Vec<Id>,
    pub commit: Id,
    pub tree: Id,
    pub is_shard: bool,
    /// The node of each waiver, and who gave it. A run that starts from another's result rests on that one's too.
    pub waivers: Vec<(Id, Id)>,
    pub time: Option<jiff::Timestamp>,
    pub name: Value,
    pub spec_digest: Value,
    /// The name and value of each of the [`REPEATED_MEMBERS`].
    pub repeated: Vec<(&'static str, Value)>,
}

impl Opening {
    fn read(event: &Value) -> Self {
        let plan = &event["plan"];
        Self {
            nodes: plan["nodes"].as_array().map(|nodes| nodes.iter().map(NodeRules::read).collect()),
            gates: Id::read_list(&event["gates"]),
            commit: Id::read(&event["start"]["commit"]),
            tree: Id::read(&event["start"]["tree"]),
            is_shard: !event["shard"].is_null(),
            waivers: list(&event["waivers"])
                .iter()
                .chain(list(&event["after"]["waivers"]))
                .map(|waiver| (Id::read(&waiver["node"]), Id::read(&waiver["by"])))
                .collect(),
            time: text(&event["time"]).parse().ok(),
            name: plan["name"].clone(),
            spec_digest: plan["spec_digest"].clone(),
            repeated: REPEATED_MEMBERS.into_iter().map(|name| (name, event[name].clone())).collect(),
        }
    }
}

/// What the plan says of one node.
pub(super) struct NodeRules {
    pub id: String,
    pub depends_on: Vec<Id>,
    /// True if `run_if` is `success`.
    pub needs_success: bool,
    /// True if the node has a `when`, or its `run_if` is `failure`.
    pub is_conditional: bool,
    pub interactive: bool,
    pub defer_gates: bool,
    pub allow_failure: bool,
}

impl NodeRules {
    fn read(node: &Value) -> Self {
        Self {
            id: text(&node["id"]).to_owned(),
            depends_on: Id::read_list(&node["depends_on"]),
            needs_success: node["run_if"] == "success",
            is_conditional: node["run_if"] == "failure" || !node["when"].is_null(),
            interactive: node["interactive"] == true,
            defer_gates: node["defer_gates"] == true,
            allow_failure: node["allow_failure"] == true,
        }
    }
}

/// The event `round_finished`.
pub(super) struct LoggedRound {
    pub tree: Id,
    pub is_result: bool,
    pub is_clean: bool,
    pub gates: Vec<LoggedGate>,
}

impl LoggedRound {
    fn read(event: &Value) -> Self {
        Self {
            tree: Id::read(&event["tree"]),
            is_result: event["round"] == "result",
            is_clean: event["clean"] == true,
            gates: list(&event["gates"]).iter().map(LoggedGate::read).collect(),
        }
    }
}

/// The result of one gate in a round. A count that is `None` compares as less than any number.
pub(super) struct LoggedGate {
    pub name: Id,
    pub has_passed: bool,
    pub lost: Option<u64>,
    pub tolerated: Option<u64>,
    pub tests: Option<LoggedTests>,
    pub summary: Excerpt,
}

pub(super) struct LoggedTests {
    pub total: Option<u64>,
    pub failed: Option<u64>,
    pub skipped: Option<u64>,
}

impl LoggedGate {
    fn read(gate: &Value) -> Self {
        let tests = &gate["tests"];
        let counts = LoggedTests {
            total: tests["total"].as_u64(),
            failed: tests["failed"].as_u64(),
            skipped: tests["skipped"].as_u64(),
        };
        Self {
            name: Id::read(&gate["gate"]),
            has_passed: gate["status"] == "passed",
            lost: gate["lost"]["count"].as_u64(),
            tolerated: gate["tolerated"].as_u64(),
            tests: if tests.is_null() { None } else { Some(counts) },
            summary: Excerpt::of_gate(gate),
        }
    }
}

/// The event `landed`.
pub(super) struct LoggedLanding {
    pub commit: Id,
    pub tree: Id,
    pub nodes: Vec<Id>,
    pub patch: Option<String>,
    pub summary: Excerpt,
}

impl LoggedLanding {
    fn read(event: &Value) -> Self {
        Self {
            commit: Id::read(&event["commit"]),
            tree: Id::read(&event["tree"]),
            nodes: Id::read_list(&event["nodes"]),
            patch: optional_text(&event["patch"]),
            summary: Excerpt::of_landing(event),
        }
    }
}

/// The members of an object in the log that the receipt repeats. They are only ever compared.
#[derive(PartialEq)]
pub(super) enum Excerpt {
    Null,
    Members(Vec<Value>),
}

impl Excerpt {
    pub fn of_gate(gate: &Value) -> Self {
        Self::of(gate, &["gate", "status", "proof", "tests"])
    }

    pub fn of_landing(landing: &Value) -> Self {
        Self::of(landing, &["commit", "tree", "branch"])
    }

    fn of(object: &Value, names: &[&str]) -> Self {
        match object {
            Value::Null => Self::Null,
            _ => Self::Members(names.iter().map(|name| object[name].clone()).collect()),
        }
    }
}

/// Lists the blobs that an event names. The places are the same in every event, also in one of an unknown name.
pub(super) fn named_blobs(event: &Value) -> Vec<&str> {
    let mut places = vec![
        &event["log"],
        &event["manifest"],
        &event["policy"]["digest"],
        &event["prompt"],
        &event["stdout"],
        &event["stderr"],
        &event["output"],
        &event["diff"]["patch"],
        &event["comments"],
        &event["patch"],
    ];
    if let Some(files) = event["files"].as_object() {
        places.extend(files.values());
    }
    places.extend(list(&event["patches"]));
    for gate in list(&event["gates"]) {
        places.extend(list(&gate["logs"]));
        if let Some(reports) = gate["reports"].as_object() {
            places.extend(reports.values());
        }
    }
    places.into_iter().filter_map(Value::as_str).collect()
}
