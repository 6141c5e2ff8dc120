//! Reads LCOV and Cobertura reports into the lines that the tests ran.

use std::collections::{BTreeMap, HashMap};

use roxmltree::{Document, Node, ParsingOptions};

use super::text;
use crate::gate::locate::Locator;

const MAX_NODES: u32 = 10_000_000;

/// For each file of the tree that a report measures, whether a test ran each of its executable lines.
#[derive(Debug, Default)]
pub struct Coverage {
    pub files: HashMap<String, BTreeMap<u32, bool>>,
}

/// One file as a report describes it.
struct MeasuredFile {
    /// The paths that the report may mean, the surest first.
    mentions: Vec<String>,
    lines: Vec<(u32, bool)>,
}

impl Coverage {
    /// Adds one report. A line has run if any report says so. The error says why the report is of no use.
    pub(super) fn add(&mut self, report: &str, locator: &Locator) -> Result<(), String> {
        let measured = if report.starts_with('<') { read_cobertura(report)? } else { read_lcov(report)? };
        let Some(example) = measured.first().and_then(|file| file.mentions.last()).cloned() else {
            return Err("it measures no file".to_owned());
        };
        let mut is_about_this_tree = false;
        for file in measured {
            let Some(path) = file.mentions.iter().find_map(|mention| locator.measured_file(mention)) else { continue };
            is_about_this_tree = true;
            let lines = self.files.entry(path).or_default();
            for (line, has_run) in file.lines {
                *lines.entry(line).or_default() |= has_run;
            }
        }
        if !is_about_this_tree {
            return Err(format!(
                "it is about other files than this project's, such as {}",
                locator.without_root(&example)
            ));
        }
        Ok(())
    }
}

fn read_lcov(report: &str) -> Result<Vec<MeasuredFile>, String> {
    let mut files = Vec::new();
    let mut open: Option<MeasuredFile> = None;
    for (number, line) in (1..).zip(report.lines().map(str::trim)) {
        let malformed = || format!("it is neither Cobertura nor whole LCOV (at line {number})");
        match line.split_once(':') {
            Some(("SF", path)) if open.is_none() => {
                open = Some(MeasuredFile { mentions: vec![path.to_owned()], lines: Vec::new() });
            }
            Some(("DA", fields)) => {
                let mut fields = fields.split(',');
                let line = measured_line(fields.next(), fields.next()).ok_or_else(malformed)?;
                open.as_mut().ok_or_else(malformed)?.lines.push(line);
            }
            None if line == "end_of_record" => files.extend(open.take()),
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((tag, _)) if tag != "SF" && tag.bytes().all(|letter| letter.is_ascii_uppercase()) => {}
            _ => return Err(malformed()),
        }
    }
    match open {
        Some(_) => Err("it is cut short: its last record has no `end_of_record`".to_owned()),
        None => Ok(files),
    }
}

fn read_cobertura(report: &str) -> Result<Vec<MeasuredFile>, String> {
    let report = text::lenient_xml(report);
    // Most writers of this format name its DTD. The parser never fetches one.
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(&report, options)
        .map_err(|error| format!("it is cut short, or is not well-formed XML (at {})", error.pos()))?;
    let root = document.root_element().tag_name().name();
    if root != "coverage" {
        return Err(format!("it is not Cobertura: its root is <{root}>"));
    }
    let sources: Vec<&str> = elements(document.root(), "source").filter_map(|source| source.text()).collect();
    let mut files = Vec::new();
    for class in elements(document.root(), "class") {
        let Some(name) = class.attribute("filename") else { continue };
        let mut mentions: Vec<String> = sources.iter().map(|source| format!("{}/{name}", source.trim())).collect();
        mentions.push(name.to_owned());
        let lines = elements(class, "line").map(|line| measured_line(line.attribute("number"), line.attribute("hits")));
        let lines = lines.collect::<Option<_>>().ok_or("one of its lines has no `number` or no `hits`")?;
        files.push(MeasuredFile { mentions, lines });
    }
    Ok(files)
}

fn elements<'a>(within: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    within.descendants().filter(move |node| node.has_tag_name(name))
}

/// Reads a line's number, and whether it ran. Some tools write a large count with an exponent.
fn measured_line(number: Option<&str>, hits: Option<&str>) -> Option<(u32, bool)> {
    Some((number?.trim().parse().ok()?, hits?.trim().parse::<f64>().ok()? > 0.0))
}
