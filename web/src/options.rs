//! Turns options, which are named as the flags of `paraph verify` are, into demands.

use paraph_verify::{Demands, PublicKey};

/// The lengths of a git object's id, with SHA-1 and with SHA-256.
const ID_LENGTHS: [usize; 2] = [40, 64];

/// Reads a JSON list of pairs, each a name and a value. An option that is not understood is an error, never ignored.
pub fn demands(options: &[u8]) -> Result<Demands, String> {
    let options: Vec<(String, String)> = serde_json::from_slice(options).map_err(|error| error.to_string())?;
    let mut demands = Demands::default();
    for (name, value) in options {
        add(&mut demands, &name, value.trim()).map_err(|error| format!("cannot use `{name}`: {error}"))?;
    }
    Ok(demands)
}

fn add(demands: &mut Demands, name: &str, value: &str) -> Result<(), Box<dyn std::error::Error>> {
    match name {
        "public-key" => demands.keys.extend(PublicKey::parse(value)?),
        "witness" => demands.witnesses.push(PublicKey::parse(value)?),
        "commit" => set_once(&mut demands.gated, object_id(value)?)?,
        "repository" => set_once(&mut demands.repository, value.to_owned())?,
        "policy-digest" => set_once(&mut demands.policy_digest, value.parse()?)?,
        "no-waivers" => demands.no_waivers |= switch(value)?,
        "integrity-only" => demands.integrity_only |= switch(value)?,
        "allow-failed" => demands.allow_failed |= switch(value)?,
        "identity" | "issuer" | "bundle" | "trusted-root" | "timestamp-cert" => {
            return Err("this build cannot make that check; `paraph verify` can".into());
        }
        _ => return Err("there is no such option".into()),
    }
    Ok(())
}

fn set_once<T>(demand: &mut Option<T>, value: T) -> Result<(), &'static str> {
    if demand.replace(value).is_some() { Err("it is given twice") } else { Ok(()) }
}

fn object_id(value: &str) -> Result<String, &'static str> {
    if ID_LENGTHS.contains(&value.len()) && value.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        Ok(value.to_lowercase())
    } else {
        Err("there is no repository here, so give the whole id that `git rev-parse 'COMMIT^{tree}'` prints")
    }
}

fn switch(value: &str) -> Result<bool, &'static str> {
    match value {
        "" | "true" => Ok(true),
        "false" => Ok(false),
        _ => Err("expected `true`, `false` or no value"),
    }
}
