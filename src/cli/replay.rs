//! `paraph replay`

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::console;
use crate::event::Order;
use crate::report::terminal::Tone;
use crate::report::text::{count, headline};
use crate::verify::recorded::{Recorded, SealStatus};
use crate::verify::replay::{Difference, replay};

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
    let outcome = replay(&entries, seal_status == SealStatus::Sealed)
        .with_context(|| format!("the log in {} does not start a run", path.display()))?;
    let (style, same) = (console::out_style(), count(outcome.decisions, "decision"));
    if args.json {
        console::json(&outcome)?;
    } else if let Some(Difference { line, logged, derived }) = &outcome.difference {
        let order = |order: &Option<Order>| {
            order.as_ref().and_then(|order| serde_json::to_string(order).ok()).map(|json| headline(&json, 600))
        };
        console::out(&style.line(
            Tone::Bad,
            "DIFFERS",
            &format!("at line {line} of the log, after {same} that agreed"),
        ));
        console::out(&style.line(Tone::Plain, "logged", order(logged).as_deref().unwrap_or("nothing: the log ends")));
        console::out(&style.line(
            Tone::Plain,
            "derived",
            order(derived).as_deref().unwrap_or("no order at this point"),
        ));
    } else {
        let so_far = if seal_status == SealStatus::Sealed { "" } else { " so far" };
        let text = format!("{same}{so_far}, each derived again from the plan and the facts before it");
        console::out(&style.line(Tone::Good, "SAME", &text));
    }
    Ok(outcome.difference.is_some().into())
}
