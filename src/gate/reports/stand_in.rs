//! Recognises the cases that runners invent for a failure that belongs to no test, such as a file that did not load.

use roxmltree::Node;

use super::junit::{JunitCase, text_of};
use crate::gate::locate::Locator;

/// What a case that is no test stands for. It rightly vanishes from the report once the fault is mended.
#[derive(Debug, Clone)]
pub enum StandIn {
    /// Tests exist, but could not be loaded, so the report does not list them.
    NotLoaded(UnlistedTests),
    /// Code around the tests failed, such as a hook or a package that they need. Some may not be listed.
    Surroundings,
    /// The runner objects to a test file that holds no test.
    NoTests,
}

/// The tests that did not load.
#[derive(Debug, Clone)]
pub struct UnlistedTests {
    pub scope: UnlistedScope,
    /// The files of the tree that hold them, as far as they are known.
    pub files: Vec<String>,
}

/// How tests that did not load can be recognised once they run.
#[derive(Debug, Clone)]
pub enum UnlistedScope {
    /// Their class is this one, or lies inside it. It may be a module, a directory or a file's path.
    Class(String),
    /// They are in this Go package.
    Package(String),
    /// They can be recognised only by their file.
    File,
    /// The file is a script that Node runs as one test, so it passes under the stand-in's own name.
    Script,
}

/// Finds what a case stands for, or gives `None` if it is a real test. `failure` is the element that says why it
/// failed.
pub fn recognise(case: &JunitCase, failure: Node, locator: &Locator) -> Option<StandIn> {
    let class = case.class.as_str();
    let name = case.name.as_str();
    let message = failure.attribute("message").unwrap_or_default();
    let not_loaded =
        |scope, file: Option<String>| StandIn::NotLoaded(UnlistedTests { scope, files: Vec::from_iter(file) });
    let named_file = || case.file.clone().or_else(|| locator.resolve(name, ""));
    let module_file = |dotted: &str| locator.resolve(&format!("{}.py", dotted.replace('.', "/")), "");

    if message == "collection failure" {
        // pytest names the module, the directory or the class that it could not collect.
        let dotted = if class.is_empty() { name.to_owned() } else { format!("{class}.{name}") };
        let file = case.file.clone().or_else(|| module_file(name));
        Some(not_loaded(UnlistedScope::Class(dotted), file))
    } else if class.ends_with("_FailedTest") {
        // Python's unittest names the module.
        Some(not_loaded(UnlistedScope::Class(name.to_owned()), module_file(name)))
    } else if name == "initializationError" {
        // JUnit names the class.
        Some(not_loaded(UnlistedScope::Class(class.to_owned()), case.file.clone()))
    } else if is_go_package(case) {
        Some(go_package(if class.is_empty() { &case.suite } else { class }, locator))
    } else if class == "Test suite failed to run" {
        // Jest names the file.
        let is_empty = text_of(failure).contains("Your test suite must contain at least one test");
        Some(if is_empty { StandIn::NoTests } else { not_loaded(UnlistedScope::File, named_file()) })
    } else if class == name && class_is_a_path(case) {
        // Vitest names the file.
        let is_empty = message.starts_with("No test suite found in file");
        Some(if is_empty { StandIn::NoTests } else { not_loaded(UnlistedScope::Class(class.to_owned()), named_file()) })
    } else if is_node_script(case) && (case.declared_file.is_some() || message == "test failed") {
        node_script(case, named_file(), locator)
    } else if is_setup_hook(case) && case.file.is_some() {
        // The tests behind the hook are not listed, as if their file had not loaded.
        Some(not_loaded(UnlistedScope::Class(class.to_owned()), case.file.clone()))
    } else if is_setup_hook(case) || is_later_fault(case) {
        Some(StandIn::Surroundings)
    } else {
        None
    }
}

/// Tells whether a passing case is a file with no code in it, which Node's runner reports as a test that passed.
pub fn is_blank_script(case: &JunitCase, locator: &Locator) -> bool {
    let names_a_file =
        case.declared_file.is_some() || case.node.attribute("name").is_some_and(|name| name.starts_with('/'));
    if !names_a_file || !is_node_script(case) {
        return false;
    }
    let source = case.file.clone().or_else(|| locator.resolve(&case.name, "")).and_then(|file| locator.source(&file));
    source.is_some_and(|source| source.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with("//")))
}

/// Tells whether the class is the path of the test's file, as Vitest writes it. With other runners it is a title.
pub fn class_is_a_path(case: &JunitCase) -> bool {
    let class = case.class.as_str();
    if !is_script_name(class) || !case.declared_file.as_ref().is_none_or(|file| file.ends_with(class)) {
        return false;
    }
    let is_vitest = case.node.document().root_element().attribute("name") == Some("vitest tests");
    let has_test_name = class.contains(".test.") || class.contains(".spec.");
    is_vitest || (has_test_name && (class == case.suite || !class.contains(' ')))
}

fn is_script_name(name: &str) -> bool {
    [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"].iter().any(|ending| name.ends_with(ending))
}

/// Tells whether the case can be Node's entry for a whole file. It cannot if the report places it in another file.
fn is_node_script(case: &JunitCase) -> bool {
    let is_own_file = |file: &String| *file == case.name || file.ends_with(&format!("/{}", case.name));
    case.class == "test" && is_script_name(&case.name) && case.declared_file.as_ref().is_none_or(is_own_file)
}

/// Decides whether a failed case with a file's name is a real test, a fault after the file's tests, or a file that did
/// not load. Node reports all three alike, and only the file's text tells them apart.
fn node_script(case: &JunitCase, file: Option<String>, locator: &Locator) -> Option<StandIn> {
    let source = file.as_ref().and_then(|file| locator.source(file)).unwrap_or_default();
    let is_title =
        |title: &str| ['"', '\'', '`'].iter().any(|quote| source.contains(&format!("({quote}{title}{quote},")));
    if is_title(&case.name) {
        return None;
    }
    // A file that fails after its tests ran comes straight after them.
    let previous = case.node.prev_sibling_element().filter(|_| case.declared_file.is_none());
    if previous.and_then(|previous| previous.attribute("name")).is_some_and(is_title) {
        return Some(StandIn::Surroundings);
    }
    let scope = if source.contains("node:test") { UnlistedScope::File } else { UnlistedScope::Script };
    Some(StandIn::NotLoaded(UnlistedTests { scope, files: Vec::from_iter(file) }))
}

fn is_go_package(case: &JunitCase) -> bool {
    match case.name.as_str() {
        "[build failed]" | "[setup failed]" => true,
        "TestMain" => case.class.is_empty() || case.class == case.suite || case.class.contains('/'),
        _ => false,
    }
}

/// Gives the stand-in for a Go package that did not compile. Go also reports one that has no tests, and then none can
/// be expected of it.
fn go_package(package: &str, locator: &Locator) -> StandIn {
    let sources = locator.go_package(package);
    let files: Vec<String> = sources.iter().filter(|path| path.ends_with("_test.go")).cloned().collect();
    let is_always_built = |path: &String| !locator.source(path).is_some_and(|source| source.contains("//go:build "));
    if !sources.is_empty() && !files.iter().any(is_always_built) {
        return StandIn::Surroundings;
    }
    StandIn::NotLoaded(UnlistedTests { scope: UnlistedScope::Package(package.to_owned()), files })
}

/// Tells whether the case reports a hook that failed before the tests that it prepares.
fn is_setup_hook(case: &JunitCase) -> bool {
    let mocha = ["\"before all\" hook", "\"before each\" hook"];
    let is_gradle = case.name == "classMethod";
    let is_surefire = case.node.attribute("name") == Some("") && !case.class.is_empty();
    mocha.iter().any(|hook| case.name.contains(hook))
        || ["setUpClass", "setUpModule"].contains(&unittest_function(case))
        || is_gradle
        || is_surefire
}

/// Tells whether the case reports a hook that failed after its tests, or an error outside every test.
fn is_later_fault(case: &JunitCase) -> bool {
    let mocha = ["\"after all\" hook", "\"after each\" hook"];
    let is_gradle = case.name == "executionError";
    let is_jest = case.name.contains("Test execution failure: could be caused by test hooks");
    mocha.iter().any(|hook| case.name.contains(hook))
        || ["tearDownClass", "tearDownModule"].contains(&unittest_function(case))
        || is_gradle
        || is_jest
        || case.suite == "vitest unhandled errors"
}

/// Gives the function in a case's name. Python's unittest names a hook as `setUpClass (module.Class)`.
fn unittest_function<'a>(case: &'a JunitCase) -> &'a str {
    case.name.split(" (").next().unwrap_or_default()
}
