//! Asks each of Node's test runners for a JUnit report, and keeps the rest of its arguments.

use crate::cli::init::recipes::Recipe;
use crate::cli::init::script::{ShellCommand, without_options};

pub const REPORT: &str = "junit.xml";
/// A reporter that the project lacks is installed here, where it cannot disturb the project's locked packages.
const TOOLS: &str = "node_modules/.paraph";
/// These programs run the command that follows their own options.
const WRAPPERS: [&str; 7] = ["npx", "c8", "nyc", "cross-env", "env", "pnpm", "yarn"];

#[derive(Clone, Copy)]
pub enum NodeRunner {
    Vitest,
    Jest,
    Mocha,
    Ava,
    BuiltIn,
}

/// Gives the plain command of the first test runner among a package's dependencies.
pub fn among(dependencies: &[&str]) -> Option<&'static str> {
    ["vitest", "jest", "mocha", "ava"].into_iter().find(|runner| dependencies.contains(runner))
}

pub fn in_command(command: &ShellCommand) -> Option<NodeRunner> {
    let words = command.words();
    let program = words.first()?;
    let may_name_runner = if WRAPPERS.contains(program) || *program == "node" { &words[..] } else { &words[..1] };
    let is_node = may_name_runner.iter().any(|word| ["node", "tsx"].contains(word));
    if is_node && words.contains(&"--test") {
        return Some(NodeRunner::BuiltIn);
    }
    may_name_runner.iter().find_map(|word| named_by(word))
}

fn named_by(word: &str) -> Option<NodeRunner> {
    let program = if word.contains("node_modules/") { word.rsplit('/').next()?.trim_end_matches(".js") } else { word };
    match program {
        "vitest" => Some(NodeRunner::Vitest),
        "jest" => Some(NodeRunner::Jest),
        "mocha" | "_mocha" => Some(NodeRunner::Mocha),
        "ava" => Some(NodeRunner::Ava),
        _ => None,
    }
}

impl NodeRunner {
    /// Rewrites a command so that it writes [`REPORT`] and does not stop at the first failure.
    ///
    /// `project` is the path from where the command runs to the project, with a slash at its end.
    pub fn with_report(
        self,
        command: &ShellCommand,
        dependencies: &[&str],
        project: &str,
        recipe: &mut Recipe,
    ) -> String {
        let words = command.words();
        let position = words.iter().position(|word| *word == "--test" || named_by(word).is_some());
        let (start, arguments) = words.split_at(position.map_or(words.len(), |position| position + 1));
        let join =
            |first: &[&str], kept: &[&str], last: &[&str]| command.with_words(&[start, first, kept, last].concat());
        if recipe.description == "Node" {
            recipe.description = format!("Node, with {}", self.name());
        }
        match self {
            Self::Vitest => {
                let mut kept = without_options(arguments, &["--watch", "-w", "--run"], &["--reporter", "--bail"]);
                if kept.first().is_some_and(|verb| ["run", "watch", "dev"].contains(verb)) {
                    kept.remove(0);
                }
                join(&["run"], &kept, &["--reporter=default --reporter=junit --outputFile.junit=junit.xml"])
            }
            Self::Jest => {
                let kept =
                    without_options(arguments, &["--watch", "--watchAll", "--bail", "-b", "--ci"], &["--reporters"]);
                let mut reporter = "--reporters=jest-junit".to_owned();
                if !dependencies.contains(&"jest-junit") {
                    install("jest-junit@16.0.0", recipe);
                    reporter =
                        format!("--reporters=\"$PWD/{project}{TOOLS}/node_modules/jest-junit\"").replace("/./", "/");
                }
                let settings = "JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true";
                format!("{settings} {}", join(&[], &kept, &["--ci --reporters=default", &reporter]))
            }
            Self::Mocha => {
                let reporting = ["--reporter", "-R", "--reporter-option", "--reporter-options", "-O"];
                let kept = without_options(arguments, &["--watch", "-w", "--bail", "-b"], &reporting);
                join(&["--reporter xunit --reporter-options output=junit.xml"], &kept, &[])
            }
            Self::Ava => {
                install("tap-junit@5.0.4", recipe);
                let kept =
                    without_options(arguments, &["--watch", "-w", "--fail-fast", "--verbose", "-v", "--tap"], &[]);
                // AVA puts a file's name before a title only once there are two files, and calls a `todo` a failure.
                let tidy = r#"sed -e 's/ - .* › / - /' -e '/ # TODO$/d' "$TMPDIR/tap""#;
                let convert = format!("{tidy} | {project}{TOOLS}/node_modules/.bin/tap-junit > {REPORT}");
                let run = join(&["--tap"], &kept, &[]);
                format!(r#"{run} > "$TMPDIR/tap"; code=$?; cat "$TMPDIR/tap"; {convert}; exit $code"#)
            }
            Self::BuiltIn => {
                let kept =
                    without_options(arguments, &["--watch"], &["--test-reporter", "--test-reporter-destination"]);
                // The JUnit report does not say why a file did not load, and the usual output does.
                let usual = "--test-reporter=spec --test-reporter-destination=stdout";
                join(&["--test-reporter=junit --test-reporter-destination=junit.xml", usual], &kept, &[])
            }
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Vitest => "Vitest",
            Self::Jest => "Jest",
            Self::Mocha => "Mocha",
            Self::Ava => "AVA",
            Self::BuiltIn => "its own test runner",
        }
    }
}

fn install(package: &str, recipe: &mut Recipe) {
    let command = format!("npm install --no-package-lock --no-audit --prefix {TOOLS} {package}");
    if !recipe.setup.contains(&command) {
        recipe.setup.push(command);
    }
}
