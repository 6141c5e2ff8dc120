//! `paraph plan`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::{console, run};
use crate::engine::{self, Document, Rejection, RunRequest};
use crate::evidence::Signer;
use crate::plan::{Node, Plan, Policy, RunIf, Task};
use crate::process::Halt;
use crate::report::text::{count, headline, sanitize};
use crate::schedule;

/// Check a manifest and print its graph, or have one written for a goal
#[derive(clap::Args)]
pub struct PlanArgs {
    /// The manifest to check
    #[arg(required_unless_present = "goal")]
    manifest: Option<PathBuf>,
    /// Fills {goal} in prompts. With no manifest, the manager role writes one for it
    #[arg(long, short)]
    goal: Option<String>,
    /// Save the manifest here
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Deal the work out to at most N shards, for a GitHub Actions matrix
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    matrix: Option<u32>,
    #[command(flatten)]
    origin: run::Origin,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: PlanArgs) -> Result<u8> {
    let document = match &args.manifest {
        Some(path) => run::read_manifest(path)?,
        None => from_goal(&args)?,
    };
    let manifest = document.as_manifest()?;
    // A manifest can be checked anywhere, even outside a repository.
    let policy = match super::checkout() {
        Err(_) if args.origin.policy_ref.is_none() => Policy::default(),
        checkout => super::policy(&checkout?, args.origin.policy_ref.as_deref())?.rules,
    };
    let plan = Plan::new(&manifest, &policy, args.goal.as_deref());
    if let Some(path) = &args.output {
        super::create_file(path, &document.bytes)?;
    }
    let shards = args.matrix.map(|most| schedule::shards(&plan, most));
    if args.json {
        let mut document = json!(plan);
        shards.into_iter().for_each(|shards| document["matrix"] = json!({"shard": shards}));
        console::json(&document)?;
    } else {
        // A manifest that was paid for must not be lost.
        if args.manifest.is_none() && args.output.is_none() {
            console::out(&sanitize(&format!("{}\n", String::from_utf8_lossy(&document.bytes))));
        }
        console::out(&sanitize(&describe(&plan, &policy, shards.as_deref())));
    }
    Ok(0)
}

fn from_goal(args: &PlanArgs) -> Result<Document> {
    let base = args.origin.request(Signer::choose(None)?)?;
    let request = RunRequest { goal: run::goal(args.goal.clone())?, ..base };
    match engine::preflight(request, &Halt::on_signals()) {
        Ok(checked) => {
            let manifest = checked.request().manifest.clone();
            console::err(&run::planning_receipt(&checked.seal_planning()?));
            manifest.context("the goal gave no manifest")
        }
        Err(Rejection { error, planning, manifest }) => {
            if let Some(sealed) = planning {
                console::err(&run::planning_receipt(&sealed));
            }
            // A manifest that was paid for is saved even if it cannot run on this machine.
            if let (Some(path), Some(manifest)) = (&args.output, manifest) {
                super::create_file(path, &manifest.bytes)?;
            }
            Err(error)
        }
    }
}

fn describe(plan: &Plan, policy: &Policy, shards: Option<&[String]>) -> String {
    let mut text = format!("{}: {}\n\n", plan.name, count(plan.nodes.len(), "node"));
    let graph = plan.graph();
    let mut depths = vec![0; plan.nodes.len()];
    for (index, node) in plan.nodes.iter().enumerate() {
        depths[index] = graph.dependencies[index].iter().map(|need| depths[*need] + 1).max().unwrap_or(0);
        let indent = "  ".repeat(1 + depths[index].min(12));
        let after =
            if node.depends_on.is_empty() { String::new() } else { format!("  <- {}", node.depends_on.join(", ")) };
        text += &format!("{indent}{}{after}\n{indent}  {}\n", node.id, details(node));
    }
    let gates: Vec<&str> = policy.gates.keys().map(String::as_str).collect();
    text += &format!(
        "\ngates        {}\n",
        if gates.is_empty() {
            "none, so nothing is checked and no change can land".to_owned()
        } else {
            gates.join(", ")
        }
    );
    shards.into_iter().for_each(|shards| text += &format!("shards       {}\n", shards.join(" ")));
    text + &format!("spec_digest  {}\n", plan.spec_digest)
}

fn details(node: &Node) -> String {
    let task = match &node.task {
        Task::Command(command) => format!("$ {}", headline(command, 70)),
        Task::Agent(agent) => {
            format!("{} on {}: {}", agent.role, agent.escalation.cli.join(", then "), headline(&agent.prompt, 60))
        }
    };
    let notes = [
        (node.changes(), "change".to_owned()),
        (node.run_if == RunIf::Failure, "on failure".to_owned()),
        (node.run_if == RunIf::Always, "always".to_owned()),
        (node.when.is_some(), "conditional".to_owned()),
        (node.interactive, "needs approval".to_owned()),
        (node.repeat.is_some(), "loops".to_owned()),
        (node.defer_gates, "gated later".to_owned()),
        (node.allow_failure, "may fail".to_owned()),
        (node.best_of > 1, format!("best of {}", node.best_of)),
        (node.max_attempts > 1, format!("{} attempts", node.max_attempts)),
    ];
    let notes: Vec<String> = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    if notes.is_empty() { task } else { format!("{task}  [{}]", notes.join(", ")) }
}
