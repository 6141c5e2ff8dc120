//! Lets rustup install, in a child's home, the toolchain that a project pins.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::{read_table, write_file};

pub const VARIABLE: &str = "RUSTUP_HOME";
/// The files that can pin a toolchain, in the order in which rustup looks for them.
const PIN_FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];

/// The section `toolchain` of such a file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolchainPin {
    channel: Option<String>,
    components: Vec<String>,
    targets: Vec<String>,
}

/// Adjusts a child's copy of rustup's directory, for a project within the worktree at `root`.
pub fn adjust(own: &Path, root: &Path, project: &Path) -> Result<()> {
    let settings_file = own.join("settings.toml");
    let mut settings = read_table(&settings_file);
    if !settings.is_empty() {
        // After an install, rustup would try to update its own program, and fail because a child's home has none.
        settings.insert("auto_self_update".to_owned(), "disable".into());
        write_file(&settings_file, toml::to_string(&settings)?.as_bytes())?;
    }

    // rustup cannot add a part to a toolchain of the user's. Without the link, it installs the whole toolchain anew.
    let Some(pin) = find_pin(root, project) else { return Ok(()) };
    let default = settings.get("default_toolchain").and_then(toml::Value::as_str);
    let Some(channel) = pin.channel.as_deref().or(default) else { return Ok(()) };
    for entry in fs::read_dir(own.join("toolchains")).into_iter().flatten().flatten() {
        let toolchain = entry.path();
        if is_of_channel(&entry.file_name().to_string_lossy(), channel) && pin.needs_more_than(&toolchain) {
            fs::remove_file(toolchain)?;
        }
    }
    Ok(())
}

/// Tells whether a toolchain's name is the channel, or the channel and then this machine's architecture.
fn is_of_channel(name: &str, channel: &str) -> bool {
    name == channel || name.starts_with(&format!("{channel}-{}", std::env::consts::ARCH))
}

fn find_pin(root: &Path, project: &Path) -> Option<ToolchainPin> {
    let directories = project.ancestors().take_while(|directory| directory.starts_with(root));
    let file =
        directories.flat_map(|directory| PIN_FILES.map(|name| directory.join(name))).find(|file| file.exists())?;
    // The tree may be an agent's, whose link could lead to a device that never ends.
    let real = file.canonicalize().ok().filter(|real| real.starts_with(root))?;
    read_table(&real).remove("toolchain")?.try_into().ok()
}

impl ToolchainPin {
    fn needs_more_than(&self, toolchain: &Path) -> bool {
        // A toolchain that was built by hand has no such list, and rustup adds nothing to it.
        let Ok(installed) = fs::read_to_string(toolchain.join("lib/rustlib/components")) else { return false };
        // The list has `clippy-preview-x86_64-unknown-linux-gnu` for `clippy`, and `rust-std-TARGET` for a target.
        let has_component = |name: &String| installed.lines().any(|line| line.starts_with(name.as_str()));
        let has_target = |name: &String| installed.lines().any(|line| line.strip_prefix("rust-std-") == Some(name));
        !self.components.iter().all(has_component) || !self.targets.iter().all(has_target)
    }
}
