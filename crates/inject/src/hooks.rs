//! What happens around each of the program's driver calls.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::captures::Captures;
use crate::connection::Connection;
use crate::context::{Context, Paint};
use crate::ffi::cupti::{self, Call, Notice, Target};
use crate::ffi::driver::{self, Driver, Error, Stream};
use crate::protocol::{Event, Outcome, Settings};
use crate::{lock, module_images};

static PROCESS: OnceLock<Process> = OnceLock::new();

thread_local! {
    static UNOBSERVED: Cell<bool> = const { Cell::new(false) };
    static LAUNCHING: Slot<Result<Paint, Outcome>> = const { Slot(Cell::new(None)) };
    static SETTING_LIMIT: Slot<()> = const { Slot(Cell::new(None)) };
}

struct Process {
    driver: Driver,
    connection: Connection,
    settings: Settings,
    gates: Mutex<BTreeMap<driver::Context, &'static Gate>>,
    captures: Captures,
    fault_told: AtomicBool,
}

/// Lets one thread at a time launch in a context.
#[derive(Default)]
struct Gate {
    context: Mutex<Option<Context>>,
    module_unloaded: AtomicBool,
}

/// A gate that this thread holds, and what it did on entering.
struct Held<T> {
    handle: driver::Context,
    context: MutexGuard<'static, Option<Context>>,
    result: T,
}

/// Keeps a gate held from a call's first callback to its second.
///
/// With no destructor it stays usable while the thread ends, when C++ destructors may still launch kernels.
struct Slot<T>(Cell<Option<ManuallyDrop<Held<T>>>>);

impl<T> Slot<T> {
    fn keep(&self, held: Option<Held<T>>) {
        self.0.set(held.map(ManuallyDrop::new));
    }

    fn take(&self) -> Option<Held<T>> {
        self.0.take().map(ManuallyDrop::into_inner)
    }
}

/// Connects to `custack` and starts to listen to CUPTI. Whatever fails, the program runs on.
pub fn install() {
    let Ok((connection, settings)) = Connection::connect() else { return };
    let driver = match Driver::load() {
        Ok(driver) => driver,
        Err(reason) => return connection.tell(&Event::Trouble(reason.to_string())),
    };
    let process = PROCESS.get_or_init(|| Process {
        driver,
        connection,
        settings,
        gates: Mutex::default(),
        captures: Captures::default(),
        fault_told: AtomicBool::new(false),
    });
    let mut errors = Vec::new();
    for path in &process.settings.cupti {
        match cupti::subscribe(path, notify) {
            Ok(()) => return,
            Err(error) => errors.push(error.to_string()),
        }
    }
    process.connection.tell(&Event::NoCupti(errors.join("\n")));
}

/// Makes driver calls that are not taken for the program's.
fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    let before = UNOBSERVED.replace(true);
    let result = work();
    UNOBSERVED.set(before);
    result
}

fn notify(notice: Notice<'_>) {
    let Some(process) = PROCESS.get() else { return };
    match notice {
        // These two also come in the middle of a launch, so they must not wait for a gate.
        Notice::ModuleLoaded(cubin) => module_images::image_loaded(process.connection.send_image(cubin)),
        Notice::ModuleUnloading => {
            lock(&process.gates).values().for_each(|gate| gate.module_unloaded.store(true, SeqCst))
        }
        _ if UNOBSERVED.get() => {}
        Notice::ContextEnding(handle) => *lock(&process.gate(handle).context) = None,
        Notice::Before(call) => unobserved(|| process.before(call)),
        Notice::After(call, result) => unobserved(|| process.after(call, result)),
    }
}

impl Process {
    fn before(&'static self, call: Call<'_>) {
        module_images::begin_call();
        match call {
            Call::Launch(stream, target) => self.begin_launch(stream, &target),
            // A limit that fell under another thread's paint would make the painter overflow.
            Call::SetStackLimit(_) => SETTING_LIMIT.with(|slot| slot.keep(self.enter(Stream::default(), |_| ()))),
            Call::BeginCapture(stream) => {
                // The gate is held until the capture counts, so no other thread is measuring then.
                let _gate = self.enter(stream, |context| self.raise_limit(context));
                self.captures.begin(stream);
            }
            Call::InstantiateGraph | Call::LaunchOnManyDevices => {
                self.enter(Stream::default(), |context| self.raise_limit(context));
            }
            _ => {}
        }
    }

    fn after(&'static self, call: Call<'_>, result: driver::Result<()>) {
        match (call, result) {
            (Call::Launch(stream, target), _) => {
                self.end_launch(&target, result);
                // A launch that differs from the graph ends a recapture.
                if result.is_err() {
                    self.forget_if_ended(stream);
                }
            }
            (Call::LaunchOnManyDevices, _) => {
                self.connection.tell(&Event::Trouble("cuLaunchCooperativeKernelMultiDevice is not measured".into()));
            }
            (Call::EndCapture(stream), Ok(())) => self.captures.end(stream),
            (Call::BeginCapture(stream) | Call::EndCapture(stream), Err(_)) => self.forget_if_ended(stream),
            (Call::SetStackLimit(bytes), _) => self.end_setting_limit(bytes as u32, result),
            (Call::GotModule(module), _) => _ = module_images::image_of(module),
            (Call::GotFunction(function), _) => _ = self.driver.module_of(function).map(module_images::image_of),
            // A program that doubles its limit must not double ours.
            (Call::GetStackLimit(answer), _) => {
                self.enter(Stream::default(), |context| *answer = context.limit_alone() as usize);
            }
            _ => {}
        }
        match result {
            Err(Error::OUT_OF_MEMORY) => self.connection.tell(&Event::OutOfMemory),
            Err(error) if error.is_fault() && !self.fault_told.swap(true, SeqCst) => {
                self.connection.tell(&Event::Fault(self.driver.describe(error)));
            }
            _ => {}
        }
    }

    fn begin_launch(&'static self, stream: Stream, target: &Target) {
        let held = self.enter(stream, |context| {
            context.meet(target);
            // The driver is asked even with no capture known: CUPTI reports no call that is newer than itself.
            if self.driver.is_capturing(stream) {
                Err(Outcome::Captured)
            } else if self.captures.any() {
                Err(Outcome::DuringCapture)
            } else {
                context.prepare(target)
            }
        });
        LAUNCHING.with(|slot| slot.keep(held));
    }

    fn end_launch(&self, target: &Target, result: driver::Result<()>) {
        let Some(Held { handle, mut context, result: painted }) = LAUNCHING.with(Slot::take) else { return };
        let Some(context) = context.as_mut() else { return };
        let outcome = match (result, painted) {
            // Under CUDA_LAUNCH_BLOCKING the call itself returns the kernel's fault.
            (Err(error), Ok(_)) if error.is_fault() => Outcome::Failed(self.driver.describe(error)),
            (Err(error), _) => Outcome::Refused(self.driver.describe(error)),
            (Ok(()), Err(outcome)) => outcome,
            (Ok(()), Ok(paint)) => (self.driver.within(handle, || context.measure(target, &paint)))
                .unwrap_or_else(|error| Outcome::Unmeasurable(self.driver.describe(error))),
        };
        self.fault_told.fetch_or(matches!(outcome, Outcome::Failed(_)), SeqCst);
        context.report(target, outcome);
    }

    fn end_setting_limit(&self, bytes: u32, result: driver::Result<()>) {
        if let Some(mut held) = SETTING_LIMIT.with(Slot::take)
            && let (Some(context), Ok(())) = (held.context.as_mut(), result)
        {
            context.limit_was_set(bytes);
            self.connection.tell(&Event::LimitSet(bytes));
        }
    }

    fn raise_limit(&self, context: &mut Context) {
        if !self.captures.any() {
            context.raise_limit();
        }
    }

    /// Some errors end a capture and others leave it going, so the driver is asked.
    fn forget_if_ended(&self, stream: Stream) {
        if self.captures.has(stream) && !self.driver.is_capturing(stream) {
            self.captures.end(stream);
        }
    }

    /// Does `work` in the stream's context, and returns with its gate held.
    /// A stream with no sound context yields nothing: the program's own call fails then.
    fn enter<T>(&'static self, stream: Stream, work: impl FnOnce(&mut Context) -> T) -> Option<Held<T>> {
        let handle = self.driver.stream_context(stream).ok()?;
        let gate = self.gate(handle);
        let mut held = lock(&gate.context);
        let result = self.driver.within(handle, || {
            if held.is_none() {
                let wait = move || unobserved(|| self.driver.within(handle, || self.driver.synchronize()).flatten());
                match Context::new(&self.driver, &self.connection, &self.settings, wait) {
                    Ok(context) => *held = Some(context),
                    Err(reason) => self.connection.tell(&Event::Trouble(reason.to_string())),
                }
            }
            let context = held.as_mut()?;
            if gate.module_unloaded.swap(false, SeqCst) {
                context.forget_kernels();
            }
            Some(work(context))
        });
        Some(Held { handle, context: held, result: result.ok()?? })
    }

    /// Gates are leaked, so that one can be held from one callback to the next.
    fn gate(&self, handle: driver::Context) -> &'static Gate {
        lock(&self.gates).entry(handle).or_insert_with(|| Box::leak(Box::default()))
    }
}
