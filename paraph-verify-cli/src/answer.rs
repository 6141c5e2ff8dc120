//! The answer to a verification: its text for people, and its exit code.

use paraph_verify::account::{Account, AccountLine};
use paraph_verify::{RejectionCause, Verdict, Verification};

use crate::terminal;

pub fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Verified => 0,
        Verdict::Unsupported => 2,
        Verdict::Unpinned => 3,
        Verdict::NotPassed => 4,
        // `Rejected` is here, with any verdict that a later verifier adds.
        _ => 1,
    }
}

/// Writes a verification for people: each check, what the evidence says of the run, and the verdict.
pub fn describe(verification: &Verification, colour: bool) -> String {
    let write = |line: &AccountLine| terminal::line(colour, line.mood, line.label, &line.text);
    let mut account = Account::of(verification);
    if let Some(advice) = advice(verification) {
        account.verdict.text += &format!("\n{advice}");
    }
    let checks: String = account.checks.iter().map(write).collect();
    let facts: String = account.facts.iter().map(write).collect();
    format!("{checks}\n{facts}{}", write(&account.verdict))
}

/// Says what to do next on the command line.
fn advice(verification: &Verification) -> Option<&'static str> {
    let failed_check = verification.checks.last().map(|check| check.name);
    match (verification.verdict, verification.cause) {
        (Verdict::Unpinned, _) => {
            Some("Name its signer with --public-key or --identity, or accept that with --integrity-only.")
        }
        (Verdict::NotPassed, _) => Some("--allow-failed accepts that."),
        (_, Some(RejectionCause::OtherTree)) => {
            Some("`paraph run` on that commit runs the gates there, and leaves a receipt for it.")
        }
        (_, Some(RejectionCause::OtherSigner)) if failed_check == Some("identity") => {
            Some("Give this receipt's bundle with --bundle, and the --identity and --issuer that signed it.")
        }
        (_, Some(RejectionCause::OtherSigner)) => {
            Some("If the key has changed, get the other one from its owner, and add it with --public-key.")
        }
        _ => None,
    }
}
