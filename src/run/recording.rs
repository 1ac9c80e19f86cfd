//! What the processes report, and the plan that each of their kernels gets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use custack_inject::protocol::{Device, Kernel, Launch, Outcome, Plan};

use super::images::{ImageId, Images};
use super::options::Options;
use super::report::Gap;
use super::static_bounds::{self, Outline};

/// All that the processes have reported.
pub struct Recording {
    /// The path of the program, as the user gave it.
    pub program: String,
    pub images: Images,
    pub kernels: Vec<Record>,
    pub devices: Vec<Device>,
    /// The highest limit that the program itself set.
    pub limit_set: Option<u32>,
    pub out_of_memory: bool,
    /// What kept a process, or some of its work, from being measured.
    pub troubles: BTreeSet<String>,
    /// Faults that no measured launch is to blame for, each with the kernels launched since the last measured one.
    pub stray_faults: Vec<(String, BTreeSet<usize>)>,
    by_identity: HashMap<(Option<String>, Option<ImageId>), usize>,
    outlines: HashMap<ImageId, HashMap<String, Outline>>,
}

/// The launches of one kernel of one image, or of all graphs.
#[derive(Default)]
pub struct Record {
    pub symbol: Option<String>,
    pub image: Option<ImageId>,
    pub outline: Option<Outline>,
    pub sm: u32,
    /// The stack that the driver reserves for it unasked.
    pub reserved: u32,
    pub launches: u64,
    pub peak: Option<u32>,
    /// The launches that gave no peak.
    pub gaps: BTreeMap<Gap, u64>,
    /// The peak, and the stack that it would have had without custack, of the launch that outgrew that the most.
    pub overflow: Option<(u32, u32)>,
    /// The highest limit that the program had set at a launch, or the default.
    pub program_limit: u32,
    /// The lowest such limit, of the launches that ran.
    pub lowest_program_limit: Option<u32>,
    /// The highest limit that a launch had.
    pub limit: u32,
    /// Why its plan leaves launches out, where the cap is not the reason.
    left_out: Option<Gap>,
    /// The launches that count against the cap.
    tried: u32,
}

/// What is known of one process.
#[derive(Default)]
pub struct Process {
    pub id: Option<u32>,
    /// In the order of loading. None for one that could not be kept.
    pub images: Vec<Option<ImageId>>,
    pub unmeasured: BTreeSet<usize>,
}

impl Recording {
    pub fn new(program: String) -> io::Result<Self> {
        Ok(Self {
            program,
            images: Images::new()?,
            kernels: Vec::new(),
            devices: Vec::new(),
            limit_set: None,
            out_of_memory: false,
            troubles: BTreeSet::new(),
            stray_faults: Vec::new(),
            by_identity: HashMap::new(),
            outlines: HashMap::new(),
        })
    }

    /// The launches of all graphs.
    pub fn graphs(&self) -> Option<&Record> {
        self.kernels.iter().find(|record| record.symbol.is_none())
    }

    pub fn trouble(&mut self, reason: String, options: &Options) {
        if self.troubles.insert(reason.clone()) {
            (options.on_trouble)(&reason);
        }
    }

    pub fn plan(&mut self, kernel: Kernel, process: &Process, options: &Options) -> Plan {
        let Kernel { symbol, image, registers, reserved, device } = kernel;
        let known = image.and_then(|number| process.images.get(number as usize..=number as usize));
        let found = symbol.as_deref().and_then(|symbol| {
            let mut find = |among| self.find(symbol, registers, among, process, options);
            known.and_then(&mut find).or_else(|| find(&process.images))
        });
        let (image, outline) = found.unzip();

        // A graph may hold any kernel of its process.
        let possible_images = if symbol.is_some() { &[image][..] } else { &process.images };
        let imports: BTreeSet<_> =
            possible_images.iter().flatten().flat_map(|&id| self.images.imports(id)).cloned().collect();
        let launches_from_device = match outline {
            Some(outline) => outline.launches_from_device,
            None => imports.iter().any(|name| static_bounds::is_device_launch(name)),
        };
        let is_selected = |symbol| options.kernels.iter().any(|pattern| pattern.matches(symbol));
        let left_out = if options.kernels.is_empty() || symbol.as_deref().is_some_and(is_selected) {
            launches_from_device.then_some(Gap::DeviceLaunch)
        } else {
            Some(Gap::NotSelected)
        };

        let index = *self.by_identity.entry((symbol.clone(), image)).or_insert_with(|| {
            self.kernels.push(Record { symbol, image, outline, sm: device.sm, reserved, ..Record::default() });
            self.kernels.len() - 1
        });
        if !self.devices.contains(&device) {
            self.devices.push(device);
        }
        let record = &mut self.kernels[index];
        let under_cap = options.max_launches.map(|most| most.saturating_sub(record.tried));
        let launches = if left_out.is_some() { Some(0) } else { under_cap };
        record.left_out = left_out.or(record.left_out.take());
        // What it launches from the device is no part of its static analysis.
        let analysed = outline.filter(|_| !launches_from_device);
        let bound = analysed.and_then(|outline| outline.bound?.try_into().ok());
        let stride = analysed.and_then(|outline| outline.stride?.try_into().ok());
        Plan { kernel: index as u32, launches, bound, stride, imports: imports.into_iter().collect() }
    }

    /// The image that a kernel came from. Of several with its name and its registers, it is taken to be the last.
    fn find(
        &mut self,
        symbol: &str,
        registers: u32,
        among: &[Option<ImageId>],
        process: &Process,
        options: &Options,
    ) -> Option<(ImageId, Outline)> {
        let defining = self.images.defining(symbol).to_vec();
        let mut fallback = None;
        for &id in among.iter().flatten().rev().filter(|id| defining.contains(id)) {
            let outlines = self.outlines.entry(id).or_insert_with(|| {
                if let Some(process) = process.id {
                    self.images.find_ptx(id, process);
                }
                let imports_launch = self.images.imports(id).iter().any(|name| static_bounds::is_device_launch(name));
                self.images.read(id).map(|image| image.outlines(&options.facts, imports_launch)).unwrap_or_default()
            });
            match outlines.get(symbol) {
                Some(&outline) if outline.registers == Some(registers) => return Some((id, outline)),
                other => fallback = fallback.or(other.map(|&outline| (id, outline))),
            }
        }
        fallback
    }

    pub fn launch(&mut self, launch: Launch, process: &mut Process) -> io::Result<()> {
        let index = launch.kernel as usize;
        let record = self.kernels.get_mut(index).ok_or(io::ErrorKind::InvalidData)?;
        match launch.outcome {
            Outcome::Peak(_) | Outcome::Full | Outcome::PaintLost | Outcome::Failed(_) => {
                record.tried = record.tried.saturating_add(1);
                process.unmeasured.clear();
            }
            Outcome::Refused(_) | Outcome::Captured => {}
            _ => _ = process.unmeasured.insert(index),
        }
        record.add(launch);
        Ok(())
    }
}

impl Record {
    /// The static bound, if it has one without any facts.
    pub fn bound(&self) -> Option<u64> {
        self.outline?.bound
    }

    /// The bound under the facts and the markers, where they make a difference.
    pub fn stated_bound(&self) -> Option<u64> {
        self.outline?.stated_bound.filter(|&stated| Some(stated) != self.bound())
    }

    /// Whether it was recorded into a graph.
    pub fn is_in_graphs(&self) -> bool {
        self.symbol.is_some() && self.gaps.contains_key(&Gap::Captured)
    }

    fn add(&mut self, launch: Launch) {
        self.launches += 1;
        self.program_limit = self.program_limit.max(launch.program_limit);
        self.limit = self.limit.max(launch.limit);
        if !matches!(launch.outcome, Outcome::Refused(_) | Outcome::Captured) {
            let lowest = self.lowest_program_limit.get_or_insert(launch.program_limit);
            *lowest = launch.program_limit.min(*lowest);
        }
        let gap = match launch.outcome {
            Outcome::Peak(peak) => return self.add_peak(peak, launch.limit_alone),
            Outcome::Full => Gap::Full,
            Outcome::PaintLost => Gap::PaintLost,
            Outcome::Uncovered => Gap::Uncovered,
            Outcome::Failed(error) => Gap::Failed(error),
            Outcome::Refused(error) => Gap::Refused(error),
            Outcome::Captured => Gap::Captured,
            Outcome::DuringCapture => Gap::DuringCapture,
            Outcome::Graphics => Gap::Graphics,
            Outcome::Skipped => self.left_out.clone().unwrap_or(Gap::Capped),
            Outcome::TimedOut => Gap::TimedOut,
            Outcome::Unmeasurable(error) => Gap::Unmeasurable(error),
        };
        *self.gaps.entry(gap).or_default() += 1;
    }

    fn add_peak(&mut self, peak: u32, limit_alone: u32) {
        self.peak = self.peak.max(Some(peak));
        let worst = self.overflow.map_or(0, |(peak, limit)| peak - limit);
        if peak.saturating_sub(limit_alone) > worst {
            self.overflow = Some((peak, limit_alone));
        }
    }
}
