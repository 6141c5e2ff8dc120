//! Everything that can be found wrong before a run starts. What passes here starts.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::journal::Notebook;
use super::resume::Inheritance;
use super::{Document, Settings, planner};
use crate::agent;
use crate::evidence::{self, Runs};
use crate::gate::Tools;
use crate::git::Store;
use crate::plan::{Ladder, Manifest, Plan, Policy, suggest};
use crate::process::{Halt, Launcher, Sandbox, Secrets, variable};

/// Masked wherever they turn up, though no child is given them.
const OWN_SECRETS: [&str; 6] = [
    "PARAPH_SIGNING_KEY",
    "PARAPH_AUDIT_KEY",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
];

/// A run that is ready to start. Nothing has been written outside its scratch directory.
pub struct Ready {
    pub settings: Settings,
    pub run_id: String,
    pub evidence: PathBuf,
    pub plan: Plan,
    pub launcher: Launcher,
    pub(super) store: Store,
    pub(super) inheritance: Inheritance,
    /// What planning did, for the log that does not exist yet.
    pub(super) notebook: Notebook,
}

/// Checks a run's settings. If there is only a goal, this also asks the manager role for a manifest.
pub fn preflight(mut settings: Settings, halt: &Halt) -> Result<Ready> {
    let read = |document: &Document| Manifest::read(&document.name, &document.bytes);
    let written = settings.manifest.as_ref().map(read).transpose()?;
    let run_id = evidence::random_hex(6)?;
    let runs = Runs::of(&settings.checkout.git_dir);
    let evidence = runs.place_for(&run_id, settings.out.as_deref())?;
    let mut inheritance = Inheritance::open(&settings)?;

    let store = Store::create(&settings.checkout, &settings.start, &run_id, halt)?;
    let launcher = launcher(&mut settings, [evidence.clone(), Store::scratch_root(&run_id)], halt)?;
    let notebook = Notebook::new(Arc::clone(&launcher.secrets));
    settings.goal = settings.goal.take().map(|goal| launcher.secrets.mask_text(&goal)).or_else(|| inheritance.goal());
    if settings.manifest.is_none() {
        settings.manifest = inheritance.manifest()?;
    }
    if let (None, Some(goal)) = (&settings.manifest, &settings.goal) {
        if settings.no_agents {
            bail!(
                "a goal needs an agent to plan it, and agents may not run\nhelp: give a manifest, or evidence to resume"
            );
        }
        let tools = Tools { policy: &settings.policy.rules, store: &store, launcher: &launcher, recorder: &notebook };
        settings.manifest = Some(planner::plan(tools, goal)?);
    }
    let manifest = match (written, &settings.manifest) {
        (Some(manifest), _) => manifest,
        (None, Some(document)) => read(document)?,
        (None, None) => Manifest::gates_only(),
    };
    let plan = Plan::new(&manifest, &settings.policy.rules, settings.goal.as_deref());
    inheritance.fit(&plan, &settings)?;
    check_approvals(&plan, &settings.approve)?;
    if !settings.no_agents {
        let warnings = check_agents(&plan, &settings.policy.rules)?;
        settings.warnings.extend(warnings);
    }
    settings.warnings.extend(advice(&manifest, &plan, &settings.policy.rules));
    Ok(Ready { settings, run_id, evidence, plan, launcher, store, inheritance, notebook })
}

fn launcher(settings: &mut Settings, own_paths: [PathBuf; 2], halt: &Halt) -> Result<Launcher> {
    let policy = &settings.policy.rules;
    let granted: BTreeSet<&str> =
        policy.secret_grants().flat_map(|(_, names)| names.iter()).map(String::as_str).collect();
    let mut secrets = Secrets::default();
    for name in granted.iter().copied().chain(OWN_SECRETS).chain(agent::credential_variables()) {
        match variable(name).map(|value| secrets.add(name, &value)) {
            None if granted.contains(name) => {
                settings.warnings.push(format!("the policy grants the secret {name}, which is not set"))
            }
            Some(false) if granted.contains(name) => {
                settings.warnings.push(format!("the secret {name} is too short to be masked"))
            }
            _ => {}
        }
    }
    for (name, value) in settings.secrets.iter().chain(&agent::stored_logins()) {
        secrets.add(name, value);
    }

    let mut hidden = settings.checkout.private_paths();
    hidden.extend(settings.hidden.iter().chain(&settings.resume).filter_map(|path| std::path::absolute(path).ok()));
    hidden.extend(own_paths.into_iter().chain(evidence::state_directory()));
    let mut sandbox = Sandbox::probe(&policy.sandbox, &settings.checkout.project(), &hidden, halt)?;
    settings.warnings.append(&mut sandbox.warnings);
    Ok(Launcher::new(sandbox, Arc::new(secrets), &policy.env, halt.clone()))
}

fn check_approvals(plan: &Plan, approved: &[String]) -> Result<()> {
    let interactive = || plan.nodes.iter().filter(|node| node.interactive).map(|node| node.id.as_str());
    match approved.iter().find(|id| !interactive().any(|known| known == *id)) {
        Some(id) if interactive().next().is_none() => {
            bail!("cannot approve `{id}`: no node of this manifest is `interactive`")
        }
        Some(id) => bail!("cannot approve `{id}`: it is not an interactive node\nhelp: {}", suggest(id, interactive())),
        None => Ok(()),
    }
}

fn check_agents(plan: &Plan, policy: &Policy) -> Result<Vec<String>> {
    let reviewer =
        policy.review.as_ref().filter(|_| plan.can_change()).map(|review| Ladder::of_role(Some(review), policy));
    let authors = plan.nodes.iter().filter_map(|node| Some((node, &node.agent()?.ladder)));
    let users = authors.clone().map(|(node, ladder)| (format!("node `{}`", node.id), ladder));
    let (mut warnings, mut checked) = (Vec::new(), BTreeSet::new());
    for (user, ladder) in users.chain(reviewer.iter().map(|ladder| ("the review".to_owned(), ladder))) {
        for cli in ladder.cli.iter().filter(|cli| checked.insert(*cli)) {
            warnings.extend(agent::check(policy, cli).with_context(|| format!("{user} cannot run"))?);
        }
    }
    if let Some(reviewer) = reviewer.as_ref().map(|ladder| ladder.at(1)) {
        let is_reviewer = |ladder: &Ladder, attempt| {
            let author = ladder.at(attempt);
            author.model == reviewer.model && (author.cli == reviewer.cli || author.model.is_some())
        };
        let mut own_work = authors.filter(|(node, ladder)| {
            node.changes() && (1..=node.max_attempts).any(|attempt| is_reviewer(ladder, attempt))
        });
        warnings.extend(own_work.next().map(|(node, _)| {
            format!(
                "the reviewer and the author of `{}` are the same model, so the review is no second opinion",
                node.id
            )
        }));
    }
    Ok(warnings)
}

/// What is allowed, but probably not meant.
fn advice(manifest: &Manifest, plan: &Plan, policy: &Policy) -> Vec<String> {
    let most = policy.limits.max_attempts;
    let capped = manifest.nodes.iter().find(|node| node.max_attempts > Some(most));
    let unreached = plan
        .nodes
        .iter()
        .find(|node| node.agent().is_some_and(|agent| agent.ladder.cli.len() > node.max_attempts as usize));
    let wants_goal = manifest
        .nodes
        .iter()
        .find(|node| plan.goal.is_none() && node.prompt.as_ref().is_some_and(|prompt| prompt.contains("{goal}")));
    let blind =
        policy.gates.iter().find(|(_, gate)| gate.only_new_failures && gate.junit.is_empty() && gate.sarif.is_empty());
    let advice = [
        (plan.can_change() && policy.gates.is_empty())
            .then(|| "the policy has no gate, so no change can land; `paraph init` writes one".to_owned()),
        capped.map(|node| format!("`{}` asks for more attempts than the policy's limit of {most}", node.id)),
        unreached
            .map(|node| format!("`{}` lists more programs than it has attempts; raise its `max_attempts`", node.id)),
        wants_goal.map(|node| format!("the prompt of `{}` uses {{goal}}, and no goal was given", node.id)),
        blind.map(|(name, _)| {
            format!("gate `{name}` has no report, so `only_new_failures` cannot tell old failures from new")
        }),
    ];
    advice.into_iter().flatten().collect()
}
