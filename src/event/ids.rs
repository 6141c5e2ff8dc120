//! The ids of git objects. Each kind has its own type, so that a tree cannot be passed for a commit.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How many hex digits of an id are shown to people.
const SHORT_LENGTH: usize = 10;

macro_rules! object_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(hex: String) -> Self {
                Self(hex)
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                self.as_str()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(&self.0)
            }
        }
    };
}

object_id! {
    /// The id of a git tree: the state of all of a project's files.
    TreeId
}

object_id! {
    /// The id of a git commit.
    CommitId
}

object_id! {
    /// The id of one file's content in git.
    FileId
}

impl TreeId {
    pub fn short(&self) -> &str {
        self.0.get(..SHORT_LENGTH).unwrap_or(&self.0)
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.0.get(..SHORT_LENGTH).unwrap_or(&self.0)
    }
}
