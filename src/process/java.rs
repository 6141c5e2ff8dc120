//! Tells a JVM where a child's own directories are.
//!
//! A JVM reads neither HOME nor TMPDIR. It takes its home from the user's account, and keeps temporary files in `/tmp`.

use std::collections::BTreeMap;

use super::ChildSettings;

const OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Names the directories in a variable that every JVM reads. The policy's own options come after them, and so win.
pub fn add_options(env: &mut BTreeMap<String, String>, child: &ChildSettings) {
    let mut options = format!("-Duser.home={} -Djava.io.tmpdir={}", child.home.display(), child.temp.display());
    if let Some(from_policy) = env.get(OPTIONS) {
        options = format!("{options} {from_policy}");
    }
    env.insert(OPTIONS.to_owned(), options);
}
