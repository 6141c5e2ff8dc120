//! The recipe for CMake, with CTest.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Recipe, make};
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::without_options;
use crate::process::find_program;

/// Finds the switch behind which a project keeps its tests, such as `option(SHOP_BUILD_TESTS` or `if(ENABLE_TESTING)`.
static TEST_SWITCH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^\s*(?:option|if)\s*\(\s*((?:\w+_)?(?:UNIT_?)?TEST(?:S|ING)?)\b").expect("the pattern is valid")
});
/// A switch with one of these words turns tests off, or adds tests that need more than the project.
const UNWANTED_WORDS: [&str; 8] = ["NO", "DISABLE", "SKIP", "WITHOUT", "FUZZ", "CUDA", "SYSTEM", "EXTERNAL"];

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    let lists = project.text("CMakeLists.txt");
    let has_tests = ["enable_testing", "ctest"].iter().any(|sign| lists.to_lowercase().contains(sign));
    if !has_tests {
        return None;
    }
    if find_program("cmake").is_none() && make::has_test_target(project) {
        checks.leave_out("the tests in CMakeLists.txt", "`cmake` is not installed");
        return None;
    }
    let mut definitions = BTreeSet::new();
    for found in TEST_SWITCH.captures_iter(&lists) {
        if !found[1].to_uppercase().split('_').any(|word| UNWANTED_WORDS.contains(&word)) {
            definitions.insert(format!("-D{}=ON", &found[1]));
        }
    }
    let own = checks.runnable().map(definitions_in).find(|own| !own.is_empty()).unwrap_or_default();
    // A later definition overrides an earlier one, so the project's own come last.
    let definitions: Vec<String> =
        definitions.into_iter().filter(|ours| !own.contains(ours)).chain(own.clone()).collect();
    let configure = format!("cmake -S . -B build {}", definitions.join(" "));
    let test = "ctest --test-dir build --output-on-failure --no-tests=error --output-junit report.xml";

    let mut recipe = Recipe::new("cmake", "CMake, with CTest");
    recipe.needs.push("cmake");
    recipe.add_tests(format!("{} && cmake --build build && {test}", configure.trim_end()), Some("build/report.xml"));
    recipe
        .notes
        .push("CMakeLists.txt is not protected, since it lists sources, though it also defines the tests".into());
    checks.offer(&mut recipe, |step| use_of(step, &definitions));
    Some(recipe)
}

fn definitions_in(step: &OwnStep) -> Vec<String> {
    let words = step.command.words();
    let ["cmake", arguments @ ..] = &words[..] else { return Vec::new() };
    let joined = arguments.join("\0").replace("-D\0", "-D");
    let is_portable = |word: &&str| word.starts_with("-D") && !word.contains("COMPILER") && !word.contains("TOOLCHAIN");
    joined.split('\0').filter(is_portable).map(str::to_owned).collect()
}

fn use_of(step: &OwnStep, definitions: &[String]) -> StepUse {
    let places = ["-S", "-B", "--build", "--test-dir", "--config", "-C", "--build-config", "-j", "--parallel", "-D"];
    let mut words = without_options(&step.command.essential_words(), &["--output-on-failure", ".", "-V"], &places);
    words.retain(|word| !definitions.iter().any(|definition| definition == word));
    let is_defined_alike = definitions_in(step).iter().all(|definition| definitions.contains(definition));
    match words[..] {
        ["cmake" | "ctest"] if is_defined_alike && step.command.variables.is_empty() => StepUse::Covered,
        _ => StepUse::Unknown,
    }
}
