//! The flags that say who must have signed a receipt: a key, or an identity that signs through Sigstore.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use paraph_verify::sigstore::{MAX_BUNDLE_BYTES, SigstoreIdentity, TrustedRoots};
use paraph_verify::{Demands, ParseError, PublicKey};

use crate::hint::with_hint;
use crate::text_file::read_text;

#[derive(clap::Args)]
pub struct SignerArgs {
    /// The signer's key, in PEM or OpenSSH form. Can be repeated [default: your own key]
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    pub public_key: Vec<String>,
    /// In place of a key, the identity that signed through Sigstore, such as a workflow's address with its ref
    #[arg(long, value_name = "URI", requires = "issuer", value_parser = NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// The issuer of that identity. For GitHub Actions, https://token.actions.githubusercontent.com
    #[arg(long, value_name = "URL", requires = "identity", value_parser = NonEmptyStringValueParser::new())]
    issuer: Option<String>,
    /// The Sigstore instances to trust, as JSON [default: the public one and GitHub's, built in]
    #[arg(long, value_name = "FILE", requires = "identity")]
    trusted_root: Option<PathBuf>,
}

impl SignerArgs {
    /// Loads the given keys and identity, or else the user's own key.
    ///
    /// The identity is prepared once, so its [`SigstoreIdentity::check_bundle`] is cheap to call for many receipts.
    /// To have the verifier make that check, set `bundle` in the demands before each receipt.
    pub fn demands(&self, own_key: Option<PublicKey>) -> Result<Demands> {
        let mut demands = signed_by(&self.public_key, own_key)?;
        if let (Some(identity), Some(issuer)) = (&self.identity, &self.issuer) {
            let roots = match &self.trusted_root {
                Some(file) => load_roots(file)?,
                None => TrustedRoots::built_in()?,
            };
            demands.identity = Some(SigstoreIdentity::new(identity.trim(), issuer.trim(), roots));
            demands.own_key = None;
        }
        Ok(demands)
    }
}

/// Pins the keys given with `--public-key`, or else the user's own.
pub fn signed_by(arguments: &[String], own_key: Option<PublicKey>) -> Result<Demands> {
    let mut demands = Demands::default();
    for argument in arguments {
        demands.keys.extend(load_public_keys(argument)?);
    }
    if demands.keys.is_empty() {
        demands.own_key = own_key;
    }
    Ok(demands)
}

/// Loads the public keys in the file that an argument names, or in the argument itself if that is a key's text.
pub fn load_public_keys(argument: &str) -> Result<Vec<PublicKey>> {
    if argument.contains("-----BEGIN") || argument.starts_with("ssh-ed25519 ") {
        return parse_public_keys(argument).context("cannot use the public key");
    }
    let read = || parse_public_keys(&read_text(Path::new(argument))?);
    read().with_context(|| format!("cannot use the public key {argument}"))
}

fn parse_public_keys(text: &str) -> Result<Vec<PublicKey>> {
    PublicKey::parse(text).map_err(|error| match error {
        ParseError::PrivateKey => {
            anyhow!(with_hint(error.to_string(), "give the public one, which `paraph keygen` wrote beside it"))
        }
        _ => anyhow!(error),
    })
}

/// Reads the file of a Sigstore bundle. What it holds is not checked here.
pub fn read_bundle(file: &Path) -> Result<Vec<u8>> {
    let read = || {
        let mut bundle = Vec::new();
        File::open(file)?.take(MAX_BUNDLE_BYTES + 1).read_to_end(&mut bundle)?;
        ensure!(bundle.len() as u64 <= MAX_BUNDLE_BYTES, "it is larger than {} MiB", MAX_BUNDLE_BYTES >> 20);
        Ok(bundle)
    };
    read().with_context(|| format!("cannot use the bundle {}", file.display()))
}

fn load_roots(file: &Path) -> Result<TrustedRoots> {
    let read = || -> Result<_> { Ok(TrustedRoots::parse(read_text(file)?.as_bytes())?) };
    read().with_context(|| format!("cannot use the trusted root {}", file.display()))
}
