//! `paraph keygen` makes a key pair for signing receipts.

use std::path::PathBuf;

use anyhow::Result;

use super::console;
use crate::base::{random_hex, shell_word};
use crate::evidence::{KeyOrigin, Signer, state_directory};
use crate::report::terminal::Tone;

/// The number of random bytes in the default name of a key's file.
const NAME_BYTES: usize = 4;

/// Make an Ed25519 key pair for signing receipts
#[derive(clap::Args)]
pub struct KeygenArgs {
    /// Where the private key goes; the public key goes beside it [default: a new file in paraph's state directory]
    file: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn execute(args: KeygenArgs) -> Result<u8> {
    let path = match args.file {
        Some(file) => file,
        // In the current directory, the key would be one `git add` from being published.
        None => state_directory()?.join(format!("keys/{}.pem", random_hex(NAME_BYTES)?)),
    };
    let signer = Signer::generate(KeyOrigin::Provided)?;
    signer.save(&path)?;
    let private = path.display().to_string();
    let public = Signer::public_path(&path).display().to_string();
    let fingerprint = signer.public_key().fingerprint();
    if args.json {
        console::json(&serde_json::json!({"private_key": private, "public_key": public, "fingerprint": fingerprint}))?;
        return Ok(0);
    }
    let print = |label: &str, text: &str| console::out(&console::out_style().line(Tone::Plain, label, text));
    print("private key", &private);
    print("public key", &public);
    print("fingerprint", &fingerprint);
    print("for CI", &format!("gh secret set PARAPH_SIGNING_KEY < {}", shell_word(&private)));
    Ok(0)
}
