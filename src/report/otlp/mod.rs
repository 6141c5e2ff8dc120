//! A run as an OpenTelemetry trace: the run, its nodes, their attempts, the steps and the gates.
//!
//! A trace holds no prompt and no output.

mod json;
mod protobuf;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::spans::{ActivitySpan, SpanSubject, spans};
use super::text;
use crate::event::{Entry, NodeRecord, NodeStatus, RunState, RunStatus, StepKind, StepResult, Usage};

/// Collectors refuse requests of more than a few megabytes.
const SPANS_PER_REQUEST: usize = 2000;
/// This is OTLP's `SPAN_KIND_INTERNAL`.
const KIND_INTERNAL: u8 = 1;
/// This is OTLP's `STATUS_CODE_ERROR`.
const STATUS_ERROR: u8 = 2;
const SCOPE_NAME: &str = "paraph";

/// The two encodings that OTLP has over HTTP.
#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Protobuf,
}

pub struct Trace {
    id: [u8; 16],
    resource: Attributes,
    spans: Vec<TraceSpan>,
}

type SpanId = [u8; 8];

/// A span with its place in the trace.
struct TraceSpan {
    id: SpanId,
    parent: Option<SpanId>,
    content: SpanContent,
}

struct SpanContent {
    name: String,
    start: Timestamp,
    end: Timestamp,
    attributes: Attributes,
    error: Option<String>,
}

/// Names with their values, each of which is a string, a number or a boolean.
type Attributes = Vec<(String, Value)>;

impl Trace {
    /// Builds a run's trace. `resource` adds to the attributes that name the service, and can replace them.
    pub fn of(state: &RunState, entries: &[Entry], resource: Vec<(String, String)>) -> Self {
        let mut service = BTreeMap::from([
            ("service.name".to_owned(), "paraph".to_owned()),
            ("service.version".to_owned(), state.run.version.clone()),
        ]);
        service.extend(resource);
        let mut trace =
            Self { id: id_from(&state.run.run_id), resource: attributes(json!(service)), spans: Vec::new() };

        let root = trace.add(None, run_span(state));
        let usage_by_node = state.usage_by_node();
        let mut node_spans = HashMap::new();
        for node in &state.nodes {
            let usage = usage_by_node.get(node.id.as_str()).copied();
            node_spans.insert(node.id.as_str(), trace.add(Some(root), node_span(node, usage, state)));
        }
        for span in spans(state, entries) {
            let parent = node_of(&span.activity).and_then(|node| node_spans.get(node)).unwrap_or(&root);
            trace.add(Some(*parent), activity_span(&span, state));
        }
        trace
    }

    fn add(&mut self, parent: Option<SpanId>, content: SpanContent) -> SpanId {
        let id = id_from(&format!("{:?} {}", self.id, self.spans.len()));
        self.spans.push(TraceSpan { id, parent, content });
        id
    }

    /// Encodes the trace as the bodies of one or more `ExportTraceServiceRequest`s.
    pub fn batches(&self, encoding: Encoding) -> impl Iterator<Item = Vec<u8>> {
        self.spans.chunks(SPANS_PER_REQUEST).map(move |spans| match encoding {
            Encoding::Json => json::request(self, spans),
            Encoding::Protobuf => protobuf::request(self, spans),
        })
    }
}

fn run_span(state: &RunState) -> SpanContent {
    let run = &state.run;
    let mut attributes = attributes(json!({
        "paraph.run.id": run.run_id,
        "paraph.status": state.status,
        "paraph.spec_digest": run.plan.spec_digest,
        "paraph.start": run.start.commit,
        "paraph.repository": run.identity.repository,
        "paraph.result": state.landed.as_ref().map(|landed| &landed.commit),
    }));
    if !state.calls.is_empty() {
        attributes.extend(usage_attributes(state.usage()));
    }
    let failed = matches!(state.status, RunStatus::Failed | RunStatus::Interrupted);
    SpanContent {
        name: format!("run {}", run.plan.name),
        start: state.started,
        end: state.updated,
        attributes,
        error: failed.then(|| state.status.to_string()),
    }
}

fn node_span(node: &NodeRecord, usage: Option<Usage>, state: &RunState) -> SpanContent {
    let reason = node.failure.as_ref().map(|failure| failure.reason.to_string());
    let mut attributes = attributes(json!({
        "paraph.node": node.id,
        "paraph.status": node.status,
        "paraph.reason": reason,
        "paraph.attempts": node.attempts(),
        "paraph.inherited": node.inherited().is_some(),
    }));
    if let Some(usage) = usage {
        attributes.extend(usage_attributes(usage));
    }
    let end = node.ended.unwrap_or(state.updated);
    SpanContent {
        name: format!("node {}", node.id),
        start: node.history.first().map_or(end, |first| first.started),
        end,
        attributes,
        error: if node.status == NodeStatus::Failed { reason } else { None },
    }
}

/// Finds the node that an activity was for, unless it was for the run as a whole.
fn node_of<'a>(activity: &SpanSubject<'a>) -> Option<&'a str> {
    match activity {
        SpanSubject::Attempt { node, .. } => Some(node),
        SpanSubject::Gate(round, _) => round.node.as_deref(),
        SpanSubject::Step(result) => result.step.owner.node.as_deref(),
    }
}

fn activity_span(span: &ActivitySpan, state: &RunState) -> SpanContent {
    let content = |name, members, error| SpanContent {
        name,
        start: span.start,
        end: span.end,
        attributes: attributes(members),
        error,
    };
    match span.activity {
        SpanSubject::Attempt { node, attempt } => {
            let task = state.planned(node).and_then(|planned| planned.agent());
            let agent = task.map(|task| task.escalation.at(attempt.number));
            let members = json!({
                "paraph.node": node,
                "paraph.attempt": attempt.number,
                "paraph.cli": agent.map(|agent| agent.cli),
                "gen_ai.request.model": agent.and_then(|agent| agent.model),
            });
            let error = attempt.failure.as_ref().map(|failure| failure.reason.to_string());
            content(format!("attempt {}", attempt.number), members, error)
        }
        SpanSubject::Gate(round, gate) => {
            let members = json!({
                "paraph.gate": gate.gate,
                "paraph.round": round.round,
                "paraph.tree": round.tree,
                "paraph.status": gate.status,
                "paraph.tests": gate.tests.map(|tests| tests.total),
            });
            let error = if gate.lets_through() { None } else { Some(text::gate_word(gate)) };
            content(format!("gate {}", gate.gate), members, error)
        }
        SpanSubject::Step(StepResult { step, exit, .. }) => {
            let members = json!({"paraph.step": step.kind, "paraph.round": step.owner.round, "paraph.tree": step.tree});
            // For `when` and `until`, an exit code other than 0 is an answer and no error.
            let is_error = !exit.is_success() && !matches!(step.kind, StepKind::When | StepKind::Until);
            content(step.kind.to_string(), members, is_error.then(|| exit.to_string()))
        }
    }
}

fn usage_attributes(usage: Usage) -> Attributes {
    let tokens = Some(usage.tokens()).filter(|tokens| *tokens > 0);
    attributes(json!({"paraph.cost_usd": usage.cost_usd(), "paraph.tokens": tokens}))
}

/// Turns the members of a JSON object into attributes, and leaves out those that are null.
fn attributes(object: Value) -> Attributes {
    let Value::Object(members) = object else { return Attributes::new() };
    members.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Derives an id from a text, so that one run always gives the same trace.
fn id_from<const BYTES: usize>(seed: &str) -> [u8; BYTES] {
    let hash = Sha256::digest(seed);
    std::array::from_fn(|index| hash[index])
}
