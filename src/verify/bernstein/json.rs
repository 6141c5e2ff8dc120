//! JSON as Python writes it, which is what Bernstein hashes. Numbers keep their text: some do not fit an `f64`.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    Null,
    /// A number, `true` or `false`.
    Literal(String),
    Text(String),
    List(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

impl Json {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(bytes).and_then(|raw| Self::of(raw, 0)).map_err(|error| error.to_string())
    }

    fn of(raw: &RawValue, depth: usize) -> serde_json::Result<Self> {
        if depth > MAX_DEPTH {
            return Err(serde::de::Error::custom(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        let (text, inner) = (raw.get(), |raw| Self::of(raw, depth + 1));
        Ok(match text.as_bytes().first() {
            Some(b'{') => {
                let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?.into_iter();
                Self::Object(members.map(|(name, raw)| Ok((name, inner(raw)?))).collect::<serde_json::Result<_>>()?)
            }
            Some(b'[') => {
                Self::List(serde_json::from_str::<Vec<_>>(text)?.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'"') => Self::Text(serde_json::from_str(text)?),
            Some(b'n') => Self::Null,
            _ => Self::Literal(text.to_owned()),
        })
    }

    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// An object with only the members that `keep` accepts.
    pub fn only(&self, keep: impl Fn(&str, &Self) -> bool) -> Self {
        let Self::Object(members) = self else { return Self::Null };
        let kept = members.iter().filter(|(name, value)| keep(name, value));
        Self::object(kept.map(|(name, value)| (name.as_str(), value.clone())))
    }

    /// Empty for anything but a string.
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Sorted keys and no spaces. With `ascii`, everything from U+007F up is escaped.
    pub fn tight(&self, ascii: bool) -> String {
        let mut out = String::new();
        self.write(&mut out);
        if !ascii {
            return out;
        }
        out.encode_utf16().fold(String::with_capacity(out.len()), |mut escaped, unit| {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => escaped.push(byte.into()),
                _ => drop(write!(escaped, "\\u{unit:04x}")),
            }
            escaped
        })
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
                    out.extend((index > 0).then_some(','));
                    item.write(out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (index, (name, value)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    out.push_str(&quoted(name));
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

impl std::ops::Index<&str> for Json {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        if let Self::Object(members) = self { members.get(name).unwrap_or(&Self::Null) } else { &Self::Null }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<usize> for Json {
    fn from(number: usize) -> Self {
        Self::Literal(number.to_string())
    }
}
