//! Finds the device code in files, and reads it into the model: cubins, PTX and build logs.

pub mod cubin;
pub mod input;
pub mod log;
mod markers;
pub mod patch;
pub mod ptx;
pub mod ptxas;
mod sass;
pub mod vtable;
