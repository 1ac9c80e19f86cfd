//! A function's identity across builds.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize, Serializer};

/// A [stable key](custack_model::names::stable_key). It is long and is looked up often, so it carries its hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
pub struct Key {
    text: Arc<str>,
    hash: u64,
}

impl<T: Into<Arc<str>>> From<T> for Key {
    fn from(text: T) -> Self {
        let text = text.into();
        Self { hash: FxBuildHasher.hash_one(&text), text }
    }
}

impl Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
