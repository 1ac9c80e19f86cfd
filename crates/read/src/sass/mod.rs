//! Reads calls and stack-pointer moves from machine code. It is not a disassembler.
//!
//! Nearly every function reserves one fixed frame and makes direct calls, which a single quick scan finds. The others
//! are traced along their control flow.

mod cfg;
mod code;
mod context;
mod dataflow;
mod filter;
mod instruction;
pub mod lift;
pub mod local;
mod maxwell;
mod registers;
mod scan;
mod stack_offset;
mod state;
mod value;
mod volta;
mod watch;

use std::ops::Range;

pub use code::Code;
pub use context::SectionContext;
use custack_model::{Frame, FrameLayout};
use dataflow::Trace;
pub use instruction::{Operation, Target};
pub use registers::Registers;
use scan::Scan;
pub use value::{AbstractValue, Place};

/// Where a call goes, in the terms of the section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To this offset.
    Offset(u32),
    /// To this symbol.
    Symbol(usize),
    /// Through a pointer.
    Pointer {
        /// Whether the pointer is an offset in the section rather than an address.
        relative: bool,
        /// Every way that it may have come about, if that is known.
        origins: Option<Vec<AbstractValue>>,
    },
}

/// What one function does with the stack.
pub struct Body {
    /// Its addresses are offsets in the section.
    pub frame: Frame,
    /// The offset of each alloca.
    pub alloca_sites: Vec<u32>,
    /// Each call with its offset, in order. Calls into the driver that are recorded as such are left out.
    pub calls: Vec<(u32, Destination)>,
}

/// Reads the function in `range`, which [`Code::holds`].
pub fn read(code: Code, range: Range<u32>, is_kernel: bool, context: &impl SectionContext) -> Body {
    let mut scan = Scan::new(code, range.clone(), context);
    let plain = scan.plain_frame(is_kernel);
    if scan.pointer_calls().next().is_some() || plain.is_some_and(|frame| frame.bytes > 0) {
        scan.add_labels();
    }
    let plain =
        plain.filter(|&frame| !scan.may_repeat(frame)).map(|frame| Frame::Known(FrameLayout::fixed(frame.bytes)));
    let quick = |frame| Some(Trace { frame, alloca_sites: Vec::new(), pointers: scan.nearby_pointers()? });
    let Trace { frame, alloca_sites, pointers } = plain.and_then(quick).unwrap_or_else(|| {
        let trace = dataflow::trace(code, range, is_kernel, context);
        Trace { frame: plain.unwrap_or(trace.frame), ..trace }
    });
    let destination = |offset: u32, target| match (target, context.relocation(offset)) {
        (Target::Pointer { relative, .. }, _) => {
            let origins = pointers.get(&offset).and_then(|value| value.origins()).map(<[AbstractValue]>::to_vec);
            Destination::Pointer { relative, origins }
        }
        (_, Some((symbol, _))) => Destination::Symbol(symbol),
        (Target::Offset(label), None) => Destination::Offset(label),
        (Target::Relocated, None) => Destination::Offset(u32::MAX),
    };
    Body {
        frame,
        alloca_sites,
        calls: scan.calls.into_iter().map(|(offset, target)| (offset, destination(offset, target))).collect(),
    }
}
