//! A size as people type it, in a flag or in `custack.toml`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// Bytes, written as `8192`, `0x2000`, `8K` or `8 KiB`. As with any stack size, `KB` is 1024 bytes too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub u64);

/// A text that is no size.
#[derive(Debug, thiserror::Error)]
#[error("a size is a whole number of bytes below 4 GiB, such as 8192, 8K, 8KiB or 0x2000")]
pub struct ParseBytesError;

impl FromStr for Bytes {
    type Err = ParseBytesError;

    fn from_str(text: &str) -> Result<Self, ParseBytesError> {
        let text = text.trim().to_ascii_lowercase();
        let (radix, text) = text.strip_prefix("0x").map_or((10, text.as_str()), |digits| (16, digits));
        let unit = text.trim_start_matches(|letter: char| letter.is_digit(radix));
        let scale = match unit.trim_start() {
            "" | "b" => 1,
            "k" | "kb" | "kib" => 1 << 10,
            "m" | "mb" | "mib" => 1 << 20,
            _ => return Err(ParseBytesError),
        };
        let number = u32::from_str_radix(&text[..text.len() - unit.len()], radix).ok();
        number.and_then(|number| number.checked_mul(scale)).map(|bytes| Self(bytes.into())).ok_or(ParseBytesError)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrText;

        impl Visitor<'_> for NumberOrText {
            type Value = Bytes;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a size, such as 8192 or \"8K\"")
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Bytes, E> {
                number.try_into().map(Bytes).map_err(|_| E::custom(ParseBytesError))
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Bytes, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(NumberOrText)
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"description": "Such as 8192 or \"8K\".", "type": ["integer", "string"], "minimum": 0})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_several_spellings() {
        for text in ["8192", "8K", "8k", "8KB", "8 KiB", "0x2000", "8192 B"] {
            assert_eq!(text.parse().ok(), Some(Bytes(8192)), "{text}");
        }
        for text in ["", "K", "0x", "-1", "1.5K", "8G", "4096M", "8Ké"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }
}
