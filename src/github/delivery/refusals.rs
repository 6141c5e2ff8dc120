//! Says what to do when GitHub refuses a delivery.

use anyhow::anyhow;

use crate::base::with_hint;
use crate::github::retry::ApiError;

pub const BRANCH_HAS_MOVED: &str =
    "the branch has moved since the run began, and paraph never overwrites; run again on its new head";

/// A known reason for which a push fails.
struct PushRefusal {
    /// Git or GitHub says one of these, which are given in lower case.
    phrases: &'static [&'static str],
    hint: &'static str,
}

/// The first of these that matches an error gives its hint.
const PUSH_REFUSALS: [PushRefusal; 5] = [
    PushRefusal {
        phrases: &["stale info", "fetch first", "non-fast-forward", "not a fast forward", "cannot lock ref"],
        hint: BRANCH_HAS_MOVED,
    },
    PushRefusal {
        phrases: &["`workflows` permission", "`workflow` scope"],
        hint: "the branch differs in .github/workflows, which the job's own token may not write; bring it up to date, \
            or give `github-token` an App's token with the `workflows` permission",
    },
    PushRefusal {
        phrases: &["push cannot contain secrets"],
        hint: "push protection found a secret in the change; it must not be delivered",
    },
    PushRefusal {
        phrases: &["gh006", "gh013", "protected branch", "rule violation"],
        hint: "branch protection or a ruleset (Settings > Rules) forbids it; paraph needs to push to branches named \
            paraph/*, and with `deliver: push` to the head's own",
    },
    PushRefusal {
        phrases: &[
            "error: 403",
            "error: 401",
            "permission",
            "denied",
            "not accessible",
            "not granted",
            "authentication",
            "could not read username",
        ],
        hint: "give the job `contents: write`",
    },
];

/// Tells whether a push was refused because its commits are not signed.
pub fn wants_signatures(error: &anyhow::Error) -> bool {
    let said = format!("{error:#}").to_lowercase();
    ["verified signature", "signed commit", "must be signed"].iter().any(|phrase| said.contains(phrase))
}

pub fn explain_push(error: anyhow::Error) -> anyhow::Error {
    let said = format!("{error:#}");
    let says = |phrase: &&str| said.to_lowercase().contains(phrase);
    let message = format!("the result could not be pushed: {said}");
    match PUSH_REFUSALS.iter().find(|refusal| refusal.phrases.iter().any(says)) {
        Some(refusal) => with_hint(message, refusal.hint).into(),
        None => anyhow!(message),
    }
}

pub fn explain_pull_request(error: &ApiError, branch: &str, verb: &str) -> anyhow::Error {
    let hint = if error.message.contains("not permitted to create") {
        "turn on \"Allow GitHub Actions to create and approve pull requests\" under Settings > Actions > General"
    } else if error.is_denial() {
        "give the job `pull-requests: write`"
    } else {
        "do that by hand"
    };
    anyhow!(with_hint(
        format!("the branch {branch} is pushed, but its pull request could not be {verb}: {error}"),
        hint
    ))
}
