//! Words for what the code says of a recursion's depth.

use std::collections::BTreeSet;

use custack_model::Progress;
use custack_report::{Cause, Depth, FunctionRecord, ProvedDepth};

use super::finding::Finding;
use super::{english, stack};

/// Notes why the recursion ends, or else what decides its depth.
pub fn note_depth(finding: &mut Finding, cause: &Cause) {
    match &cause.depth {
        Depth::Proved(proved) => finding.note("proof", reason(proved)),
        _ if !cause.is_open() => {}
        Depth::SetByParameter(kernel, position) => {
            finding.note("depth", format!("it depends on argument {} of {}", position + 1, stack::quoted(kernel)))
        }
        Depth::SetByMemory => finding.note("depth", "it depends on data in memory"),
        Depth::Unknown => {}
    }
}

/// Notes the proofs that an overflow rests on, and the input from which it happens.
pub fn note_overflow(finding: &mut Finding, kernel: &FunctionRecord) {
    let proof =
        |cause: &Cause| Some(format!("in {}, {}", stack::quoted(&cause.functions[0]), reason(cause.depth.proved()?)));
    for proof in kernel.proved_causes().filter_map(proof).collect::<BTreeSet<_>>() {
        finding.note("proof", proof);
    }
    if let Some(start) = kernel.overflows_above() {
        finding.note("input", format!("it can overflow only where that argument starts above {}", grouped(start)));
    }
}

/// `2,048`.
fn grouped(number: i128) -> String {
    if number.abs() < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number.abs() % 1000)
    }
}

/// `an argument halves until it is at most 1024: 54 levels at most`.
fn reason(proved: &ProvedDepth) -> String {
    let progress = match proved.proof.progress {
        Progress::Divides { divisor: 2, until } => format!("an argument halves until it is at most {until}"),
        Progress::Divides { divisor, until } => {
            format!("an argument is divided by {divisor} until it is at most {until}")
        }
        Progress::Falls(until) => format!("an argument falls until it is at most {until}"),
        Progress::Rises(until) => format!("an argument rises until it is at least {until}"),
        Progress::Narrows => "the range between two arguments shrinks".into(),
        _ if proved.levels == 1 => "no kernel passes arguments with which it calls itself".into(),
        _ => "the arguments run out of values with which it calls itself".into(),
    };
    format!("{progress}: {} at most", english::count(proved.levels as usize, "level"))
}
