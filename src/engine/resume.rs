//! What a run can take over from the evidence of earlier runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Document, Ready, Settings};
use crate::event::{EarlierRun, Entry, Event, Failure, NodeStatus, ObjectId, Offer, Shard, Work};
use crate::evidence::{BLOBS, parse_entries};
use crate::plan::{Digest, Node, Plan, Produces, RunIf, Task};
use crate::report::Summary;
use crate::verify::{Bundle, Demands, verify};

#[derive(Default)]
pub struct Inheritance {
    earlier: Vec<Earlier>,
    /// By node and input tree.
    legacies: BTreeMap<(String, ObjectId), Legacy>,
}

pub(super) struct Earlier {
    pub summary: Summary,
    pub entries: Vec<Entry>,
    /// The same entries, as they were signed.
    pub lines: Vec<String>,
    pub receipt: Digest,
    /// This run's own key signed it.
    pub is_ours: bool,
    bundle: Mutex<Bundle>,
}

pub struct Legacy {
    pub work: Work,
    /// Why the earlier run did not accept it.
    pub refusal: Option<Failure>,
    accepted: bool,
    sent_back: bool,
    source: usize,
}

impl Inheritance {
    pub fn open(settings: &Settings) -> Result<Self> {
        let open = |path: &std::path::PathBuf| {
            Earlier::open(path, settings).with_context(|| format!("cannot resume {}", path.display()))
        };
        let earlier = settings.resume.iter().map(open).collect::<Result<Vec<_>>>()?;
        if let Some(digest) =
            settings.resume_digests.iter().find(|digest| !earlier.iter().any(|run| run.receipt == **digest))
        {
            bail!(
                "none of the evidence to resume has the receipt {digest}\nhelp: a hand-over is missing, or was replaced"
            );
        }
        Ok(Self { earlier, legacies: BTreeMap::new() })
    }

    pub fn goal(&self) -> Option<String> {
        self.earlier.first()?.summary.run.plan.goal.clone()
    }

    pub fn manifest(&self) -> Result<Option<Document>> {
        let stored = self.earlier.first().and_then(|run| Some(run.blob(run.summary.run.manifest.as_ref()?)));
        Ok(stored.transpose()?.map(|bytes| Document { name: "the resumed manifest".to_owned(), bytes }))
    }

    /// Checks that the earlier runs were of this job, and works out what need not be done again.
    pub fn fit(&mut self, plan: &Plan, settings: &Settings) -> Result<()> {
        for (source, earlier) in self.earlier.iter().enumerate() {
            let run = &earlier.summary.run;
            let same = [
                ("manifest", run.plan.spec_digest == plan.spec_digest),
                ("goal", run.plan.goal == plan.goal),
                ("start commit", run.start == settings.start),
                ("project directory", run.directory == settings.checkout.directory),
            ];
            if let Some((what, _)) = same.iter().find(|(_, same)| !same) {
                bail!(
                    "cannot resume run {}: it had another {what}\nhelp: it ran `{}` on {}; give it the same, or start afresh",
                    run.run_id,
                    run.plan.name,
                    run.start.commit.short()
                );
            }
            for legacy in earlier.legacies(source) {
                let key = (legacy.work.node.clone(), legacy.work.input.clone());
                let rank = |legacy: &Legacy| (legacy.accepted, legacy.refusal.is_none());
                if self.legacies.get(&key).is_none_or(|known| rank(known) <= rank(&legacy)) {
                    self.legacies.insert(key, legacy);
                }
            }
        }
        // Where agents may run, refused work is better done again. Where they may not, it is judged again.
        let nodes: BTreeMap<&str, &Node> = plan.nodes.iter().map(|node| (node.id.as_str(), node)).collect();
        self.legacies.retain(|(id, _), legacy| match nodes.get(id.as_str()) {
            Some(node) if node.is_plain() => legacy.accepted && !settings.no_agents,
            Some(node) if legacy.refusal.is_some() => settings.no_agents && node.agent().is_some(),
            Some(node) => legacy.accepted || node.changes() || node.done_when.is_none(),
            None => false,
        });
        let again = self.plain_commands_to_run_again(plan);
        self.legacies.retain(|(id, _), _| !again.contains(id.as_str()));
        Ok(())
    }

    /// Those that follow a failure which may now be mended, and those whose files a node that is still to run may need.
    fn plain_commands_to_run_again<'a>(&self, plan: &'a Plan) -> BTreeSet<&'a str> {
        let offered: BTreeSet<&str> = self.legacies.keys().map(|(id, _)| id.as_str()).collect();
        let went_wrong = |id: &str| {
            let mut earlier = self.earlier.iter().filter_map(|run| run.summary.node(id));
            !offered.contains(id) && earlier.any(|node| matches!(node.status, NodeStatus::Failed | NodeStatus::Blocked))
        };
        let graph = plan.graph();
        let (mut is_stale, mut will_run) = (Vec::new(), Vec::new());
        for (node, needs) in plan.nodes.iter().zip(&graph.dependencies) {
            let follows_a_failure = node.is_plain() && needs.iter().any(|need| is_stale[*need]);
            let is_idle_remedy = node.run_if == RunIf::Failure && !needs.iter().any(|need| will_run[*need]);
            is_stale.push(follows_a_failure || went_wrong(&node.id));
            will_run.push(follows_a_failure || !(offered.contains(node.id.as_str()) || is_idle_remedy));
        }
        for index in (0..plan.nodes.len()).rev() {
            will_run[index] |= graph.dependents[index].iter().any(|dependent| will_run[*dependent]);
        }
        plan.nodes
            .iter()
            .zip(will_run)
            .filter(|(node, runs)| *runs && node.is_plain())
            .map(|(node, _)| node.id.as_str())
            .collect()
    }

    pub fn offers(&self) -> Vec<Offer> {
        let offer = |Legacy { work, source, sent_back, .. }: &Legacy| Offer {
            sent_back: *sent_back,
            node: work.node.clone(),
            input: work.input.clone(),
            attempt: work.attempt,
            run_id: self.earlier[*source].summary.run.run_id.clone(),
        };
        self.legacies.values().map(offer).collect()
    }

    pub fn earlier_runs(&self) -> Vec<EarlierRun> {
        let with_theirs = self.earlier.iter().flat_map(|Earlier { summary, receipt, .. }| {
            let own =
                EarlierRun { run_id: summary.run.run_id.clone(), receipt: receipt.clone(), usage: summary.usage() };
            summary.run.resumes.iter().cloned().chain([own])
        });
        with_theirs.map(|run| (run.run_id.clone(), run)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn legacy(&self, node: &str, input: &ObjectId) -> Option<&Legacy> {
        self.legacies.get(&(node.to_owned(), input.clone()))
    }

    pub fn blob(&self, legacy: &Legacy, digest: &Digest) -> Result<Vec<u8>> {
        self.earlier[legacy.source].blob(digest)
    }

    /// What a reviewer said of exactly this change.
    pub fn review(&self, id: &str, change: &ObjectId) -> Result<Option<String>> {
        let found = self.earlier.iter().rev().find_map(|run| {
            run.entries.iter().rev().find_map(|entry| match &entry.event {
                Event::Reviewed { node, tree, comments, .. } if node == id && tree == change => {
                    Some(run.blob(comments))
                }
                _ => None,
            })
        });
        Ok(found.transpose()?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn approver(&self, node: &str, tree: &ObjectId) -> Option<String> {
        let mut approvals = self.earlier.iter().flat_map(|run| &run.summary.approvals);
        approvals.find(|approval| approval.node == node && approval.tree == *tree).map(|approval| approval.by.clone())
    }

    /// Whether an earlier run waited for this node on this tree. `None` if none waited for it at all.
    pub fn was_shown(&self, node: &str, tree: &ObjectId) -> Option<bool> {
        let waiting = self
            .earlier
            .iter()
            .filter_map(|run| run.summary.node(node))
            .filter(|node| node.status == NodeStatus::Waiting);
        waiting.filter_map(|node| node.awaits.as_ref()).map(|shown| shown == tree).max()
    }
}

impl Ready {
    /// The shards among the runs that this one resumes.
    pub fn resumed_shards(&self) -> Vec<Shard> {
        self.inheritance.earlier.iter().filter_map(|earlier| earlier.summary.run.shard).collect()
    }
}

/// For a task whose commits the start already has: every node is skipped, and each change's `done_when` is asked again.
pub fn skip_delivered(plan: &mut Plan) {
    let mut proofs = Vec::new();
    for node in &mut plan.nodes {
        let test = node.done_when.clone().filter(|_| node.changes());
        (node.when, node.interactive) = (Some("false # already delivered".to_owned()), false);
        proofs.extend(test.map(|test| Node {
            id: format!("{}.done_when", node.id),
            task: Task::Command(test),
            produces: Produces::Report,
            run_if: RunIf::Success,
            depends_on: Vec::new(),
            when: None,
            done_when: None,
            repeat: None,
            max_attempts: 1,
            best_of: 1,
            ..node.clone()
        }));
    }
    plan.nodes.extend(proofs);
}

impl Earlier {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let report = verify(path, &Demands { own_key: Some(settings.signer.public_key()), ..Demands::default() });
        let Some(facts) = report.run else { bail!("{}", report.checks.last().map_or("", |check| &check.detail)) };
        ensure!(
            facts.pinned || settings.resume_digests.contains(&facts.receipt_digest),
            "another key signed it ({})\nhelp: use that key, or name the SHA-256 of its receipt, from a source that you trust, with `--resume-digest` (in the Action, `resume-digest`)",
            facts.signer
        );
        let entries = parse_entries(&facts.log)?;
        let bundle = Bundle::open(path)
            .ok()
            .filter(Bundle::has_files)
            .context("it is a receipt alone\nhelp: give the whole evidence directory, or its zip")?;
        Ok(Self {
            summary: Summary::of(&entries).context("its log has no start")?,
            entries,
            lines: facts.log,
            receipt: facts.receipt_digest,
            is_ours: facts.pinned,
            bundle: Mutex::new(bundle),
        })
    }

    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.file(&format!("{BLOBS}/{digest}"), digest)
    }

    pub fn file(&self, name: &str, digest: &Digest) -> Result<Vec<u8>> {
        let bytes =
            self.bundle.lock().unwrap_or_else(PoisonError::into_inner).read(name).map_err(|why| anyhow!(why))?;
        ensure!(Digest::of(&bytes) == *digest, "the resumed evidence changed while it was being read");
        Ok(bytes)
    }

    /// All work that ran to its end, with what became of it.
    fn legacies(&self, source: usize) -> Vec<Legacy> {
        let mut found: BTreeMap<(&str, u32, std::cmp::Reverse<u32>), Legacy> = BTreeMap::new();
        for entry in &self.entries {
            match &entry.event {
                Event::WorkFinished(work) if work.complete => {
                    let legacy =
                        Legacy { work: (**work).clone(), refusal: None, accepted: false, sent_back: false, source };
                    found.insert((&work.node, work.attempt, std::cmp::Reverse(work.candidate)), legacy);
                }
                Event::Refused { node, attempt, candidate, failure } => {
                    found
                        .entry((node, *attempt, std::cmp::Reverse(*candidate)))
                        .and_modify(|legacy| legacy.refusal = Some(failure.clone()));
                }
                Event::AttemptFinished { node, attempt, candidate, failure: None, .. } => {
                    found
                        .entry((node, *attempt, std::cmp::Reverse(*candidate)))
                        .and_modify(|legacy| legacy.accepted = true);
                }
                Event::SentBack { node, .. } => {
                    let accepted = found.values_mut().rfind(|legacy| legacy.work.node == *node && legacy.accepted);
                    accepted.into_iter().for_each(|legacy| legacy.sent_back = true);
                }
                _ => {}
            }
        }
        found.into_values().collect()
    }
}
