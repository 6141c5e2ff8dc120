//! Reads the lists of forbidden tools out of the repository's settings files, and leaves the rest of those files unused.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::TeamSettings;
use crate::agent::adapter::{DenyList, RepositoryFiles};
use crate::base::{Hinted, with_hint};

/// These members of a settings file are not worth a warning: they only describe it, or list tools.
const UNREMARKABLE_MEMBERS: [&str; 4] = ["$schema", "$version", "permissions", "tools"];

impl TeamSettings<'_> {
    /// Lists the tools that the repository forbids a program to use.
    pub(in crate::agent) fn denied_tools(&self, wanted: &RepositoryFiles) -> Result<Vec<String>> {
        let mut denied = Vec::new();
        for list in wanted.deny_lists {
            for path in self.down_to_project(Path::new(list.file)) {
                denied.extend(self.denied_in(&path, list)?);
            }
        }
        Ok(denied)
    }

    /// Writes each settings file that forbids a tool again, with nothing in it but its deny lists.
    pub(in crate::agent) fn deny_lists_alone(&self, wanted: &RepositoryFiles) -> Result<Vec<(PathBuf, String)>> {
        let mut files = std::collections::BTreeMap::<PathBuf, Value>::new();
        for list in wanted.deny_lists {
            for path in self.down_to_project(Path::new(list.file)) {
                let denied = self.denied_in(&path, list)?;
                if !denied.is_empty() {
                    files.entry(path).or_default()[list.section][list.member] = json!(denied);
                }
            }
        }
        Ok(files.into_iter().map(|(path, settings)| (path, settings.to_string())).collect())
    }

    /// Names the members of a settings file that have no effect, if there are any.
    pub(super) fn unused_members(&self, path: &Path) -> Result<Option<String>> {
        let Value::Object(members) = self.settings_in(path)? else { return Ok(None) };
        let unused = members.keys().filter(|name| !UNREMARKABLE_MEMBERS.contains(&name.as_str()));
        let names: Vec<String> = unused.map(|name| format!("`{name}`")).collect();
        Ok((!names.is_empty()).then(|| names.join(" and ")))
    }

    fn denied_in(&self, path: &Path, list: &DenyList) -> Result<Vec<String>> {
        let settings = self.settings_in(path)?;
        let denied: Option<Vec<String>> = serde_json::from_value(settings[list.section][list.member].clone())
            .with_context(|| cannot_read(path, &format!("make `{}.{}` a list of texts", list.section, list.member)))?;
        Ok(denied.unwrap_or_default())
    }

    /// Reads a settings file, which may have comments. One that is missing or empty gives `Null`.
    fn settings_in(&self, path: &Path) -> Result<Value> {
        let Some(text) = self.read(path)?.filter(|text| !text.trim().is_empty()) else { return Ok(Value::Null) };
        serde_json::from_reader(json_comments::StripComments::new(text.as_bytes()))
            .with_context(|| cannot_read(path, "mend its JSON, in the commit that holds the policy"))
    }
}

fn cannot_read(path: &Path, hint: &str) -> Hinted {
    with_hint(format!("cannot tell which tools {} forbids", path.display()), hint)
}
