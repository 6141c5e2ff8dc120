//! A run as an OpenTelemetry trace: the run, its nodes, their attempts, and the gates. No prompt or output is in it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::spans::{self, Activity};
use crate::event::{Entry, NodeStatus, RunState, RunStatus, StepKind, StepResult, Usage};

/// Collectors refuse requests of more than a few megabytes.
const SPANS_PER_REQUEST: usize = 2000;
const KIND_INTERNAL: u8 = 1;
const STATUS_ERROR: u8 = 2;

#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Protobuf,
}

pub struct Trace {
    id: [u8; 16],
    resource: Attributes,
    spans: Vec<Span>,
}

struct Span {
    id: [u8; 8],
    parent: Option<[u8; 8]>,
    name: String,
    times: [Timestamp; 2],
    attributes: Attributes,
    error: Option<String>,
}

/// Strings, numbers and booleans. A null is left out.
type Attributes = Vec<(String, Value)>;

impl Trace {
    pub fn of(state: &RunState, entries: &[Entry], resource: Vec<(String, String)>) -> Self {
        let run = &state.run;
        let own = [("service.name", "paraph"), ("service.version", &run.version)];
        let resource: BTreeMap<String, String> =
            own.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).chain(resource).collect();
        let mut trace = Self {
            id: id(&run.run_id),
            resource: resource.into_iter().map(|(name, value)| (name, value.into())).collect(),
            spans: Vec::new(),
        };
        let facts = json!({
            "paraph.run.id": run.run_id, "paraph.status": state.status, "paraph.spec_digest": run.plan.spec_digest,
            "paraph.start": run.start.commit, "paraph.repository": run.identity.repository,
            "paraph.result": state.landed.as_ref().map(|landed| &landed.commit),
        });
        let failed = matches!(state.status, RunStatus::Failed | RunStatus::Interrupted);
        let (name, times) = (format!("run {}", run.plan.name), [state.started, state.updated]);
        let spent = usage((!state.calls.is_empty()).then(|| state.usage()));
        let root = trace.add(None, name, times, [facts, spent], failed.then(|| state.status.to_string()));

        let (mut parents, spending) = (HashMap::new(), state.usage_by_node());
        for node in &state.nodes {
            let reason = node.failure.as_ref().map(|failure| failure.reason.to_string());
            let facts = json!({
                "paraph.node": node.id, "paraph.status": node.status, "paraph.reason": reason,
                "paraph.attempts": node.attempts(), "paraph.inherited": node.inherited().is_some(),
            });
            let end = node.ended.unwrap_or(state.updated);
            let (name, times) =
                (format!("node {}", node.id), [node.history.first().map_or(end, |first| first.started), end]);
            let (spent, error) =
                (usage(spending.get(node.id.as_str()).copied()), reason.filter(|_| node.status == NodeStatus::Failed));
            parents.insert(node.id.as_str(), trace.add(Some(root), name, times, [facts, spent], error));
        }
        for spans::Span { start, end, activity } in spans::spans(entries) {
            let (node, name, facts, error) = match activity {
                Activity::Attempt { node, number, outcome } => {
                    let agent =
                        state.planned(node).and_then(|node| node.agent()).map(|agent| agent.escalation.at(number));
                    let facts = json!({
                        "paraph.node": node, "paraph.attempt": number, "paraph.cli": agent.map(|agent| agent.cli),
                        "gen_ai.request.model": agent.and_then(|agent| agent.model),
                    });
                    let error = outcome.and_then(Result::err).map(|failure| failure.reason.to_string());
                    (Some(node), format!("attempt {number}"), facts, error)
                }
                Activity::Gate(round, gate) => {
                    let facts = json!({
                        "paraph.gate": gate.gate, "paraph.round": round.round, "paraph.tree": round.tree,
                        "paraph.status": gate.status, "paraph.tests": gate.tests.map(|tests| tests.total),
                    });
                    let error = (!gate.lets_through()).then(|| super::text::gate_word(gate));
                    (round.node.as_deref(), format!("gate {}", gate.gate), facts, error)
                }
                Activity::Step(StepResult { step, exit, .. }) => {
                    let facts =
                        json!({"paraph.step": step.kind, "paraph.round": step.owner.round, "paraph.tree": step.tree});
                    // For `when` and `until`, an exit code other than 0 is an answer and no error.
                    let is_error = !exit.is_success() && !matches!(step.kind, StepKind::When | StepKind::Until);
                    (step.owner.node.as_deref(), step.kind.to_string(), facts, is_error.then(|| exit.to_string()))
                }
            };
            let parent = node.and_then(|node| parents.get(node).copied()).unwrap_or(root);
            trace.add(Some(parent), name, [start, end], [facts], error);
        }
        trace
    }

    fn add(
        &mut self,
        parent: Option<[u8; 8]>,
        name: String,
        times: [Timestamp; 2],
        facts: impl IntoIterator<Item = Value>,
        error: Option<String>,
    ) -> [u8; 8] {
        let id = id(&format!("{:?} {}", self.id, self.spans.len()));
        let members =
            facts.into_iter().filter_map(|facts| if let Value::Object(all) = facts { Some(all) } else { None });
        let attributes = members.flatten().filter(|(_, value)| !value.is_null()).collect();
        self.spans.push(Span { id, parent, name, times, attributes, error });
        id
    }

    /// The body of each `ExportTraceServiceRequest`.
    pub fn batches(&self, encoding: Encoding) -> impl Iterator<Item = Vec<u8>> {
        self.spans.chunks(SPANS_PER_REQUEST).map(move |spans| match encoding {
            Encoding::Json => self.json(spans).to_string().into_bytes(),
            Encoding::Protobuf => self.protobuf(spans),
        })
    }

    fn json(&self, spans: &[Span]) -> Value {
        let attribute = |(key, value): &(String, Value)| match value {
            Value::Bool(_) => json!({"key": key, "value": {"boolValue": value}}),
            _ if value.is_u64() => json!({"key": key, "value": {"intValue": value.to_string()}}),
            Value::Number(_) => json!({"key": key, "value": {"doubleValue": value}}),
            _ => json!({"key": key, "value": {"stringValue": value}}),
        };
        let span = |span: &Span| {
            let [start, end] = span.times.map(|time| time.as_nanosecond().to_string());
            json!({
                "traceId": hex::encode(self.id), "spanId": hex::encode(span.id),
                "parentSpanId": span.parent.map(hex::encode).unwrap_or_default(), "name": span.name,
                "kind": KIND_INTERNAL, "startTimeUnixNano": start, "endTimeUnixNano": end,
                "attributes": span.attributes.iter().map(attribute).collect::<Value>(),
                "status": span.error.as_ref().map_or(json!({}), |error| json!({"code": STATUS_ERROR, "message": error})),
            })
        };
        json!({"resourceSpans": [{
            "resource": {"attributes": self.resource.iter().map(attribute).collect::<Value>()},
            "scopeSpans": [{"scope": {"name": "paraph"}, "spans": spans.iter().map(span).collect::<Value>()}],
        }]})
    }

    /// The field numbers are those of `opentelemetry/proto/trace/v1/trace.proto`.
    fn protobuf(&self, spans: &[Span]) -> Vec<u8> {
        let attributes = |field: u8, all: &Attributes| -> Vec<u8> {
            let encode = |(key, value): &(String, Value)| {
                let value = match (value, value.as_u64(), value.as_f64()) {
                    (Value::Bool(yes), ..) => number(2, (*yes).into()),
                    (_, Some(whole), _) => number(3, whole),
                    (_, _, Some(real)) => fixed(4, real.to_bits()),
                    _ => nested(1, value.as_str().unwrap_or_default()),
                };
                nested(field, [nested(1, key), nested(2, value)].concat())
            };
            all.iter().flat_map(encode).collect()
        };
        let span = |span: &Span| {
            let [start, end] = span.times.map(|time| time.as_nanosecond().try_into().unwrap_or(0));
            let status = span.error.as_ref().map(|error| [nested(2, error), number(3, STATUS_ERROR.into())].concat());
            let fields = [
                nested(1, self.id),
                nested(2, span.id),
                span.parent.map(|parent| nested(4, parent)).unwrap_or_default(),
                nested(5, &span.name),
                number(6, KIND_INTERNAL.into()),
                fixed(7, start),
                fixed(8, end),
                attributes(9, &span.attributes),
                nested(15, status.unwrap_or_default()),
            ];
            nested(2, fields.concat())
        };
        let scope_spans = [nested(1, nested(1, "paraph")), spans.iter().flat_map(span).collect()].concat();
        nested(1, [nested(1, attributes(1, &self.resource)), nested(2, scope_spans)].concat())
    }
}

fn usage(spent: Option<Usage>) -> Value {
    let Some(spent) = spent else { return Value::Null };
    json!({"paraph.cost_usd": spent.cost_usd(), "paraph.tokens": (spent.tokens() > 0).then(|| spent.tokens())})
}

fn id<const N: usize>(seed: &str) -> [u8; N] {
    let hash = Sha256::digest(seed);
    std::array::from_fn(|index| hash[index])
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number(field: u8, value: u64) -> Vec<u8> {
    [vec![field << 3], varint(value)].concat()
}

fn fixed(field: u8, value: u64) -> Vec<u8> {
    [&[field << 3 | 1], &value.to_le_bytes()[..]].concat()
}

fn nested(field: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[field << 3 | 2], &varint(bytes.as_ref().len() as u64)[..], bytes.as_ref()].concat()
}
