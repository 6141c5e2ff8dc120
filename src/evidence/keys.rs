//! Ed25519 keys: where the signing key comes from, and how public keys are loaded.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{SecretKey, Signer as _, SigningKey};
use paraph_verify::{PublicKey, Sign};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::state_directory;
use crate::base::{fill_randomly, with_hint};
use crate::process::{in_ci, variable};

#[derive(Clone)]
pub struct Signer {
    key: SigningKey,
    public_key: PublicKey,
    pub origin: KeyOrigin,
    /// The text of `PARAPH_AUDIT_KEY`, or of the Action's input that stands for it.
    pub audit_secret: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyOrigin {
    /// The key came from a file, a variable or an input.
    Provided,
    /// The key is the user's own, which is made on first use.
    User,
    /// The key is made for this run and thrown away, so it shows integrity, but not who signed.
    OneTime,
}

impl Signer {
    /// Takes the key in `file`, else `PARAPH_SIGNING_KEY`, else a one-time key in CI, else the user's own.
    pub fn choose(file: Option<&Path>) -> Result<Self> {
        if let Some(file) = file {
            Self::read(file, KeyOrigin::Provided)
        } else if let Some(text) = variable("PARAPH_SIGNING_KEY") {
            Self::from_pem(&text, KeyOrigin::Provided).context("PARAPH_SIGNING_KEY is not usable")
        } else if in_ci() {
            Self::generate(KeyOrigin::OneTime)
        } else {
            Self::users_own()
        }
    }

    pub fn generate(origin: KeyOrigin) -> Result<Self> {
        let mut seed = SecretKey::default();
        fill_randomly(&mut seed)?;
        Self::new(SigningKey::from_bytes(&seed), origin)
    }

    pub fn from_pem(text: &str, origin: KeyOrigin) -> Result<Self> {
        // Keys get pasted with a byte order mark, CRLF, indentation and blank lines.
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let pem: String = lines.filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect();
        let key = SigningKey::from_pkcs8_pem(&pem).map_err(|_| {
            with_hint("it is not an unencrypted Ed25519 private key in PKCS#8 PEM", "make one with `paraph keygen`")
        })?;
        Self::new(key, origin)
    }

    pub fn read(file: &Path, origin: KeyOrigin) -> Result<Self> {
        let read = || Self::from_pem(&String::from_utf8_lossy(&fs::read(file)?), origin);
        read().with_context(|| format!("cannot use the signing key {}", file.display()))
    }

    fn new(key: SigningKey, origin: KeyOrigin) -> Result<Self> {
        let public_key = PublicKey::from_bytes(key.verifying_key().as_bytes()).context("it has no public key")?;
        Ok(Self { key, public_key, origin, audit_secret: variable("PARAPH_AUDIT_KEY") })
    }

    fn users_own() -> Result<Self> {
        let path = own_key_path()?;
        if !path.exists() {
            let saved = Self::generate(KeyOrigin::User)?.save(&path);
            // Saving also fails if another run has just made the key, and then that key is used.
            if !path.exists() {
                saved?;
            }
        }
        Self::read(&path, KeyOrigin::User)
    }

    /// Writes the private key, readable by its owner alone, and the public key beside it. It replaces no file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let public_path = Self::public_path(path);
        ensure!(
            !path.exists() && !public_path.exists(),
            with_hint(format!("{} or its public key exists already", path.display()), "choose another name")
        );
        let save = || -> Result<()> {
            let directory = std::path::absolute(path)?.parent().context("it has no directory")?.to_owned();
            fs::create_dir_all(&directory)?;
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(self.to_pem()?.as_bytes())?;
            file.persist_noclobber(path)?;
            fs::write(&public_path, self.public_key.to_pem())?;
            Ok(())
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn public_path(private: &Path) -> PathBuf {
        private.with_extension("pub.pem")
    }

    /// Writes the private key without its public half, which OpenSSL 3.0 cannot read there.
    pub fn to_pem(&self) -> Result<String> {
        let pem = KeypairBytes { secret_key: self.key.to_bytes(), public_key: None }.to_pkcs8_pem(LineEnding::LF);
        Ok(pem.map_err(|error| anyhow!("cannot encode the key: {error}"))?.to_string())
    }

    /// Gives the key of the log's MACs. Without an audit secret, it is derived from the signing key.
    pub fn audit_key(&self) -> Vec<u8> {
        match &self.audit_secret {
            Some(secret) => secret.trim().as_bytes().to_vec(),
            None => self.derived_key("paraph-audit-key-v1\n"),
        }
    }

    /// Gives the key with which a run signs what it keeps for the next. No later run would have a one-time key.
    pub fn key_for_kept_records(&self) -> Option<Vec<u8>> {
        (self.origin != KeyOrigin::OneTime).then(|| self.derived_key("paraph-kept-records-v1\n"))
    }

    fn derived_key(&self, purpose: &str) -> Vec<u8> {
        Sha256::new().chain_update(purpose).chain_update(self.key.as_bytes()).finalize().to_vec()
    }

    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }
}

impl Sign for Signer {
    fn public_key(&self) -> PublicKey {
        self.public_key
    }

    fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }
}

/// Finds the key that this user's runs are signed with by default, if there is one yet.
pub fn own_public_key() -> Option<PublicKey> {
    let signer = Signer::read(&own_key_path().ok()?, KeyOrigin::User).ok()?;
    Some(signer.public_key)
}

fn own_key_path() -> Result<PathBuf> {
    Ok(state_directory()?.join("signing-key.pem"))
}
