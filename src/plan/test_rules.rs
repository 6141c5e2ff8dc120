//! The policy's rules for changes that edit tests.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Strings;

/// The usual names of tests, with their helpers, fixtures and snapshots.
const USUAL_FILES: [&str; 19] = [
    "**/{test,tests,Tests,testdata,test-data,test_data}",
    "**/{unit,integration,functional}{_,-}tests",
    "**/src/{*Test,testFixtures}",
    "**/{__tests__,__snapshots__,__mocks__,__fixtures__}",
    "{spec,specs,testing,e2e}",
    "**/*.{Test,Tests}",
    "**/*_test.*",
    "**/*_unittest.*",
    "**/*.test.*",
    "**/*.test-d.ts",
    "**/*.spec.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
    "**/*_spec.{rb,lua}",
    "**/test_*.{py,rb,sh,c,cc,cpp}",
    "**/{conftest,test,tests,*_tests}.py",
    "**/{test,test-*,*-test}.{js,mjs,cjs,ts}",
    "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}",
    "**/tests.rs",
    "**/*.{snap,snapshot}",
    "**/*.golden",
];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestRules {
    /// Globs of the tests, with their helpers, fixtures and snapshots. By default, the usual names of each language.
    pub files: Strings,
    /// What to do when a test that passed holds only in its edited form.
    pub rewritten: OnRewritten,
    /// What to do with the same findings in commits that no node of the run made.
    pub by_others: OnOthers,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnRewritten {
    #[default]
    Allow,
    Refuse,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnOthers {
    #[default]
    Warn,
    Refuse,
}

impl TestRules {
    pub fn globs(&self) -> Vec<String> {
        if self.files.is_empty() { USUAL_FILES.map(str::to_owned).to_vec() } else { self.files.to_vec() }
    }
}
