//! Turns one of Bernstein's plan files, which have stages and steps, into an ordinary manifest.

mod checks;
mod omissions;
mod signals;
mod step;
mod written;

use std::collections::{BTreeSet, HashSet};

use self::omissions::Omissions;
use self::step::PlacedStep;
use self::written::{OtherFields, StagedPlan, text_of};
use super::problem::Problems;
use super::yaml::{MAX_BYTES, YamlFile};
use super::{Graph, Manifest};

/// A name that is made from a title has at most this many characters, before any number that sets it apart.
const LONGEST_SLUG: usize = 40;

/// Tells whether a file has the stages of a plan, and not the nodes of a manifest. Broken YAML is neither.
pub fn is_plan(source: &YamlFile) -> Result<bool, Problems> {
    // A huge manifest with a mistake in it is not parsed a second time.
    if !source.text().contains("stages") {
        return Ok(false);
    }
    let fields: OtherFields = source.parse()?.unwrap_or_default();
    Ok(fields.contains_key("stages") && !fields.contains_key("nodes"))
}

/// Reads a plan, and makes a manifest with one node for each of its steps.
pub fn convert(source: &YamlFile) -> Result<Manifest, Problems> {
    let plan: StagedPlan = source.parse()?.ok_or_else(|| source.problem("", "the plan is empty"))?;
    checks::check(&plan, source)?;
    let ids = step_ids(&plan);
    let awaited = awaited_stages(&plan, source)?;

    let mut omissions = Omissions::default();
    omissions.add_fields("the plan", &plan.others);
    let (mut nodes, mut prompt_bytes) = (Vec::new(), 0);
    for (index, stage) in plan.stages.iter().enumerate() {
        omissions.add_fields(&format!("the stage `{}`", stage.name), &stage.others);
        let depends_on: Vec<String> = awaited[index].iter().flat_map(|awaited| ids[*awaited].clone()).collect();
        for (step, id) in stage.steps.iter().zip(&ids[index]) {
            let node = PlacedStep { plan: &plan, stage, step }.to_node(id.clone(), depends_on.clone(), &mut omissions);
            // Every prompt repeats the plan's description and constraints.
            prompt_bytes += node.prompt.as_ref().map_or(0, String::len);
            if prompt_bytes > MAX_BYTES {
                let message = format!("the prompts of the steps come to more than {} MiB", MAX_BYTES >> 20);
                return Err(source.problem("stages", message).help("split the work over several plans").into());
            }
            nodes.push(node);
        }
    }
    Ok(Manifest {
        name: slug(plan.name.as_deref().unwrap_or_default(), "plan"),
        description: text_of(&plan.description).map(str::to_owned),
        version: None,
        nodes,
        not_carried_over: Some(omissions.into_sentences()),
    })
}

/// Makes an id of each step's title. The ids are listed by stage.
fn step_ids(plan: &StagedPlan) -> Vec<Vec<String>> {
    let mut taken = HashSet::new();
    let mut id_for = |title: &str| {
        let name = slug(title, "step");
        let (mut id, mut number) = (name.clone(), 1);
        while !taken.insert(id.clone()) {
            number += 1;
            id = format!("{name}-{number}");
        }
        id
    };
    let mut ids = Vec::new();
    for stage in &plan.stages {
        ids.push(stage.steps.iter().map(|step| id_for(step.title().unwrap_or_default())).collect());
    }
    ids
}

/// Lists for each stage those whose steps it waits for. A stage with no step passes on its own dependencies.
fn awaited_stages(plan: &StagedPlan, source: &YamlFile) -> Result<Vec<BTreeSet<usize>>, Problems> {
    let graph = Graph::new(plan.stages.iter().map(|stage| (stage.name.as_str(), &stage.depends_on[..])));
    let order = graph.order().map_err(|cycle| {
        let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(|at| plan.stages[*at].name.as_str()).collect();
        source
            .problem(&format!("stages/{}/depends_on", cycle[0]), format!("dependency cycle: {}", names.join(" -> ")))
            .help("each of these stages waits for the next; remove one dependency")
    })?;
    let mut awaited = vec![BTreeSet::new(); plan.stages.len()];
    for stage in order {
        for &dependency in &graph.dependencies[stage] {
            let has_steps = !plan.stages[dependency].steps.is_empty();
            let more = if has_steps { BTreeSet::from([dependency]) } else { awaited[dependency].clone() };
            awaited[stage].extend(more);
        }
    }
    Ok(awaited)
}

/// Makes a valid name of the first words of a title, or gives `fallback` if it has none in ASCII.
fn slug(title: &str, fallback: &str) -> String {
    let mut slug = String::new();
    for word in title.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let longer = if slug.is_empty() { word.to_owned() } else { format!("{slug}-{word}") };
        if longer.len() > LONGEST_SLUG {
            break;
        }
        slug = longer;
    }
    if slug.is_empty() { fallback.to_owned() } else { slug.to_lowercase() }
}
