//! Audits the story that a log tells, by the rules of format 1. These rules are frozen.
//!
//! A good signature shows who tells the story. This shows that the story is one that a run could have.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::receipt::Receipt;
use super::require;
use crate::evidence::{BLOBS, PATCH};
use crate::plan::Digest;

/// Where events name blobs.
const BLOB_FIELDS: [&str; 10] = [
    "/log",
    "/manifest",
    "/policy/digest",
    "/prompt",
    "/stdout",
    "/stderr",
    "/output",
    "/diff/patch",
    "/comments",
    "/patch",
];

#[derive(Default)]
pub struct Story {
    pub status: String,
    start: Value,
    nodes: BTreeMap<String, Node>,
    /// Trees that passed every gate.
    passed: BTreeSet<String>,
    /// The last round on the result.
    result: Value,
    landed: Value,
}

#[derive(Default)]
struct Node {
    plan: Value,
    ended: Option<String>,
    working: bool,
    /// Its last attempt ended well, with this change if any.
    accepted: Option<Option<String>>,
    approved: Option<String>,
}

pub fn audit(receipt: &Receipt) -> Result<Story, String> {
    let mut story = Story::default();
    for (number, line) in (1..).zip(&receipt.log) {
        let event: Value = serde_json::from_str(line).map_err(|error| format!("line {number}: {error}"))?;
        let told = check_blobs(&event, receipt).and_then(|()| story.take(event));
        told.map_err(|why| format!("line {number}: {why}"))?;
    }
    require(!story.status.is_empty(), || "the log does not close the run".into())?;
    story.check_claims(receipt)?;
    Ok(story)
}

impl Story {
    fn take(&mut self, event: Value) -> Result<(), String> {
        let name = text(&event["event"]);
        require(self.start.is_null() == (name == "run_started"), || "a run starts once, on the first line".into())?;
        require(self.status.is_empty() || name == "sealed_late", || "the run was already closed".into())?;
        match name {
            "run_started" => self.open(event)?,
            "condition_asked" => drop(self.may_begin(&event)?),
            "approval_answered" => {
                self.node(&event)?.approved = event["by"].as_str().map(|_| text(&event["tree"]).to_owned())
            }
            "attempt_started" => {
                let node = self.may_begin(&event)?;
                let approved = node.approved.as_deref() == event["input"].as_str() || !event["inherited"].is_null();
                require(node.plan["interactive"] != true || approved, || {
                    format!("{} began without approval", event["node"])
                })?;
                (node.working, node.accepted) = (true, None);
            }
            "attempt_finished" => {
                let tree = event["tree"].as_str().map(str::to_owned);
                let gated = tree.as_ref().is_none_or(|tree| self.passed.contains(tree));
                let node = self.node(&event)?;
                require(std::mem::take(&mut node.working), || {
                    format!("{} finished without having begun", event["node"])
                })?;
                require(gated || node.plan["defer_gates"] == true, || {
                    format!("the change of {} passed no round", event["node"])
                })?;
                node.accepted = event["failure"].is_null().then_some(tree);
            }
            "sent_back" => {
                for id in list(&event["reopened"]) {
                    let node = self.nodes.get_mut(text(id)).ok_or(format!("{id} is not in the plan"))?;
                    (node.ended, node.accepted) = (None, None);
                }
            }
            "node_ended" => {
                let is_shard = !self.start["shard"].is_null();
                let (node, status) = (self.node(&event)?, text(&event["status"]));
                let may_skip = is_shard || node.plan["run_if"] == "failure" || !node.plan["when"].is_null();
                require(status != "skipped" || may_skip, || format!("{} was skipped for no reason", event["node"]))?;
                require(
                    ["succeeded", "failed", "skipped", "blocked", "cancelled", "waiting"].contains(&status),
                    || format!("`{status}` is not an end"),
                )?;
                require(node.ended.replace(status.to_owned()).is_none(), || format!("{} ended twice", event["node"]))?;
                let follows =
                    (status == "succeeded") == node.accepted.is_some() && (status != "skipped" || !node.working);
                require(follows || status == "cancelled", || {
                    format!("{} is {status}, but its attempts say otherwise", event["node"])
                })?;
            }
            "round_finished" => {
                if self.passes(&event) {
                    self.passed.insert(text(&event["tree"]).to_owned());
                }
                if event["round"] == "result" {
                    self.result = event;
                }
            }
            "landed" => {
                require(self.landed.is_null(), || "a run lands once".into())?;
                require(self.result["tree"] == event["tree"] && self.passes(&self.result), || {
                    "the landed tree did not pass every gate".into()
                })?;
                let changes = self.changes();
                require(list(&event["nodes"]).iter().all(|id| changes.contains(text(id))), || {
                    "a change landed that was not accepted".into()
                })?;
                self.landed = event;
            }
            "run_finished" => self.close(text(&event["status"]))?,
            "sealed_late" => self.close("interrupted")?,
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, mut event: Value) -> Result<(), String> {
        let Some(Value::Array(nodes)) = event.pointer_mut("/plan/nodes").map(Value::take) else {
            return Err("there is no plan".into());
        };
        for plan in nodes {
            let id = text(&plan["id"]).to_owned();
            let in_order = list(&plan["depends_on"]).iter().all(|need| self.nodes.contains_key(text(need)));
            require(in_order && self.nodes.insert(id.clone(), Node { plan, ..Node::default() }).is_none(), || {
                format!("\"{id}\" is out of place in the plan")
            })?;
        }
        self.start = event;
        Ok(())
    }

    fn node(&mut self, event: &Value) -> Result<&mut Node, String> {
        self.nodes.get_mut(text(&event["node"])).ok_or_else(|| format!("{} is not in the plan", event["node"]))
    }

    fn may_begin(&mut self, event: &Value) -> Result<&mut Node, String> {
        let id = &event["node"];
        let node = self.nodes.get(text(id)).ok_or_else(|| format!("{id} is not in the plan"))?;
        require(node.ended.is_none() && !node.working, || format!("{id} began when it had ended or was under way"))?;
        for need in list(&node.plan["depends_on"]) {
            let dependency = self.nodes.get(text(need)).filter(|dependency| dependency.ended.is_some());
            let dependency = dependency.ok_or_else(|| format!("{id} began before {need} had ended"))?;
            let lets_through = dependency.is("succeeded")
                || dependency.is("skipped")
                || (dependency.is("failed") && !dependency.fails_the_run());
            require(lets_through || node.plan["run_if"] != "success", || {
                format!("{id} began although {need} blocked it")
            })?;
        }
        self.node(event)
    }

    /// Every gate of the policy, and at least one, passed and lost no test.
    fn passes(&self, round: &Value) -> bool {
        let (results, wanted) = (list(&round["gates"]), list(&self.start["gates"]));
        let holds = |gate: &Value| {
            let tests = &gate["tests"];
            let counts_agree = tests.is_null()
                || (tests["failed"].as_u64() <= gate["tolerated"].as_u64()
                    && tests["skipped"].as_u64() < tests["total"].as_u64());
            gate["status"] == "passed" && gate["lost"]["count"] == 0 && counts_agree
        };
        !wanted.is_empty() && results.iter().map(|gate| &gate["gate"]).eq(wanted) && results.iter().all(holds)
    }

    fn changes(&self) -> BTreeSet<&str> {
        self.nodes
            .iter()
            .filter(|(_, node)| node.is("succeeded") && matches!(node.accepted, Some(Some(_))))
            .map(|(id, _)| id.as_str())
            .collect()
    }

    fn final_tree(&self) -> &Value {
        if self.landed.is_null() { &self.start["start"]["tree"] } else { &self.landed["tree"] }
    }

    fn result_passed(&self) -> bool {
        self.result["tree"] == *self.final_tree() && self.passes(&self.result)
    }

    fn close(&mut self, status: &str) -> Result<(), String> {
        if let Some((id, _)) = self.nodes.iter().find(|(_, node)| node.ended.is_none()) {
            return Err(format!("the run closes, but \"{id}\" never ended"));
        }
        let any = |status: &str| self.nodes.values().any(|node| node.is(status));
        let all_landed = list(&self.landed["nodes"]).iter().map(text).collect::<BTreeSet<_>>() == self.changes();
        let unchecked = list(&self.start["gates"]).is_empty();
        let follows = if status == "interrupted" || any("cancelled") {
            "interrupted"
        } else if self.nodes.values().any(Node::fails_the_run) {
            "failed"
        } else if any("waiting") {
            "waiting"
        } else if !self.start["shard"].is_null() {
            "partial"
        } else if all_landed && !any("blocked") && (unchecked || self.result_passed()) {
            "passed"
        } else {
            "failed"
        };
        require(status == follows, || format!("the verdict is `{status}`, but the events make it `{follows}`"))?;
        status.clone_into(&mut self.status);
        Ok(())
    }

    /// What the receipt states outside its log must be what the log says.
    fn check_claims(&self, receipt: &Receipt) -> Result<(), String> {
        let stated = &receipt.predicate;
        let pick = |value: &Value, fields: &[&str]| {
            if value.is_null() { Value::Null } else { fields.iter().map(|field| value[field].clone()).collect() }
        };
        let gates = |gates: &Value| {
            list(gates).iter().map(|gate| pick(gate, &["gate", "status", "proof", "tests"])).collect::<Value>()
        };
        let instant = |value: &Value| text(value).parse::<jiff::Timestamp>().ok();
        let statuses: BTreeMap<&str, Option<&str>> =
            list(&stated["nodes"]).iter().map(|node| (text(&node["id"]), node["status"].as_str())).collect();
        let patch = self.landed["patch"].as_str().map_or_else(|| Digest::of(b"").to_string(), str::to_owned);
        let subject = json!([{"name": PATCH, "digest": {"sha256": patch}}, {"name": "result", "digest": {"gitTree": self.final_tree()}}]);

        let copied = ["run_id", "identity", "start", "manifest", "policy", "isolation"]
            .map(|field| (field, stated[field] == self.start[field]));
        let derived = [
            ("status", stated["status"] == self.status),
            ("name", stated["name"] == self.start["plan"]["name"]),
            ("started", instant(&stated["started"]) == instant(&self.start["time"])),
            ("checked", stated["checked"] == !list(&self.start["gates"]).is_empty()),
            ("spec_digest", stated["spec_digest"] == self.start["plan"]["spec_digest"]),
            (
                "result",
                pick(&stated["result"], &["commit", "tree", "branch"])
                    == pick(&self.landed, &["commit", "tree", "branch"]),
            ),
            ("gates", gates(&stated["gates"]) == gates(&self.result["gates"])),
            ("gates", self.result["clean"] == true || list(&stated["gates"]).iter().all(|gate| gate["clean"] != true)),
            (
                "nodes",
                statuses.into_iter().eq(self.nodes.iter().map(|(id, node)| (id.as_str(), node.ended.as_deref()))),
            ),
            ("subject", receipt.subject == subject),
            (PATCH, receipt.files.get(PATCH).is_some_and(|digest| digest.as_str() == patch)),
        ];
        let wrong = copied.into_iter().chain(derived).find(|(_, agrees)| !agrees);
        wrong.map_or(Ok(()), |(field, _)| Err(format!("the receipt's `{field}` is not what its log says")))
    }

    pub fn retell(&self) -> String {
        let landing = if self.landed.is_null() { "nothing landed" } else { "the landed tree passed every gate" };
        format!("no node began early, each ended, {landing}, and the verdict follows")
    }

    pub fn check_gated(&self, wanted: &str) -> Result<String, String> {
        let commit = if self.landed.is_null() { &self.start["start"]["commit"] } else { &self.landed["commit"] };
        require(!list(&self.start["gates"]).is_empty(), || "this run had no gate, so it vouches for no commit".into())?;
        require(self.result_passed(), || "the result of this run did not pass its gates".into())?;
        require(self.final_tree() == wanted || commit == wanted, || {
            format!("this run vouches for the tree {}, not for {wanted}", text(self.final_tree()))
        })?;
        Ok(format!("its tree, {}, passed every gate", text(self.final_tree())))
    }
}

impl Node {
    fn is(&self, status: &str) -> bool {
        self.ended.as_deref() == Some(status)
    }

    fn fails_the_run(&self) -> bool {
        self.is("failed") && self.plan["allow_failure"] != true
    }
}

fn check_blobs(event: &Value, receipt: &Receipt) -> Result<(), String> {
    fn values(map: &Value) -> impl Iterator<Item = &Value> {
        map.as_object().into_iter().flat_map(|map| map.values())
    }
    let of_gates =
        list(&event["gates"]).iter().flat_map(|gate| list(&gate["logs"]).iter().chain(values(&gate["reports"])));
    let named = BLOB_FIELDS
        .iter()
        .filter_map(|field| event.pointer(field))
        .chain(values(&event["files"]))
        .chain(list(&event["patches"]))
        .chain(of_gates);
    named.filter_map(Value::as_str).try_for_each(|digest| {
        let listed = receipt.files.get(&format!("{BLOBS}/{digest}"));
        require(listed.is_some_and(|listed| listed.as_str() == digest), || {
            format!("the receipt does not list the blob {digest}")
        })
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
pub fn audit_lines(lines: &[String]) -> Result<(), String> {
    let mut story = Story::default();
    lines.iter().try_for_each(|line| story.take(serde_json::from_str(line).unwrap()))
}
