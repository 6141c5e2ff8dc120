//! The policy's `cache`: more directories of a child's home that last, or `false`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::problem::Collector;
use super::yaml::YamlFile;

#[derive(Debug, Clone)]
pub struct CacheSetting {
    pub is_on: bool,
    /// The directories as they were written.
    written: Vec<String>,
}

impl Default for CacheSetting {
    fn default() -> Self {
        Self { is_on: true, written: Vec::new() }
    }
}

impl CacheSetting {
    /// Lists the directories by their plain paths from the home.
    pub fn directories(&self) -> Vec<String> {
        self.written.iter().filter_map(|written| path_in_home(written)).collect()
    }

    pub(super) fn check(&self, source: &YamlFile, found: &mut Collector) {
        for (position, written) in self.written.iter().enumerate() {
            found.require(path_in_home(written).is_some(), || {
                source
                    .problem(&format!("cache/{position}"), format!("`{written}` is not a directory within the home"))
                    .help("give a plain path from a child's home, such as `.cache/shop`")
            });
        }
    }
}

/// Reads `.cache/shop`, `~/.cache/shop/` or `$HOME/.cache/shop`. Anything that is not one place in the home is `None`.
fn path_in_home(written: &str) -> Option<String> {
    let path = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| written.strip_prefix(home)).unwrap_or(written);
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    let is_plain = !path.starts_with(['/', '~']) && !path.contains(['*', '$', '\0']) && !parts.contains(&"..");
    (is_plain && !parts.is_empty()).then(|| parts.join("/"))
}

impl<'de> Deserialize<'de> for CacheSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for CacheSetting {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of directories, or `false`")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self, E> {
        Ok(Self { is_on, ..self })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        match super::values::switch_from(text) {
            Some(is_on) => self.visit_bool(is_on),
            None => Ok(Self { written: vec![text.to_owned()], ..self }),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Ok(Self { written: Vec::deserialize(SeqAccessDeserializer::new(items))?, ..self })
    }
}

impl JsonSchema for CacheSetting {
    fn schema_name() -> Cow<'static, str> {
        "CacheSetting".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["array", "string", "boolean"], "items": {"type": "string"}})
    }
}
