//! The policy's `env`: the plain variables that every child gets.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

/// The variables in the order written, whether as one name, a list of names, or a map from names to values.
#[derive(Debug, Clone, Default)]
pub struct PolicyVariables(pub Vec<PolicyVariable>);

#[derive(Debug, Clone)]
pub struct PolicyVariable {
    pub name: String,
    /// Without a value, the variable is inherited from paraph's environment.
    pub value: Option<String>,
    /// The key or the position under which it is written, for messages.
    pub(super) place: String,
}

impl PolicyVariables {
    fn inheriting(names: Vec<String>) -> Self {
        let variable = |(position, name): (usize, _)| PolicyVariable { name, value: None, place: position.to_string() };
        Self(names.into_iter().enumerate().map(variable).collect())
    }
}

impl<'de> Deserialize<'de> for PolicyVariables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for PolicyVariables {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of names, or a map from names to values")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self, E> {
        Ok(Self::inheriting(vec![name.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(names)).map(Self::inheriting)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self, A::Error> {
        let values = IndexMap::<String, Option<String>>::deserialize(MapAccessDeserializer::new(entries))?;
        let variable = |(name, value): (String, _)| PolicyVariable { place: name.clone(), name, value };
        Ok(Self(values.into_iter().map(variable).collect()))
    }
}

impl JsonSchema for PolicyVariables {
    fn schema_name() -> Cow<'static, str> {
        "Variables".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "array", "object"],
            "items": {"type": "string"},
            "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
        })
    }
}
