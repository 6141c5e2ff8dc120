//! `paraph trust` records that a repository's commands may run on this machine.
//!
//! The decision is kept outside the repository, where a clone cannot bring it along.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::console;
use crate::base::with_hint;
use crate::evidence::state_directory;
use crate::git::Checkout;

/// Allow paraph to run this repository's commands on this machine
#[derive(clap::Args)]
pub struct TrustArgs {
    /// Take the permission back
    #[arg(long)]
    revoke: bool,
}

pub fn execute(args: TrustArgs) -> Result<u8> {
    let checkout = super::checkout()?;
    if args.revoke {
        revoke(&checkout)?;
        console::out(&format!("{} is no longer trusted\n", checkout.root.display()));
    } else {
        grant(&checkout)?;
        console::out(&format!("{} is trusted\n", checkout.root.display()));
    }
    Ok(0)
}

pub fn grant(checkout: &Checkout) -> Result<()> {
    super::create_file(&marker(checkout)?, format!("{}\n", checkout.git_dir.display()).as_bytes())
}

fn revoke(checkout: &Checkout) -> Result<()> {
    let marker = marker(checkout)?;
    if marker.exists() {
        fs::remove_file(marker)?;
    }
    Ok(())
}

/// Fails unless the repository is trusted.
pub fn require(checkout: &Checkout) -> Result<()> {
    ensure!(
        marker(checkout).is_ok_and(|marker| marker.exists()),
        with_hint(
            format!("{} is not trusted, and a run executes commands from its files", checkout.root.display()),
            "read .paraph/policy.yaml and the manifest, then run `paraph trust`, or pass `--trust` for this run only"
        )
    );
    Ok(())
}

/// Gives the path of the file whose presence means that the repository is trusted.
fn marker(checkout: &Checkout) -> Result<PathBuf> {
    let name = checkout.local_id();
    Ok(state_directory()?.join("trusted").join(name.as_str()))
}
