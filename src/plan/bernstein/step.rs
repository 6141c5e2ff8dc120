//! Turns one step of a plan into an agent's node.

use super::omissions::Omissions;
use super::signals::{self, Criterion};
use super::written::{PlanStage, PlanStep, StagedPlan, text_of};
use crate::plan::values::Strings;
use crate::plan::{Produces, WrittenNode};

const DEFAULT_ROLE: &str = "backend";
/// Besides the roles that report in any manifest, these examine work, and may rightly find nothing to change.
const EXAMINING_ROLES: [&str; 4] = ["qa", "adversary", "visionary", "vp"];

/// A step, with the parts of its plan that it takes settings from.
pub struct PlacedStep<'a> {
    pub plan: &'a StagedPlan,
    pub stage: &'a PlanStage,
    pub step: &'a PlanStep,
}

impl PlacedStep<'_> {
    pub fn to_node(&self, id: String, depends_on: Vec<String>, omissions: &mut Omissions) -> WrittenNode {
        let Self { plan, step, .. } = self;
        // The plan has been checked, so every signal can be read.
        let criteria: Vec<Criterion> = step.completion_signals.iter().flat_map(Criterion::read).collect();
        self.note_omissions(&id, &criteria, omissions);
        let role = text_of(&step.role).unwrap_or(DEFAULT_ROLE).to_lowercase();
        let examines = Produces::of_role(&role) == Produces::Report || EXAMINING_ROLES.contains(&role.as_str());
        WrittenNode {
            id,
            depends_on: Strings::Many(depends_on),
            agent: Some(role),
            prompt: Some(self.prompt(&criteria)),
            cli: unless_automatic(text_of(&step.cli).or(text_of(&plan.cli))),
            model: unless_automatic(text_of(&step.model)),
            // No agent program calls its middle effort `normal`.
            effort: text_of(&step.effort).map(|effort| if effort == "normal" { "medium" } else { effort }.to_owned()),
            // In Bernstein every role edits files.
            produces: Some(Produces::Change),
            may_answer: examines && step.files.is_empty(),
            done_when: signals::done_when(&criteria),
            ..WrittenNode::default()
        }
    }

    fn prompt(&self, criteria: &[Criterion]) -> String {
        let Self { plan, stage, step } = self;
        let mut parts: Vec<String> =
            step.title().into_iter().chain(text_of(&step.description)).map(Into::into).collect();
        parts.extend(
            text_of(&stage.description).map(|aim| format!("This step is part of a stage with this aim: {aim}")),
        );
        parts.extend(text_of(&plan.description).map(|aim| format!("The whole plan has this aim: {aim}")));
        let unchecked = criteria.iter().filter(|criterion| criterion.shell_test().is_err());
        let unchecked: Vec<String> = unchecked.map(Criterion::describe).collect();
        let lists: [(&str, &[String]); 4] = [
            ("Read these files first", &plan.context_files),
            ("This step is mainly about these files", &step.files),
            ("Keep to these constraints", &plan.constraints),
            ("Your work must also meet these criteria", &unchecked),
        ];
        for (heading, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            parts.push(format!("{heading}:\n- {}", items.join("\n- ")));
        }
        parts.join("\n\n")
    }

    fn note_omissions(&self, id: &str, criteria: &[Criterion], omissions: &mut Omissions) {
        let step = self.step;
        for criterion in criteria {
            if let Err(reason) = criterion.shell_test() {
                let signal = criterion.describe();
                omissions
                    .add(format!("the signal `{signal}` of `{id}` is told to its agent and not checked; {reason}"));
            }
        }
        let protected_files = step.files.iter().map(String::as_str).filter(|path| signals::is_protected(path));
        for path in protected_files.chain(criteria.iter().filter_map(Criterion::protected_path)) {
            omissions.add(format!("`{id}` names `{path}`, which no change may touch; write that file yourself"));
        }
        if !step.files.is_empty() {
            omissions
                .add("a step's `files` go into its prompt, and neither lock those files nor limit its change".into());
        }
        omissions.add_fields(&format!("the step `{id}`"), &step.others);
        for signal in &step.completion_signals {
            omissions.add_fields(&format!("a signal of `{id}`"), &signal.others);
        }
    }
}

/// In Bernstein `auto` leaves a choice open, which in a manifest is done by writing nothing.
fn unless_automatic(choice: Option<&str>) -> Strings {
    choice.filter(|name| *name != "auto").map(|name| Strings::One(name.to_owned())).unwrap_or_default()
}
