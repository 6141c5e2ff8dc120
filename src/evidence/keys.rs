//! Ed25519 keys: where the signing key comes from, and how public keys are read and named.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::state_directory;
use crate::base::with_hint;
use crate::process::{in_ci, variable};

/// What comes before the 32 bytes of a key in OpenSSH's wire form.
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

#[derive(Clone)]
pub struct Signer {
    key: SigningKey,
    pub origin: KeyOrigin,
    /// `PARAPH_AUDIT_KEY`, or what stands for it.
    pub audit_secret: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyOrigin {
    /// From a file, a variable or an input.
    Provided,
    /// The user's own, made on first use.
    User,
    /// Made for this run and thrown away: it shows integrity, but not who signed.
    OneTime,
}

impl Signer {
    /// The key in `file`, else `PARAPH_SIGNING_KEY`, else a one-time key in CI, else the user's own.
    pub fn choose(file: Option<&Path>) -> Result<Self> {
        match (file, variable("PARAPH_SIGNING_KEY")) {
            (Some(file), _) => Self::read(file, KeyOrigin::Provided),
            (None, Some(text)) => {
                Self::from_pem(&text, KeyOrigin::Provided).context("PARAPH_SIGNING_KEY is not usable")
            }
            (None, None) if in_ci() => Self::generate(KeyOrigin::OneTime),
            (None, None) => Self::users_own(),
        }
    }

    pub fn generate(origin: KeyOrigin) -> Result<Self> {
        let mut seed = [0; 32];
        hex::decode_to_slice(super::random_hex(32)?, &mut seed)?;
        Ok(Self::new(SigningKey::from_bytes(&seed), origin))
    }

    pub fn from_pem(text: &str, origin: KeyOrigin) -> Result<Self> {
        let key = SigningKey::from_pkcs8_pem(&tidy(text)).map_err(|_| {
            anyhow!(with_hint(
                "it is not an unencrypted Ed25519 private key in PKCS#8 PEM",
                "make one with `paraph keygen`"
            ))
        })?;
        Ok(Self::new(key, origin))
    }

    pub fn read(file: &Path, origin: KeyOrigin) -> Result<Self> {
        let read = || Self::from_pem(&String::from_utf8_lossy(&fs::read(file)?), origin);
        read().with_context(|| format!("cannot use the signing key {}", file.display()))
    }

    fn new(key: SigningKey, origin: KeyOrigin) -> Self {
        Self { key, origin, audit_secret: variable("PARAPH_AUDIT_KEY") }
    }

    fn users_own() -> Result<Self> {
        let path = own_key_path()?;
        if !path.exists() {
            let made = Self::generate(KeyOrigin::User)?.save(&path);
            // Another run may have made it just now; then that key is the one.
            made.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        }
        Self::read(&path, KeyOrigin::User)
    }

    /// Writes the private key, readable by its owner alone, and the public key beside it. Replaces nothing.
    pub fn save(&self, path: &Path) -> Result<()> {
        let public = Self::public_path(path);
        ensure!(
            !path.exists() && !public.exists(),
            with_hint(format!("{} or its public key exists already", path.display()), "choose another name")
        );
        let save = || {
            let directory = std::path::absolute(path)?.parent().context("it has no directory")?.to_owned();
            fs::create_dir_all(&directory)?;
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(self.to_pem()?.as_bytes())?;
            file.persist_noclobber(path)?;
            anyhow::Ok(fs::write(&public, self.public_key().to_pem())?)
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn public_path(private: &Path) -> PathBuf {
        private.with_extension("pub.pem")
    }

    /// Without the public half, which OpenSSL 3.0 cannot read in a private key.
    pub fn to_pem(&self) -> Result<String> {
        let pem = KeypairBytes { secret_key: self.key.to_bytes(), public_key: None }.to_pkcs8_pem(LineEnding::LF);
        Ok(pem.map_err(|error| anyhow!("cannot encode the key: {error}"))?.to_string())
    }

    pub fn audit_key(&self) -> Vec<u8> {
        let derived = || {
            Sha256::new().chain_update("paraph-audit-key-v1\n").chain_update(self.key.as_bytes()).finalize().to_vec()
        };
        self.audit_secret.as_ref().map_or_else(derived, |secret| secret.trim().as_bytes().to_vec())
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.key.verifying_key())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        VerifyingKey::try_from(bytes).ok().map(Self)
    }

    /// Every key in some text: PEM blocks, and OpenSSH lines as in `authorized_keys`.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let text = tidy(text);
        ensure!(
            !text.contains("PRIVATE KEY"),
            with_hint("it is a private key", "give the public one, which `paraph keygen` wrote beside it")
        );
        let blocks = text
            .split_inclusive("-----END PUBLIC KEY-----")
            .filter_map(|block| block.find("-----BEGIN").map(|at| &block[at..]));
        let from_pem = blocks.map(|block| VerifyingKey::from_public_key_pem(block).ok().map(Self));
        let lines =
            text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once("ssh-ed25519 "));
        let from_ssh = lines.map(|(_, rest)| {
            Self::from_bytes(STANDARD.decode(rest.split_whitespace().next()?).ok()?.strip_prefix(SSH_PREFIX)?)
        });
        let keys: Option<Vec<Self>> = from_pem.chain(from_ssh).collect();
        keys.filter(|keys| !keys.is_empty()).context("it is not an Ed25519 public key in PEM or OpenSSH form")
    }

    /// The keys in a file, or in the argument itself if that is a key's text.
    pub fn load(argument: &str) -> Result<Vec<Self>> {
        if argument.contains("-----BEGIN") || argument.starts_with("ssh-ed25519 ") {
            return Self::parse(argument).context("cannot use the public key");
        }
        let read = || Self::parse(&String::from_utf8_lossy(&fs::read(argument)?));
        read().with_context(|| format!("cannot use the public key {argument}"))
    }

    /// The key that this user's runs are signed with by default, if there is one yet.
    pub fn users_own() -> Option<Self> {
        Signer::read(&own_key_path().ok()?, KeyOrigin::User).ok().map(|signer| signer.public_key())
    }

    pub fn to_pem(self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).unwrap_or_default()
    }

    /// As `ssh-keygen -l` prints it, which is also the key id that cosign expects.
    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest([SSH_PREFIX, self.as_bytes()].concat())))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

fn own_key_path() -> Result<PathBuf> {
    Ok(state_directory()?.join("signing-key.pem"))
}

/// Keys get pasted with a BOM, CRLF, indentation and blank lines.
pub(super) fn tidy(text: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| format!("{line}\n")).collect()
}
