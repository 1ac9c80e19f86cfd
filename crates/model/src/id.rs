//! Typed indices.

/// A function's place in its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

impl FunctionId {
    /// The id of the function at `index` in [`Module::functions`](super::Module::functions).
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its index in [`Module::functions`](super::Module::functions).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
