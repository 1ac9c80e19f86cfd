//! Measures the peak stack of trials on a GPU: paints every thread's stack, runs the kernel, and reads the paint back.

use std::ffi::CString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::driver::{Gpu, Handle};
use crate::trial::{self, Files, HostCopy, KERNEL, Peaks, Place, Run, Trial};

/// The stack limit while measuring, all of which is painted.
pub(crate) const STACK_BYTES: u32 = 32 * 1024;
/// The file, in a folder of trials, that holds the painting kernel.
pub(crate) const PAINTER: &str = "paint";
const PAINTER_BLOCK: u32 = 256;

/// The trials in `folder` that have not been tried on a GPU.
pub fn pending(folder: &Path) -> Result<Vec<Files>> {
    Ok(Files::list(folder)?.into_iter().filter(|files| !files.peaks().exists()).collect())
}

/// Measures pending trials until one fails. A kernel's fault ruins its process, so the rest need a new one.
pub fn until_failure(folder: &Path) -> Result<()> {
    let bench = Bench::new(folder)?;
    for files in pending(folder)? {
        trial::save(&files.peaks(), &Peaks::Err("the measuring process died".into()))?;
        let peaks: Peaks = bench.measure(&files).map_err(|error| format!("{error:#}"));
        trial::save(&files.peaks(), &peaks)?;
        if let Err(error) = peaks {
            eprintln!("{}: {error}", files.cubin().display());
            break;
        }
    }
    Ok(())
}

struct Bench {
    gpu: Gpu,
    painter: Handle,
    /// Where the painter reports.
    survey: u64,
    /// The kernels' `out`.
    out: u64,
}

impl Bench {
    fn new(folder: &Path) -> Result<Self> {
        let gpu = Gpu::open()?;
        gpu.set_stack_limit(STACK_BYTES)?;
        let module = gpu.load(&fs::read(Files::new(folder, PAINTER).cubin())?)?;
        let painter = gpu.kernel(module, c"survey")?.context("no painting kernel")?;
        let bench = Self { painter, survey: gpu.allocate(16)?, out: gpu.allocate(4096)?, gpu };
        bench.repaint()?;
        ensure!(bench.repaint()? == (0, 0), "this GPU does not keep its stacks between launches");
        Ok(bench)
    }

    /// Restores the paint. Returns how many threads had touched theirs, and the greatest depth in bytes.
    fn repaint(&self) -> Result<(u32, u32)> {
        self.gpu.clear(self.survey, 4)?;
        self.gpu.run(self.painter, self.gpu.thread_slots()? / PAINTER_BLOCK, PAINTER_BLOCK, self.survey, 0)?;
        let [_, dirty_threads, peak_bytes, gave_up] = self.gpu.read(self.survey)?;
        ensure!(gave_up == 0, "the painter could not fill the GPU: is something else using it?");
        Ok((dirty_threads, peak_bytes))
    }

    fn measure(&self, files: &Files) -> Result<Vec<u64>> {
        let trial: Trial = trial::load(&files.trial())?;
        let module = self.gpu.load(&fs::read(files.cubin())?)?;
        let probe = self.gpu.kernel(module, &CString::new(KERNEL)?)?.context("no kernel named probe")?;
        for symbol in [c"_Z5setupPi", c"_Z6changePi"] {
            if let Some(kernel) = self.gpu.kernel(module, symbol)? {
                self.gpu.run(kernel, 1, 1, self.out, 0)?;
            }
        }
        for HostCopy { from, to } in &trial.host_copies {
            self.gpu.copy(self.address(module, to)?, self.address(module, from)?, size_of::<u64>())?;
        }
        // A first launch may make the driver move the stacks, to make room for printf or malloc.
        self.launch(module, probe, &trial.runs[0])?;
        self.repaint()?;
        let peaks = trial.runs.iter().map(|run| self.peak(module, probe, run)).collect::<Result<_>>()?;
        self.gpu.unload(module)?;
        Ok(peaks)
    }

    fn address(&self, module: Handle, place: &Place) -> Result<u64> {
        let start = match &place.variable {
            Some(variable) => self.gpu.global(module, &CString::new(variable.as_str())?)?,
            None => self.out,
        };
        Ok(start + place.offset)
    }

    fn peak(&self, module: Handle, probe: Handle, run: &Run) -> Result<u64> {
        self.launch(module, probe, run)?;
        let (dirty_threads, peak) = self.repaint()?;
        // A warp's store may touch the stacks of all its lanes.
        let lost = peak == STACK_BYTES || dirty_threads as usize > 32 * run.launches.len();
        ensure!(!lost, "the paint was lost: {dirty_threads} threads changed, up to {peak} bytes deep");
        Ok(peak.into())
    }

    fn launch(&self, module: Handle, probe: Handle, run: &Run) -> Result<()> {
        for launch in &run.launches {
            let Some(expected) = launch.trace else {
                self.gpu.run(probe, 1, 1, self.out, launch.n)?;
                continue;
            };
            let trace = self.gpu.global(module, c"trace")?;
            self.gpu.clear(trace, 1)?;
            self.gpu.run(probe, 1, 1, self.out, launch.n)?;
            let [found] = self.gpu.read(trace)?;
            ensure!(found == expected, "n = {}: the kernel left its route (trace {found}, not {expected})", launch.n);
        }
        Ok(())
    }
}
