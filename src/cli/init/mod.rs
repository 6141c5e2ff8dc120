//! `paraph init`

mod recipes;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use super::{console, trust};
use crate::evidence::{KeyOrigin, Signer, state_directory};
use crate::git::Checkout;
use crate::plan::{Digest, POLICY_PATH, Policy};
use crate::process::find_program;
use crate::report::terminal::Tone;
use crate::report::text::shell_word;
use recipes::Recipe;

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

impl Template {
    fn file(template: Option<Self>) -> (&'static str, &'static str) {
        match template {
            None => ("first", include_str!("templates/first.yaml")),
            Some(Self::Feature) => ("feature", include_str!("templates/feature.yaml")),
            Some(Self::Hotfix) => ("hotfix", include_str!("templates/hotfix.yaml")),
            Some(Self::Refactor) => ("refactor", include_str!("templates/refactor.yaml")),
            Some(Self::DependencyBump) => ("dependency-bump", include_str!("templates/dependency-bump.yaml")),
            Some(Self::Docs) => ("docs", include_str!("templates/docs.yaml")),
            Some(Self::SecurityReview) => ("security-review", include_str!("templates/security-review.yaml")),
        }
    }
}

pub fn execute(args: InitArgs) -> Result<u8> {
    let checkout = project()?;
    let say = |tone, word: &str, text: &str| console::out(&console::out_style().line(tone, word, text));
    let recipes = recipes::detect(&checkout.project());
    let (task, manifest) = Template::file(args.template);
    let files = [
        (checkout.path_of(POLICY_PATH), policy(&recipes)),
        (checkout.path_of(&format!(".paraph/tasks/{task}.yaml")), manifest.to_owned()),
        (".github/workflows/paraph.yml".to_owned(), workflow(&recipes, &checkout.directory)),
    ];
    let is_first_time = !checkout.root.join(&files[0].0).exists();
    if is_first_time {
        recipes.iter().for_each(|recipe| say(Tone::Plain, "found", &recipe.found));
        if recipes.is_empty() {
            say(
                Tone::Careful,
                "found",
                "no Rust, Python, Node, Go, Maven or Gradle project; put your test command under `gates`",
            );
        }
    }
    for (name, content) in &files {
        let path = checkout.root.join(name);
        if path.symlink_metadata().is_ok() {
            say(Tone::Plain, "kept", name);
        } else {
            super::create_file(&path, content.as_bytes())?;
            say(Tone::Good, "wrote", name);
        }
    }
    trust::grant(&checkout)?;

    let goal = if manifest.contains("{goal}") { " --goal \"…\"" } else { "" };
    console::out("\n");
    say(Tone::Plain, "next", &format!("paraph doctor\nparaph run {task}{goal}\nparaph verify"));
    let key = key_for_github(&checkout)?;
    let (private, public) = (key.display().to_string(), Signer::public_path(&key).display().to_string());
    say(Tone::Plain, "for GitHub", &format!("gh secret set PARAPH_SIGNING_KEY < {}", shell_word(&private)));
    say(Tone::Plain, "public key", &public);
    Ok(0)
}

/// The current directory if it is a project of its own, as in a monorepo; else the one around it.
fn project() -> Result<Checkout> {
    let here = Checkout::at(".".as_ref())?;
    if recipes::has_project_file(&here.project()) { Ok(here) } else { super::checkout() }
}

/// Not the user's own key: a receipt from a laptop must not pass for one from CI.
fn key_for_github(checkout: &Checkout) -> Result<PathBuf> {
    let name = Digest::of(checkout.git_dir.as_os_str().as_encoded_bytes());
    let path = state_directory()?.join(format!("keys/{name:.8}.pem"));
    if !path.exists() {
        Signer::generate(KeyOrigin::Provided)?.save(&path)?;
    }
    Ok(path)
}

fn policy(recipes: &[Recipe]) -> String {
    let steps: Vec<&str> = recipes.iter().filter_map(|recipe| recipe.setup.as_deref()).collect();
    let setup = if steps.is_empty() {
        "# setup: make deps".to_owned()
    } else {
        format!("setup: {}", scalar(&steps.join(" && ")))
    };
    let gate = |recipe: &Recipe| {
        let name = if recipes.len() == 1 { "tests" } else { recipe.language };
        let report = match recipe.junit {
            Some(glob) => format!("junit: {}", scalar(glob)),
            None => {
                "# junit: report.xml        # without a report, a deleted or skipped test goes unnoticed".to_owned()
            }
        };
        format!("\n  {name}:\n    command: {}\n    {report}", scalar(&recipe.command))
    };
    let example = "# gates:\n#   tests:\n#     command: make test\n#     junit: report.xml";
    let gates = if recipes.is_empty() {
        example.to_owned()
    } else {
        format!("gates:{}", recipes.iter().map(gate).collect::<String>())
    };
    let protect: Vec<String> = recipes
        .iter()
        .flat_map(|recipe| recipe.protect)
        .map(|glob| serde_json::Value::from(*glob).to_string())
        .collect();
    let installed = Policy::default().cli_names().find(|name| find_program(name).is_some()).map(str::to_owned);
    format!(
        include_str!("policy.yaml.in"),
        setup = setup,
        gates = gates,
        protect = protect.join(", "),
        cli = installed.as_deref().unwrap_or("claude")
    )
}

fn workflow(recipes: &[Recipe], directory: &str) -> String {
    let tools: String = recipes
        .iter()
        .filter_map(|recipe| recipe.runner_needs)
        .map(|command| format!("      - run: {command}\n"))
        .collect();
    let text = include_str!("workflow.yml").replacen("      # Agents", &format!("{tools}      # Agents"), 1);
    if directory.is_empty() { text } else { format!("{text}          working-directory: {}\n", scalar(directory)) }
}

/// Quoted only if YAML needs it.
fn scalar(text: &str) -> String {
    serde_yaml::to_string(text).unwrap_or_default().trim_end().to_owned()
}
