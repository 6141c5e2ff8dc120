//! Finds the mistakes in a plan that keep it from becoming a manifest.

use std::collections::HashSet;

use super::signals::Criterion;
use super::written::{PlanStep, StagedPlan, text_of};
use crate::plan::problem::{Collector, Problems, suggest};
use crate::plan::yaml::YamlFile;

/// Each step waits for every step of a stage before it, so the manifest can grow with the square of this number.
const MOST_STEPS: usize = 1000;

pub fn check(plan: &StagedPlan, source: &YamlFile) -> Result<(), Problems> {
    let steps: usize = plan.stages.iter().map(|stage| stage.steps.len()).sum();
    if steps == 0 {
        return Err(source.problem("stages", "the plan has no step").help("give a stage some `steps`").into());
    }
    if steps.max(plan.stages.len()) > MOST_STEPS {
        let message = format!("the plan has more steps or stages than the limit of {MOST_STEPS}");
        return Err(source.problem("stages", message).help("split the work over several plans").into());
    }
    let mut found = Collector::default();
    let names: Vec<&str> = plan.stages.iter().map(|stage| stage.name.as_str()).collect();
    let mut seen = HashSet::new();
    for (index, stage) in plan.stages.iter().enumerate() {
        let place = format!("stages/{index}");
        found.require(seen.insert(&stage.name), || {
            source
                .problem(&format!("{place}/name"), format!("duplicate stage `{}`", stage.name))
                .help("give each stage its own name")
        });
        for (position, name) in stage.depends_on.iter().enumerate() {
            found.require(names.contains(&name.as_str()), || {
                let message = format!("`{}` depends on `{name}`, which is not a stage", stage.name);
                let help = suggest(name, names.iter().copied());
                source.problem(&format!("{place}/depends_on/{position}"), message).help(help)
            });
        }
        check_repository(&stage.repo, &place, source, &mut found);
        for (position, step) in stage.steps.iter().enumerate() {
            check_step(step, &format!("{place}/steps/{position}"), source, &mut found);
        }
    }
    found.finish()
}

fn check_step(step: &PlanStep, place: &str, source: &YamlFile, found: &mut Collector) {
    found.require(step.title().is_some(), || source.problem(place, "this step has no `title`").help("add `title:`"));
    check_repository(&step.repo, place, source, found);
    for (position, signal) in step.completion_signals.iter().enumerate() {
        let help = Criterion::read(signal).err();
        found.require(help.is_none(), || {
            let message = format!("this `{}` does not say what to check", signal.kind);
            source
                .problem(&format!("{place}/completion_signals/{position}/type"), message)
                .help(help.unwrap_or_default())
        });
    }
}

/// Work that is meant for another repository must not be done in this one.
fn check_repository(repo: &Option<String>, place: &str, source: &YamlFile, found: &mut Collector) {
    found.require(text_of(repo).is_none_or(|path| path.trim_end_matches('/') == "."), || {
        source
            .problem(&format!("{place}/repo"), "`repo` cannot be carried over, since a run works in one repository")
            .help("make a plan for each repository, and run it there")
    });
}
