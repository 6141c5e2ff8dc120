//! The package manager of a Node project, and its commands.

use crate::base::shell_word;
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::recipes::Recipe;

#[derive(Clone, Copy, PartialEq)]
pub enum PackageManager {
    Npm,
    Pnpm,
    YarnClassic,
    /// Yarn 2 or later.
    Yarn,
    Bun,
}

impl PackageManager {
    pub fn of(project: &ProjectFiles) -> Self {
        let package = project.json("package.json");
        let named = package["packageManager"].as_str().unwrap_or_default();
        let has_lock = |name| project.has_lock(name, "package.json");
        if has_lock("pnpm-lock.yaml") || project.has("pnpm-workspace.yaml") || named.starts_with("pnpm@") {
            Self::Pnpm
        } else if has_lock("yarn.lock") {
            if project.text("yarn.lock").contains("__metadata:") { Self::Yarn } else { Self::YarnClassic }
        } else if (has_lock("bun.lock") || has_lock("bun.lockb")) && !has_lock("package-lock.json") {
            Self::Bun
        } else {
            Self::Npm
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    /// Adds the install, which holds to the lock file if there is one.
    pub fn set_up(self, project: &ProjectFiles, has_dependencies: bool, recipe: &mut Recipe) {
        let has_lock = |name| project.has_lock(name, "package.json");
        let install = match self {
            Self::Npm if has_lock("package-lock.json") || has_lock("npm-shrinkwrap.json") => Some("npm ci"),
            Self::Npm => has_dependencies.then_some("npm install --no-package-lock"),
            Self::Pnpm if has_lock("pnpm-lock.yaml") => Some("pnpm install --frozen-lockfile"),
            Self::Pnpm => Some("pnpm install --no-lockfile"),
            Self::YarnClassic => Some("yarn install --frozen-lockfile"),
            Self::Yarn => Some("yarn install --immutable"),
            Self::Bun => Some("bun install --frozen-lockfile"),
        };
        recipe.setup.extend(install.map(str::to_owned));
        recipe.needs.push(self.program());
        match self {
            Self::Npm | Self::YarnClassic => {}
            Self::Pnpm => recipe.runner_setup.push("npm install --global pnpm"),
            Self::Yarn => recipe.runner_setup.push("corepack enable"),
            Self::Bun => recipe.runner_setup.push("npm install --global bun"),
        }
        match self {
            Self::Npm => {}
            Self::Pnpm => recipe.protect(&[".pnpmfile.*", "pnpm-workspace.yaml#scriptShell"]),
            Self::YarnClassic | Self::Yarn => recipe.protect(&[".yarnrc", ".yarnrc.yml", ".yarn/{releases,plugins}"]),
            Self::Bun => recipe.protect(&["bunfig.toml"]),
        }
    }

    pub fn run_script(self, name: &str) -> String {
        match (self, name) {
            (Self::Npm, "test") => "npm test".to_owned(),
            _ => format!("{} run {}", self.program(), shell_word(name)),
        }
    }

    /// Gives the words that go before a program from one of the package's dependencies.
    pub fn run_program(self) -> &'static str {
        match self {
            Self::Npm => "npx",
            Self::Pnpm => "pnpm exec",
            Self::YarnClassic | Self::Yarn => "yarn run",
            Self::Bun => "bun run",
        }
    }

    pub fn test_all_members(self) -> &'static str {
        match self {
            Self::Npm => "npm test --workspaces --if-present",
            Self::Pnpm => "pnpm --recursive --if-present run test",
            Self::YarnClassic => "yarn workspaces run test",
            Self::Yarn => "yarn workspaces foreach --all run test",
            Self::Bun => "bun run --filter '*' test",
        }
    }
}
