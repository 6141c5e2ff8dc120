//! `paraph init` writes a project's first policy, manifest and workflow, and its public key. It overwrites nothing.

mod own_checks;
mod policy_text;
mod project_files;
mod recipes;
mod script;
mod workflows;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use super::{console, trust};
use crate::base::shell_word;
use crate::evidence::{KeyOrigin, Signer, load_public_keys, state_directory};
use crate::git::Checkout;
use crate::plan::{POLICY_PATH, PUBLIC_KEY_PATH, TASKS_DIRECTORY};
use crate::process::find_program;
use crate::report::terminal::Tone;
use own_checks::Omission;
use policy_text::yaml_string;
use project_files::ProjectFiles;
use recipes::Recipe;
pub use workflows::placeholder_warning;

const WORKFLOW_PATH: &str = ".github/workflows/paraph.yml";
/// In `workflow.yml`, the steps that install a project's tools go before the line that starts like this.
const AFTER_TOOL_STEPS: &str = "      # Agents";

/// Write a policy, a first manifest and a workflow for this project, and trust it
#[derive(clap::Args)]
pub struct InitArgs {
    /// Also write this manifest to .paraph/tasks
    #[arg(long, short)]
    template: Option<Template>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Template {
    Feature,
    #[value(alias = "hot-fix")]
    Hotfix,
    #[value(alias = "refactoring")]
    Refactor,
    DependencyBump,
    Docs,
    SecurityReview,
}

/// A manifest that is built into paraph.
struct BuiltInManifest {
    name: &'static str,
    text: &'static str,
}

impl BuiltInManifest {
    fn of(template: Option<Template>) -> Self {
        let (name, text) = match template {
            None => ("first", include_str!("templates/first.yaml")),
            Some(Template::Feature) => ("feature", include_str!("templates/feature.yaml")),
            Some(Template::Hotfix) => ("hotfix", include_str!("templates/hotfix.yaml")),
            Some(Template::Refactor) => ("refactor", include_str!("templates/refactor.yaml")),
            Some(Template::DependencyBump) => ("dependency-bump", include_str!("templates/dependency-bump.yaml")),
            Some(Template::Docs) => ("docs", include_str!("templates/docs.yaml")),
            Some(Template::SecurityReview) => ("security-review", include_str!("templates/security-review.yaml")),
        };
        Self { name, text }
    }
}

pub fn execute(args: InitArgs) -> Result<u8> {
    let checkout = project()?;
    let (recipes, omissions) = recipes::detect(&ProjectFiles { checkout: &checkout });
    let manifest = BuiltInManifest::of(args.template);
    let policy_path = checkout.path_of(POLICY_PATH);
    let manifest_path = checkout.path_of(&format!("{TASKS_DIRECTORY}/{}.yaml", manifest.name));
    if !checkout.root.join(&policy_path).exists() {
        say_what_was_found(&recipes, &omissions);
    }
    write_unless_present(&checkout, &policy_path, &policy_text::write(&recipes, &omissions))?;
    write_unless_present(&checkout, &manifest_path, manifest.text)?;
    write_unless_present(&checkout, WORKFLOW_PATH, &workflow(&recipes, &checkout.directory))?;
    let key = key_for_github(&checkout)?;
    let public_key = Signer::read(&key, KeyOrigin::Provided)?.public_key();
    let public_path = checkout.path_of(PUBLIC_KEY_PATH);
    write_unless_present(&checkout, &public_path, &public_key.to_pem())?;
    trust::grant(&checkout)?;
    if let Some(warning) = placeholder_warning(&checkout) {
        console::out_line(Tone::Careful, "note", &warning);
    }

    let goal = if manifest.text.contains("{goal}") { " --goal \"…\"" } else { "" };
    console::out("\n");
    console::out_line(
        Tone::Plain,
        "next",
        &format!("paraph doctor\nparaph run {}{goal}\nparaph verify", manifest.name),
    );
    let listed_keys = load_public_keys(&checkout.root.join(&public_path).display().to_string());
    // A second clone has a key of its own, which must not replace the one that the project's receipts are signed with.
    let set_secret = if listed_keys.is_ok_and(|keys| keys.contains(&public_key)) {
        format!("gh secret set PARAPH_SIGNING_KEY < {}", shell_word(&key.display().to_string()))
    } else {
        format!("# the secret PARAPH_SIGNING_KEY must be the private half of {public_path}, which was made elsewhere")
    };
    let for_agents = "gh secret set ANTHROPIC_API_KEY    # for agents\n\
        and allow Actions to create pull requests, under Settings > Actions > General";
    console::out_line(Tone::Plain, "for GitHub", &format!("{set_secret}\n{for_agents}"));
    console::out_line(
        Tone::Plain,
        "public key",
        &format!("{public_path}, for `paraph verify` and `paraph audit` of the workflow's runs"),
    );
    Ok(0)
}

fn say_what_was_found(recipes: &[Recipe], omissions: &[Omission]) {
    for recipe in recipes {
        console::out_line(Tone::Plain, "found", &recipe.description);
        for program in recipe.needs.iter().filter(|program| find_program(program).is_none()) {
            console::out_line(
                Tone::Careful,
                "missing",
                &format!("`{program}` is not installed, and the gates need it"),
            );
        }
    }
    if recipes.is_empty() {
        let text = "no tests of Rust, Python, Node, Go, Maven, Gradle, .NET, CMake or make; \
                    put your test command under `gates`";
        console::out_line(Tone::Careful, "found", text);
    }
    for (name, gate) in policy_text::named_gates(recipes) {
        console::out_line(Tone::Plain, "gate", &format!("{name}: {}", gate.command));
    }
    for note in recipes.iter().flat_map(|recipe| &recipe.notes) {
        console::out_line(Tone::Careful, "note", note);
    }
    for omission in omissions {
        console::out_line(Tone::Careful, "left out", &omission.to_string());
    }
}

/// Writes a file at a path from the repository's root, unless anything is there, even a broken link.
fn write_unless_present(checkout: &Checkout, name: &str, content: &str) -> Result<()> {
    let path = checkout.root.join(name);
    if path.symlink_metadata().is_ok() {
        console::out_line(Tone::Plain, "kept", name);
    } else {
        super::create_file(&path, content.as_bytes())?;
        console::out_line(Tone::Good, "wrote", name);
    }
    Ok(())
}

/// Takes the current directory if it is a project of its own, as in a monorepo, and otherwise the project around it.
fn project() -> Result<Checkout> {
    let here = Checkout::at(".".as_ref())?;
    let is_project = ProjectFiles { checkout: &here }.has_any(&recipes::PROJECT_FILES);
    if is_project { Ok(here) } else { super::checkout() }
}

/// Finds or makes the key with which this repository's workflow is to sign.
///
/// This is not the user's own key, because a receipt from a laptop must not pass for one from CI.
fn key_for_github(checkout: &Checkout) -> Result<PathBuf> {
    let name = checkout.local_id();
    let path = state_directory()?.join(format!("keys/{name:.8}.pem"));
    if !path.exists() {
        Signer::generate(KeyOrigin::Provided)?.save(&path)?;
    }
    Ok(path)
}

/// Writes the workflow. `directory` is the project's path from the repository's root, and is empty for the root.
fn workflow(recipes: &[Recipe], directory: &str) -> String {
    let mut tool_steps = String::new();
    for command in recipes.iter().flat_map(|recipe| &recipe.runner_setup) {
        tool_steps += &format!("      - run: {command}\n");
    }
    let mut text = include_str!("workflow.yml").replacen(AFTER_TOOL_STEPS, &(tool_steps + AFTER_TOOL_STEPS), 1);
    if !directory.is_empty() {
        text += &format!("          working-directory: {}\n", yaml_string(directory));
        // The job takes the name of the project's own check. It stands in a literal of an expression, in plain YAML.
        let name = format!("paraph ({directory})").replace('\'', "''");
        if !name.contains([':', '#']) {
            text = text.replacen("&& 'paraph' ||", &format!("&& '{name}' ||"), 1);
        }
    }
    text
}
