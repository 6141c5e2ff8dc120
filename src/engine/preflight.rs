//! Finds everything that can be found wrong before a run starts. A request that passes here starts.
//!
//! Given only a goal, this also has an agent write the manifest.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;

use super::earlier::ResumedRuns;
use super::early_notes::EarlyNotes;
use super::follow_up::FollowUp;
use super::start::Preparation;
use super::{Document, Mode, RunRequest, advice, daily_budget, planner};
use crate::agent::{self, TeamSettings};
use crate::base::{random_hex, with_hint};
use crate::event::{AdvanceApproval, Carried, Isolation};
use crate::evidence::{self, Runs};
use crate::gate::ObservedTrees;
use crate::git::Store;
use crate::plan::{Escalation, Manifest, Plan, Policy, Role, suggest};
use crate::process::{Halt, Launcher, Sandbox, Secrets, fit_jobs_to_descriptor_limit, variable};
use crate::seal::Sealed;
use crate::workspace::{Caches, cache_root};

/// These are masked wherever they turn up, though no child is given them.
const OWN_SECRETS: [&str; 6] = [
    "PARAPH_SIGNING_KEY",
    "PARAPH_AUDIT_KEY",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
];

/// A request that has passed every check, and can no longer be edited. Nothing has been written for it yet outside
/// its scratch directory.
pub struct CheckedRequest {
    pub(super) preparation: Preparation,
    pub(super) plan: Plan,
    pub(super) carried: Carried,
}

/// Why a run could not start.
pub struct Rejection {
    pub error: anyhow::Error,
    /// The receipt for the planning, if anything had already run for that.
    pub planning: Option<Box<Sealed>>,
    /// The manifest that the agent wrote, if it got that far.
    pub manifest: Option<Document>,
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Self {
        Self { error, planning: None, manifest: None }
    }
}

impl From<Rejection> for anyhow::Error {
    fn from(rejection: Rejection) -> Self {
        rejection.error
    }
}

impl CheckedRequest {
    /// Gives the request, with the manifest, the goal and the warnings that checking it has added.
    pub fn request(&self) -> &RunRequest {
        &self.preparation.request
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn run_id(&self) -> &str {
        &self.preparation.run_id
    }

    pub fn evidence(&self) -> &std::path::Path {
        &self.preparation.evidence
    }

    pub fn isolation(&self) -> Isolation {
        self.preparation.launcher.sandbox.isolation()
    }

    /// Refuses an agent program that could not be started, and returns warnings about one that can.
    pub fn check_agent(&self, cli: &str) -> Result<Vec<String>> {
        agent::check(&self.request().policy.parsed, cli, &self.preparation.launcher)
    }

    /// Names the shards that this run was to join and did not get.
    pub fn lost_shards(&self) -> Option<&str> {
        self.preparation.lost_shards.as_deref()
    }
}

/// Checks a request. If it has only a goal, this also asks the manager role for a manifest.
pub fn preflight(request: RunRequest, halt: &Halt) -> Result<CheckedRequest, Rejection> {
    // A manifest with a mistake in it is the commonest fault, and the quickest to find.
    let written = request.manifest.as_ref().map(Document::as_manifest).transpose().map_err(anyhow::Error::from)?;
    let mut preparation = prepare(request, halt)?;
    match make_plan(&mut preparation, written) {
        Ok((plan, carried)) => Ok(CheckedRequest { preparation, plan, carried }),
        Err(error) if preparation.early_notes.is_empty() && preparation.failure_to_pass_on().is_none() => {
            Err(error.into())
        }
        Err(error) => {
            let planning = preparation.seal_planning(Some(&error)).with_context(|| format!("{error:#}"))?;
            Err(Rejection { error, planning: Some(Box::new(planning)), manifest: preparation.request.manifest })
        }
    }
}

fn prepare(mut request: RunRequest, halt: &Halt) -> Result<Preparation> {
    let run_id = random_hex(6)?;
    let evidence = Runs::of(&request.checkout).place_for(&run_id, request.out.as_deref())?;
    let resumed = ResumedRuns::open(&request)?;
    let follow_up = FollowUp::start(&mut request, &resumed)?;
    let mut store = Store::create(&request.checkout, &request.start, &run_id, halt)?;
    store.kept = request.kept_folder();
    let launcher = launcher(&mut request, [evidence.clone(), Store::scratch_root(&run_id)], halt)?;
    request.check_uncommitted(&store, &launcher.secrets)?;

    let jobs = request.policy.parsed.limits.slots(request.jobs);
    request.jobs = Some(fit_jobs_to_descriptor_limit(jobs, &mut request.warnings));
    request.goal = request.goal.take().map(|goal| launcher.secrets.mask_text(&goal)).or_else(|| resumed.goal());
    request.merge_base = request.merge_base.take().or_else(|| resumed.merge_base());
    if request.context.is_empty() {
        request.context = resumed.context()?;
    }
    if request.manifest.is_none() {
        request.manifest = resumed.manifest()?;
    }
    let joins_shards = matches!(request.mode, Mode::JoinShards | Mode::Recheck) && request.shard.is_none();
    let lost_shards = resumed.lost_shards().filter(|_| joins_shards);
    let no_agents = lost_shards.is_some() || matches!(request.mode, Mode::Recheck | Mode::Delivered);
    request.warnings.extend(lost_shards.clone());
    request.warnings.extend(resumed.warnings_about_sandbox(&launcher.sandbox.isolation()));
    let spent_today_usd = daily_budget::spent_today(&mut request, &resumed.all_earlier_runs(), halt)?;
    let early_notes = EarlyNotes::new(Arc::clone(&launcher.secrets));
    let caches = Caches::open(&request.checkout, &request.policy.parsed, request.cache_access(follow_up.is_some()));
    Ok(Preparation {
        caches,
        request,
        run_id,
        evidence,
        launcher,
        store,
        resumed,
        follow_up,
        early_notes,
        observed: ObservedTrees::default(),
        no_agents,
        spent_today_usd,
        lost_shards,
        waivers: Vec::new(),
    })
}

fn make_plan(preparation: &mut Preparation, written: Option<Manifest>) -> Result<(Plan, Carried)> {
    if let Some(failure) = preparation.failure_to_pass_on() {
        return Err(planner::as_error(failure));
    }
    if let (None, Some(goal)) = (&preparation.request.manifest, &preparation.request.goal) {
        ensure!(
            !preparation.no_agents,
            with_hint(
                "a goal needs an agent to plan it, and agents may not run",
                "give a manifest, or evidence to resume"
            )
        );
        preparation.request.manifest = Some(preparation.plan(goal)?);
    }
    let request = &mut preparation.request;
    let manifest = match (written, &request.manifest) {
        (Some(manifest), _) => manifest,
        (None, Some(document)) => document.as_manifest()?,
        (None, None) => Manifest::gates_only(),
    };
    let plan = request.plan_for(&manifest);
    let (carried, waivers) = preparation.resumed.carry_over(&plan, request, preparation.no_agents)?;
    preparation.waivers = waivers;
    check_tests_can_prove(&plan, &request.policy.parsed)?;
    check_approvals(&plan, &request.approvals)?;
    if !preparation.no_agents {
        let team = TeamSettings::new(&preparation.store, &request.settings_tree);
        request.warnings.extend(check_agents(&plan, &request.policy.parsed, &team, &preparation.launcher)?);
    }
    request.warnings.extend(advice::warnings(&manifest, &plan, &request.policy.parsed));
    Ok((plan, carried))
}

/// Gathers the secrets to mask and the paths to hide, and finds a sandbox that works on this machine.
pub(super) fn launcher<const N: usize>(
    request: &mut RunRequest,
    own_paths: [PathBuf; N],
    halt: &Halt,
) -> Result<Launcher> {
    let policy = &request.policy.parsed;
    let granted: BTreeSet<&str> =
        policy.secret_grants().flat_map(|(_, names)| names.iter()).map(String::as_str).collect();
    let mut secrets = Secrets::default();
    for name in granted.iter().copied().chain(OWN_SECRETS).chain(agent::credential_variables()) {
        match variable(name).map(|value| secrets.add(name, &value)) {
            None if granted.contains(name) => {
                request.warnings.push(format!("the policy grants the secret {name}, which is not set"))
            }
            Some(false) if granted.contains(name) => {
                request.warnings.push(format!("the secret {name} is too short to be masked"))
            }
            _ => {}
        }
    }
    for (name, value) in request.secrets.iter().chain(&agent::stored_logins()) {
        secrets.add(name, value);
    }

    let mut hidden = request.checkout.private_paths();
    hidden.extend(
        request
            .hidden
            .iter()
            .chain(&request.resume)
            .chain(&request.after)
            .filter_map(|path| std::path::absolute(path).ok()),
    );
    hidden.extend(own_paths.into_iter().chain(evidence::state_directory()).chain(cache_root()));
    let mut sandbox = Sandbox::probe(policy, &request.checkout.project(), &hidden, halt)?;
    request.warnings.append(&mut sandbox.warnings);
    Ok(Launcher { sandbox, secrets: Arc::new(secrets), halt: halt.clone() })
}

fn check_tests_can_prove(plan: &Plan, policy: &Policy) -> Result<()> {
    match plan.nodes.iter().find(|node| node.needs_test) {
        Some(node) if !policy.gates.is_empty() && !policy.lists_tests() => bail!(with_hint(
            format!("`{}` has `needs_test`, and no gate lists its tests", node.id),
            "give a gate a `junit` report, or remove `needs_test`"
        )),
        _ => Ok(()),
    }
}

fn check_approvals(plan: &Plan, approvals: &[AdvanceApproval]) -> Result<()> {
    let interactive: Vec<&str> =
        plan.nodes.iter().filter(|node| node.interactive).map(|node| node.id.as_str()).collect();
    for AdvanceApproval { node: id, .. } in approvals {
        ensure!(!interactive.is_empty(), "cannot approve `{id}`: no node of this manifest is `interactive`");
        if !interactive.contains(&id.as_str()) {
            let help = suggest(id, interactive.iter().copied());
            bail!(with_hint(format!("cannot approve `{id}`: it is not an interactive node"), help));
        }
    }
    Ok(())
}

/// Checks that every agent program that the plan may call is installed, has credentials and can do what the policy asks
/// of it, and returns warnings.
fn check_agents(plan: &Plan, policy: &Policy, team: &TeamSettings, launcher: &Launcher) -> Result<Vec<String>> {
    let reviewer =
        policy.review.as_ref().filter(|_| plan.can_change()).map(|review| Escalation::of_role(Some(review), policy));
    let mut users: Vec<(String, Option<&Role>, &Escalation)> = Vec::new();
    for node in &plan.nodes {
        if let Some(agent) = node.agent() {
            users.push((format!("node `{}`", node.id), policy.role(&agent.role), &agent.escalation));
        }
    }
    users.extend(reviewer.iter().map(|escalation| ("the review".to_owned(), policy.review.as_ref(), escalation)));

    let (mut warnings, mut checked) = (IndexSet::new(), BTreeSet::new());
    for (user, role, escalation) in users {
        let cannot_run = || format!("{user} cannot run");
        for cli in &escalation.cli {
            if checked.insert(cli) {
                warnings.extend(agent::check(policy, cli, launcher).with_context(cannot_run)?);
                warnings.extend(team.check(policy, cli).with_context(cannot_run)?);
            }
            warnings.extend(agent::check_role(policy, cli, role).with_context(cannot_run)?);
        }
    }
    warnings.extend(reviewer.as_ref().and_then(|reviewer| advice::self_review(plan, reviewer)));
    Ok(warnings.into_iter().collect())
}
