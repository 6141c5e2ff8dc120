//! Recognises the entries that a runner writes when it tries one test several times.

use std::collections::HashMap;

use roxmltree::Node;

use super::list::{Test, TestKey, TestOutcome};

/// Makes one test of each set of retries among the cases of one suite.
///
/// Two tests may share a name, so a failure is folded into a later pass only if the runner itself exited with 0.
pub fn fold(mut tests: Vec<Test>, suite: Node, runner_succeeded: bool) -> Vec<Test> {
    let mut by_name: HashMap<TestKey, Vec<usize>> = HashMap::new();
    for (position, test) in tests.iter().enumerate().filter(|(_, test)| test.outcome != TestOutcome::Broken) {
        by_name.entry(test.key()).or_default().push(position);
    }
    // pytest's suite can be renamed, but its header still counts each test once.
    let header_count = suite.attribute("tests").and_then(|count| count.parse().ok());
    let is_pytest = suite.attribute("name") == Some("pytest") || header_count == Some(by_name.len());

    let mut is_kept = vec![true; tests.len()];
    for mut tries in by_name.into_values().filter(|tries| tries.len() > 1) {
        let last = tries[tries.len() - 1];
        let outcomes: Vec<TestOutcome> = tries.iter().map(|position| tests[*position].outcome).collect();
        let passed_in_the_end = runner_succeeded && failed_and_then_passed(&outcomes);
        for (position, outcome) in tries.iter().zip(&outcomes).filter(|(position, _)| **position != last) {
            // pytest-rerunfailures writes a try that failed as if it had passed. Leaving it out hides no failure.
            is_kept[*position] = !(passed_in_the_end || (is_pytest && *outcome == TestOutcome::Passed));
        }
        tries.retain(|position| is_kept[*position]);
        if tries.len() == 1 && tests[last].outcome == TestOutcome::Passed {
            tests[last].outcome = TestOutcome::Flaky;
        }
        // These runners never give two tests one name. What remains is a teardown's error, or a retry in a red run.
        if is_pytest || has_go_name(&tests[last]) {
            tries.retain(|position| tests[*position].outcome.ran());
            for position in tries.into_iter().skip(1) {
                tests[position].is_repeat = true;
            }
        }
    }
    tests.into_iter().zip(is_kept).filter_map(|(test, is_kept)| is_kept.then_some(test)).collect()
}

/// Tells whether some failures are followed by nothing but passes. There may be several passes, because gotestsum runs
/// a test again for each subtest that failed.
fn failed_and_then_passed(outcomes: &[TestOutcome]) -> bool {
    let failures = outcomes.iter().take_while(|outcome| **outcome == TestOutcome::Failed).count();
    let rest = &outcomes[failures..];
    failures > 0 && !rest.is_empty() && rest.iter().all(|outcome| *outcome == TestOutcome::Passed)
}

fn has_go_name(test: &Test) -> bool {
    let name = test.id.text().split_once("::").map_or("", |(_, name)| name);
    let function = name.split('/').next().unwrap_or_default();
    ["Test", "Example", "Fuzz"].iter().any(|prefix| function.starts_with(prefix))
        && function.chars().all(|character| character.is_alphanumeric() || character == '_')
}
