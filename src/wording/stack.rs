//! Words for a function's stack: its size, its formula, its path and what it gets.

use std::sync::Arc;

use custack_analysis::{CycleId, DEFAULT_LIMIT, Formula, Gpu};
use custack_model::names::printable;
use custack_model::{ClaimKind, CompilerStack, SourceLine};
use custack_report::{Basis, FunctionRecord, Name, PathStep, Report};

use super::english;

/// A longer path loses its middle.
const MAX_PATH_STEPS: usize = 10;
/// A longer path gets a line for each function.
const MAX_PATH_WIDTH: usize = 100;

pub fn quoted(name: &Name) -> String {
    format!("`{name}`")
}

/// Only the names that are shown are demangled.
pub fn quoted_list(names: &[Arc<Name>], most: usize) -> String {
    english::list(names.iter().map(|name| std::fmt::from_fn(move |f| write!(f, "`{name}`"))), most)
}

/// `bvh.cu:27`.
pub fn short_place(place: &SourceLine) -> String {
    format!("{}:{}", printable(custack_model::file_name(&place.file)), place.line)
}

/// A stack in a table: its bound, or else the least that it needs.
pub fn cell(bound: Option<u64>, least: Option<u64>) -> String {
    match (bound, least) {
        (Some(bound), _) => bound.to_string(),
        (None, Some(least)) => format!("≥{least}"),
        (None, None) => "unknown".into(),
    }
}

/// The GPU memory that a kernel's stacks take, in a table. It is left out where the default limit takes as much.
pub fn memory_cell(kernel: &FunctionRecord, gpu: Option<Gpu>) -> String {
    if kernel.held_bytes() > DEFAULT_LIMIT { english::memory(kernel.reserved_memory(gpu)) } else { String::new() }
}

/// `render 176 B (render.cu:88) → shade 48 B`.
pub fn path(steps: &[PathStep]) -> String {
    let left_out = steps.len().saturating_sub(MAX_PATH_STEPS);
    let (head, tail) = steps.split_at(steps.len().min(MAX_PATH_STEPS / 2));
    let gap = (left_out > 0).then(|| english::count(left_out, "more call"));
    let parts: Vec<_> = head.iter().map(step).chain(gap).chain(tail[left_out..].iter().map(step)).collect();
    let is_long = parts.iter().map(|part| part.chars().count() + 3).sum::<usize>() > MAX_PATH_WIDTH;
    parts.join(if is_long { "\n→ " } else { " → " })
}

fn step(step: &PathStep) -> String {
    let text = format!("{}{}", step.name, step.frame_bytes.map(|bytes| format!(" {bytes} B")).unwrap_or_default());
    let details: Vec<_> =
        step.call_sites.iter().map(short_place).chain(step.is_indirect.then(|| "by pointer".into())).collect();
    if details.is_empty() { text } else { format!("{text} ({})", details.join(", ")) }
}

/// `800 + 112 × depth`, or with several cycles a `depth(NAME)` for each.
pub fn formula(record: &FunctionRecord, formula: &Formula) -> String {
    let term = |(&cycle, bytes): (&CycleId, &u64)| {
        let remedy = record.causes.open_in(cycle).and_then(|cause| cause.remedies.last());
        let (kind, name) = remedy.map_or((ClaimKind::Depth, "others"), |(kind, name)| (*kind, name.as_str()));
        let which = if formula.per_level.len() > 1 { format!("({})", printable(name)) } else { String::new() };
        format!("{bytes} × {}{which}", kind.name())
    };
    let terms = formula.per_level.iter().rev().map(term).collect::<Vec<_>>().join(" + ");
    match formula.base() {
        0 => terms,
        base @ 1.. => format!("{base} + {terms}"),
        base => format!("{terms} − {}", -base),
    }
}

/// What a function needs, and how far what it gets reaches: `48 × depth bytes on sm_90; the default limit of 1024
/// covers depth 21`. With `cycle`, the formula is one that goes round that cycle.
pub fn needs(report: &Report, record: &FunctionRecord, cycle: Option<CycleId>, on_arch: &str) -> String {
    let (usage, is_whole) = (&record.usage, record.lacks_only_depths());
    let main = usage.main_formula(cycle).filter(|formula| formula.slope() > 0);
    let bytes = main.map_or(usage.at(1).to_string(), |main| formula(record, main));
    let mut text = format!("{}{bytes} bytes{on_arch}", if is_whole { "" } else { "at least " });
    let is_nested = !record.causes.lacks_more_than_nestings;
    let has_alloca = record.causes.has_open_alloca;
    if record.stack_bytes.is_some() && !record.causes.is_empty() {
        text +=
            if record.proved_causes().len() == record.causes.len() { " at worst" } else { " with the stated facts" };
    } else if main.is_some_and(|main| main.bytes_at_depth_1 < usage.at(1)) {
        // A path that goes round no cycle is deeper than the first levels of this one.
        text += &format!(", and never less than {}", usage.at(1));
    } else if main.is_none() && !usage.formulas.is_empty() && record.basis == Basis::Ptx {
        text += ", plus levels whose size PTX doesn't tell";
    } else if main.is_none() && !usage.formulas.is_empty() {
        text += ", as its levels use none of the stack limit";
    }
    if has_alloca {
        text += ", plus the alloca";
    }
    let reach = match usage.depth_covered_by(record.available_bytes) {
        _ if !record.is_kernel => return text,
        Some(0) if main.is_some() => "is too small at any depth".into(),
        Some(0) => "is too small".into(),
        _ if has_alloca => format!("leaves {} bytes", record.available_bytes - usage.at(1)),
        _ if !is_whole => return text,
        Some(depth) if is_nested => format!("covers a nesting of {depth}"),
        Some(depth) => format!("covers depth {depth}"),
        None => "is enough".into(),
    };
    format!("{text}; {} {reach}", supply(report, record))
}

/// Where the stack that `kernel` gets comes from.
pub fn supply(report: &Report, kernel: &FunctionRecord) -> String {
    match (report.settings.limit(), report.settings.stack_limit) {
        (limit, _) if kernel.compiler_stack.fixed_bytes() > Some(limit) => {
            format!("the {} that `custack fix` wrote", kernel.reserved_at_launch)
        }
        (limit, _) if kernel.reserved_at_launch > limit => {
            format!("the driver's reserve of {}", kernel.reserved_at_launch)
        }
        (limit, None) => format!("the default limit of {limit}"),
        (limit, Some(_)) => format!("your limit of {limit}"),
    }
}

/// The figure that the binary records for `kernel`, in a table.
pub fn recorded(kernel: &FunctionRecord) -> String {
    match kernel.compiler_stack {
        CompilerStack::Bytes(bytes) => bytes.to_string(),
        CompilerStack::Fixed(bytes) => format!("fixed at {bytes}"),
        CompilerStack::Unknown => "unknown".into(),
        CompilerStack::Absent => "-".into(),
    }
}

/// What the compiler made of `kernel`. `is_too_low` is whether a figure that it recorded must be.
pub fn compiler_note(kernel: &FunctionRecord, toolkit: Option<&str>, is_too_low: bool) -> Option<String> {
    let compiler = toolkit.map_or("the compiler".into(), |release| format!("CUDA {}", printable(release)));
    match kernel.compiler_stack {
        CompilerStack::Unknown => {
            Some(format!("{compiler} warns that the stack size \"cannot be statically determined\""))
        }
        CompilerStack::Bytes(bytes) => {
            let verdict = if is_too_low { ", which is too low" } else { "" };
            Some(format!("{compiler} printed no warning and recorded {bytes} bytes{verdict}"))
        }
        CompilerStack::Fixed(bytes) => Some(format!("`custack fix` has recorded {bytes} bytes")),
        CompilerStack::Absent => {
            (kernel.basis == Basis::Relocatable).then(|| "this code has yet to be device-linked".into())
        }
    }
}
