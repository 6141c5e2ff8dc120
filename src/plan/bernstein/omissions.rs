//! Collects what a manifest cannot take over from a plan, so that the user is told of each such thing.

use indexmap::IndexSet;

use super::written::OtherFields;
use crate::plan::suggest;

/// The fields of Bernstein's that have no counterpart, and what stands in their place.
const REASONS: [(&[&str], &str); 8] = [
    (&["budget"], "the policy's `limits.budget_usd` holds instead"),
    (&["max_agents"], "use `--jobs`, or `limits.parallel` in the policy"),
    (&["repos", "depends_on_repo"], "a run works in one repository"),
    (&["priority", "estimated_minutes"], "a step starts as soon as its dependencies have ended"),
    (&["scope", "complexity"], "the model is the step's `model`, or its role's in the policy"),
    (&["mode", "phases"], "a step is one call of one agent"),
    (&["attachments"], "a prompt holds only text"),
    (&["artifact_spec"], "the step must make a change, and the artifact's criteria are not checked"),
];
/// The fields that are carried over, among which a misspelt one is looked for.
const CARRIED: [&str; 20] = [
    "name",
    "description",
    "cli",
    "constraints",
    "context_files",
    "stages",
    "depends_on",
    "steps",
    "title",
    "goal",
    "role",
    "model",
    "effort",
    "files",
    "completion_signals",
    "type",
    "value",
    "path",
    "command",
    "contains",
];

#[derive(Default)]
pub struct Omissions {
    /// The fields of [`REASONS`] that the plan uses.
    fields: IndexSet<String>,
    sentences: IndexSet<String>,
}

impl Omissions {
    pub fn add(&mut self, sentence: String) {
        self.sentences.insert(sentence);
    }

    /// Notes the fields of one part of the plan that are not carried over. `owner` names that part.
    pub fn add_fields(&mut self, owner: &str, fields: &OtherFields) {
        for field in fields.keys() {
            if REASONS.iter().any(|(known, _)| known.contains(&field.as_str())) {
                self.fields.insert(field.clone());
                continue;
            }
            let help = if CARRIED.contains(&field.as_str()) {
                "it belongs to another part of a plan".to_owned()
            } else {
                suggest(field, CARRIED)
            };
            self.add(format!("{owner} has the unknown field `{field}`, which is ignored; {help}"));
        }
    }

    /// Writes one sentence for each omission. Fields that are left out for one reason share a sentence.
    pub fn into_sentences(self) -> Vec<String> {
        let mut sentences = Vec::from_iter(self.sentences);
        for (fields, reason) in REASONS {
            let used: Vec<&str> = fields.iter().copied().filter(|field| self.fields.contains(*field)).collect();
            if !used.is_empty() {
                let verb = if used.len() == 1 { "is" } else { "are" };
                sentences.push(format!("the plan's `{}` {verb} not carried over: {reason}", used.join("` and `")));
            }
        }
        sentences
    }
}
