//! Writes mise's global settings for a child: the user's choice of versions, and trust in the worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::{in_users_home, read_table, write_file};
use crate::process::variable;

pub const VARIABLE: &str = "MISE_DATA_DIR";
const SETTINGS_DIRECTORY: &str = ".config/mise";

/// These sections say which tools to use. The others, such as `env`, may hold credentials.
const KEPT_SECTIONS: [&str; 4] = ["tools", "tool_alias", "alias", "plugins"];
/// These settings say which tools to use, and which files name their versions.
const KEPT_SETTINGS: [&str; 5] =
    ["experimental", "enable_tools", "disable_tools", "idiomatic_version_file_enable_tools", "legacy_version_file"];

/// Writes the settings into a child's home, for the worktree at `root`.
///
/// mise trusts a project by its path, which is new for each worktree. Its commands run in the sandbox like any others.
pub fn write_settings(home: &Path, root: &Path) -> Result<()> {
    let mut sections = Table::new();
    for file in users_files() {
        for (section, content) in read_table(&file) {
            let Value::Table(mut entries) = content else { continue };
            if section == "settings" {
                entries.retain(|name, _| KEPT_SETTINGS.contains(&name));
            } else if !KEPT_SECTIONS.contains(&section.as_str()) {
                continue;
            }
            add_entries(&mut sections, &section, entries);
        }
    }
    let trust = ("trusted_config_paths".to_owned(), Value::from(vec![root.display().to_string()]));
    add_entries(&mut sections, "settings", Table::from_iter([trust]));
    Ok(write_file(&home.join(SETTINGS_DIRECTORY).join("config.toml"), toml::to_string(&sections)?.as_bytes())?)
}

fn add_entries(sections: &mut Table, section: &str, entries: Table) {
    if let Value::Table(known) = sections.entry(section).or_insert(Table::new().into()) {
        known.extend(entries);
    }
}

/// Lists the user's global files. A later one overrides an earlier one.
fn users_files() -> Vec<PathBuf> {
    if let Some(file) = variable("MISE_GLOBAL_CONFIG_FILE") {
        return vec![file.into()];
    }
    let named = variable("MISE_CONFIG_DIR").map(PathBuf::from);
    let Some(directory) = named.or_else(|| in_users_home(SETTINGS_DIRECTORY)) else { return Vec::new() };
    let fragments = fs::read_dir(directory.join("conf.d")).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = fragments.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    files.extend(["config.toml", "mise.toml", "config.local.toml"].map(|name| directory.join(name)));
    files.extend(["mise.toml", ".mise.toml"].into_iter().filter_map(in_users_home));
    files
}
