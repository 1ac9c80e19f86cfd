//! Words for a fix: the command that makes it, and what it does not reach.

use std::collections::BTreeSet;

use custack_model::names::{printable, shell_quote};
use custack_model::{Claim, Fact, FactSource};
use custack_report::fix::FixPlan;
use custack_report::{Basis, FunctionRecord, Limit, Report};

use super::{english, how_to_set_limit, stack};

/// From this architecture on, a cubin holds the figure twice.
const FIRST_UNTRIED_SM: u16 = 100;
/// The most kernels or architectures that a note names.
const MAX_NAMED: usize = 6;

/// How to give `kernel` its stack without a limit, if that can be done.
pub fn offer(report: &Report, kernel: &FunctionRecord) -> Option<String> {
    let facts = report.settings.facts.iter().filter(|(_, fact)| fact.source == FactSource::Flag);
    let flags: String = facts.map(|(_, fact)| format!(" {}", flag(fact))).collect();
    let file = match &*kernel.location.input {
        _ if kernel.basis == Basis::Relocatable && !kernel.provenance.is_jit => "PROGRAM".into(),
        file if kernel.is_fixable() && file != "-" => shell_quote(file).to_string(),
        _ => return None,
    };
    Some(with_means(kernel, &format!("custack fix {file}{flags}")))
}

/// The advice to fix `kernel` by `means`.
pub fn with_means(kernel: &FunctionRecord, means: &str) -> String {
    let when = match kernel.basis {
        Basis::Relocatable => "after the device link, ",
        _ if kernel.stack_bytes.is_none() => "once the kernel has a bound, ",
        _ => "",
    };
    format!("{when}write the bound into the binary: {means}")
}

fn flag(fact: &Fact) -> String {
    let value = match &fact.claim {
        Claim::Calls(targets) => Some(targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
        claim => claim.number().map(|number| number.to_string()),
    };
    let argument = value.map_or(fact.subject.to_string(), |value| format!("{}={value}", fact.subject));
    format!("--{} {}", fact.claim.kind().name(), shell_quote(&argument))
}

/// What stands in the way of `plan`, and what it leaves undone.
pub fn notes(report: &Report, plan: &FixPlan) -> Vec<String> {
    if let Some(worst) = plan.too_large.iter().max_by_key(|raise| raise.bytes) {
        let (name, bytes) = (&worst.kernel.name, worst.kernel.usage.min_bytes);
        let limit = Limit::for_kernel(worst.kernel, Some(worst.gpu));
        return vec![format!("`{name}` needs {bytes} bytes, and {}", super::advice(limit))];
    }
    if plan.is_refused() {
        return Vec::new();
    }
    let (compiled_later, unlinked): (Vec<_>, Vec<_>) =
        plan.out_of_reach.iter().copied().partition(|it| it.provenance.is_jit);
    let mut notes = Vec::new();
    for (kernels, why) in [
        (compiled_later, "the driver compiles the PTX, which records no stack"),
        (unlinked, "only linked machine code records a stack, so fix the program"),
    ] {
        let Some(worst) = kernels.iter().max_by_key(|kernel| kernel.usage.min_bytes) else { continue };
        let names: BTreeSet<_> = kernels.iter().map(|kernel| stack::quoted(&kernel.name)).collect();
        let (names, arch) = (english::list(names, MAX_NAMED), english::on_arch(worst.arch));
        let limit = match kernels.iter().all(|kernel| kernel.stack_bytes.is_some()) {
            true => super::advice(Limit::for_kernel(worst, report.settings.gpu)),
            false => "set a limit, which custack can name once the code is assembled and has a bound".into(),
        };
        notes.push(format!("not fixed: {names}{arch}, since {why}; instead, {limit}"));
    }
    if plan.out_of_reach.iter().all(|kernel| !kernel.provenance.is_jit) {
        notes.extend(other_gpus(report, plan.raises.iter().map(|raise| raise.kernel)));
    }
    let archs: BTreeSet<_> = plan.raises.iter().filter_map(|raise| raise.kernel.arch).collect();
    if archs.iter().any(|arch| arch.sm >= FIRST_UNTRIED_SM) {
        notes.push(format!(
            "the code for sm_{FIRST_UNTRIED_SM} and later is written, but a fix has not been run on such a GPU"
        ));
    }
    notes
}

/// What a verdict on fixed code does not hold for.
pub fn caveat(report: &Report) -> Option<String> {
    let fixed = report.records.iter().filter(|kernel| kernel.compiler_stack.fixed_bytes().is_some());
    other_gpus(report, fixed).filter(|_| report.settings.gpu.is_none())
}

/// What a GPU needs that runs the PTX of `kernels`, and not their fixed machine code.
fn other_gpus<'r>(report: &Report, kernels: impl Iterator<Item = &'r FunctionRecord>) -> Option<String> {
    // A cubin that is a file of its own has no PTX beside it.
    let worst = kernels.filter(|kernel| kernel.location.offset.is_some()).max_by_key(|kernel| kernel.stack_bytes)?;
    let limit = Limit::for_kernel(worst, None);
    (limit.least_bytes > report.settings.limit()).then(|| {
        format!(
            "a GPU with no machine code in {} compiles the PTX, if there is any, and gets no fix.\n\
             There, {}.\n\
             That is the figure{}; `custack explain --gpu NAME` gives that GPU's own",
            printable(&worst.location.input),
            how_to_set_limit(limit.front_end, limit.least_bytes),
            english::on_arch(worst.arch),
        )
    })
}
