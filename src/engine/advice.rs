//! Warnings about a run that is allowed, but is probably not what its author meant.

use crate::plan::{Escalation, Manifest, Node, Plan, Policy};

pub fn warnings(manifest: &Manifest, plan: &Plan, policy: &Policy) -> Vec<String> {
    let mut warnings = manifest.not_carried_over.clone().unwrap_or_default();
    if plan.can_change() && policy.gates.is_empty() {
        warnings.push("the policy has no gate, so no change can land; `paraph init` writes one".to_owned());
    }
    let most = policy.limits.max_attempts;
    if let Some(node) = manifest.nodes.iter().find(|node| node.max_attempts > Some(most)) {
        warnings.push(format!("`{}` asks for more attempts than the policy's limit of {most}", node.id));
    }
    let has_spare_programs =
        |node: &&Node| node.agent().is_some_and(|agent| agent.escalation.cli.len() > node.max_attempts as usize);
    if let Some(node) = plan.nodes.iter().find(has_spare_programs) {
        warnings.push(format!("`{}` lists more programs than it has attempts; raise its `max_attempts`", node.id));
    }
    let wants_goal =
        manifest.nodes.iter().find(|node| node.prompt.as_ref().is_some_and(|text| text.contains("{goal}")));
    if let (Some(node), None) = (wants_goal, &plan.goal) {
        warnings.push(format!("the prompt of `{}` uses {{goal}}, and no goal was given", node.id));
    }
    let without_report =
        policy.gates.iter().find(|(_, gate)| gate.only_new_failures && gate.junit.is_empty() && gate.sarif.is_empty());
    if let Some((name, _)) = without_report {
        warnings.push(format!("gate `{name}` has no report, so `only_new_failures` cannot tell old failures from new"));
    }
    warnings
}

/// Warns if a model would review a change that it made itself.
pub fn self_review(plan: &Plan, reviewer: &Escalation) -> Option<String> {
    let reviewer = reviewer.at(1);
    for node in plan.nodes.iter().filter(|node| node.changes()) {
        let Some(agent) = node.agent() else { continue };
        let mut authors = (1..=node.max_attempts).map(|attempt| agent.escalation.at(attempt));
        if authors
            .any(|author| author.model == reviewer.model && (author.cli == reviewer.cli || author.model.is_some()))
        {
            let id = &node.id;
            return Some(format!(
                "the reviewer and the author of `{id}` are the same model, so the review is no second opinion"
            ));
        }
    }
    None
}
