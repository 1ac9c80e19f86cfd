//! The call graphs of `custack graph`.

pub mod dot;
pub mod json;
pub mod text;
pub mod view;
