//! One reader for each kind of input. All of them produce the model.

pub mod log;
pub mod ptx;
