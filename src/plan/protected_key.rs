//! An entry of `protect` that names one key of a file, such as `package.json#scripts.test`.

use anyhow::{Context, Result};
use serde_yaml::Value;

/// The languages in which a file can have a protected key.
#[derive(Debug, Clone, Copy)]
enum DataFormat {
    Toml,
    Json,
    Yaml,
}

const ENDINGS: [(&str, DataFormat); 4] =
    [(".toml", DataFormat::Toml), (".json", DataFormat::Json), (".yaml", DataFormat::Yaml), (".yml", DataFormat::Yaml)];

#[derive(Debug, Clone)]
pub struct ProtectedKey {
    /// The glob of the files.
    pub files: String,
    /// The key, with a dot between its parts.
    pub key: String,
    format: DataFormat,
}

impl ProtectedKey {
    /// Returns `None` for an entry that is only a glob. A `#` starts a key only after the ending of a known format.
    pub fn parse(entry: &str) -> Option<Self> {
        entry.match_indices('#').find_map(|(at, _)| {
            let (files, key) = (&entry[..at], &entry[at + 1..]);
            let (_, format) = ENDINGS.iter().find(|(ending, _)| files.to_lowercase().ends_with(ending))?;
            Some(Self { files: files.to_owned(), key: key.trim().to_owned(), format: *format })
        })
    }

    /// Reads what a file holds at this key. The list is empty if it has no such key, and can have several values
    /// because a name may itself hold a dot, and a YAML file may hold several documents.
    pub fn values_in(&self, bytes: &[u8]) -> Result<Vec<Value>> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let documents: Vec<Value> = match self.format {
            DataFormat::Toml => vec![serde_yaml::to_value(text.parse::<toml::Table>()?)?],
            DataFormat::Json => vec![serde_yaml::to_value(serde_json::from_str::<serde_json::Value>(&text)?)?],
            DataFormat::Yaml => {
                let mut documents = Vec::new();
                for document in serde_yaml::Deserializer::from_str(&text) {
                    let mut value: Value = serde::Deserialize::deserialize(document)?;
                    value.apply_merge().context("a `<<` cannot be resolved")?;
                    documents.push(value);
                }
                documents
            }
        };
        let mut found = Vec::new();
        for document in &documents {
            collect(document, &self.key.replace('"', ""), &mut found);
        }
        Ok(found)
    }
}

/// Adds every value that `key` can mean. In a list, the key applies to each item.
fn collect(within: &Value, key: &str, found: &mut Vec<Value>) {
    if let Some(items) = within.as_sequence() {
        for item in items {
            collect(item, key, found);
        }
        return;
    }
    found.extend(within.get(key).cloned());
    for (at, _) in key.match_indices('.') {
        if let Some(inner) = within.get(&key[..at]) {
            collect(inner, &key[at + 1..], found);
        }
    }
}
