//! Measures the launches of one CUDA context, one at a time. The context must be current in every call.

use std::collections::{HashMap, HashSet};
use std::time::Duration;
use std::{fmt, io};

use crate::connection::Connection;
use crate::ffi::cupti::Target;
use crate::ffi::driver::{self, Driver, LoadedKernel};
use crate::limit::Headroom;
use crate::module_images;
use crate::painter::{Coat, Painter, Reach};
use crate::protocol::{Device, Event, Kernel, Launch, LimitRules, Outcome, Plan, Settings};
use crate::waiter::Waiter;

/// How far a reading goes past what the static analysis allows.
const SLACK: u32 = 256;

pub struct Context {
    driver: &'static Driver,
    connection: &'static Connection,
    device: Device,
    /// Launches in a context that is shared with graphics (CiG) may be recorded, and run later unseen.
    is_for_graphics: bool,
    rules: LimitRules,
    timeout: Duration,
    idle: Waiter<driver::Result<()>>,
    /// By their imports. An error is the outcome of every launch that needs this painter.
    painters: HashMap<Vec<String>, Result<Painter, Outcome>>,
    coat: Coat,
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
    /// A reading of the whole stack has given a peak, and none has contradicted the plan.
    is_confirmed: bool,
}

/// Paint that is ready for a launch.
pub struct Paint {
    painter: Painter,
    reach: Reach,
}

/// Why a context is not measured.
pub enum Unusable {
    /// The error of a driver call, in words.
    Driver(String),
    NoThread(io::Error),
}

impl fmt::Display for Unusable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Driver(error) => write!(out, "a context is not measured: {error}"),
            Self::NoThread(error) => write!(out, "a context is not measured: cannot start a thread ({error})"),
        }
    }
}

impl Context {
    /// `wait` waits for all the work of the context, on any thread.
    pub fn new(
        driver: &'static Driver,
        connection: &'static Connection,
        settings: &Settings,
        wait: impl Fn() -> driver::Result<()> + Send + 'static,
    ) -> Result<Self, Unusable> {
        let unusable = |error| Unusable::Driver(driver.describe(error));
        let device = driver.device().map_err(unusable)?;
        let headroom = match settings.stack_limit {
            Some(bytes) => Headroom::Chosen(bytes),
            None => Headroom::comfortable(driver.free_memory().map_err(unusable)?, device.slots()),
        };
        Ok(Self {
            driver,
            connection,
            device,
            is_for_graphics: driver.is_for_graphics(),
            rules: settings.rules,
            timeout: Duration::from_millis(settings.timeout_ms.into()),
            idle: Waiter::new(wait).map_err(Unusable::NoThread)?,
            painters: HashMap::new(),
            coat: Coat::BARE,
            given_up: HashSet::new(),
            kernels: HashMap::new(),
            headroom,
            program_limit: settings.rules.default,
            // Not `limit`, which a green context shares with one that may have been raised.
            limit_alone: settings.rules.default,
            limit: driver.stack_limit().map_err(unusable)?,
        })
    }

    pub fn limit_alone(&self) -> u32 {
        self.limit_alone
    }

    /// Notes that the program has set the limit. The next launch raises it again.
    pub fn limit_was_set(&mut self, bytes: u32) {
        let bytes = self.rules.round(bytes);
        (self.program_limit, self.limit_alone) = (bytes, bytes);
        self.note_limit(bytes);
    }

    /// Another limit means other stacks.
    fn note_limit(&mut self, bytes: u32) {
        if std::mem::replace(&mut self.limit, bytes) != bytes {
            self.coat = Coat::BARE;
        }
    }

    /// A new kernel may get the handle of one that is unloaded.
    pub fn forget_kernels(&mut self) {
        self.kernels.clear();
    }

    /// Raises the limit as far as is wanted and the memory allows.
    pub fn raise_limit(&mut self) {
        while let wanted = self.headroom.limit(self.limit_alone, self.rules)
            && wanted > self.limit
            && !self.is_for_graphics
            && self.idle.wait(self.timeout) == Some(Ok(()))
        {
            match (self.driver.set_stack_limit(wanted), self.headroom.halved()) {
                (Ok(()), _) => self.note_limit(wanted),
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
            let plan = self.connection.plan(Kernel { symbol, image, registers, reserved, device: self.device.clone() });
            self.kernels.insert(target.clone(), Tracked { plan, reserved, is_confirmed: false });
        }
        self.limit_alone = self.limit_alone.max(self.rules.round(self.kernels[target].reserved));
    }

    /// Paints the stacks for a launch of a kernel that was met, or says why it won't be measured.
    pub fn prepare(&mut self, target: &Target) -> Result<Paint, Outcome> {
        if self.is_for_graphics {
            return Err(Outcome::Graphics);
        }
        self.raise_limit();
        if self.kernels[target].plan.launches == Some(0) {
            return Err(Outcome::Skipped);
        }
        let Self { driver, .. } = *self;
        let unmeasurable = |error| Outcome::Unmeasurable(driver.describe(error));
        self.wait_for_idle(target)?.map_err(unmeasurable)?;

        let kernel = &self.kernels[target];
        let imports = kernel.plan.imports.clone();
        let painter = self.painters.entry(imports.clone());
        let painter = painter.or_insert_with(|| Painter::new(driver, &self.device, &imports).map_err(unmeasurable));
        let painter = painter.clone()?;
        // The driver raises the limit by itself too, as for a graph's kernels.
        self.note_limit(driver.stack_limit().map_err(unmeasurable)?);
        let reach = self.kernels[target].reach(self.limit);
        if !self.coat.restore(reach, self.limit, |reach| painter.sweep(reach)).map_err(unmeasurable)? {
            // Part of the GPU is withheld from this context, and each try would wait in vain.
            self.painters.insert(imports, Err(Outcome::Uncovered));
            return Err(Outcome::Uncovered);
        }
        Ok(Paint { painter, reach })
    }

    /// Waits for a launch that was prepared, and reads the paint.
    pub fn measure(&mut self, target: &Target, paint: &Paint) -> Outcome {
        let outcome = match self.wait_for_idle(target) {
            Err(outcome) => outcome,
            Ok(Err(error)) => Outcome::Failed(self.driver.describe(error)),
            Ok(Ok(())) => match paint.painter.sweep(paint.reach) {
                Ok(tally) => tally.outcome(),
                Err(error) => Outcome::Unmeasurable(self.driver.describe(error)),
            },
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

    /// Ends a launch of a kernel that was met, whether or not it was measured.
    pub fn report(&mut self, target: &Target, outcome: Outcome) {
        if !matches!(outcome, Outcome::Peak(_)) {
            self.coat.wear(self.kernels[target].plan.bound);
        }
        let Self { program_limit, limit_alone, limit, .. } = *self;
        let (kernel, limit) = (self.kernels[target].plan.kernel, limit.max(limit_alone));
        self.connection.tell(&Event::Launch(Launch { kernel, program_limit, limit_alone, limit, outcome }));
    }
}

impl Tracked {
    fn reach(&self, limit: u32) -> Reach {
        let trusted = |bytes: Option<u32>| {
            bytes.filter(|_| self.is_confirmed).map_or(limit, |bytes| bytes.saturating_add(SLACK).min(limit))
        };
        let depth = trusted(self.plan.bound);
        Reach { depth, stride: trusted(self.plan.stride).min(depth) }
    }

    fn learn(&mut self, outcome: &Outcome) {
        let plan = &mut self.plan;
        plan.launches = plan.launches.map(|left| left.saturating_sub(1));
        match *outcome {
            Outcome::Peak(peak) if plan.bound.is_none_or(|bound| peak <= bound) => self.is_confirmed = true,
            // Something writes to the stack that the static analysis does not know of.
            Outcome::Peak(_) | Outcome::Full | Outcome::PaintLost => (plan.bound, plan.stride) = (None, None),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_is_relied_on_only_while_the_readings_agree_with_it() {
        let whole = Reach { depth: 4096, stride: 4096 };
        for (bound, stride, reach, surprise) in [
            (Some(160), None, Reach { depth: 416, stride: 416 }, Outcome::Peak(164)),
            (None, Some(432), Reach { depth: 4096, stride: 688 }, Outcome::Full),
        ] {
            let plan = Plan { kernel: 0, launches: Some(2), bound, stride, imports: Vec::new() };
            let mut kernel = Tracked { plan, reserved: 160, is_confirmed: false };
            assert_eq!(kernel.reach(4096), whole);
            kernel.learn(&Outcome::Peak(160));
            assert_eq!((kernel.reach(4096), kernel.reach(256)), (reach, Reach { depth: 256, stride: 256 }));
            kernel.learn(&surprise);
            assert_eq!((kernel.reach(4096), kernel.plan.launches), (whole, Some(0)));
        }
    }
}
