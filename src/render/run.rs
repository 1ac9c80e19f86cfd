//! The report of `custack run`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use custack_analysis::DEFAULT_LIMIT;
use custack_model::names::printable;

use super::table::{Cells, Table};
use crate::run::{Gap, Gpu, KernelRun, RunReport};
use crate::wording::english::{self, memory};

/// Past this many rows, the kernels that gave nothing to act on are counted and not listed.
const MOST_ROWS: usize = 20;
const MOST_NAMES: usize = 3;

const ERROR: (Style, &str) = (AnsiColor::BrightRed.on_default().bold(), "error");
const WARNING: (Style, &str) = (AnsiColor::Yellow.on_default().bold(), "warning");
const NOTE: (Style, &str) = (Style::new().bold(), "note");

/// Writes the table of kernels, what went wrong, and the advice. Troubles were printed as they arose.
pub fn write_text(out: &mut impl Write, report: &RunReport, all: bool) -> io::Result<()> {
    if report.kernels.is_empty() && report.troubles.is_empty() {
        writeln!(out, "custack: the program launched no kernel")?;
    }
    if let Some(limit) = report.kernels.iter().map(|kernel| kernel.measuring_limit_bytes).max() {
        let launches = report.kernels.iter().map(|kernel| kernel.launches).sum::<u64>();
        let measured = report.kernels.iter().map(|kernel| kernel.measured_launches).sum::<u64>();
        let gpus: Vec<_> = report.gpus.iter().map(|gpu| printable(&gpu.name)).collect();
        let (gpus, launches) = (gpus.join(" and "), launch_count(launches));
        writeln!(out, "\ncustack measured {measured} of {launches} on {gpus}, under a limit of {limit} bytes\n")?;
        write_table(out, &report.kernels, all)?;
    }
    for kernel in &report.kernels {
        write_kernel_problems(out, kernel)?;
    }
    write_gaps(out, &report.kernels)?;
    for difference in &report.differences {
        headline(out, ERROR, &difference.message)?;
        difference.stated.iter().try_for_each(|fact| detail(out, "stated", fact))?;
    }
    for note in &report.notes {
        headline(out, WARNING, note)?;
    }
    if report.kernels.is_empty() { Ok(()) } else { write_advice(out, report) }
}

fn headline(out: &mut impl Write, (style, level): (Style, &str), text: &str) -> io::Result<()> {
    writeln!(out, "\n{style}{level}{style:#}: {}", printable(text))
}

fn detail(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "   = {label}: {}", printable(text))
}

fn launch_count(count: u64) -> String {
    format!("{count} launch{}", if count == 1 { "" } else { "es" })
}

fn some_names<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    english::list(names.map(|name| format!("`{name}`")), MOST_NAMES)
}

fn write_table(out: &mut impl Write, kernels: &[KernelRun], all: bool) -> io::Result<()> {
    let is_dull = |kernel: &KernelRun| kernel.stack_bytes == Some(0) && kernel.peak_bytes.is_none_or(|peak| peak == 0);
    let rows: Vec<_> = kernels.iter().filter(|kernel| all || kernels.len() <= MOST_ROWS || !is_dull(kernel)).collect();
    let mut table = Table::of(&rows);
    table.column("launches", Cells::Figures, |kernel| kernel.launches.to_string());
    table.column("measured", Cells::Figures, |kernel| kernel.measured_launches.to_string());
    table.column("peak", Cells::Figures, |kernel| kernel.peak_bytes.map_or("-".into(), |bytes| bytes.to_string()));
    table.column("static", Cells::Words, |kernel| kernel.formula.clone().unwrap_or("-".into()));
    table.column("implies", Cells::Words, |kernel| implied(kernel));
    table.column("kernel", Cells::Names, |kernel| kernel.name.clone());
    table.write_text(out, None)?;
    if rows.len() < kernels.len() {
        writeln!(out, "and {} with no stack, which --all lists", english::count(kernels.len() - rows.len(), "kernel"))?;
    }
    if kernels.iter().any(|kernel| !kernel.implied.is_empty() && !kernel.implied_is_unique) {
        writeln!(out, "~ covers the peak, which is shared with other cycles, paths or kernels: the truth may differ")?;
    }
    Ok(())
}

/// A kernel's facts all have one value.
fn implied(kernel: &KernelRun) -> String {
    let about = if kernel.implied_is_unique { "" } else { "~" };
    kernel.implied.first().map(|fact| format!("{} {about}{}", fact.kind.name(), fact.value)).unwrap_or_default()
}

fn write_kernel_problems(out: &mut impl Write, kernel: &KernelRun) -> io::Result<()> {
    let name = kernel.subject();
    if let Some(overflow) = kernel.overflow {
        let (peak, available) = (overflow.peak_bytes, overflow.available_bytes);
        let text = format!("{name} overflows its stack without custack: it used {peak} bytes, and gets {available}");
        headline(out, ERROR, &text)?;
        kernel.causes.iter().try_for_each(|(code, cause)| detail(out, code.into(), cause))?;
    } else if let Some((peak, bound)) = kernel.peak_bytes.zip(kernel.stack_bytes).filter(|(peak, bound)| peak > bound) {
        headline(out, WARNING, &format!("{name} used {peak} bytes, above its static bound of {bound}"))?;
        let causes = "the driver's functions use this stack in a module that calls the device runtime; \
            in any other, look for a write out of bounds, or report a fault of custack's";
        detail(out, "note", causes)?;
    }
    for unmeasured in &kernel.unmeasured {
        if let Gap::Failed(error) = &unmeasured.gap {
            headline(out, ERROR, &format!("a launch of {name} failed ({error})"))?;
            write_suspicion(out, kernel, error)?;
            if !kernel.findings.is_empty() {
                writeln!(out)?;
            }
            kernel.findings.iter().try_for_each(|finding| super::finding::write(out, finding))?;
        }
    }
    Ok(())
}

/// Whether the stack can be why a launch failed.
fn write_suspicion(out: &mut impl Write, kernel: &KernelRun, error: &str) -> io::Result<()> {
    let limit = kernel.measuring_limit_bytes;
    match kernel.stack_bytes {
        _ if error.contains("HARDWARE_STACK_ERROR") => detail(
            out,
            "help",
            &format!(
                "that is a stack error: it outgrew {limit} bytes, so try a higher --stack-limit, or it corrupted its stack"
            ),
        ),
        Some(bound) if bound <= limit => detail(
            out,
            "note",
            &format!("it needs at most {bound} bytes and had {limit}, so the stack is not the cause"),
        ),
        _ => detail(out, "help", &format!("it may have outgrown even {limit} bytes: try a higher --stack-limit")),
    }
}

/// One entry for each reason, however many kernels share it.
fn write_gaps(out: &mut impl Write, kernels: &[KernelRun]) -> io::Result<()> {
    let mut gaps: Vec<_> = (kernels.iter())
        .flat_map(|kernel| kernel.unmeasured.iter().map(move |unmeasured| (unmeasured, kernel.name.as_str())))
        .filter(|(unmeasured, _)| !matches!(unmeasured.gap, Gap::Failed(_)))
        .collect();
    gaps.sort_by_key(|(unmeasured, _)| &unmeasured.gap);
    for alike in gaps.chunk_by(|a, b| a.0.gap == b.0.gap) {
        let gap = &alike[0].0.gap;
        let launches = launch_count(alike.iter().map(|(unmeasured, _)| unmeasured.launches).sum());
        let names = some_names(alike.iter().map(|&(_, name)| name));
        let level = if *gap == Gap::Captured || gap.is_by_request() { NOTE } else { WARNING };
        headline(out, level, &format!("no peak for {launches} of {names}: {gap}"))?;
    }
    Ok(())
}

fn write_advice(out: &mut impl Write, report: &RunReport) -> io::Result<()> {
    let advice = &report.advice;
    let bold = Style::new().bold();
    writeln!(out, "\n{bold}{}{bold:#}", printable(&verdict(report)))?;
    report.gpus.iter().filter_map(memory_change).try_for_each(|line| writeln!(out, "{}", printable(&line)))?;
    if !advice.config.is_empty() {
        writeln!(out, "\nTo record this in custack.toml:\n")?;
        advice.config.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    let was_tested = |kernel: &KernelRun| kernel.stated_stack_bytes.is_some() && kernel.peak_bytes.is_some();
    if report.differences.is_empty() && report.kernels.iter().any(was_tested) {
        writeln!(out, "\nEvery peak is within what the stated facts allow.")?;
    }
    if report.exit_status != 0 {
        writeln!(out, "\nThe program failed with status {}, perhaps before its deepest launch.", report.exit_status)?;
    }
    let scope = if advice.sampled { " and its measured launches" } else { "" };
    writeln!(out, "\nA peak holds for this run's input{scope} only: other input may go deeper.")
}

fn verdict(report: &RunReport) -> String {
    let advice = &report.advice;
    let Some((limit, call)) = advice.limit_bytes.zip(advice.how.as_ref()) else {
        let why = match &advice.unknown[..] {
            [] => "some of the program's work was not measured".into(),
            names => format!("the need of {} is unknown", some_names(names.iter().map(String::as_str))),
        };
        return format!("No limit can be advised, since {why}. It is at least {}.", advice.at_least_bytes);
    };
    let overflows = report.kernels.iter().any(|kernel| kernel.overflow.is_some());
    match report.program_limit_bytes {
        None if limit == DEFAULT_LIMIT => format!("The default limit of {limit} is enough."),
        None => format!("Set the limit to {limit}: {call}."),
        Some(set) if set < limit => format!("Raise the program's limit from {set} to {limit}: {call}."),
        Some(set) if overflows => format!("The program's limit of {set} is not in force at every launch: {call}."),
        Some(set) if set == limit => format!("The program's limit of {set} is right."),
        Some(set) => format!("The program's limit of {set} is enough, and {limit} would do: {call}."),
    }
}

fn memory_change(gpu: &Gpu) -> Option<String> {
    let (now, then) = (gpu.stack_memory_bytes, gpu.advised_stack_memory_bytes?);
    let change = if then > now { "takes another" } else { "frees" };
    let (difference, total) = (memory(then.abs_diff(now)), memory(then));
    (then != now).then(|| format!("That {change} {difference} on {}, where the stacks then hold {total}.", gpu.name))
}
