//! Reads JUnit XML. Only `testcase` elements count: the totals in the headers are often wrong.

use roxmltree::{Document, Node, ParsingOptions};

use super::{Contents, Outcome, Test, shortened};
use crate::event::{Finding, Level};
use crate::gate::locate::Locator;
use crate::process::without_colour;

const MAX_NODES: u32 = 10_000_000;
const MAX_DEPTH: usize = 100;

pub fn read(text: &str, locator: &Locator, contents: &mut Contents) -> Result<(), String> {
    // Runners copy a test's output in as it is, though XML forbids control characters.
    let text = without_colour(text).replace(|letter: char| letter < ' ' && !matches!(letter, '\t' | '\n' | '\r'), "");
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options)
        .map_err(|error| format!("it is not well-formed XML ({error})"))?;
    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite", "testrun"].contains(&root) {
        return Err(format!("it is not JUnit: its root is <{root}>"));
    }
    for element in document.descendants().filter(Node::is_element) {
        let in_suite = element.parent_element().is_some_and(|parent| parent.tag_name().name().starts_with("testsuite"));
        match element.tag_name().name() {
            _ if element.ancestors().nth(MAX_DEPTH).is_some() => {
                return Err(format!("it is nested deeper than {MAX_DEPTH} levels"));
            }
            "testcase" => contents.tests.push(read_case(element, locator)),
            // A suite that failed to start has no case to blame.
            "error" | "failure" if in_suite => {
                let suite = element.parent_element().and_then(|suite| suite.attribute("name")).unwrap_or("suite");
                let finding = finding(suite, element, element, None, "", locator);
                contents.results.push((suite.to_owned(), finding));
            }
            _ => {}
        }
    }
    Ok(())
}

fn read_case(case: Node, locator: &Locator) -> Test {
    let child = |names: &[&str]| case.children().find(|child| names.contains(&child.tag_name().name()));
    let name = locator.without_root(case.attribute("name").unwrap_or_default());
    let class = locator.without_root(case.attribute("classname").unwrap_or_default());
    // Node's runner gives every case the class "test".
    let suites =
        || case.ancestors().filter(|node| node.has_tag_name("testsuite")).filter_map(|suite| suite.attribute("name"));
    let mut parts: Vec<&str> = if class.is_empty() || class == "test" { suites().collect() } else { vec![&class] };
    parts.reverse();
    parts.push(&name);
    parts.dedup();
    let id = locator.without_root(&parts.join("::"));

    let declared = case.ancestors().find_map(|node| node.attribute("file").or(node.attribute("filepath")));
    let file = declared.and_then(|path| locator.resolve(path, &class)).or_else(|| locator.module(&class));
    let status = case.attribute("status").unwrap_or_default();
    // Node's runner expects a test marked `todo` to fail.
    let is_todo = child(&["skipped"]).is_some_and(|skipped| skipped.attribute("type") == Some("todo"));
    let Some(failure) =
        child(&["failure", "error"]).filter(|_| !is_todo).or((status == "fail" || status == "failed").then_some(case))
    else {
        let skipped = child(&["skipped"]).is_some() || ["disabled", "notrun", "skipped"].contains(&status);
        let passed = if child(&["flakyFailure", "flakyError"]).is_some() { Outcome::Flaky } else { Outcome::Passed };
        return Test { id, file, outcome: if skipped { Outcome::Skipped } else { passed }, finding: None };
    };

    let broken = is_stand_in(&class, &name, failure);
    let file = file.or_else(|| broken.then(|| locator.resolve(&name, "").or_else(|| locator.module(&name)))?);
    let finding = finding(&id, case, failure, file.as_deref(), &class, locator);
    Test { id, file, outcome: if broken { Outcome::Broken } else { Outcome::Failed }, finding: Some(finding) }
}

/// Cases that runners invent for code that did not load. They rightly vanish once it does.
fn is_stand_in(class: &str, name: &str, failure: Node) -> bool {
    let is_script = [".js", ".mjs", ".cjs", ".ts", ".mts", ".jsx", ".tsx"].iter().any(|ending| name.ends_with(ending));
    failure.attribute("message") == Some("collection failure")
        || ["TestMain", "[build failed]", "[setup failed]", "initializationError"].contains(&name)
        || class.ends_with("_FailedTest")
        || class == "Test suite failed to run"
        || (is_script && (class == "test" || class == name))
}

fn finding(id: &str, case: Node, failure: Node, file: Option<&str>, class: &str, locator: &Locator) -> Finding {
    let text_of =
        |node: Node| node.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect::<String>();
    let (headline, body) = (failure.attribute("message").unwrap_or_default().trim(), text_of(failure));
    let message = match body.trim() {
        "" if headline.is_empty() => "failed".to_owned(),
        "" => headline.to_owned(),
        body if headline.is_empty() || body.starts_with(headline) => body.to_owned(),
        body => format!("{headline}\n{body}"),
    };
    let line_of = |node: Node| node.attribute("line").and_then(|line| line.parse().ok()).filter(|line| *line > 0);
    let on_failure = || failure.attribute("file").and_then(|path| locator.resolve(path, class)).zip(line_of(failure));
    // A case's own `line` is where the test starts, so the text goes first.
    let place = locator
        .failing_line(&message, file, class)
        .or_else(on_failure)
        .or_else(|| locator.failing_line(&text_of(case), file, class));
    let (path, line) = match place {
        Some((path, line)) => (Some(path), Some(line)),
        None => (file.map(str::to_owned), line_of(case).filter(|_| file.is_some())),
    };
    Finding {
        path,
        line,
        title: Some(id.to_owned()),
        message: shortened(&locator.without_root(&message)),
        level: Level::Failure,
    }
}
