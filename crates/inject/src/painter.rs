//! Paints the stacks of one context, and reads how much of the paint a launch wore off.

use std::sync::atomic::{AtomicU32, Ordering};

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

    /// Paints the top `depth` bytes, a multiple of 16 within the limit. Yields nothing unless every slot was reached.
    pub fn paint(self, depth: u32) -> Result<Option<Paint>> {
        static SEED: AtomicU32 = AtomicU32::new(0x27D4_EB2F);
        let paint = Paint { painter: self, depth, seed: SEED.fetch_add(0xC2B2_AE35, Ordering::Relaxed) };
        Ok(paint.sweep(true)?.covered.then_some(paint))
    }
}

/// One coat of paint.
pub struct Paint {
    painter: Painter,
    depth: u32,
    seed: u32,
}

impl Paint {
    pub fn read(&self) -> Result<Outcome> {
        Ok(self.sweep(false)?.outcome(self.painter.slots))
    }

    fn sweep(&self, paints: bool) -> Result<Tally> {
        let arguments = [paints.into(), self.depth, self.depth.saturating_sub(MARGIN), self.seed];
        let blocks = self.painter.slots / BLOCK_THREADS;
        let [arrived, gave_up, deepest, slots_at_end] = self.painter.sweeper.run(blocks, BLOCK_THREADS, arguments)?;
        Ok(Tally { covered: arrived * BLOCK_THREADS == self.painter.slots && gave_up == 0, deepest, slots_at_end })
    }
}

struct Tally {
    covered: bool,
    deepest: u32,
    slots_at_end: u32,
}

impl Tally {
    fn outcome(&self, slots: u32) -> Outcome {
        match self.slots_at_end {
            _ if !self.covered => Outcome::Uncovered,
            0 => Outcome::Peak(self.deepest),
            many if many > slots / 2 => Outcome::PaintLost,
            _ => Outcome::Full,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reading_with_paint_left_in_every_slot_is_a_peak() {
        let outcome = |covered, slots_at_end| Tally { covered, deepest: 432, slots_at_end }.outcome(1000);
        assert_eq!(outcome(true, 0), Outcome::Peak(432));
        assert_eq!(outcome(true, 1), Outcome::Full);
        assert_eq!(outcome(true, 1000), Outcome::PaintLost);
        assert_eq!(outcome(false, 0), Outcome::Uncovered);
    }
}
