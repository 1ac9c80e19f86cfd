//! The memory that the kernels of one image share.

use std::sync::Arc;

use custack_model::{Arch, ImageLocation, ModuleMemory, Storage, Variable};
use serde::Serialize;

use crate::name::{Name, NamePool};

/// What the kernels of one image share.
#[derive(Debug)]
pub struct ModuleRecord {
    /// Where the image was found.
    pub location: Arc<ImageLocation>,
    /// What it is for.
    pub arch: Option<Arch>,
    /// Global and constant memory.
    pub memory: ModuleMemory,
    /// Its variables, largest first, where one of its kernels has a breakdown.
    pub variables: Option<Vec<NamedVariable>>,
}

/// A variable that takes room on the GPU.
#[derive(Debug, Serialize)]
pub struct NamedVariable {
    /// Its symbol and name.
    #[serde(flatten)]
    pub name: Arc<Name>,
    /// Where it lives.
    pub storage: Storage,
    /// Its size.
    pub bytes: u64,
}

/// Largest first.
pub fn named_variables(mut variables: Vec<Variable>, names: &NamePool) -> Vec<NamedVariable> {
    variables.sort_by(|one, other| (other.bytes, &one.symbol).cmp(&(one.bytes, &other.symbol)));
    let name = |Variable { symbol, storage, bytes }| NamedVariable { name: names.get(&symbol), storage, bytes };
    variables.into_iter().map(name).collect()
}
