//! Step 6: what a receipt states outside its log must be what the log says.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::event::Excerpt;
use super::{NodeEnd, Story};
use crate::json::{list, text};
use crate::layout::PATCH;
use crate::receipt::Receipt;
use crate::{Digest, Refusal};

pub(super) fn check(story: &Story, receipt: &Receipt) -> Result<(), Refusal> {
    let stated = &receipt.predicate;
    let opening = &story.opening;
    for (name, logged) in &opening.repeated {
        agree(name, stated[name] == *logged)?;
    }
    agree("status", stated["status"] == story.status().as_str())?;
    agree("name", stated["name"] == opening.name)?;
    agree("started", text(&stated["started"]).parse().ok() == opening.time)?;
    agree("checked", stated["checked"] == story.has_gates())?;
    agree("spec_digest", stated["spec_digest"] == opening.spec_digest)?;
    let landing = story.landing.as_ref().map_or(&Excerpt::Null, |landing| &landing.summary);
    agree("result", Excerpt::of_landing(&stated["result"]) == *landing)?;
    agree("gates", gates_agree(story, list(&stated["gates"])))?;
    agree("nodes", nodes_agree(story, list(&stated["nodes"])))?;

    let landed_patch = story.landing.as_ref().and_then(|landing| landing.patch.clone());
    let patch = landed_patch.unwrap_or_else(|| Digest::of(b"").to_string());
    let subject = json!([
        {"name": PATCH, "digest": {"sha256": patch}},
        {"name": "result", "digest": {"gitTree": story.final_tree().0}},
    ]);
    agree("subject", receipt.subject == subject)?;
    agree(PATCH, receipt.files.get(PATCH).is_some_and(|listed| listed.as_str() == patch))
}

fn agree(member: &str, agrees: bool) -> Result<(), Refusal> {
    require!(agrees, "the receipt's `{member}` is not what its log says");
    Ok(())
}

/// Tells whether the stated gates are those of the result round, and are called clean only if that round was.
fn gates_agree(story: &Story, stated: &[Value]) -> bool {
    let Some(round) = &story.result_round else { return stated.is_empty() };
    let is_same = stated.len() == round.gates.len()
        && stated.iter().zip(&round.gates).all(|(stated, logged)| Excerpt::of_gate(stated) == logged.summary);
    is_same && (round.is_clean || stated.iter().all(|gate| gate["clean"] != true))
}

/// Tells whether the stated nodes are those of the plan, each with the status that it ended with.
fn nodes_agree(story: &Story, stated: &[Value]) -> bool {
    let stated: BTreeMap<&str, Option<NodeEnd>> =
        stated.iter().map(|node| (text(&node["id"]), NodeEnd::parse(text(&node["status"])))).collect();
    stated.into_iter().eq(story.nodes.iter().map(|(id, node)| (id.as_str(), node.end)))
}
