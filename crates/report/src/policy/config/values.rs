//! The values in `custack.toml`. Each is checked as it is read, so that an error has its line.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use custack_model::names::Pattern;
use custack_model::{Arch, ImageLocation};
use globset::{Glob, GlobSet};
use schemars::JsonSchema;
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A mangled symbol, a glob, or the end of a qualified name.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Name(pub Pattern);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.to_string().cmp(&other.0.to_string())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An architecture, such as "sm_90", which also covers "sm_90a".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ArchName(#[schemars(with = "String")] pub Arch);

/// A glob for the end of a path, such as "libfoo.so*" or "third_party/**".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct PathGlob {
    pub text: String,
    glob: GlobSet,
}

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let glob = Glob::new(&format!("**/{}", text.trim_start_matches("./"))).and_then(|glob| GlobSet::new([glob]));
        Ok(Self { glob: glob.map_err(|error| format!("this is not a valid glob: {}", error.kind()))?, text })
    }
}

impl PathGlob {
    /// Whether it matches the file that an image is in, or the member of that file.
    pub fn matches(&self, origin: &ImageLocation) -> bool {
        [Some(&origin.input), origin.member.as_ref()].into_iter().flatten().any(|path| self.glob.is_match(&**path))
    }
}

/// Text that is not blank.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Filled(pub String);

impl TryFrom<String> for Filled {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.into())).ok_or("the reason is empty")
    }
}

/// A count from 1 up.
pub type Positive = std::num::NonZeroU32;

/// A share in per cent. It is rounded to a whole number.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Percent(pub u64);

impl TryFrom<f64> for Percent {
    type Error = &'static str;

    // A fraction such as 0.5 would pass every kernel.
    fn try_from(value: f64) -> Result<Self, Self::Error> {
        let is_percent = value > 1.0 && value <= 100.0;
        is_percent
            .then_some(Self(value.round() as u64))
            .ok_or("occupancy is in per cent, above 1 and up to 100: write 50 for a half")
    }
}

/// One value, or a list of them.
#[derive(Debug)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl OneOrMany<ArchName> {
    /// Whether code for `arch` is meant. Code that names no architecture is meant only if the list is absent.
    pub fn covers(&self, arch: Option<Arch>) -> bool {
        self.0.is_empty() || arch.is_some_and(|arch| self.0.iter().any(|name| name.0.covers(arch)))
    }
}

impl OneOrMany<Name> {
    /// Whether any of the names matches.
    pub fn matches(&self, symbol: &str) -> bool {
        self.0.iter().any(|name| name.0.matches(symbol))
    }
}

// An untagged enum would hide what is wrong with the value, and where.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(StrDeserializer::new(text))?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                let values = Vec::deserialize(SeqAccessDeserializer::new(list))?;
                if values.is_empty() { Err(serde::de::Error::custom("the list is empty")) } else { Ok(values) }
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = generator.subschema_for::<T>();
        schemars::json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
    }
}
