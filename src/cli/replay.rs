//! `paraph replay` checks that today's scheduler makes the decisions that a log records.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::console;
use crate::base::count;
use crate::event::Order;
use crate::evidence::{Recorded, SealStatus};
use crate::report::terminal::Tone;
use crate::report::text::headline;
use crate::schedule::replay::{Replay, replay};

/// The most characters of an order that are shown.
const ORDER_LENGTH: usize = 600;

/// Derive every decision of a run again, and name the first that differs
#[derive(clap::Args)]
pub struct ReplayArgs {
    /// A run's id or a unique prefix of it, its directory, its zip or its receipt [default: the newest run]
    run: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: ReplayArgs) -> Result<u8> {
    let path = super::find_run(args.run.as_deref())?;
    let Recorded { entries, seal_status, .. } = Recorded::open(&path)?;
    let is_sealed = seal_status == SealStatus::Sealed;
    let outcome =
        replay(&entries, is_sealed).with_context(|| format!("the log in {} does not start a run", path.display()))?;
    if args.json {
        console::json(&outcome)?;
    } else {
        console::out(&describe(&outcome, is_sealed));
    }
    Ok(if outcome.difference.is_some() { 1 } else { 0 })
}

fn describe(outcome: &Replay, is_sealed: bool) -> String {
    let style = console::out_style();
    let decisions = count(outcome.decisions, "decision");
    let Some(difference) = &outcome.difference else {
        let so_far = if is_sealed { "" } else { " so far" };
        let text = format!("{decisions}{so_far}, each derived again from the plan and the facts before it");
        return style.line(Tone::Good, "SAME", &text);
    };
    let place = format!("at line {} of the log, after {decisions} that agreed", difference.line);
    let logged = describe_order(difference.logged.as_ref(), "nothing: the log ends");
    let derived = describe_order(difference.derived.as_ref(), "no order at this point");
    let mut text = style.line(Tone::Bad, "DIFFERS", &place);
    text += &style.line(Tone::Plain, "logged", &logged);
    text += &style.line(Tone::Plain, "derived", &derived);
    text
}

fn describe_order(order: Option<&Order>, if_none: &str) -> String {
    match order.and_then(|order| serde_json::to_string(order).ok()) {
        Some(json) => headline(&json, ORDER_LENGTH),
        None => if_none.to_owned(),
    }
}
