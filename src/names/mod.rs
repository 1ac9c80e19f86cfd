//! Symbols made readable: demangling, shortening, matching and stable keys.
//!
//! Every function takes any string: a mangled symbol, a plain one, or a name that is already demangled.

mod deadline;
mod demangle;
mod functor;
mod origin;
mod outline;
mod pattern;
mod shorten;
mod stable;
mod text;
mod wrappers;

pub use demangle::{full, is_mangled, leading_scopes, restore_underscores};
pub use functor::{is_library, user_functor};
pub use origin::{FrontEnd, front_end, is_device_runtime};
pub use pattern::{Pattern, nearest};
pub use shorten::{short, template};
pub use stable::stable_key;
pub use text::{printable, shell_quote};
pub use wrappers::{original, unwrap};

/// Longer symbols are not demangled. The longest in shipped libraries has 28,000 characters.
pub const MAX_SYMBOL_BYTES: usize = 256 << 10;
