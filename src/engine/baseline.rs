//! Takes the baseline, or takes over that of an earlier run from the same commit, and leaves it for the next.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Engine;
use crate::event::{Fact, RoundKind};
use crate::gate::{Basis, RememberedBaseline, Subject};
use crate::git::KeptFolder;
use crate::process::{ChildSettings, variable};

/// Much that a suite depends on is not among the conditions, such as the date and what registries offer.
const HOLDS_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct BaselineRecord {
    run_id: String,
    time: Timestamp,
    baseline: RememberedBaseline,
    /// The masked outputs and reports that the baseline names. Each run's evidence holds its own copy.
    blobs: Vec<String>,
}

impl Engine<'_> {
    pub(super) fn take_baseline(&self) -> Result<Fact> {
        if let Some(record) = self.read_baseline() {
            for blob in &record.blobs {
                self.journal.blobs.put(blob.as_bytes())?;
            }
            self.gates.take_remembered(record.baseline, record.run_id)?;
            return Ok(Fact::BaselineTaken { error: None });
        }
        let tree = &self.run.start.tree;
        let verdict = self.gates.round(Subject { kind: RoundKind::Baseline, node: None, tree }, &Basis::after(tree))?;
        Ok(Fact::BaselineTaken { error: verdict.error() })
    }

    fn read_baseline(&self) -> Option<BaselineRecord> {
        let folder = self.tools.store.kept.as_ref().filter(|_| self.gates.can_take_remembered())?;
        let record: BaselineRecord = folder.read(&place_in(folder), &self.conditions_of_baseline())?;
        let is_fresh = (SignedDuration::ZERO..HOLDS_FOR).contains(&record.time.duration_until(Timestamp::now()));
        let holds_secret = record.blobs.iter().any(|blob| self.tools.launcher.secrets.occur_in(blob.as_bytes()));
        (is_fresh && !holds_secret).then_some(record)
    }

    /// Replaces the remembered baseline, if the gates have run on the start tree. A failure to write costs only time.
    pub(super) fn remember_baseline(&self) {
        let Some(folder) = self.tools.store.kept.as_ref().filter(|_| self.gates.has_run_on_start()) else { return };
        let _ = fs::remove_file(place_in(folder));
        if let Some(baseline) = self.gates.baseline_to_remember().filter(|_| !self.request.is_trial) {
            let _ = self.write_baseline(folder, baseline);
        }
    }

    fn write_baseline(&self, folder: &KeptFolder, baseline: RememberedBaseline) -> Result<()> {
        let mut blobs = Vec::new();
        for digest in baseline.blobs() {
            blobs.push(String::from_utf8(self.journal.blobs.get(digest)?)?);
        }
        let record = BaselineRecord { run_id: self.run.run_id.clone(), time: Timestamp::now(), baseline, blobs };
        folder.create()?;
        folder.write(&place_in(folder), &self.conditions_of_baseline(), &record)
    }

    /// Writes down what the gates are given. A baseline counts for another run only if all of this is the same.
    fn conditions_of_baseline(&self) -> String {
        let variables = self.tools.launcher.sandbox.environment(&ChildSettings::default());
        let granted = self.tools.policy.secret_grants().flat_map(|(_, names)| names.iter());
        // Installing or updating a program changes the time of its directory.
        let search_path = std::env::split_paths(variables.get("PATH").map_or("", String::as_str));
        let changed = |directory: PathBuf| directory.metadata().and_then(|found| found.modified()).ok();
        let conditions = json!({
            "start": self.run.start,
            "directory": self.run.directory,
            "policy": self.run.policy,
            "gates": self.run.gates,
            "isolation": self.run.isolation,
            "secrets": granted.map(|name| variable(name)).collect::<Vec<_>>(),
            "programs": format!("{:?}", search_path.map(changed).collect::<Vec<_>>()),
            "variables": variables,
        });
        conditions.to_string()
    }
}

fn place_in(folder: &KeptFolder) -> PathBuf {
    folder.path.join("baseline")
}
