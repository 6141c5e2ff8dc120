//! Reads SARIF 2.1.0: the few members that say what is wrong, where, and how badly.
//!
//! Below a run, members are read as untyped JSON. A member that is null or of the wrong type then counts as absent and
//! does not void the report, except that an odd level or kind is a failure.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ReportContents, ReportContext, ReportedFinding, text};
use crate::event::{Finding, Level};

/// The kinds of result that report no fault.
const HARMLESS_KINDS: [&str; 5] = ["pass", "notApplicable", "informational", "open", "review"];
/// The longest chain of base addresses that is followed.
const MOST_BASES: usize = 8;

#[derive(Deserialize)]
struct SarifLog<'a> {
    #[serde(borrow)]
    runs: Vec<Option<SarifRun<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SarifRun<'a> {
    tool: Value,
    /// The results are absent when the tool did not get as far as analysing. They are parsed one at a time, since they
    /// can be very many.
    #[serde(borrow)]
    results: Option<Vec<&'a RawValue>>,
    invocations: Value,
    artifacts: Value,
    original_uri_base_ids: Value,
}

/// Adds the report's results to `contents`. The error says why the report cannot be used.
pub fn read(text: &str, context: &ReportContext, contents: &mut ReportContents) -> Result<(), String> {
    let text = text::lenient_json(text);
    let not_sarif = |error: serde_json::Error| {
        // The parser's message can quote a value with escapes of its own, in which a secret would not be masked.
        if context.secrets.occur_in(text.as_bytes()) {
            format!("it is not SARIF 2.1.0 (at line {} column {})", error.line(), error.column())
        } else {
            format!("it is not SARIF 2.1.0 ({error})")
        }
    };
    let log: SarifLog = serde_json::from_str(&text).map_err(not_sarif)?;
    for run in log.runs.iter().flatten() {
        let reader = RunReader::new(run, context);
        let mut found = Vec::new();
        for result in run.results.iter().flatten() {
            let result: Value = serde_json::from_str(result.get()).map_err(not_sarif)?;
            if is_active_fault(&result) {
                found.push(reader.read_result(&result));
            }
        }
        let mut finished = true;
        for invocation in items(&run.invocations) {
            let successful = &invocation["executionSuccessful"];
            finished &= successful.is_null() || *successful == true || is_word(successful, "true");
            for list in ["toolExecutionNotifications", "toolConfigurationNotifications"] {
                let errors = items(&invocation[list]).filter(|notice| level(&notice["level"]) == Some(Level::Failure));
                found.extend(errors.map(|notice| reader.read_result(notice)));
            }
        }
        if !finished && !found.iter().any(|result| result.finding.level == Level::Failure) {
            return Err("it says that the tool did not finish".to_owned());
        }
        contents.results.extend(found);
        contents.analyses += usize::from(run.results.is_some());
    }
    Ok(())
}

/// Tells whether a result reports a fault that is present and not suppressed.
fn is_active_fault(result: &Value) -> bool {
    let is_accepted = |suppression: &Value| {
        suppression.is_object() && (suppression["status"].is_null() || is_word(&suppression["status"], "accepted"))
    };
    let mut suppressions = items(&result["suppressions"]).peekable();
    let is_suppressed = suppressions.peek().is_some() && suppressions.all(is_accepted);
    !result.is_null()
        && !is_suppressed
        && !HARMLESS_KINDS.iter().any(|kind| is_word(&result["kind"], kind))
        && !is_word(&result["baselineState"], "absent")
}

/// Reads the level that a member states, if it is present. A level that SARIF does not define is a failure.
fn level(member: &Value) -> Option<Level> {
    if member.is_null() {
        None
    } else if is_word(member, "warning") {
        Some(Level::Warning)
    } else if is_word(member, "note") || is_word(member, "none") {
        Some(Level::Notice)
    } else {
        Some(Level::Failure)
    }
}

fn is_word(member: &Value, word: &str) -> bool {
    member.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn item_at<'a>(array: &'a Value, index: &Value) -> Option<&'a Value> {
    array.get(usize::try_from(index.as_u64()?).ok()?)
}

/// Reads the results of one run, which refer to its rules and its artifacts.
struct RunReader<'a> {
    run: &'a SarifRun<'a>,
    rules: HashMap<&'a str, &'a Value>,
    context: &'a ReportContext<'a>,
}

impl<'a> RunReader<'a> {
    fn new(run: &'a SarifRun, context: &'a ReportContext) -> Self {
        let components = std::iter::once(&run.tool["driver"]).chain(items(&run.tool["extensions"]));
        let rules = components.flat_map(|component| items(&component["rules"]));
        Self { run, rules: rules.filter_map(|rule| Some((rule["id"].as_str()?, rule))).collect(), context }
    }

    fn read_result(&self, result: &Value) -> ReportedFinding {
        let ReportContext { locator, secrets, .. } = self.context;
        let rule_id = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
        let by_index = || item_at(&self.run.tool["driver"]["rules"], &result["ruleIndex"]);
        let rule = rule_id.and_then(|id| self.rules.get(id).copied()).or_else(by_index).unwrap_or(&Value::Null);
        let title = rule_id.or(rule["id"].as_str());

        let is_understood = result.is_object() && (result["kind"].is_null() || is_word(&result["kind"], "fail"));
        let stated = level(&result["level"]).or(level(&rule["defaultConfiguration"]["level"]));
        let level = if is_understood { stated.unwrap_or(Level::Warning) } else { Level::Failure };

        let place = &result["locations"][0]["physicalLocation"];
        let uri = self.uri(&place["artifactLocation"]);
        let path = uri.as_deref().and_then(|uri| locator.resolve(uri, ""));
        let line = place["region"]["startLine"].as_u64().and_then(|line| u32::try_from(line).ok());
        let line = line.filter(|line| *line > 0 && path.is_some());

        let file = path.clone().or(uri.map(|uri| locator.without_root(&uri))).unwrap_or_default();
        let unmasked = message(&result["message"], rule, |piece| text::shortened(&locator.without_root(piece)));
        let key = format!("{}\0{file}\0{}", title.unwrap_or_default(), without_line_numbers(&unmasked));
        let message = message(&result["message"], rule, |piece| text::shown(&locator.without_root(piece), secrets));
        let title = title.map(|title| text::shown(title, secrets));
        ReportedFinding { key, finding: Finding { path, line, title, message, level } }
    }

    /// Gives the address of an artifact, joined to its bases.
    fn uri(&self, location: &Value) -> Option<String> {
        let mut location = location;
        if !location["uri"].is_string() {
            location = &item_at(&self.run.artifacts, &location["index"])?["location"];
        }
        let mut uri = String::new();
        for _ in 0..MOST_BASES {
            uri.insert_str(0, location["uri"].as_str().unwrap_or_default());
            match location["uriBaseId"].as_str() {
                Some(base) if !uri.contains("://") && !uri.starts_with('/') => {
                    location = &self.run.original_uri_base_ids[base];
                }
                _ => break,
            }
        }
        Some(percent_encoding::percent_decode_str(&uri).decode_utf8_lossy().into_owned())
    }
}

/// Gives the text of a message, with its arguments filled in. Each piece goes through `prepare` while it is still
/// whole.
fn message(message: &Value, rule: &Value, prepare: impl Fn(&str) -> String) -> String {
    let of_rule = || rule["messageStrings"][message["id"].as_str()?]["text"].as_str();
    let template = message["text"].as_str().or(message.as_str()).or_else(of_rule);
    let mut filled = prepare(template.unwrap_or_default());
    for (number, argument) in items(&message["arguments"]).enumerate() {
        let argument = argument.as_str().map_or_else(|| argument.to_string(), str::to_owned);
        filled = text::shortened(&filled.replace(&format!("{{{number}}}"), &prepare(&argument)));
    }
    filled
}

/// Takes the line numbers out of a message such as "redefined from line 3", since lines move.
fn without_line_numbers(message: &str) -> String {
    message.split("line ").map(|part| part.trim_start_matches(|character: char| character.is_ascii_digit())).collect()
}
