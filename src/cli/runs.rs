//! `paraph runs` lists a repository's runs, each as its own log tells it.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{console, show};
use crate::event::RunState;
use crate::evidence::{Recorded, Runs, SealStatus};
use crate::report::terminal::Tone;
use crate::report::text;

/// List this repository's runs, newest first
#[derive(clap::Args)]
pub struct RunsArgs {
    /// List at most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: RunsArgs) -> Result<u8> {
    let runs = Runs::of(&super::checkout()?).list();
    let shown = runs.iter().take(args.limit.unwrap_or(usize::MAX)).map(|(id, path)| {
        let read = Recorded::open(path).and_then(|run| Ok((show::summarise(&run)?, run.seal_status)));
        (id, path, read.ok())
    });
    if args.json {
        let runs: Vec<Value> = shown.map(|(id, path, run)| document(id, path, run)).collect();
        console::json(&json!({"runs": runs}))?;
    } else if runs.is_empty() {
        console::err("This repository has no run yet. `paraph run` starts one.\n");
    } else {
        for (id, _, run) in shown {
            console::out(&line(id, run));
        }
    }
    Ok(0)
}

fn line(id: &str, run: Option<(RunState, SealStatus)>) -> String {
    let style = console::out_style();
    let Some((state, seal_status)) = run else {
        return style.line(Tone::Bad, "unreadable", &format!("{id}  `paraph show {id}` says why"));
    };
    let started = text::date(state.started);
    let time = text::duration(state.seconds());
    let mut about = format!("{id}  {started} {time:>8}  {}: {}", state.run.plan.name, text::tally(&state));
    if state.run.gates.is_empty() {
        about += "; nothing was checked";
    }
    if !state.calls.is_empty() {
        about += &format!("; cost {}", text::cost(state.usage()));
    }
    if seal_status == SealStatus::Killed {
        about += "; killed, not sealed";
    }
    style.line(Tone::of_run(state.status), &state.status.to_string(), &about)
}

fn document(id: &str, evidence: &Path, run: Option<(RunState, SealStatus)>) -> Value {
    let evidence = evidence.display().to_string();
    let Some((state, seal_status)) = run else {
        return json!({"run_id": id, "status": "unreadable", "evidence": evidence});
    };
    json!({
        "run_id": id,
        "name": state.run.plan.name,
        "status": state.status,
        "sealed": seal_status == SealStatus::Sealed,
        "started": state.started,
        "seconds": state.seconds(),
        "cost_usd": state.usage().cost_usd(),
        "branch": state.landed.as_ref().map(|landed| &landed.branch),
        "evidence": evidence,
    })
}
