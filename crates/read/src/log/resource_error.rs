//! The errors of ptxas and nvlink for code that needs too much of something.

use custack_model::log::{Resource, ResourceError};

use super::cursor::Cursor;
use super::symbol::quoted_symbol;

/// What follows `Entry`: `function 'K' uses too much shared data (0x10000 bytes, 0xc000 max)`, or
/// `function 'K' with max regcount of 64 calls function 'F' with regcount of 96`.
pub fn of_kernel(cursor: &mut Cursor) -> Option<ResourceError> {
    cursor.eat("function")?;
    let kernel = Some(quoted_symbol(cursor)?);
    if cursor.eat("with max regcount of").is_some() {
        let limit = cursor.number()?;
        cursor.eat("calls function")?;
        let resource = Resource::Registers(quoted_symbol(cursor)?);
        let used = cursor.attempt(|cursor| cursor.eat("with regcount of").and_then(|()| cursor.number()));
        return Some(ResourceError { kernel, resource, used_and_limit: used.map(|used| (used, limit)), line: 0 });
    }
    cursor.eat("uses too much")?;
    Some(ResourceError { kernel, ..too_much(cursor)? })
}

/// What follows `File`: `uses too much global constant data (0x12000 bytes, 0x10000 max)`.
pub fn of_file(cursor: &mut Cursor) -> Option<ResourceError> {
    cursor.eat("uses too much global")?;
    too_much(cursor)
}

fn too_much(cursor: &mut Cursor) -> Option<ResourceError> {
    let resources = [
        ("shared data", Resource::Shared),
        ("local data", Resource::Local),
        ("constant data", Resource::Constant),
        ("parameter space", Resource::Parameters),
        ("data for compiler-generated constants", Resource::OptimizerConstants),
    ];
    let (_, resource) = resources.into_iter().find(|(words, _)| cursor.eat(words).is_some())?;
    Some(ResourceError { kernel: None, resource, used_and_limit: cursor.attempt(sizes), line: 0 })
}

/// `(bank 0, 0x4010 bytes + 0x10 bytes system, 0x4000 max)`
fn sizes(cursor: &mut Cursor) -> Option<(u64, u64)> {
    cursor.eat("(")?;
    if cursor.eat("bank").is_some() {
        cursor.number()?;
        cursor.eat(",")?;
    }
    let mut used = size(cursor, "bytes")?;
    if cursor.eat("+").is_some() {
        used = used.checked_add(size(cursor, "bytes system")?)?;
    }
    cursor.eat(",")?;
    Some((used, size(cursor, "max)")?))
}

/// A hexadecimal number before `unit`. Wrapping may have dropped the space, and `bytes` starts with a digit.
fn size(cursor: &mut Cursor, unit: &str) -> Option<u64> {
    cursor.eat("0x")?;
    let digits = cursor.rest().bytes().take_while(u8::is_ascii_hexdigit).count();
    let runs_into_unit = digits > 0 && cursor.rest()[digits - 1..].starts_with("by");
    let number = u64::from_str_radix(cursor.take(digits - usize::from(runs_into_unit)), 16).ok()?;
    cursor.eat(unit).map(|()| number)
}
