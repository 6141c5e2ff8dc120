//! `paraph keygen`

use std::path::PathBuf;

use anyhow::Result;

use super::console;
use crate::evidence::{KeyOrigin, Signer, random_hex, state_directory};
use crate::report::terminal::Tone;
use crate::report::text::shell_word;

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
    // Not the current directory, where it would be one `git add` from being published.
    let private =
        args.file.map_or_else(|| anyhow::Ok(state_directory()?.join(format!("keys/{}.pem", random_hex(4)?))), Ok)?;
    let signer = Signer::generate(KeyOrigin::Provided)?;
    signer.save(&private)?;
    let (public, fingerprint) =
        (Signer::public_path(&private).display().to_string(), signer.public_key().fingerprint());
    let private = private.display().to_string();
    if args.json {
        console::json(&serde_json::json!({"private_key": private, "public_key": public, "fingerprint": fingerprint}))?;
        return Ok(0);
    }
    let store = format!("gh secret set PARAPH_SIGNING_KEY < {}", shell_word(&private));
    for (word, text) in
        [("private key", &private), ("public key", &public), ("fingerprint", &fingerprint), ("for CI", &store)]
    {
        console::out(&console::out_style().line(Tone::Plain, word, text));
    }
    Ok(0)
}
