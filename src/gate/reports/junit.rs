//! Reads JUnit XML. Only `testcase` elements count: the totals in the headers are often wrong.

use roxmltree::{Document, Node, ParsingOptions};

use super::list::{Test, TestOutcome};
use super::name::{Name, without_varying_parts};
use super::stand_in::{self, StandIn};
use super::{ReportContents, ReportContext, ReportedFinding, cause, retries, text};
use crate::event::{Finding, Level};

const MAX_NODES: u32 = 10_000_000;
const MAX_DEPTH: usize = 100;

/// A `testcase` element, with its attributes as they would be in any worktree.
pub struct JunitCase<'a> {
    pub node: Node<'a, 'a>,
    pub name: String,
    pub class: String,
    /// The name of the innermost suite.
    pub suite: String,
    pub declared_file: Option<String>,
    /// The file of the tree that the declared file or the class means.
    pub file: Option<String>,
}

/// Adds the report's cases to `tests`, and the failures of whole suites to `contents`.
pub fn read(
    text: &str,
    context: &ReportContext,
    tests: &mut Vec<Test>,
    contents: &mut ReportContents,
) -> Result<(), String> {
    let text = text::lenient_xml(text);
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options).map_err(|error| {
        // The parser's message can quote a piece of the text, and a piece of a secret would not be masked.
        if context.secrets.occur_in(text.as_bytes()) {
            format!("it is not well-formed XML (at {})", error.pos())
        } else {
            format!("it is not well-formed XML ({error})")
        }
    })?;
    let root = document.root_element().tag_name().name();
    if !["testsuites", "testsuite", "testrun"].contains(&root) {
        return Err(format!("it is not JUnit: its root is <{root}>"));
    }
    for parent in document.descendants().filter(|node| node.is_element() && node.has_children()) {
        if parent.ancestors().nth(MAX_DEPTH).is_some() {
            return Err(format!("it is nested deeper than {MAX_DEPTH} levels"));
        }
        let mut cases = Vec::new();
        for child in parent.children() {
            match child.tag_name().name() {
                "testcase" => {
                    let (test, errors) = (read_case(child, context), errors_of_mypy(child, context));
                    cases.push(if errors.is_empty() { test } else { Test { finding: None, ..test } });
                    contents.results.extend(errors);
                }
                // A suite that failed to start has no case to blame.
                "error" | "failure" if parent.tag_name().name().starts_with("testsuite") => {
                    let suite = portable(parent.attribute("name").unwrap_or("suite"), context);
                    let finding = finding(&suite, child, child, None, "", context);
                    contents.results.push(ReportedFinding { key: suite, finding });
                    contents.has_failed_suite = true;
                }
                _ => {}
            }
        }
        // Jest reports a file that did not load twice, the second time with only its error's fields.
        let is_of_jest = |test: &Test| test.id.text().starts_with("Test suite failed to run::");
        cases.dedup_by(|later, first| later.id == first.id && is_of_jest(first));
        if !cases.is_empty() {
            tests.extend(retries::fold(cases, parent, context.exit.is_success()));
        }
    }
    Ok(())
}

/// Reads each error of mypy by itself. Its report has one case for them all, in which a new one would go unnoticed.
fn errors_of_mypy(case: Node, context: &ReportContext) -> Vec<ReportedFinding> {
    if case.attribute("classname") != Some("mypy") || suite_names(case).next() != Some("mypy") {
        return Vec::new();
    }
    let failures = case.children().filter(|child| ["failure", "error"].contains(&child.tag_name().name()));
    let mut found: Vec<Finding> = failures.flat_map(|failure| context.locator.diagnostics(&text_of(failure))).collect();
    found.retain(|finding| finding.level == Level::Failure);
    let reported = |finding: Finding| ReportedFinding {
        key: format!("{}\0{}", finding.path.as_deref().unwrap_or_default(), without_varying_parts(&finding.message)),
        finding: Finding { message: text::shown(&finding.message, context.secrets), ..finding },
    };
    found.into_iter().map(reported).collect()
}

fn read_case(node: Node, context: &ReportContext) -> Test {
    let mut case = JunitCase::new(node, context);
    let id = case.id(context);
    let mut failure_finding = None;
    let mut failed_in = None;
    let mut stand_in = None;
    let outcome = match case.failure() {
        None => case.outcome_without_failure(context),
        Some(failure) => {
            stand_in = stand_in::recognise(&case, failure, context.locator);
            if let Some(StandIn::NotLoaded(unlisted)) = &stand_in
                && let [only] = &unlisted.files[..]
            {
                case.file = Some(only.clone());
            }
            if case.file.is_none() && case.declared_file.is_none() {
                failed_in = context.locator.outermost_file(&text_of(failure), &case.class);
            }
            failure_finding = Some(finding(&id, node, failure, case.file.as_deref(), &case.class, context));
            if stand_in.is_some() { TestOutcome::Broken } else { TestOutcome::Failed }
        }
    };
    Test {
        id: Name::new(&id),
        masked_id: Name::new(&context.secrets.mask_text(&id)),
        declared_file: case.declared_file.as_deref().map(Name::new),
        file: case.file.as_deref().map(Name::new),
        failed_in: failed_in.as_deref().map(Name::new),
        suite: (!case.suite.is_empty()).then(|| Name::new(&case.suite)),
        outcome,
        is_repeat: false,
        finding: failure_finding.map(Box::new),
        stand_in: stand_in.map(Box::new),
    }
}

impl<'a> JunitCase<'a> {
    fn new(node: Node<'a, 'a>, context: &ReportContext) -> Self {
        let mut files = node.ancestors().filter_map(|node| node.attribute("file").or(node.attribute("filepath")));
        let declared = files.find(|path| !path.is_empty());
        let mut case = Self {
            node,
            name: portable(node.attribute("name").unwrap_or_default(), context),
            class: portable(node.attribute("classname").unwrap_or_default(), context),
            suite: portable(suite_names(node).next().unwrap_or_default(), context),
            declared_file: declared.map(|path| portable(path.trim_start_matches("./"), context)),
            file: None,
        };
        let in_tree = declared.and_then(|path| context.locator.resolve(path, &case.class));
        case.file = in_tree.or_else(|| case.file_of_class(context));
        case
    }

    fn file_of_class(&self, context: &ReportContext) -> Option<String> {
        if stand_in::class_is_a_path(self) {
            context.locator.resolve(&self.class, "")
        } else if self.has_no_class() || self.class == self.name {
            // Jest repeats the test's title as its class.
            None
        } else {
            context.locator.module(&self.class)
        }
    }

    /// Tells whether the class says nothing. Node's runner gives every case the class "test".
    fn has_no_class(&self) -> bool {
        self.class.is_empty() || self.class == "test"
    }

    /// Joins the class and the name as `class::name`. The suites take the place of a missing class.
    fn id(&self, context: &ReportContext) -> String {
        let mut parts = vec![self.name.clone()];
        if self.has_no_class() {
            parts.extend(suite_names(self.node).map(|suite| portable(suite, context)));
        } else {
            parts.push(self.class.clone());
        }
        parts.reverse();
        parts.dedup();
        parts.join("::")
    }

    fn child(&self, names: &[&str]) -> Option<Node<'a, 'a>> {
        self.node.children().find(|child| names.contains(&child.tag_name().name()))
    }

    /// Tells whether the `status` attribute, or googletest's `result`, is one of these words.
    fn is_marked(&self, words: &[&str]) -> bool {
        let mut marks = ["status", "result"].into_iter().filter_map(|attribute| self.node.attribute(attribute));
        marks.any(|mark| words.iter().any(|word| mark.eq_ignore_ascii_case(word)))
    }

    /// Finds the element that says why the case failed, if it did.
    fn failure(&self) -> Option<Node<'a, 'a>> {
        // Node's runner expects a test marked `todo` to fail.
        let is_todo = self.child(&["skipped"]).is_some_and(|skipped| skipped.attribute("type") == Some("todo"));
        match self.child(&["failure", "error"]) {
            Some(failure) if !is_todo => Some(failure),
            _ => self.is_marked(&["fail", "failed", "failure", "error"]).then_some(self.node),
        }
    }

    fn outcome_without_failure(&self, context: &ReportContext) -> TestOutcome {
        if self.child(&["skipped"]).is_some()
            || self.is_marked(&["disabled", "notrun", "skipped", "suppressed"])
            || stand_in::is_blank_script(self, context.locator)
        {
            TestOutcome::Skipped
        } else if self.child(&["flakyFailure", "flakyError"]).is_some() {
            TestOutcome::Flaky
        } else {
            TestOutcome::Passed
        }
    }
}

/// Gives the names of the suites around a case, from the innermost.
fn suite_names<'a>(case: Node<'a, 'a>) -> impl Iterator<Item = &'a str> {
    case.ancestors().filter(|node| node.has_tag_name("testsuite")).filter_map(|suite| suite.attribute("name"))
}

/// Takes the worktree's own directories out of a name, since two trees may be judged in different worktrees.
fn portable(name: &str, context: &ReportContext) -> String {
    if !name.contains('/') {
        return name.to_owned();
    }
    let mut name = context.locator.without_root(name);
    for (directory, short) in [(&context.settings.temp, "/tmp"), (&context.settings.home, "~")] {
        name = name.replace(directory.to_string_lossy().as_ref(), short);
    }
    name
}

pub fn text_of(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// Makes the finding for a failure, placed on the line at fault if any part of the case tells it.
fn finding(id: &str, case: Node, failure: Node, file: Option<&str>, class: &str, context: &ReportContext) -> Finding {
    let locator = context.locator;
    let headline = failure.attribute("message").unwrap_or_default();
    let body = text_of(failure);
    let printed = cause::printed_by_node_file(context.output, case.attribute("name").unwrap_or_default(), headline);
    let message = match (headline.trim(), body.trim()) {
        ("", "") => "failed".to_owned(),
        (headline, "") => headline.to_owned(),
        (headline, body) if body.starts_with(headline) => body.to_owned(),
        (headline, body) => format!("{headline}\n{body}"),
    };
    let line_of = |node: Node| node.attribute("line").and_then(|line| line.parse().ok()).filter(|line| *line > 0);
    let on_failure = || failure.attribute("file").and_then(|path| locator.resolve(path, class)).zip(line_of(failure));
    // A case's own `line` is where the test starts, so the text goes first.
    let place = locator
        .failing_line(&message, file, class)
        .or_else(on_failure)
        .or_else(|| locator.failing_line(&text_of(case), file, class))
        .or_else(|| locator.failing_line(printed?, file, class));
    let (path, line) = match place {
        Some((path, line)) => (Some(path), Some(line)),
        None => (file.map(str::to_owned), line_of(case).filter(|_| file.is_some())),
    };
    let origin = locator.origin(&message, class).filter(|origin| Some(origin) != path.clone().zip(line).as_ref());
    // Masking comes before the lines are rearranged, which could take apart a secret of several lines.
    let masked = |text: &str| text::masked(&locator.without_root(text), context.secrets);
    let mut message =
        cause::error_first(&masked(&message), || masked(&printed.map_or_else(|| output_of(case), str::to_owned)));
    if let Some((path, line)) = origin {
        message = cause::with_origin(&message, &context.secrets.mask_text(&path), line);
    }
    Finding {
        path,
        line,
        title: Some(context.secrets.mask_text(id)),
        message: text::shortened(&message),
        level: Level::Failure,
    }
}

/// Gives what a case printed, if its report has that.
fn output_of(case: Node) -> String {
    let streams = case.children().filter(|child| ["system-out", "system-err"].contains(&child.tag_name().name()));
    streams.map(text_of).collect::<Vec<_>>().join("\n")
}
