//! Words for the verdict, and for what it does not vouch for.

use custack_analysis::DEFAULT_LIMIT;
use custack_report::{Account, Kind, Report, Verdict};

use super::english;

/// The verdict in a word.
pub fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Safe => "safe",
        Verdict::Unsafe => "unsafe",
        Verdict::Unknown => "unknown",
        Verdict::NoKernels => "no kernels",
        Verdict::NoWarnings => "no warnings",
    }
}

/// `3 kernels for sm_80 and sm_90`: what a verdict holds for.
pub fn scope(account: &Account) -> String {
    let kernels = english::count(account.kernel_count(), "kernel");
    let archs: Vec<_> = account.kernels.keys().flatten().collect();
    if archs.is_empty() { kernels } else { format!("{kernels} for {}", english::list(&archs, archs.len())) }
}

/// What follows the verdict's word.
pub fn reason(report: &Report) -> String {
    let (account, scope) = (&report.account, scope(&report.account));
    match report.verdict() {
        Verdict::NoKernels => format!(
            "{}; add the objects that call them to the input",
            english::count(account.functions, "device function")
        ),
        Verdict::NoWarnings if account.kernel_count() == 0 => "the log has figures, and no stack warning".into(),
        Verdict::NoWarnings => format!("the log has figures of {scope}, and no stack warning"),
        Verdict::Safe if report.limit.least_bytes > DEFAULT_LIMIT => {
            format!(
                "{scope}; your limit of {} is enough, and {} would do",
                report.settings.limit(),
                report.limit.least_bytes
            )
        }
        Verdict::Safe => format!("{scope}; every stack has a bound, and no limit needs to be set"),
        Verdict::Unsafe | Verdict::Unknown => format!("{scope}: {}", doubts(report)),
    }
}

/// Each kernel counts once, under the worst that is known of it.
fn doubts(report: &Report) -> String {
    let account = &report.account;
    let overflowing = || report.records.iter().filter(|kernel| kernel.overflows());
    let undecoded: usize = account.not_analysed.iter().filter_map(|image| image.kernels).sum();
    let unbounded = account.unbounded_kernels - undecoded - overflowing().filter(|it| it.stack_bytes.is_none()).count();
    let unread = account.not_analysed.iter().filter(|image| image.kernels.is_none()).count();
    let refused = report
        .diagnostics
        .iter()
        .map(|it| if let Kind::ResourceLimit(_, errors) = &it.kind { errors.len() } else { 0 })
        .sum();
    let doubts = [
        (refused, format!("{} in the log", english::count(refused, "resource error"))),
        (overflowing().count(), format!("{} can overflow", overflowing().count())),
        (unbounded, format!("{unbounded} with no bound")),
        (undecoded, format!("{undecoded} not analysed")),
        (unread, format!("{} not read", english::count(unread, "image"))),
        (account.has_errors().into(), "some of what was asked for was not read".into()),
    ];
    let doubts: Vec<_> = doubts.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text).collect();
    if doubts.is_empty() { "a log shows no bound".into() } else { doubts.join(", ") }
}

/// What the input can't tell, and how to give a better one. Every format that has a verdict carries these.
pub fn caveats(report: &Report) -> Vec<String> {
    let (account, mut caveats) = (&report.account, Vec::new());
    if !account.images.left_out.is_empty() {
        let archs = english::list(account.images.left_out.keys(), 12);
        caveats.push(format!("code for {archs} was left out, as the chosen GPUs would not run it"));
    }
    if account.ptx_arch.is_some() {
        let clean = if report.diagnostics.is_empty() { "nothing makes a stack unbounded, but " } else { "" };
        caveats
            .push(format!("{clean}PTX gives only the least sizes; a ptxas that takes it, on PATH, gives exact ones"));
    } else if !report.logs.is_empty() && report.diagnostics.is_empty() && !report.limit.is_complete {
        let remedy = "for bounds, run `custack explain .` in the build folder";
        caveats.push(format!("the compiler doesn't always warn of a stack with no fixed size; {remedy}"));
    }
    caveats.extend(super::fix::caveat(report));
    caveats.extend(log_caveats(report));
    caveats
}

/// What was left unknown, or left out, of each log.
pub fn log_caveats(report: &Report) -> Vec<String> {
    let mut caveats = Vec::new();
    for log in &report.logs {
        if log.unattributed_lines > 0 {
            let lines = english::count(log.unattributed_lines as usize, "line");
            caveats.push(format!("a log has {lines} of figures left unknown, as jobs interleave or lines are missing"));
        }
        if log.omitted_blocks > 0 {
            caveats.push(format!("{} blocks of a log's figures were not kept; --all keeps them", log.omitted_blocks));
        }
    }
    caveats
}
