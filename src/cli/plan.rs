//! `paraph plan` checks a manifest, or has one written for a goal, and prints its graph without running it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::repository::{self, RepositoryArgs};
use super::{console, run};
use crate::base::count;
use crate::engine::{self, Document, Rejection, RunRequest};
use crate::evidence::Signer;
use crate::plan::{Manifest, Node, Plan, Policy, RunIf, Task};
use crate::process::Halt;
use crate::report::terminal::Tone;
use crate::report::text::{headline, sanitize};
use crate::schedule;

/// A node is indented by its depth in the graph, up to this depth.
const DEEPEST_INDENT: usize = 12;
const COMMAND_CHARACTERS: usize = 70;
const PROMPT_CHARACTERS: usize = 60;

/// Check a manifest and print its graph, or have one written for a goal
#[derive(clap::Args)]
pub struct PlanArgs {
    /// The manifest to check, or a Bernstein plan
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
    repository: RepositoryArgs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: PlanArgs) -> Result<u8> {
    let document = match &args.manifest {
        Some(path) => repository::read_manifest(path)?,
        None => from_goal(&args)?,
    };
    let manifest = document.as_manifest()?;
    // A manifest can be checked anywhere, even outside a repository.
    let policy = match super::checkout() {
        Err(_) if args.repository.policy_ref.is_none() => Policy::default(),
        checkout => args.repository.policy(&checkout?)?.parsed,
    };
    let plan = Plan::new(&manifest, &policy, args.goal.as_deref());
    if let Some(path) = &args.output {
        super::create_file(path, &text_to_save(&document, &manifest)?)?;
    }
    for omission in manifest.not_carried_over.iter().flatten() {
        console::err_line(Tone::Careful, "warning", omission);
    }
    let shards = args.matrix.map(|most| schedule::shards(&plan, most));
    if args.json {
        let mut document = json!(plan);
        if let Some(shards) = shards {
            document["matrix"] = json!({"shard": shards});
        }
        if let Some(omissions) = &manifest.not_carried_over {
            document["not_carried_over"] = json!(omissions);
        }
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

/// Gives a manifest as it was written. For a Bernstein plan, it gives the manifest that the plan became.
fn text_to_save(document: &Document, manifest: &Manifest) -> Result<Vec<u8>> {
    let Some(omissions) = &manifest.not_carried_over else { return Ok(document.bytes.clone()) };
    let mut text = "# This manifest was made from a Bernstein plan.\n".to_owned();
    for omission in omissions {
        let words: Vec<&str> = omission.split_whitespace().collect();
        text += &format!("# - {}\n", sanitize(&words.join(" ")));
    }
    Ok((text + &serde_yaml::to_string(manifest)?).into_bytes())
}

/// Has the manager write a manifest for the goal, and seals a receipt for what that cost.
fn from_goal(args: &PlanArgs) -> Result<Document> {
    let base = args.repository.request(Signer::choose(None)?)?;
    run::check_goal(args.goal.as_deref())?;
    let request = RunRequest { goal: args.goal.clone(), ..base };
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
        let dependencies = &graph.dependencies[index];
        depths[index] = dependencies.iter().map(|dependency| depths[*dependency] + 1).max().unwrap_or(0);
        let indent = "  ".repeat(1 + depths[index].min(DEEPEST_INDENT));
        text += &format!("{indent}{}", node.id);
        if !node.depends_on.is_empty() {
            text += &format!("  <- {}", node.depends_on.join(", "));
        }
        text += &format!("\n{indent}  {}\n", describe_node(node));
    }
    let gates = if policy.gates.is_empty() {
        "none, so nothing is checked and no change can land".to_owned()
    } else {
        policy.gates.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
    };
    text += &format!("\ngates        {gates}\n");
    if let Some(shards) = shards {
        text += &format!("shards       {}\n", shards.join(" "));
    }
    text + &format!("spec_digest  {}\n", plan.spec_digest)
}

/// Writes a node's task on one line, followed by those of its settings that are not the usual.
fn describe_node(node: &Node) -> String {
    let task = match &node.task {
        Task::Command(command) => format!("$ {}", headline(command, COMMAND_CHARACTERS)),
        Task::Agent(agent) => {
            let programs = agent.escalation.cli.join(", then ");
            format!("{} on {programs}: {}", agent.role, headline(&agent.prompt, PROMPT_CHARACTERS))
        }
    };
    let mut notes = Vec::new();
    let mut note_if = |applies: bool, note: &str| {
        if applies {
            notes.push(note.to_owned());
        }
    };
    note_if(node.changes(), "change");
    note_if(node.run_if == RunIf::Failure, "on failure");
    note_if(node.run_if == RunIf::Always, "always");
    note_if(node.when.is_some(), "conditional");
    note_if(node.interactive, "needs approval");
    note_if(node.repeat.is_some(), "loops");
    note_if(node.defer_gates, "gated later");
    note_if(node.allow_failure, "may fail");
    note_if(node.best_of > 1, &format!("best of {}", node.best_of));
    note_if(node.max_attempts > 1, &format!("{} attempts", node.max_attempts));
    if notes.is_empty() { task } else { format!("{task}  [{}]", notes.join(", ")) }
}
