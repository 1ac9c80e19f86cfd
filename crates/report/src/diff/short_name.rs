//! The name that a snapshot gives a function.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::name::Name;

/// A short name. Most kernels of a build never change, so theirs is never worked out.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub enum ShortName {
    /// As a baseline has it.
    Stored(String),
    /// That of a symbol in the input.
    Of(Arc<Name>),
}

impl From<String> for ShortName {
    fn from(text: String) -> Self {
        Self::Stored(text)
    }
}

impl Deref for ShortName {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Stored(text) => text,
            Self::Of(name) => name.short(),
        }
    }
}

impl PartialEq for ShortName {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Serialize for ShortName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
