//! What the page is drawn from: the run's state, arranged by node, and the blobs that it quotes and links to.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use maud::{Markup, html};
use paraph_verify::layout;

use super::MOST_ITEMS;
use crate::event::{
    AgentCall, Combination, Entry, Event, Fact, Failure, NodeStatus, Note, Review, Round, RoundKind, RunState,
    StepResult, Work,
};
use crate::evidence::Blobs;
use crate::plan::Digest;

/// Once this much has been read, further blobs are only linked to, so that a huge run is sealed quickly.
const MOST_BYTES_READ: usize = 128 << 20;
/// The page holds copies of delivered files up to this size in all.
const MOST_BYTES_EMBEDDED: usize = 512 << 10;

pub struct PageSource<'a> {
    pub state: &'a RunState,
    directory: &'a Path,
    blobs: &'a Blobs,
    /// The blobs that are in the evidence and are not empty.
    linkable: BTreeSet<Digest>,
    /// The nodes that the page has room for.
    shown: HashMap<&'a str, NodeActivity<'a>>,
    bytes_to_read: Cell<usize>,
    bytes_to_embed: Cell<usize>,
}

/// What ran for one node, oldest first.
#[derive(Default)]
pub struct NodeActivity<'a> {
    pub calls: Vec<&'a AgentCall>,
    /// Its calls in the runs that this one resumes, each with that run's id.
    pub earlier_calls: Vec<(&'a str, &'a AgentCall)>,
    pub steps: Vec<&'a StepResult>,
    reviews: Vec<&'a Review>,
    rounds: Vec<&'a Round>,
    /// Each time that its change failed together with others, with the round that showed it.
    clashes: Vec<(&'a Failure, &'a Round)>,
}

impl<'a> PageSource<'a> {
    pub fn new(state: &'a RunState, entries: &'a [Entry], directory: &'a Path, blobs: &'a Blobs) -> Self {
        let mut linkable = blobs.list();
        linkable.remove(&Digest::of(b""));
        let mut source = Self {
            state,
            directory,
            blobs,
            linkable,
            shown: shown_nodes(state).into_iter().map(|id| (id, NodeActivity::default())).collect(),
            bytes_to_read: Cell::new(MOST_BYTES_READ),
            bytes_to_embed: Cell::new(MOST_BYTES_EMBEDDED),
        };
        source.gather_activity();
        source.gather_clashes(entries);
        source
    }

    fn gather_activity(&mut self) {
        let state = self.state;
        for earlier in state.run.resumes.iter().filter(|earlier| !earlier.followed) {
            for call in &earlier.agents {
                self.update(call.node.as_deref(), |node| node.earlier_calls.push((&earlier.run_id, call)));
            }
        }
        for call in &state.calls {
            self.update(call.node.as_deref(), |node| node.calls.push(call));
        }
        for result in &state.steps {
            self.update(result.step.owner.node.as_deref(), |node| node.steps.push(result));
        }
        for review in &state.reviews {
            self.update(Some(&review.node), |node| node.reviews.push(review));
        }
        for round in state.rounds.iter().filter(|round| round.round == RoundKind::Candidate) {
            self.update(round.node.as_deref(), |node| node.rounds.push(round));
        }
    }

    /// The search for the change at fault narrows down, so its last red round is the one that blames that change.
    fn gather_clashes(&mut self, entries: &'a [Entry]) {
        let mut last_red = HashMap::new();
        for entry in entries {
            match &entry.event {
                Event::Note(Note::RoundFinished(round)) if round.round == RoundKind::Combined && !round.passed() => {
                    last_red.insert(&round.node, round);
                }
                Event::Fact(Fact::Combined { node, outcome }) => {
                    if let (Some(round), Combination::Fault(fault)) = (last_red.remove(node), outcome) {
                        self.update(Some(&fault.node), |node| node.clashes.push((&fault.failure, round)));
                    }
                }
                _ => {}
            }
        }
    }

    fn update(&mut self, id: Option<&str>, change: impl FnOnce(&mut NodeActivity<'a>)) {
        if let Some(activity) = id.and_then(|id| self.shown.get_mut(id)) {
            change(activity);
        }
    }

    /// Gives `None` for a node that the page has no room for.
    pub fn activity(&self, id: &str) -> Option<&NodeActivity<'a>> {
        self.shown.get(id)
    }

    pub fn shows(&self, id: &str) -> bool {
        self.shown.contains_key(id)
    }

    pub fn nodes_shown(&self) -> usize {
        self.shown.len()
    }

    /// Reads a blob, unless too much has been read already.
    pub fn read(&self, digest: &Digest) -> Option<Vec<u8>> {
        if self.has_read_enough() {
            return None;
        }
        let bytes = self.blobs.get(digest).ok()?;
        self.bytes_to_read.set(self.bytes_to_read.get().saturating_sub(bytes.len()));
        Some(bytes)
    }

    pub fn has_read_enough(&self) -> bool {
        self.bytes_to_read.get() == 0
    }

    /// Reads a blob as text, which is empty if the blob is not read.
    pub fn text(&self, digest: &Digest) -> String {
        String::from_utf8_lossy(&self.read(digest).unwrap_or_default()).into_owned()
    }

    /// Reads the patch of the whole result. This one is read however much else has been.
    pub fn result_patch(&self) -> Option<Vec<u8>> {
        self.blobs.get(&self.state.landed.as_ref()?.patch).ok()
    }

    /// Reads a blob of which the page is to hold a copy, if there is still room for that.
    pub fn read_to_embed(&self, digest: &Digest) -> Option<Vec<u8>> {
        let size = self.directory.join(layout::blob(digest)).metadata().ok()?.len();
        self.bytes_to_embed.set(self.bytes_to_embed.get().checked_sub(usize::try_from(size).ok()?)?);
        self.blobs.get(digest).ok()
    }

    /// Links to a blob by its path from the page, which is the same in an unpacked zip. An empty blob gets no link.
    pub fn link(&self, digest: &Digest, label: &str) -> Markup {
        html! {
            @if self.linkable.contains(digest) { a href=(layout::blob(digest)) { (label) } " " }
        }
    }

    /// Names a node, as a link if it is on the page.
    pub fn node_link(&self, id: &str) -> Markup {
        html! {
            @if self.shows(id) { a href={ "#node-" (id) } { (id) } } @else { (id) }
        }
    }
}

impl<'a> NodeActivity<'a> {
    /// Finds the round that judged some work by itself.
    pub fn round_on(&self, work: &Work) -> Option<&'a Round> {
        let tree = &work.diff.as_ref()?.tree;
        self.rounds.iter().copied().rfind(|round| round.tree == *tree)
    }

    pub fn review_of(&self, work: &Work, approved: bool) -> Option<&'a Review> {
        let tree = &work.diff.as_ref()?.tree;
        self.reviews.iter().copied().rfind(|review| review.tree == *tree && review.approved == approved)
    }

    /// Finds the round in which the node's change failed together with others, if that is what this failure is.
    pub fn clash(&self, failure: &Failure) -> Option<&'a Round> {
        let is_same = |other: &Failure| other.message == failure.message && other.detail == failure.detail;
        self.clashes.iter().rfind(|(other, _)| is_same(other)).map(|(_, round)| *round)
    }
}

/// Chooses the nodes that the page shows.
///
/// In a large run, those that fail the run or need an approval come first, then those that ran, and among equals the
/// agents and changes.
fn shown_nodes(state: &RunState) -> HashSet<&str> {
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.sort_by_key(|(node, planned)| {
        let has_failed = node.status == NodeStatus::Failed;
        let needs_attention = (has_failed && !planned.allow_failure) || node.awaits.is_some();
        (!needs_attention, !has_failed, node.attempts() == 0, planned.is_plain())
    });
    nodes.into_iter().take(MOST_ITEMS).map(|(node, _)| node.id.as_str()).collect()
}
