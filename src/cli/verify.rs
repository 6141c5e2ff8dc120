//! `paraph verify` adds what needs a repository or the user's own key to the command in `paraph-verify-cli`.

use anyhow::Result;
use paraph_verify::RejectionCause;
use paraph_verify_cli::answer::{describe, exit_code};
pub use paraph_verify_cli::flags::VerifyArgs;

use super::console;
use crate::evidence::own_public_key;
use crate::git::is_object_id;
use crate::report::terminal::Tone;

pub fn execute(args: VerifyArgs) -> Result<u8> {
    let demands = args.demands(args.commit.as_deref().map(tree_of).transpose()?, own_public_key())?;
    let verification = args.verify(&super::find_run(args.run.as_deref())?, demands)?;
    if args.json {
        console::json(&verification)?;
    } else {
        console::out(&describe(&verification, console::out_style().colour));
    }
    if verification.cause == Some(RejectionCause::OtherTree) && args.commit.as_deref().is_some_and(is_unknown_here) {
        let note = "no commit here has that id. If it names one, run this in a clone, or give the id of its tree";
        console::err_line(Tone::Careful, "note", note);
    }
    Ok(exit_code(verification.verdict))
}

/// Resolves a revision to its tree. A whole id needs no repository, since the receipt names its own commit and tree.
fn tree_of(revision: &str) -> Result<String> {
    match super::checkout().and_then(|checkout| checkout.resolve(revision)) {
        Ok(found) => Ok(found.tree.to_string()),
        Err(_) if is_object_id(revision) => Ok(revision.to_lowercase()),
        Err(error) => Err(error),
    }
}

fn is_unknown_here(revision: &str) -> bool {
    super::checkout().and_then(|checkout| checkout.resolve(revision)).is_err()
}
