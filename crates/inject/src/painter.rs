//! Keeps the stacks of one context painted, and reads how much of the paint a launch wore off.
//!
//! The paint stays from one launch to the next, and each reading restores what it finds worn. So a launch costs time in
//! proportion to the stack that it can have reached, and not to the limit.

use crate::ffi::driver::{Driver, Result, Sweeper};
use crate::protocol::{Device, Outcome};

/// Divides the threads of an SM on every architecture, into fewer blocks than an SM holds.
const BLOCK_THREADS: u32 = 256;
/// A thread that wrote this close to the end of the paint may have gone past it.
const MARGIN: u32 = 64;

/// The module of the kernel that does both. The driver compiles it for the GPU at hand.
///
/// The driver keeps the top of each stack for calls such as printf, but gives that part to the kernels of a module
/// that uses the device runtime. A painter with the same imports starts where they do. It never calls them.
pub fn painter_ptx(imports: &[String]) -> String {
    let import = |(index, name)| {
        format!(".extern .func {name}();\n.visible .entry custack_import_{index}() {{ call.uni {name}, (); ret; }}\n")
    };
    include_str!("painter.ptx").to_owned() + &imports.iter().enumerate().map(import).collect::<String>()
}

/// The part of each stack that a launch can write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    /// How far down it can go.
    pub depth: u32,
    /// The most that it can pass over without a write. Below this much whole paint, all the paint is whole.
    pub stride: u32,
}

#[derive(Clone, Copy)]
pub struct Painter {
    sweeper: Sweeper,
    slots: u32,
}

impl Painter {
    /// Loads the kernel into the current context, for measuring the kernels of modules with these imports.
    pub fn new(driver: &'static Driver, device: &Device, imports: &[String]) -> Result<Self> {
        Ok(Self { sweeper: driver.load_sweeper(&painter_ptx(imports))?, slots: device.slots() })
    }

    /// Reads and restores the paint within `reach`, whose depth must be within the limit.
    pub fn sweep(self, reach: Reach) -> Result<Tally> {
        // The kernel takes 16 bytes at a time.
        let depth = reach.depth / 16 * 16;
        let arguments = [depth, reach.stride.min(depth), depth.saturating_sub(MARGIN)];
        let [arrived, gave_up, deepest, slots_at_end] =
            self.sweeper.run(self.slots / BLOCK_THREADS, BLOCK_THREADS, arguments)?;
        let covered = arrived * BLOCK_THREADS == self.slots && gave_up == 0;
        Ok(Tally { covered, deepest, slots_at_end, slots: self.slots })
    }
}

/// What is known of the paint in one context.
pub struct Coat {
    /// Below this depth the paint is whole.
    worn: u32,
}

impl Coat {
    /// Stacks that are new, or that may have moved.
    pub const BARE: Self = Self { worn: u32::MAX };

    /// Notes work that was not measured, and how deep it can have gone if that is known.
    pub fn wear(&mut self, depth: Option<u32>) {
        self.worn = self.worn.max(depth.unwrap_or(u32::MAX));
    }

    /// Makes the paint whole down to the depth of `reach`, in stacks of `limit` bytes. Tells whether every slot was reached.
    pub fn restore(&mut self, reach: Reach, limit: u32, mut sweep: impl FnMut(Reach) -> Result<Tally>) -> Result<bool> {
        let worn = std::mem::replace(self, Self::BARE).worn.min(limit);
        let stride = reach.stride.max(worn);
        let mut tally = sweep(Reach { stride, ..reach })?;
        // The driver has moved the stacks, or has run work that it did not report.
        let is_unexpected = tally.deepest > worn;
        if is_unexpected && tally.covered && stride < reach.depth {
            tally = sweep(Reach { stride: reach.depth, ..reach })?;
        }
        if tally.covered {
            let worn = if is_unexpected { limit } else { worn };
            self.worn = if reach.depth >= worn { 0 } else { worn };
        }
        Ok(tally.covered)
    }
}

pub struct Tally {
    covered: bool,
    deepest: u32,
    slots_at_end: u32,
    slots: u32,
}

impl Tally {
    pub fn outcome(&self) -> Outcome {
        match self.slots_at_end {
            _ if !self.covered => Outcome::Uncovered,
            0 => Outcome::Peak(self.deepest),
            many if many > self.slots / 2 => Outcome::PaintLost,
            _ => Outcome::Full,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reading_with_paint_left_in_every_slot_is_a_peak() {
        let outcome = |covered, slots_at_end| Tally { covered, deepest: 432, slots_at_end, slots: 1000 }.outcome();
        assert_eq!(outcome(true, 0), Outcome::Peak(432));
        assert_eq!(outcome(true, 1), Outcome::Full);
        assert_eq!(outcome(true, 1000), Outcome::PaintLost);
        assert_eq!(outcome(false, 0), Outcome::Uncovered);
    }

    /// The strides of the sweeps that restore a coat whose paint is worn down to `deepest`.
    fn strides(coat: &mut Coat, reach: Reach, deepest: u32) -> Vec<u32> {
        let mut strides = Vec::new();
        let sweep = |reach: Reach| {
            strides.push(reach.stride.min(reach.depth));
            Ok(Tally { covered: true, deepest: deepest.min(reach.depth), slots_at_end: 0, slots: 1 })
        };
        assert_eq!(coat.restore(reach, 8192, sweep), Ok(true));
        strides
    }

    #[test]
    fn the_whole_stack_is_swept_only_while_deep_paint_may_be_worn() {
        let (recursive, bounded) = (Reach { depth: 8192, stride: 432 }, Reach { depth: 256, stride: 256 });
        let mut coat = Coat::BARE;
        assert_eq!(strides(&mut coat, bounded, 8192), [256]);
        assert_eq!(strides(&mut coat, recursive, 8192), [8192]);
        assert_eq!(strides(&mut coat, recursive, 0), [432]);

        coat.wear(Some(1000));
        assert_eq!(strides(&mut coat, bounded, 1000), [256]);
        assert_eq!(strides(&mut coat, recursive, 1000), [1000]);
        assert_eq!(strides(&mut coat, recursive, 16), [432, 8192]);

        assert_eq!(strides(&mut coat, bounded, 16), [256]);
        assert_eq!(strides(&mut coat, recursive, 0), [8192]);
    }
}
