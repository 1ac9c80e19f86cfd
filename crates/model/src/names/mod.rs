//! Symbols made readable: demangling, shortening, matching and stable keys.
//!
//! Every function takes any string: a mangled symbol, a plain one, or a name that is already demangled.

mod demangle;
mod demangle_timeout;
mod fit;
mod frontend;
mod functor;
mod glob;
mod method;
mod namesakes;
mod outline;
mod pattern;
mod pattern_set;
mod shorten;
mod stable;
mod target;
mod text;
mod wrappers;

pub use demangle::{full, is_mangled, leading_scopes, restore_underscores, twin_symbols};
pub use fit::{Fit, SubjectNames};
pub use frontend::{FrontEnd, front_end};
pub use method::{
    any_class_member, entered_function, is_called_implicitly, is_constructor_or_destructor, is_in_lambda,
    is_inheriting_constructor, is_instance, may_be_implicit, own_name, parameters, scalar_parameters, signature,
    source_function, unnamed_family,
};
pub use namesakes::{digest_suffixes, distinct_names, family};
pub use outline::items;
pub use pattern::{Pattern, nearest};
pub use pattern_set::PatternSet;
pub use shorten::{qualified_name, short, user_functor, without_lambda_calls};
pub use stable::stable_key;
pub use text::{printable, shell_quote};
pub use wrappers::{is_clone, is_clone_in, original_symbol, ptx_symbol, source_symbol, strip_clone_prefix};

/// Longer symbols are not demangled. The longest in shipped libraries has 28,000 characters.
pub const MAX_SYMBOL_BYTES: usize = 256 << 10;
