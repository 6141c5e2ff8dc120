//! What `doctor` wants to know of a gate's JUnit reports, beyond what the gate's result says.

use crate::base::surplus;
use crate::event::GateResult;
use crate::evidence::Blobs;
use crate::gate::Name;

#[derive(Default)]
pub struct ListedTests {
    names: Vec<String>,
    /// The number of tests that ended in an error, which most runners report when a test cannot even start.
    pub errors: usize,
}

impl ListedTests {
    /// Reads a gate's stored reports. One that is not well-formed XML adds nothing.
    pub fn of(gate: &GateResult, blobs: &Blobs) -> Self {
        let mut listed = Self::default();
        for report in gate.reports.values().filter_map(|digest| blobs.get(digest).ok()) {
            let text = String::from_utf8_lossy(&report);
            let Ok(document) = roxmltree::Document::parse(text.trim_start()) else { continue };
            for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
                let parts: Vec<&str> =
                    ["classname", "name"].into_iter().filter_map(|key| case.attribute(key)).collect();
                listed.names.push(parts.join("::"));
                listed.errors += usize::from(case.children().any(|child| child.has_tag_name("error")));
            }
        }
        listed
    }

    /// Lists the names that the other list lacks, apart from differences that the search for lost tests ignores.
    pub fn missing_from(&self, other: &Self) -> Vec<&str> {
        let key_of = |name: &String| Name::new(name).normalised();
        surplus(self.names.iter().map(|name| (key_of(name), name.as_str())), other.names.iter().map(key_of))
    }
}
