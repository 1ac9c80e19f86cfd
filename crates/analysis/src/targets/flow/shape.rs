//! What the form of a body's expressions shows, before any value is known.

use custack_model::Body;
use custack_model::body::{Binary, CallSite, Effect, Op, Port, Space, Symbol, Value, Width};

/// How far an expression is looked into.
const MAX_DEPTH: u32 = 8;
/// A kernel that copies bytes of any kind steps by no more than this.
const WIDEST_ACCESS: u64 = 16;

/// The value whose low word this is, or has, in whichever space.
pub fn root(body: &Body, mut value: Value) -> Value {
    loop {
        value = match (&body[value].op, body.converted(value)) {
            (&(Op::Low(inner) | Op::ZeroExtend(inner) | Op::Pair(inner, _)), _) | (_, Some(inner)) => inner,
            _ => return value,
        };
    }
}

/// A value less the constant that is added last, and that constant.
pub fn split(body: &Body, value: Value) -> (Value, i32) {
    match body[value].op {
        Op::Binary(Binary::Add, base, last) => body.constant(last).map_or((value, 0), |bytes| (base, bytes as i32)),
        _ => (value, 0),
    }
}

/// Whether a term of a sum varies, and is a subscript or too narrow to be the pointer.
pub fn is_index(body: &Body, value: Value) -> bool {
    is_widened(body, value) || (body.constant(value).is_none() && body.is_subscript(value))
}

fn is_widened(body: &Body, value: Value) -> bool {
    matches!(body[value].op, Op::SignExtend(_) | Op::ZeroExtend(_))
}

/// Whether an index is a product of 32-bit numbers. Any other may be a pointer, such as one that was rounded by division.
pub fn is_narrow(body: &Body, index: Value) -> bool {
    match body[index].op {
        Op::Binary(Binary::Mul | Binary::Shl, factor, scale) => {
            is_widened(body, factor) && (is_widened(body, scale) || body.constant(scale).is_some())
        }
        _ => false,
    }
}

/// The base that an index is added to, or else the value itself.
pub fn without_index(body: &Body, value: Value) -> Value {
    match body[value].op {
        Op::Binary(Binary::Add, base, index) | Op::Binary(Binary::Add, index, base) if is_index(body, index) => base,
        _ => value,
    }
}

/// Whether a value is a byte or more that was moved up, or a sum with such a term. Compilers join bytes by adding them.
pub fn joins_bytes(body: &Body, value: Value, depth: u32) -> bool {
    match body[value].op {
        Op::Binary(Binary::Shl, _, count) => body.constant(count).is_none_or(|count| count % 8 == 0),
        Op::Binary(Binary::Add, one, other) => {
            depth < MAX_DEPTH / 4 && [one, other].iter().any(|&term| joins_bytes(body, term, depth + 1))
        }
        _ => false,
    }
}

/// A call of the pointer that lies at a fixed distance from the one that an object starts with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dispatch {
    /// Where the call passes the object.
    pub port: Port,
    /// The distance, in bytes.
    pub slot: i32,
    /// How many bytes of the pointer are read. Whole-program code needs only the low word.
    pub bytes: u8,
}

/// Also gives the object.
pub fn dispatch(body: &Body, call: &CallSite) -> Option<(Dispatch, Value)> {
    let load = |value| match body[root(body, value)].op {
        Op::Load(access) if access.bytes >= 4 && access.space != Space::Shared => Some(access),
        _ => None,
    };
    let entry = load(call.target)?;
    let (vtable, slot) = split(body, entry.address);
    // The object must give both words of the pointer, as they lie.
    let is_whole = matches!(body[vtable].op, Op::Load(_));
    let object = load(vtable).filter(|access| is_whole && access.bytes == 8)?.address;
    let is_object =
        |&(_, width, value): &(Port, Width, Value)| width == Width::W64 && is_reload(body, value, object, 0);
    // A register that is no argument may hold the object too, and comes later. The place for a result comes just before.
    let mut ports = call.arguments.iter().filter(is_object);
    let (port, _, value) = ports.next()?;
    let may_be_result = ports.next().is_some_and(|(next, _, other)| next.0 == port.0 + 2 && other != value);
    (value == object || !may_be_result).then_some((Dispatch { port, slot, bytes: entry.bytes }, object))
}

/// Whether two values are one, or are read in the same way. Debug code evaluates the object of a virtual call twice.
fn is_reload(body: &Body, one: Value, other: Value, depth: u32) -> bool {
    let [(one, our_offset), (other, their_offset)] = [one, other].map(|value| split(body, value));
    let [one, other] = [one, other].map(|value| if depth > 0 { without_index(body, value) } else { value });
    our_offset == their_offset
        && match (&body[one].op, &body[other].op) {
            _ if one == other => true,
            (Op::Load(ours), Op::Load(theirs)) => {
                depth < MAX_DEPTH && is_reload(body, ours.address, theirs.address, depth + 1)
            }
            _ => false,
        }
}

/// The parameters of a kernel that point to no object with a vtable, since it overwrites the word where the vtable's
/// pointer would be: with something that it has made, or as part of an element of an array of large structs.
pub fn buffer_parameters(body: &Body) -> Vec<u32> {
    let parameter = |effect: &Effect| {
        let &Effect::Store(access, value) = effect else { return None };
        let address = root(body, access.address);
        let Op::Parameter(offset) = body[without_index(body, address)].op else { return None };
        let has_large_stride = body[address].op.operands().any(|term| match body[root(body, term)].op {
            Op::Binary(Binary::Mul, _, factor) => body.constant(factor) > Some(WIDEST_ACCESS),
            Op::Binary(Binary::Shl, _, count) => body.constant(count) > Some(WIDEST_ACCESS.ilog2().into()),
            _ => false,
        });
        (access.bytes >= 4 && (has_large_stride || is_made(body, value, 0))).then_some(offset)
    };
    body.blocks.iter().flat_map(|block| &block.effects).filter_map(parameter).collect()
}

/// Whether a value is computed, or returned by a call. A vtable pointer is an address, or a copy of one.
fn is_made(body: &Body, value: Value, depth: u32) -> bool {
    let all = |inputs: &[Value]| depth < MAX_DEPTH && inputs.iter().all(|&input| is_made(body, input, depth + 1));
    let value = root(body, value);
    match &body[value].op {
        Op::Constant(_) | Op::Result(..) => true,
        Op::Phi(_, inputs) | Op::Unknown(inputs) => all(inputs),
        &Op::Select(_, one, other) => all(&[one, other]),
        Op::Binary(Binary::Add, ..) => !matches!(
            body[root(body, split(body, value).0)].op,
            Op::Address(Symbol::Variable(_)) | Op::Phi(..) | Op::Select(..)
        ),
        Op::Binary(Binary::Sub | Binary::Mul | Binary::Xor, ..) | Op::Address(Symbol::Frame) => true,
        _ => false,
    }
}
