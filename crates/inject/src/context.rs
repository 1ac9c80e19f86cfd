//! Measures the launches of one CUDA context, one at a time. The context must be current in every call.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::connection::Connection;
use crate::ffi::cupti::Target;
use crate::ffi::driver::{self, Driver, LoadedKernel};
use crate::limit::{DEFAULT_LIMIT, Headroom};
use crate::module_images;
use crate::painter::{Paint, Painter};
use crate::protocol::{Device, Event, Kernel, Launch, Outcome, Plan, Settings};
use crate::waiter::Waiter;

/// How far past a kernel's static bound the paint goes.
const PAST_THE_BOUND: u32 = 256;

pub struct Context {
    driver: &'static Driver,
    link: &'static Connection,
    device: Device,
    timeout: Duration,
    idle: Waiter<driver::Result<()>>,
    /// By their imports. An error is the outcome of every launch that needs this painter.
    painters: HashMap<Vec<String>, Result<Painter, Outcome>>,
    kernels: HashMap<Target, Tracked>,
    given_up: HashSet<Target>,
    headroom: Headroom,
    /// The limit that the program has set.
    program_limit: u32,
    /// The limit that it would have now without custack.
    limit_alone: u32,
    /// The limit that it has.
    limit: u32,
}

struct Tracked {
    plan: Plan,
    /// The stack that the driver reserves for it unasked.
    reserved: u32,
    /// A reading of the whole stack agreed with the plan's bound.
    bound_confirmed: bool,
}

impl Context {
    pub fn new(
        handle: driver::Context,
        driver: &'static Driver,
        link: &'static Connection,
        settings: &Settings,
    ) -> Result<Self, String> {
        let describe = |error| driver.describe(error);
        let device = driver.device().map_err(describe)?;
        let limit = driver.stack_limit().map_err(describe)?;
        let headroom = match settings.stack_limit {
            Some(bytes) => Headroom::Chosen(bytes),
            None => Headroom::comfortable(driver.free_memory().map_err(describe)?, device.slots()),
        };
        let idle =
            Waiter::new(move || crate::hooks::unobserved(|| driver.within(handle, || driver.synchronize()).flatten()));
        Ok(Self {
            driver,
            link,
            device,
            timeout: Duration::from_millis(settings.timeout_ms.into()),
            idle: idle.map_err(|error| error.to_string())?,
            painters: HashMap::new(),
            given_up: HashSet::new(),
            kernels: HashMap::new(),
            headroom,
            program_limit: DEFAULT_LIMIT,
            // Not `limit`, which a green context shares with one that may have been raised.
            limit_alone: DEFAULT_LIMIT,
            limit,
        })
    }

    pub fn limit_alone(&self) -> u32 {
        self.limit_alone
    }

    /// Notes that the program has set the limit. The next launch raises it again.
    pub fn limit_was_set(&mut self, bytes: u32) {
        let bytes = bytes.next_multiple_of(16);
        (self.program_limit, self.limit_alone, self.limit) = (bytes, bytes, bytes);
    }

    /// A new kernel may get the handle of one that is unloaded.
    pub fn forget_kernels(&mut self) {
        self.kernels.clear();
    }

    /// Raises the limit as far as is wanted and the memory allows.
    pub fn raise_limit(&mut self) {
        while self.headroom.limit(self.limit_alone) > self.limit && self.idle.wait(self.timeout) == Some(Ok(())) {
            let wanted = self.headroom.limit(self.limit_alone);
            match (self.driver.set_stack_limit(wanted), self.headroom.halved()) {
                (Ok(()), _) => self.limit = wanted,
                (Err(_), Some(less)) => self.headroom = less,
                (Err(_), None) => return,
            }
        }
    }

    /// Asks for a plan at a kernel's first launch, and at each launch of a graph, which may hold any kernel.
    pub fn meet(&mut self, target: &Target) {
        if target.is_none() || !self.kernels.contains_key(target) {
            // Loading a module may move the stacks, so it must not be left to the launch, after the paint.
            // A kernel that does not load is not launched either, and the launch reports why.
            let loaded = target.as_ref().and_then(|&(function, _)| self.driver.load_kernel(function).ok());
            let image = loaded.as_ref().and_then(|loaded| module_images::image_of(loaded.module));
            let LoadedKernel { registers, stack: reserved, .. } = loaded.unwrap_or_default();
            let symbol = target.as_ref().map(|(_, symbol)| symbol.clone());
            let plan = self.link.plan(Kernel { symbol, image, registers, reserved, device: self.device.clone() });
            self.kernels.insert(target.clone(), Tracked { plan, reserved, bound_confirmed: false });
        }
        self.limit_alone = self.limit_alone.max(self.kernels[target].reserved.next_multiple_of(16));
    }

    /// Paints the stacks for a launch of a kernel that was met, or says why it won't be measured.
    pub fn prepare(&mut self, target: &Target) -> Result<Paint, Outcome> {
        self.raise_limit();
        if self.kernels[target].plan.launches == Some(0) {
            return Err(Outcome::Skipped);
        }
        let Self { driver, .. } = *self;
        let unmeasurable = |error| Outcome::Unmeasurable(driver.describe(error));
        self.wait_for_idle(target)?.map_err(unmeasurable)?;

        let kernel = &self.kernels[target];
        let painter = (self.painters.entry(kernel.plan.imports.clone()))
            .or_insert_with_key(|imports| Painter::new(driver, &self.device, imports).map_err(unmeasurable));
        // The driver raises the limit by itself too, as for a graph's kernels.
        self.limit = driver.stack_limit().map_err(unmeasurable)?;
        let paint = painter.clone()?.paint(kernel.depth_to_paint(self.limit)).map_err(unmeasurable)?;
        paint.ok_or_else(|| {
            // Part of the GPU is withheld from this context, and each try would wait in vain.
            *painter = Err(Outcome::Uncovered);
            Outcome::Uncovered
        })
    }

    /// Waits for a launch that was prepared, and reads the paint.
    pub fn measure(&mut self, target: &Target, paint: &Paint) -> Outcome {
        let outcome = match self.wait_for_idle(target) {
            Err(outcome) => outcome,
            Ok(Err(error)) => Outcome::Failed(self.driver.describe(error)),
            Ok(Ok(())) => paint.read().unwrap_or_else(|error| Outcome::Unmeasurable(self.driver.describe(error))),
        };
        if let Some(kernel) = self.kernels.get_mut(target) {
            kernel.learn(&outcome);
        }
        outcome
    }

    /// A kernel is waited for in vain only once, or a loop of such launches would take for ever.
    fn wait_for_idle(&mut self, target: &Target) -> Result<driver::Result<()>, Outcome> {
        if self.given_up.contains(target) {
            return Err(Outcome::TimedOut);
        }
        let was_overdue = self.idle.is_overdue();
        self.idle.wait(self.timeout).ok_or_else(|| {
            self.given_up.extend((!was_overdue).then(|| target.clone()));
            Outcome::TimedOut
        })
    }

    pub fn report(&self, target: &Target, outcome: Outcome) {
        let Self { program_limit, limit_alone, limit, .. } = *self;
        let (kernel, limit) = (self.kernels[target].plan.kernel, limit.max(limit_alone));
        self.link.tell(&Event::Launch(Launch { kernel, program_limit, limit_alone, limit, outcome }));
    }
}

impl Tracked {
    fn depth_to_paint(&self, limit: u32) -> u32 {
        let bound = self.plan.bound.filter(|_| self.bound_confirmed);
        bound.map_or(limit, |bound| bound.saturating_add(PAST_THE_BOUND).min(limit)) / 16 * 16
    }

    fn learn(&mut self, outcome: &Outcome) {
        let plan = &mut self.plan;
        plan.launches = plan.launches.map(|left| left.saturating_sub(1));
        match *outcome {
            Outcome::Peak(peak) if plan.bound.is_some_and(|bound| peak <= bound) => self.bound_confirmed = true,
            // Kernels that it launches itself are no part of its bound.
            Outcome::Peak(_) | Outcome::Full | Outcome::PaintLost => plan.bound = None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_relied_on_only_while_the_readings_agree_with_it() {
        let plan = Plan { kernel: 0, launches: Some(2), bound: Some(160), imports: Vec::new() };
        let mut kernel = Tracked { plan, reserved: 160, bound_confirmed: false };
        assert_eq!(kernel.depth_to_paint(4096), 4096);
        kernel.learn(&Outcome::Peak(160));
        assert_eq!((kernel.depth_to_paint(4096), kernel.depth_to_paint(256)), (416, 256));
        kernel.learn(&Outcome::Peak(164));
        assert_eq!((kernel.depth_to_paint(4096), kernel.plan.launches), (4096, Some(0)));
    }
}
