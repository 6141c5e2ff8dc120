//! Tells the programs that do not read HOME, such as a JVM, where a child's home is.
//!
//! They take it from the user's account. So where a child has mounts of its own, it gets its own list of accounts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{ChildSettings, variable};

pub const ACCOUNTS: &str = "/etc/passwd";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Gives the machine's list of accounts, in which the user's has this home. There is none if the list cannot say that.
pub fn accounts_with_home(home: &Path) -> Option<String> {
    let home = home.to_str().filter(|home| !home.contains([':', '\n']))?;
    let user = rustix::process::geteuid().as_raw().to_string();
    let (mut accounts, mut is_listed) = (String::new(), false);
    for line in String::from_utf8_lossy(&fs::read(ACCOUNTS).ok()?).lines() {
        let mut fields: Vec<&str> = line.split(':').collect();
        if let [_name, _password, id, _group, _comment, directory, _shell] = &mut fields[..]
            && *id == user
        {
            *directory = home;
            is_listed = true;
        }
        accounts += &format!("{}\n", fields.join(":"));
    }
    // The account may come from a directory service, or a container may have been started with a bare number.
    if !is_listed {
        let name = variable("USER").filter(|name| !name.contains([':', '\n'])).unwrap_or_else(|| "user".to_owned());
        accounts += &format!("{name}:x:{user}:{}::{home}:/bin/sh\n", rustix::process::getegid().as_raw());
    }
    Some(accounts)
}

/// Names a child's directories in a variable that every JVM reads. The policy's own options come later, and so win.
///
/// This is for a child with no account and no `/tmp` of its own, since a JVM announces the variable on its stderr.
pub(super) fn add_java_options(env: &mut BTreeMap<String, String>, child: &ChildSettings) {
    let mut options = format!("-Duser.home={} -Djava.io.tmpdir={}", child.home.display(), child.temp.display());
    if let Some(from_policy) = env.get(JAVA_OPTIONS) {
        options = format!("{options} {from_policy}");
    }
    env.insert(JAVA_OPTIONS.to_owned(), options);
}
