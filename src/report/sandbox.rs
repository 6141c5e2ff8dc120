//! What the views say of a run's sandbox.

use indexmap::IndexSet;

use crate::event::{Isolation, RunState};

const HOSTS_NAMED: usize = 10;

/// Gives a label and a text for each of the image, the allowed hosts and the limits that a sandbox had.
pub fn settings(isolation: &Isolation) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if let Some(image) = &isolation.image {
        let digest = if image.name.ends_with(&image.digest) { String::new() } else { format!(" ({})", image.digest) };
        lines.push(("Image", format!("{}{digest}, under {}", image.name, image.engine)));
    }
    if let Some(lists) = &isolation.allowed_hosts {
        let shown = |hosts: &[String]| if hosts.is_empty() { "none".to_owned() } else { some_of(hosts.iter()) };
        let different: IndexSet<&Vec<String>> = lists.values().collect();
        let text = match different.first() {
            Some(only) if different.len() == 1 => shown(only),
            _ => Vec::from_iter(lists.iter().map(|(list, hosts)| format!("{} for {list}", shown(hosts)))).join("; "),
        };
        lines.push(("Allowed hosts", text));
    }
    if let Some(limits) = &isolation.limits {
        let memory = limits.memory_mb.map(|megabytes| format!("{megabytes} MB"));
        let both = Vec::from_iter(memory.into_iter().chain(limits.processes.map(|most| format!("{most} processes"))));
        lines.push(("Limits", format!("{} for each child, by {}", both.join(" and "), limits.enforced_by)));
    }
    lines
}

/// Gives the settings, and then the hosts that were refused.
pub fn settings_and_refusals(state: &RunState) -> Vec<(&'static str, String)> {
    let mut lines = settings(&state.run.isolation);
    lines.extend(refused_hosts(state).map(|hosts| ("Refused hosts", hosts)));
    lines
}

/// Names the hosts that children were refused, in this run and in those that it resumes.
pub fn refused_hosts(state: &RunState) -> Option<String> {
    let earlier = state.run.resumes.iter().filter(|run| !run.followed).flat_map(|run| &run.refused_hosts);
    let all = earlier.chain(&state.refused_hosts).map(|refused| format!("{} ({})", refused.host, refused.list));
    let hosts: IndexSet<String> = all.collect();
    (!hosts.is_empty()).then(|| some_of(hosts.iter()))
}

fn some_of(hosts: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = hosts.len().saturating_sub(HOSTS_NAMED);
    let named = Vec::from_iter(hosts.take(HOSTS_NAMED).map(|host| host.to_string())).join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
