//! Shares proofs between modules of PTX that differ only in their target, as those of one fatbin often do.

use std::sync::{Arc, Mutex, PoisonError};

use custack_analysis::SourceProofs;
use memchr::memmem;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

/// What was proved from each text.
#[derive(Default)]
pub struct Proofs(Mutex<FxHashMap<[u8; 32], Arc<SourceProofs>>>);

impl Proofs {
    pub fn of(&self, ptx: &[u8]) -> Arc<SourceProofs> {
        const TARGET: &[u8] = b"\n.target sm_";
        let (head, rest) = ptx.split_at(memmem::find(ptx, TARGET).map_or(ptx.len(), |start| start + TARGET.len()));
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let key = Sha256::new().chain_update(head).chain_update(&rest[digits..]).finalize().into();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_target_may_differ() {
        let proofs = Proofs::default();
        let of = |sm: u32, code: &str| proofs.of(format!(".version 8.0\n.target sm_{sm}\n{code}").as_bytes());
        assert!(Arc::ptr_eq(&of(60, "add.u32 a, a, 1;"), &of(100, "add.u32 a, a, 1;")));
        assert!(!Arc::ptr_eq(&of(60, "add.u32 a, a, 1;"), &of(60, "add.u32 a, a, 2;")));
    }
}
