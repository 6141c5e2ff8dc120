//! The attempts of one node: what each candidate said and made, what judged it, and why it lost if it did.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::parts::{badge, fit, left_out, links, message};
use super::patch::ShownPatch;
use super::quotes::{QUOTE_BYTES, quote};
use super::source::{NodeActivity, PageSource};
use super::{MOST_ITEMS, calls, outputs, refusals};
use crate::event::{
    AgentCall, AttemptRecord, Diff, Failure, NodeRecord, Purpose, Reason, Review, Round, RoundKind, StepResult, Work,
};
use crate::plan::Node;
use crate::report::text;
use crate::report::tone::Tone;

/// The room for all the candidates of one node, and for the lines of one candidate's patch.
const NODE_BYTES: usize = 192 << 10;
const PATCH_BYTES: usize = 24 << 10;

/// One candidate of one attempt.
struct ShownCandidate<'a> {
    source: &'a PageSource<'a>,
    activity: &'a NodeActivity<'a>,
    node: &'a NodeRecord,
    planned: &'a Node,
    attempt: &'a AttemptRecord,
    number: u32,
}

/// Shows the newest attempt first, and within an attempt the chosen candidate first.
pub fn render<'a>(source: &'a PageSource<'a>, node: &'a NodeRecord, planned: &'a Node) -> Markup {
    let Some(activity) = source.activity(&node.id) else { return Markup::default() };
    let mut candidates = Vec::new();
    for attempt in node.history.iter().rev() {
        let numbers = candidate_numbers(activity, attempt).into_iter();
        candidates.extend(numbers.map(|number| ShownCandidate { source, activity, node, planned, attempt, number }));
    }
    if let [only] = &candidates[..] {
        return only.body();
    }
    let item = |(index, candidate): (usize, &ShownCandidate)| {
        html! { details.attempt open[index == 0] { summary { (candidate.heading()) } (candidate.body()) } }
    };
    let items = fit(candidates.iter().enumerate().map(item), NODE_BYTES);
    html! { (items.markup) (left_out(items.left_out, "earlier candidate")) }
}

/// Lists an attempt's candidates, the chosen one first. One that was interrupted may have left only a call.
fn candidate_numbers(activity: &NodeActivity, attempt: &AttemptRecord) -> Vec<u32> {
    let calls = activity.calls.iter().filter(|call| call.attempt == Some(attempt.number));
    let known = attempt.candidates.keys().copied().chain(calls.filter_map(|call| call.candidate));
    let mut numbers = Vec::from_iter(known.chain([1]).collect::<BTreeSet<u32>>());
    numbers.sort_by_key(|number| Some(*number) != attempt.chosen);
    numbers
}

/// Finds the round of gates that a node's failure comes from, if it comes from one.
pub fn round_behind<'a>(source: &PageSource<'a>, node: &NodeRecord, failure: &Failure) -> Option<&'a Round> {
    if failure.reason == Reason::CouldNotRun && node.history.is_empty() {
        return source.state.rounds.iter().find(|round| round.round == RoundKind::Baseline);
    }
    let activity = source.activity(&node.id)?;
    activity.clash(failure).or_else(|| activity.round_on(node.work.as_ref()?))
}

/// Links to what a node's last work printed and made, and to the log of its last step if that failed.
pub fn last_logs(source: &PageSource, node: &NodeRecord) -> Markup {
    let last_step = source.activity(&node.id).and_then(|activity| activity.steps.last());
    html! {
        @if let Some(result) = last_step.filter(|result| !result.exit.is_success()) { (step_link(source, result)) }
        @if let Some(work) = &node.work {
            (source.link(&work.stdout, &format!("stdout of {}", node.id)))
            (source.link(&work.stderr, &format!("stderr of {}", node.id)))
            @if let Some(diff) = &work.diff { (source.link(&diff.patch, "its patch")) }
        }
    }
}

pub fn step_link(source: &PageSource, result: &StepResult) -> Markup {
    source.link(&result.log, &format!("log of {}", text::step_title(&result.step)))
}

impl ShownCandidate<'_> {
    fn work(&self) -> Option<&Work> {
        self.attempt.candidates.get(&self.number)?.work.as_ref()
    }

    fn is_chosen(&self) -> bool {
        self.attempt.chosen == Some(self.number)
    }

    fn refusal(&self) -> Option<&Failure> {
        let own = self.attempt.candidates.get(&self.number).and_then(|candidate| candidate.refusal.as_ref());
        own.or(self.attempt.failure.as_ref().or(self.attempt.sent_back.as_ref()).filter(|_| self.is_chosen()))
    }

    fn has_landed(&self) -> bool {
        let landed = self.source.state.landed.as_ref();
        landed.is_some_and(|landed| landed.nodes.contains(&self.node.id)) && self.node.work.as_ref() == self.work()
    }

    fn heading(&self) -> Markup {
        let (tone, fate) = match self.refusal() {
            Some(failure) if self.attempt.sent_back.as_ref() == Some(failure) => (Tone::Bad, "sent back"),
            Some(_) => (Tone::Bad, "refused"),
            None if self.attempt.ended.is_none() => (Tone::Careful, "cut short"),
            None if !self.is_chosen() => (Tone::Plain, "not chosen"),
            None if self.has_landed() => (Tone::Good, "landed"),
            None => (Tone::Good, "accepted"),
        };
        html! {
            (badge(tone, fate)) " "
            b { "Attempt " (self.attempt.number) @if self.planned.best_of > 1 { ", candidate " (self.number) } }
            @if let Some(failure) = self.refusal() { " " small { (failure.reason) } }
        }
    }

    fn body(&self) -> Markup {
        let source = self.source;
        let round = self.work().and_then(|work| self.activity.round_on(work));
        html! {
            @if let Some(failure) = self.refusal() {
                div.notice.bad { (refusals::of_node(source, failure, self.activity.clash(failure).or(round))) }
            } @else if let Some(why) = self.why_not_chosen() {
                p.why { (why) }
            }
            @if let Some(work) = self.work() {
                (self.output(work))
                (outputs::files(source, work))
                @if let Some(diff) = &work.diff { (self.patch(diff)) }
                @if let Some(review) = self.review(work) { (review_section(source, review)) }
            }
            @if let Some(round) = round.filter(|round| round.passed()) {
                h3 { "Gates" }
                @for gate in round.gates.iter().take(MOST_ITEMS) {
                    p { b { (gate.gate) } " passed: " (message(&gate.proof)) }
                }
            }
            (calls::render(source, &self.calls()))
            (links(self.logs(round)))
        }
    }

    fn why_not_chosen(&self) -> Option<String> {
        let chosen = self.attempt.chosen.filter(|chosen| *chosen != self.number)?;
        let tree_of = |number| Some(&self.attempt.candidates.get(&number)?.work.as_ref()?.diff.as_ref()?.tree);
        let was_asked = self.activity.calls.iter().any(|call| self.is_the_choice(call));
        Some(if tree_of(self.number) == tree_of(chosen) {
            format!("It passed, with the same result as candidate {chosen}, which was chosen.")
        } else if tree_of(self.number).is_none() {
            format!("It only answered, and candidate {chosen} made a change.")
        } else if was_asked {
            format!("It passed too. The reviewer was asked which is best, and candidate {chosen} was chosen.")
        } else {
            format!(
                "It passed too. With no reviewer to choose, the first that passed wins, which is candidate {chosen}."
            )
        })
    }

    /// Tells whether this is the call in which the reviewer chose among the attempt's candidates.
    fn is_the_choice(&self, call: &AgentCall) -> bool {
        call.purpose == Purpose::Review && call.attempt == Some(self.attempt.number) && call.candidate.is_none()
    }

    /// Lists its calls. Those that name no candidate go with the chosen one, and older evidence names no attempt.
    fn calls(&self) -> Vec<&AgentCall> {
        let first_attempt = self.node.history.first().map(|attempt| attempt.number);
        let is_its_own = |call: &&AgentCall| {
            call.attempt.or(first_attempt) == Some(self.attempt.number)
                && call.candidate.or(self.attempt.chosen).unwrap_or(1) == self.number
        };
        self.activity.calls.iter().copied().filter(is_its_own).collect()
    }

    fn review(&self, work: &Work) -> Option<&Review> {
        match self.attempt.candidates.get(&self.number)?.refusal.as_ref() {
            Some(refusal) if refusal.reason != Reason::Review => None,
            refusal => self.activity.review_of(work, refusal.is_none()),
        }
    }

    /// Quotes its output, unless its refusal has just done that.
    fn output(&self, work: &Work) -> Markup {
        let is_agent = self.planned.agent().is_some();
        let output = self.source.text(&work.output);
        let is_quoted = self.refusal().is_some_and(|failure| {
            failure.findings.is_empty()
                && (failure.detail.trim() == output.trim() || failure.reason == Reason::Exit && !is_agent)
        });
        let quoted = if is_quoted { Markup::default() } else { quote(&output, QUOTE_BYTES) };
        html! {
            @if !quoted.0.is_empty() { h3 { (if is_agent { "What it said" } else { "Output" }) } (quoted) }
        }
    }

    fn patch(&self, diff: &Diff) -> Markup {
        let Some(bytes) = self.source.read(&diff.patch) else { return Markup::default() };
        let patch = ShownPatch::new(&bytes);
        html! {
            details.more {
                summary {
                    "Its patch "
                    small { (patch.figures()) " · " (if self.has_landed() { "landed" } else { "not landed" }) }
                }
                (patch.render(PATCH_BYTES, &self.source.link(&diff.patch, "the whole patch")))
            }
        }
    }

    fn logs(&self, round: Option<&Round>) -> Markup {
        let source = self.source;
        let is_its_own = |result: &&&StepResult| {
            let owner = &result.step.owner;
            owner.attempt == Some(self.attempt.number) && owner.candidate.unwrap_or(1) == self.number
        };
        let gates = round.into_iter().flat_map(|round| &round.gates);
        html! {
            @if let Some(work) = self.work() {
                @if self.planned.agent().is_some() { (source.link(&work.output, "its whole answer")) }
                (source.link(&work.stdout, "stdout"))
                (source.link(&work.stderr, "stderr"))
                @if self.planned.agent().is_none() && work.output != work.stdout {
                    (source.link(&work.output, "output"))
                }
                @if let Some(diff) = &work.diff { (source.link(&diff.patch, "patch")) }
            }
            // The logs of a gate that did not pass are linked in the refusal.
            @for gate in gates.filter(|gate| gate.lets_through()) { (refusals::gate_links(source, gate)) }
            @for result in self.activity.steps.iter().filter(is_its_own).take(MOST_ITEMS) {
                (step_link(source, result))
            }
        }
    }
}

fn review_section(source: &PageSource, review: &Review) -> Markup {
    html! {
        h3 { (if review.approved { "The reviewer approved" } else { "The reviewer did not approve" }) }
        (quote(&source.text(&review.comments), QUOTE_BYTES))
        (links(source.link(&review.comments, "the whole review")))
    }
}
