//! Recognises bytes without keeping them.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Stands for a cubin or a symbol, without the zeros that a fatbin may pad it with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContentKey {
    hash: u64,
    length: usize,
}

impl ContentKey {
    pub fn of(bytes: &[u8]) -> Self {
        let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let mut hasher = DefaultHasher::new();
        bytes[..length].hash(&mut hasher);
        Self { hash: hasher.finish(), length }
    }
}
