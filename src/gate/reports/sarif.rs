//! Reads SARIF 2.1.0: the few fields that say what is wrong, where, and how badly.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Contents, shortened};
use crate::event::{Finding, Level};
use crate::gate::locate::Locator;

#[derive(Deserialize)]
struct Log {
    runs: Vec<Run>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    #[serde(default)]
    tool: Tool,
    /// Absent when the tool did not get as far as analysing.
    results: Option<Vec<Item>>,
    #[serde(default)]
    invocations: Vec<Invocation>,
    #[serde(default)]
    artifacts: Vec<Artifact>,
    #[serde(default)]
    original_uri_base_ids: HashMap<String, Address>,
}

/// Declares structs in which every field may be absent.
macro_rules! lenient {
    ($(struct $name:ident { $($field:ident: $kind:ty),* })*) => {
        $(#[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($field: $kind),* })*
    };
}

lenient! {
    struct Tool { driver: Component, extensions: Vec<Component> }
    struct Component { rules: Vec<Rule> }
    struct Rule { id: String, default_configuration: Configuration, message_strings: HashMap<String, Message> }
    struct Configuration { level: Option<String> }
    struct Invocation {
        execution_successful: Option<bool>,
        tool_execution_notifications: Vec<Item>,
        tool_configuration_notifications: Vec<Item>
    }
    struct Item {
        rule_id: Option<String>, rule_index: Option<i64>, kind: Option<String>, level: Option<String>,
        baseline_state: Option<String>, message: Message, locations: Vec<Location>, suppressions: Option<Vec<Suppression>>
    }
    struct Message { text: Option<String>, id: String, arguments: Vec<String> }
    struct Suppression { status: Option<String> }
    struct Location { physical_location: Physical }
    struct Physical { artifact_location: Address, region: Region }
    struct Region { start_line: Option<u32> }
    struct Artifact { location: Address }
    struct Address { uri: Option<String>, uri_base_id: Option<String>, index: Option<i64> }
}

pub fn read(text: &str, locator: &Locator, contents: &mut Contents) -> Result<(), String> {
    let log: Log = serde_json::from_str(text).map_err(|error| format!("it is not SARIF 2.1.0 ({error})"))?;
    for run in &log.runs {
        let components = std::iter::once(&run.tool.driver).chain(&run.tool.extensions);
        let rules: HashMap<&str, &Rule> =
            components.flat_map(|component| &component.rules).map(|rule| (rule.id.as_str(), rule)).collect();
        let notices = run
            .invocations
            .iter()
            .flat_map(|call| call.tool_execution_notifications.iter().chain(&call.tool_configuration_notifications));
        let notices: Vec<&Item> = notices.filter(|notice| notice.level.as_deref() == Some("error")).collect();
        let results = run.results.iter().flatten().filter(|result| result.counts());
        let known = contents.results.len();
        contents.results.extend(results.chain(notices).map(|item| run.finding(item, &rules, locator)));

        let blamed = contents.results[known..].iter().any(|(_, finding)| finding.level == Level::Failure);
        if !blamed && run.invocations.iter().any(|call| call.execution_successful == Some(false)) {
            return Err("it says that the tool did not finish".to_owned());
        }
        contents.analyses += usize::from(run.results.is_some());
    }
    Ok(())
}

impl Item {
    fn counts(&self) -> bool {
        let suppressions = self.suppressions.as_deref().unwrap_or_default();
        let suppressed = !suppressions.is_empty()
            && suppressions.iter().all(|one| one.status.as_deref().is_none_or(|status| status == "accepted"));
        !suppressed
            && self.kind.as_deref().is_none_or(|kind| kind == "fail")
            && self.baseline_state.as_deref() != Some("absent")
    }
}

impl Run {
    fn finding(&self, item: &Item, rules: &HashMap<&str, &Rule>, locator: &Locator) -> (String, Finding) {
        let by_id = item.rule_id.as_deref().and_then(|id| rules.get(id).copied());
        let rule = by_id.or_else(|| self.tool.driver.rules.get(usize::try_from(item.rule_index?).ok()?));
        let title = item.rule_id.clone().or(rule.map(|rule| rule.id.clone()));
        let level = match item.level.as_deref().or(rule.and_then(|rule| rule.default_configuration.level.as_deref())) {
            Some("error") => Level::Failure,
            Some("note" | "none") => Level::Notice,
            _ => Level::Warning,
        };
        let template =
            item.message.text.as_ref().or_else(|| rule?.message_strings.get(&item.message.id)?.text.as_ref());
        let fill = |text: String, (number, argument): (usize, &String)| {
            shortened(&text.replace(&format!("{{{number}}}"), argument))
        };
        let message = item
            .message
            .arguments
            .iter()
            .enumerate()
            .fold(shortened(&locator.without_root(template.map_or("", String::as_str))), fill);

        let place = item.locations.first().map(|location| &location.physical_location);
        let uri = place.and_then(|place| self.uri(&place.artifact_location));
        let path = uri.as_deref().and_then(|uri| locator.resolve(uri, ""));
        let line = place.and_then(|place| place.region.start_line).filter(|line| *line > 0 && path.is_some());
        let file = path.clone().or(uri.map(|uri| locator.without_root(&uri))).unwrap_or_default();
        // Messages cite lines too ("redefined from line 3"), and lines move.
        let gist: Vec<&str> = message
            .split("line ")
            .map(|part| part.trim_start_matches(|letter: char| letter.is_ascii_digit()))
            .collect();
        let key = format!("{}\0{file}\0{}", title.as_deref().unwrap_or_default(), gist.concat());
        (key, Finding { path, line, title, message, level })
    }

    fn uri(&self, address: &Address) -> Option<String> {
        let listed = || Some(&self.artifacts.get(usize::try_from(address.index?).ok()?)?.location);
        let address = if address.uri.is_some() { address } else { listed()? };
        let base_of = |address: &&Address| self.original_uri_base_ids.get(address.uri_base_id.as_ref()?);
        let mut uri = String::new();
        for part in std::iter::successors(Some(address), base_of).take(8).filter_map(|address| address.uri.as_ref()) {
            if !uri.contains("://") && !uri.starts_with('/') {
                uri.insert_str(0, part);
            }
        }
        Some(percent_encoding::percent_decode_str(&uri).decode_utf8_lossy().into_owned())
    }
}
