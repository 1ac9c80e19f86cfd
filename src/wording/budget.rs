//! Words for a broken budget.

use custack_model::names::shell_quote;
use custack_report::{BudgetDetail, Figure, FunctionRecord, RecordId, Report};

use super::english;
use super::finding::Finding;

/// The kernels that a finding lists.
const MAX_LISTED: usize = 8;

/// The worst of `kernels` is first.
pub fn describe(finding: &mut Finding, report: &Report, detail: &BudgetDetail, kernels: &[RecordId]) {
    let BudgetDetail { figure, allowed, used, reason } = detail;
    let named = |kernel: &FunctionRecord| format!("`{}`{}", kernel.name, english::on_arch(kernel.arch));
    let worst = &report[kernels[0]];
    let over = |usage: String| format!("{} {usage}, over its budget of {allowed}", named(worst));
    finding.message = match (figure, used[0]) {
        (_, Err(_)) => {
            format!("the `{figure}` figure of {} is unknown, so it can't keep its budget of {allowed}", named(worst))
        }
        (Figure::Stack, Ok(used)) => over(format!("needs {used} bytes of stack")),
        (Figure::Registers, Ok(used)) => over(format!("uses {used} registers")),
        (Figure::Spills, Ok(used)) => over(format!("spills {used} bytes")),
        (Figure::Shared, Ok(used)) => over(format!("uses {used} bytes of shared memory")),
        (Figure::Occupancy, Ok(used)) => {
            format!("{} has an occupancy of {used}%, below its budget of {allowed}%", named(worst))
        }
    };
    if kernels.len() > 1 {
        let lines = kernels.iter().zip(used).take(MAX_LISTED).map(|(&id, used)| {
            format!("{:>7}  {}", used.map_or("unknown".into(), |used| used.to_string()), named(&report[id]))
        });
        let more = (kernels.len() > MAX_LISTED).then(|| format!("and {} more", kernels.len() - MAX_LISTED));
        finding.note("kernels", lines.chain(more).collect::<Vec<_>>().join("\n"));
    }
    if *figure == Figure::Occupancy && used[0].is_ok() && worst.provenance.launch.is_none() {
        finding.note("note", "this assumes no dynamic shared memory but the budget's `dynamic-shared`");
    }
    if let Some(reason) = reason {
        finding.note("reason", reason);
    }
    let command = format!(
        "custack resources {} --kernel {}",
        shell_quote(&worst.location.input),
        shell_quote(worst.name.qualified())
    );
    match used[0] {
        Err(why) => finding.note("why", why.to_string()),
        Ok(_) => finding.note("help", format!("`{command}` shows where it goes")),
    }
}
