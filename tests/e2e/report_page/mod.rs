//! What `report.html` tells a reviewer, read as text. The interop suite looks at it in a browser.

mod changes;
mod failures;
mod files;
mod nodes;
mod size;

use std::fs;

use regex::Regex;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

fn page(run: &Run) -> String {
    fs::read_to_string(run.evidence.join("report.html")).unwrap()
}

/// The markup from the first `start` up to the next of `ends`.
#[track_caller]
fn between(page: &str, start: &str, ends: &[&str]) -> String {
    let (_, rest) = page.split_once(start).unwrap_or_else(|| panic!("no {start} in:\n{page}"));
    let end = ends.iter().filter_map(|end| rest.find(end)).min().unwrap_or(rest.len());
    rest[..end].to_owned()
}

/// The markup of everything above the first section.
fn heading(run: &Run) -> String {
    between(&page(run), "</nav>", &["<section"])
}

#[track_caller]
fn section(run: &Run, title: &str) -> String {
    between(&page(run), &format!("<section id=\"{title}\">"), &["</section>"])
}

/// The markup of what one node unfolds into.
#[track_caller]
fn node(run: &Run, id: &str) -> String {
    between(&page(run), &format!("id=\"node-{id}\">"), &["<details><summary><span class=\"badge", "</section>"])
}

/// What a reader sees of some markup.
fn words(markup: &str) -> String {
    let text = Regex::new("<[^>]*>").unwrap().replace_all(markup, "");
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// Asserts that a reader sees these parts, in this order.
#[track_caller]
fn assert_reads(markup: &str, parts: &[&str]) {
    let text = words(markup);
    let mut rest = text.as_str();
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("expected {part:?}, in its turn, in:\n{text}")).1;
    }
}

/// The content of the file that the first link with this label leads to.
#[track_caller]
fn follow(run: &Run, markup: &str, label: &str) -> String {
    let link = Regex::new(&format!("<a href=\"([^\"]+)\">{}</a>", regex::escape(label))).unwrap();
    let found = link.captures(markup).unwrap_or_else(|| panic!("no link {label:?} in:\n{markup}"));
    fs::read_to_string(run.evidence.join(&found[1])).unwrap()
}

fn run_all(project: &Project, nodes: &[String], code: i32) -> Run {
    project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], code)
}
