//! JSON as Python writes it, which is what Bernstein hashes. Numbers keep their text: some do not fit an `f64`.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum PythonJson {
    Null,
    /// The text of a number, `true` or `false`.
    Literal(String),
    Text(String),
    List(Vec<PythonJson>),
    Object(BTreeMap<String, PythonJson>),
}

impl PythonJson {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        Self::from_raw(serde_json::from_slice(bytes)?, 0)
    }

    fn from_raw(raw: &RawValue, depth: usize) -> serde_json::Result<Self> {
        if depth > MAX_DEPTH {
            return Err(serde::de::Error::custom(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        let text = raw.get();
        match text.as_bytes().first() {
            Some(b'{') => {
                let mut members = BTreeMap::new();
                for (name, member) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text)? {
                    members.insert(name, Self::from_raw(member, depth + 1)?);
                }
                Ok(Self::Object(members))
            }
            Some(b'[') => {
                let mut items = Vec::new();
                for item in serde_json::from_str::<Vec<&RawValue>>(text)? {
                    items.push(Self::from_raw(item, depth + 1)?);
                }
                Ok(Self::List(items))
            }
            Some(b'"') => Ok(Self::Text(serde_json::from_str(text)?)),
            Some(b'n') => Ok(Self::Null),
            _ => Ok(Self::Literal(text.to_owned())),
        }
    }

    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// Copies an object with only the members that `keep` accepts.
    pub fn only(&self, keep: impl Fn(&str, &Self) -> bool) -> Self {
        let Self::Object(members) = self else { return Self::Null };
        let kept = members.iter().filter(|(name, value)| keep(name, value));
        Self::object(kept.map(|(name, value)| (name.as_str(), value.clone())))
    }

    /// Gives the text of a string, which is empty for any other value.
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Writes the value with sorted keys and no spaces.
    pub fn to_compact(&self) -> String {
        let mut out = String::new();
        self.write(&mut out);
        out
    }

    /// Writes the value as [`Self::to_compact`] does, and escapes every character from U+007F up.
    pub fn to_compact_ascii(&self) -> String {
        let mut out = String::new();
        for unit in self.to_compact().encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => out.push(byte.into()),
                _ => out.push_str(&format!("\\u{unit:04x}")),
            }
        }
        out
    }

    fn write(&self, out: &mut String) {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Null => out.push_str("null"),
            Self::Literal(text) => out.push_str(text),
            Self::Text(text) => out.push_str(&quoted(text)),
            Self::List(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    item.write(out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (index, (name, value)) in members.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    out.push_str(&quoted(name));
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

impl std::ops::Index<&str> for PythonJson {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        if let Self::Object(members) = self { members.get(name).unwrap_or(&Self::Null) } else { &Self::Null }
    }
}

impl From<&str> for PythonJson {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<usize> for PythonJson {
    fn from(number: usize) -> Self {
        Self::Literal(number.to_string())
    }
}
