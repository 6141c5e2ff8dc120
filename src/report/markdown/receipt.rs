//! The block that says who signed a run's receipt, and how to verify it.

use std::collections::BTreeSet;

use super::{MOST_ROWS, bullets, code, fenced, plain};
use crate::base::shell_word;
use crate::event::{AgentCall, CommitId, RunState, RunStatus};
use crate::plan::Digest;
use crate::plan::PUBLIC_KEY_PATH;
use crate::report::{sandbox, text};

/// Who signed a run's receipt, and where it is.
#[derive(Clone)]
pub struct Provenance {
    pub receipt: Digest,
    /// The fingerprint of the key that signed.
    pub signer: String,
    pub one_time_key: bool,
    /// The artifact's name and URL.
    pub artifact: Option<(String, String)>,
    /// The command that puts the evidence in the directory `evidence`.
    pub download: Option<String>,
    pub run_url: String,
    /// The commit on GitHub that has the result's tree. If GitHub signed it, it is not the one that the receipt names.
    pub delivered: Option<CommitId>,
}

pub fn render(state: &RunState, provenance: &Provenance) -> String {
    let run = &state.run;
    let about_the_key = match (provenance.one_time_key, run.identity.stage.as_deref()) {
        (true, _) => "a one-time key, which shows integrity but names nobody; set the input `signing-key`",
        (false, Some("recheck")) => "in a job that ran no agent",
        (false, _) if state.calls.is_empty() => "in the job that ran the gates",
        (false, _) => "in the job that ran the agents and the gates",
    };
    let evidence = match &provenance.artifact {
        Some((name, url)) => format!("[{}]({url})", plain(name)),
        None => "not uploaded; the output `evidence` has its path".to_owned(),
    };
    let mut lines = vec![
        format!("Digest: `sha256:{}`", provenance.receipt),
        format!("Signed by {}, {about_the_key}", code(&provenance.signer)),
        format!("Sandbox: {}", plain(&run.isolation.backend)),
    ];
    lines.extend(sandbox::settings_and_refusals(state).iter().map(|(label, text)| format!("{label}: {}", code(text))));
    lines.push(format!("Evidence: {evidence}"));
    let agents: BTreeSet<String> = state.all_calls().map(program_and_model).collect();
    if !agents.is_empty() {
        lines.push(format!("Agents: {}; cost {}", Vec::from_iter(agents).join(", "), text::cost(state.total_usage())));
    }
    if !run.context.is_empty() {
        let titles: Vec<String> = run.context.iter().map(|material| plain(&material.title)).collect();
        lines.push(format!("They were shown: {}", titles.join("; ")));
    }
    for approval in &state.approvals {
        let tree = code(approval.tree.short());
        lines.push(format!("{} approved by {} on the tree {tree}", code(&approval.node), plain(&approval.by)));
    }
    let verify = verify_command(state, provenance);
    let commands = match &provenance.download {
        Some(download) => format!("{download}\n{verify}"),
        None => verify,
    };
    let where_key_is = if provenance.one_time_key {
        ""
    } else {
        ", in a clone of the default branch, where `paraph init` left the public key"
    };
    format!("{}\n\nTo verify it{where_key_is}:\n\n{}", bullets(&lines, MOST_ROWS, String::clone), fenced(&commands))
}

fn program_and_model(call: &AgentCall) -> String {
    match &call.model {
        Some(model) => format!("{} with {}", code(&call.cli), code(model)),
        None => code(&call.cli),
    }
}

/// Writes the strictest `paraph verify` that this run's evidence passes.
fn verify_command(state: &RunState, provenance: &Provenance) -> String {
    let run = &state.run;
    let mut command = String::from("paraph verify evidence");
    if provenance.one_time_key {
        command += " --integrity-only";
    } else {
        let key = std::path::Path::new(&run.directory).join(PUBLIC_KEY_PATH);
        command += &format!(" --public-key {}", shell_word(&key.display().to_string()));
    }
    if let Some(repository) = &run.identity.repository {
        command += &format!(" --repository {}", shell_word(repository));
    }
    if state.status != RunStatus::Passed {
        command += " --allow-failed";
    } else if !run.gates.is_empty() {
        let commit = state.landed.as_ref().map_or(&run.start.commit, |landed| &landed.commit);
        command += &format!(" --commit {}", provenance.delivered.as_ref().unwrap_or(commit));
    }
    command
}
