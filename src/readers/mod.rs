//! One reader for each kind of input. All of them produce the model.

pub mod cubin;
pub mod log;
mod markers;
pub mod ptx;
mod sass;
pub mod vtable;
