//! Where a project keeps its manifests, so that they can be named without a path.

/// The directory of saved manifests, relative to the project.
pub const TASKS_DIRECTORY: &str = ".paraph/tasks";

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// Tells whether a file in [`TASKS_DIRECTORY`] is a manifest.
pub fn is_manifest_file(path: &str) -> bool {
    let path = path.to_lowercase();
    ENDINGS.iter().any(|ending| path.ends_with(ending))
}

/// Lists the paths, relative to the project, at which the manifest of this name may be saved.
pub fn saved_manifest_paths(name: &str) -> Vec<String> {
    let endings = ENDINGS.map(str::to_owned).into_iter().chain(ENDINGS.map(str::to_uppercase));
    endings.map(|ending| format!("{TASKS_DIRECTORY}/{name}{ending}")).collect()
}
