//! The report of `explain`, for a terminal.

mod logs;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use custack_analysis::Settings;
use custack_model::names::printable;
use custack_model::{CompilerStack, ModuleKind};
use custack_report::findings::{Code, Kernel, Report, words};

const BOLD: Style = Style::new().bold();

/// Writes the findings, then the kernels if they were asked for, then the verdict.
pub fn write(out: &mut impl Write, report: &Report, settings: &Settings) -> io::Result<()> {
    for finding in &report.findings {
        super::finding::write(out, finding)?;
    }
    if settings.all && !report.kernels.is_empty() {
        kernel_table(out, report.kernels.iter(), settings)?;
        writeln!(out)?;
    }
    let has_source =
        |code| !matches!(code, Code::StackOverflow | Code::NotAnalysed | Code::FalseAlarm | Code::CompilerWarning);
    if report.findings.iter().any(|finding| has_source(finding.code) && finding.labels.is_empty()) {
        writeln!(
            out,
            "{BOLD}hint{BOLD:#}: build with -lineinfo to see the lines of source; it changes no instruction"
        )?;
    }
    hint_at_better_input(out, report)?;
    report.logs.iter().try_for_each(|log| logs::write_caveats(out, log))?;
    let (colour, word, text) = verdict(report, settings);
    let style = colour.on_default().bold();
    writeln!(out, "{style}{word}{style:#}: {text}")?;
    if report.findings.is_empty() && report.deepest.is_empty() {
        report.logs.iter().try_for_each(|log| logs::write_figures(out, log, settings))?;
    }
    if report.findings.is_empty() && !settings.all && !report.deepest.is_empty() {
        writeln!(out, "\nThe deepest kernels:")?;
        kernel_table(out, report.deepest.iter(), settings)?;
    }
    Ok(())
}

/// PTX and logs give no bounds, and objects may be only a part of a program.
fn hint_at_better_input(out: &mut impl Write, report: &Report) -> io::Result<()> {
    if report.totals.has_unlinked_pointer_calls {
        let remedy = "give every object of the program, or the linked program";
        writeln!(out, "{BOLD}hint{BOLD:#}: calls through pointers were matched only within these objects; {remedy}")?;
    }
    if let Some(arch) = report.totals.ptx_arch {
        let remedy = format!("with ptxas at hand, --arch {arch} or later gives exact ones");
        let clean = if report.findings.is_empty() { "nothing makes a stack unbounded, but " } else { "" };
        writeln!(out, "{BOLD}hint{BOLD:#}: {clean}PTX gives only the least sizes; {remedy}")?;
    } else if !report.logs.is_empty() && report.findings.is_empty() && !report.limit.is_complete {
        let remedy = "for bounds, run `custack explain .` in the build folder";
        writeln!(
            out,
            "{BOLD}hint{BOLD:#}: the log has no stack warning, but the compiler doesn't always give one; {remedy}"
        )?;
    }
    Ok(())
}

/// One word for the whole input, with its colour and its reason.
pub(super) fn verdict(report: &Report, settings: &Settings) -> (AnsiColor, &'static str, String) {
    let (total, unbounded) = (report.totals.all_kernels(), report.totals.unbounded_kernels);
    let overflowing = report.kernels.iter().filter(|kernel| kernel.overflows(settings)).count();
    let unreadable = report.not_analysed.iter().filter(|image| image.kernels.is_none()).count();
    let undecoded: usize = report.not_analysed.iter().filter_map(|image| image.kernels).sum();
    let archs: Vec<_> = report.totals.kernels.keys().flatten().collect();
    let kernels = match archs.len() {
        0 => words::count(total, "kernel"),
        1..=3 => format!("{} for {}", words::count(total, "kernel"), words::list(&archs, 3)),
        many => format!("{} for {many} architectures", words::count(total, "kernel")),
    };
    let doubts = [
        (overflowing, format!("{overflowing} can overflow")),
        (unbounded - undecoded, format!("{} with no bound", unbounded - undecoded)),
        (undecoded, format!("{undecoded} not analysed")),
        (unreadable, format!("{} not read", words::count(unreadable, "image"))),
    ];
    let doubts: Vec<_> = doubts.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text).collect();
    match (doubts.is_empty(), total) {
        (true, 0) => {
            let functions = words::count(report.totals.functions, "device function");
            let rest = match report.totals.other_kernels {
                0 => "add the objects that call them to the input".into(),
                others => format!("--all shows the device runtime's own {}", words::count(others, "kernel")),
            };
            (AnsiColor::Cyan, "no kernels", format!("{functions}; {rest}"))
        }
        (true, _) if report.limit.bytes > custack_analysis::DEFAULT_LIMIT => {
            let (limit, needed) = (settings.limit(), report.limit.bytes);
            (AnsiColor::Green, "safe", format!("{kernels}; your limit of {limit} is enough, and {needed} would do"))
        }
        (true, _) => {
            (AnsiColor::Green, "safe", format!("{kernels}; every stack has a bound, and no limit needs to be set"))
        }
        _ if overflowing > 0 => (AnsiColor::Red, "unsafe", format!("{kernels}: {}", doubts.join(", "))),
        _ => (AnsiColor::Yellow, "unknown", format!("{kernels}: {}", doubts.join(", "))),
    }
}

fn kernel_table<'k>(
    out: &mut impl Write,
    kernels: impl Iterator<Item = &'k Kernel>,
    settings: &Settings,
) -> io::Result<()> {
    let kernels: Vec<_> = kernels.collect();
    writeln!(out, "{BOLD}{:>9} {:>9}  {:<8} kernel{BOLD:#}", "stack", "compiler", "arch")?;
    for (kernel, name) in kernels.iter().zip(super::names(&kernels, settings)) {
        let stack = match kernel.stack_bytes {
            Some(bytes) => bytes.to_string(),
            None if kernel.kind == ModuleKind::Ptx && kernel.causes.is_empty() => format!("≥{}", kernel.need.min_bytes),
            None => "unknown".into(),
        };
        let compiler = match kernel.compiler_stack {
            CompilerStack::Bytes(bytes) => bytes.to_string(),
            CompilerStack::Unknown => "unknown".into(),
            CompilerStack::Absent => "-".into(),
        };
        let arch = kernel.arch.map_or("-".into(), |arch| arch.to_string());
        writeln!(out, "{stack:>9} {compiler:>9}  {arch:<8} {}", printable(&name))?;
    }
    Ok(())
}
