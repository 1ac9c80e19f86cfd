//! Holds what `custack.toml` and the markers state against what the program did.

use custack_analysis::{DEFAULT_LIMIT, round_limit};

use super::recording::{Record, Recording};
use super::report::{Difference, DifferenceCode, KernelRun};

/// `kernels` describe the records of `recording`, in their order.
pub fn find(kernels: &[KernelRun], recording: &Recording, stated_limit: Option<u64>) -> Vec<Difference> {
    let rows = || kernels.iter().zip(&recording.kernels);
    let mut differences = Vec::new();
    for (kernel, record) in rows() {
        // A graph's peak is that of its deepest kernel, whichever that was.
        let parts: Vec<_> = match record.symbol {
            Some(_) => vec![kernel],
            None => rows().filter(|(_, record)| record.is_in_graphs()).map(|(kernel, _)| kernel).collect(),
        };
        differences.extend(of_facts(kernel, &parts));
    }
    if let Some(stated) = stated_limit.map(round_limit).filter(|_| !kernels.is_empty()) {
        let message =
            wrong_limit(stated, recording).or_else(|| rows().find_map(|(it, record)| late_limit(it, record, stated)));
        let code = DifferenceCode::StackLimit;
        differences.extend(message.map(|message| Difference { code, message, stated: Vec::new() }));
    }
    differences
}

/// Holds the peak of a row against the bounds of the kernels that ran in it.
fn of_facts(row: &KernelRun, parts: &[&KernelRun]) -> Option<Difference> {
    let bounds = parts.iter().map(|kernel| kernel.stated_stack_bytes.or(kernel.stack_bytes));
    let allowed = bounds.collect::<Option<Vec<_>>>()?.into_iter().max()?;
    let stated_parts: Vec<_> = parts.iter().filter(|kernel| kernel.stated_stack_bytes.is_some()).collect();
    if stated_parts.is_empty() {
        return None;
    }
    let is_by_markers = stated_parts.iter().all(|kernel| kernel.stated_stack_bytes == kernel.marked_stack_bytes);
    let (name, basis) = (row.subject(), if is_by_markers { "its source's markers" } else { "the stated facts" });
    let (code, message) = match row.peak_bytes {
        Some(peak) if peak > allowed => {
            (DifferenceCode::StaleFact, format!("{name} used {peak} bytes, above the {allowed} that {basis} allow"))
        }
        _ if row.unmeasured.iter().any(|it| it.gap.ran() && !it.gap.is_by_request()) => {
            (DifferenceCode::Unconfirmed, format!("a launch of {name} gave no peak to hold against {basis}"))
        }
        _ => return None,
    };
    let mut stated: Vec<_> = stated_parts.iter().flat_map(|kernel| kernel.stated_facts.clone()).collect();
    stated.sort();
    stated.dedup();
    Some(Difference { code, message, stated })
}

fn wrong_limit(stated: u64, recording: &Recording) -> Option<String> {
    let set = recording.limit_set.map(|bytes| round_limit(bytes.into()));
    let truth = set.map_or(format!("sets none, and so has {DEFAULT_LIMIT}"), |bytes| format!("sets {bytes}"));
    (set.unwrap_or(DEFAULT_LIMIT) != stated)
        .then(|| format!("custack.toml states a stack-limit of {stated}, but the program {truth}"))
}

/// The program sets the stated limit, but a kernel that relies on it runs before that or after it is lowered.
fn late_limit(kernel: &KernelRun, record: &Record, stated: u64) -> Option<String> {
    let limit = record.lowest_program_limit.filter(|&limit| u64::from(limit) < stated)?;
    let need = kernel.needs_bytes.filter(|&need| need > limit.max(record.reserved).into())?;
    let name = kernel.subject();
    Some(format!("{name} needs {need} bytes, but was launched under a limit of {limit}, and not the stated one"))
}
