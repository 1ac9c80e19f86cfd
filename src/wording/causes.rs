//! Words for what leaves a stack without a bound.

use custack_analysis::{CauseKind, Evidence, Likelihood};
use custack_model::ClaimKind;
use custack_model::names::{printable, shell_quote};
use custack_report::graph::TargetEvidence;
use custack_report::{AcyclicReading, Basis, Cause, CauseDetail, Report};

use super::english;
use super::finding::Finding;
use super::stack::{self, quoted, quoted_list};

/// The targets that are named for each kind of evidence.
const MAX_TARGETS: usize = 5;
/// More facts than this are better stated in a file.
const MAX_FLAGS: usize = 4;

/// `kernels` is how many share the cause.
pub fn describe(finding: &mut Finding, report: &Report, detail: &CauseDetail, kernels: usize) {
    let CauseDetail { kernel, cause, cycle_path, .. } = detail;
    let affected = english::count(kernels, "kernel");
    finding.message = if cause.is_open() {
        format!("{}, so {affected} {} no fixed stack size", subject(detail), english::verb(kernels, "has", "have"))
    } else if let Some(proved) = cause.depth.proved().filter(|proved| proved.is_needed) {
        format!("{}, at most {} deep in {affected}", subject(detail), english::count(proved.levels as usize, "level"))
    } else {
        format!("{}; the stated facts bound it in {affected}", subject(detail))
    };
    let ending = match &cycle_path[..] {
        [] => String::new(),
        [_] => " ↺".into(),
        [first, ..] => format!(" ↺ {first}"),
    };
    finding.note("path", stack::path(&detail.path) + &ending);
    if cause.functions.len() > cycle_path.len().max(1) {
        finding.note("cycle", format!("in all it takes in {}", quoted_list(&cause.functions, 6)));
    }
    if !detail.targets.is_empty() {
        let lines =
            detail.targets.iter().map(|(why, names)| format!("{}: {}", quoted_list(names, MAX_TARGETS), evidence(why)));
        finding.note("targets", lines.collect::<Vec<_>>().join("\n"));
    }
    super::depth::note_depth(finding, cause);
    finding.note(
        "needs",
        stack::needs(report, kernel, cause.cycle.filter(|_| cause.is_open()), &english::on_arch(kernel.arch)),
    );
    if cause.is_open() {
        let is_sure = matches!(cause.kind, CauseKind::Recursion | CauseKind::Alloca);
        if let Some(note) = stack::compiler_note(kernel, detail.toolkit.as_deref(), is_sure) {
            finding.note("note", note);
        }
        if detail.is_debug_only {
            finding.note(
                "note",
                "only a -G build keeps this recursion: it is a tail call, of which the optimiser makes a loop",
            );
        }
        for help in help(detail) {
            finding.note("help", help);
        }
    }
}

/// What happens, without its consequence.
pub fn subject(detail: &CauseDetail) -> String {
    let CauseDetail { cause, cycle_path, .. } = detail;
    let culprit = quoted(cycle_path.last().unwrap_or(&cause.functions[0]));
    match (cause.kind, &detail.rewritten_table) {
        (CauseKind::Recursion, _) => match &cycle_path[..] {
            [first, rest @ ..] if !rest.is_empty() => {
                format!("{} calls itself through {}", quoted(first), quoted_list(rest, 2))
            }
            _ if cause.functions.len() > 1 => format!("{culprit} calls itself, also through other functions"),
            _ => format!("{culprit} calls itself"),
        },
        (CauseKind::IndirectRecursion, Some(table)) => {
            format!("{culprit} can call itself only if the table {} is rewritten", quoted(table))
        }
        (CauseKind::IndirectRecursion, None) => {
            let verb = if detail.likelihood == Likelihood::Possible { "may" } else { "can" };
            format!(
                "{culprit} {verb} call itself through {}",
                if detail.is_virtual { "a virtual call" } else { "a pointer" }
            )
        }
        (CauseKind::Alloca, _) => format!("{culprit} grows its frame at run time, with alloca"),
        (CauseKind::MissingFunction, _) => format!("{culprit} is called but is not in the input"),
        (CauseKind::NoTarget, _) if detail.kernel.basis == Basis::Relocatable => {
            format!("{culprit} calls a pointer that the device link can give more targets")
        }
        (CauseKind::NoTarget, _) => format!("{culprit} makes a call that no function in the input can answer"),
        (CauseKind::NotUnderstood, _) => format!("{culprit} sets the stack pointer in a way that custack can't follow"),
    }
}

/// Why a call can go to the targets that have this evidence.
pub fn evidence(why: &TargetEvidence) -> String {
    let table = why.table.as_deref().map(quoted).unwrap_or_default();
    let taken = if why.has_prototype { "address taken, same machine prototype" } else { "address taken" };
    let reads = if why.has_one_source { "reads" } else { "may read" };
    match why.evidence {
        Evidence::Direct | Evidence::Constant => "the pointer is this constant".into(),
        Evidence::Traced => "the pointer was followed here from where the program makes it".into(),
        Evidence::Stated => "as you stated".into(),
        Evidence::Slot(bytes) => format!("in slot {} of a vtable, the slot that the call reads", bytes / 8),
        Evidence::Initialiser(_) => format!("in the initialiser of {table}, which the call {reads}"),
        Evidence::AddressTaken => format!("{taken}, and nothing in the binary rules it out"),
        Evidence::Rewritten(_) => format!("{taken}; only if the program stores it in {table}"),
    }
}

/// What to state, the likeliest first.
fn help(detail: &CauseDetail) -> Vec<String> {
    let flags = remedies(&detail.cause);
    let depth = || {
        let is_nested = detail.cause.lacks(ClaimKind::Nesting);
        let claim = if is_nested { "they nest at most N deep in all" } else { "the depth is at most N" };
        format!("{claim}, {flags} to get the limit to set")
    };
    match (detail.cause.kind, &detail.rewritten_table) {
        (CauseKind::Recursion, _) => vec![format!("if {}", depth())],
        (CauseKind::IndirectRecursion, Some(table)) => vec![
            format!(
                "as initialised, the tables allow no recursion; if they stay so, pass --const-table {}",
                shell_quote(table.qualified())
            ),
            format!("if they don't, and {}", depth()),
        ],
        (CauseKind::IndirectRecursion, None) => {
            let (mut help, depth) =
                (Vec::from_iter(detail.acyclic_reading.iter().flat_map(rule_out)), format!("if {}", depth()));
            help.insert(if detail.likelihood == Likelihood::Possible { help.len().min(1) } else { 0 }, depth);
            help
        }
        (CauseKind::Alloca, _) => vec![format!(
            "if one call allocates at most N bytes, {flags} to get the limit to set\n\
             (in a loop, count every turn, each rounded up to 16)"
        )],
        (CauseKind::MissingFunction, _) => {
            vec![format!(
                "add the object or library that defines it to the input,\nor if it needs at most N bytes, {flags}"
            )]
        }
        (CauseKind::NoTarget, _) if detail.kernel.basis == Basis::Relocatable => vec![format!(
            "give the linked program, or the object of its device link,\n\
             or {flags} and after the = every target, with commas between"
        )],
        (CauseKind::NoTarget, _) => {
            vec![format!("add the objects that hold its targets to the input,\nor if the call is never made, {flags}")]
        }
        (CauseKind::NotUnderstood, _) => {
            let address = detail.address.unwrap_or(0) as u32;
            vec![format!("the instruction is at {address:#x}; if the function's frame is at most N bytes, {flags}")]
        }
    }
}

/// How to show that a cycle through a pointer is false.
fn rule_out(reading: &AcyclicReading) -> Vec<String> {
    let flag = |targets: &str| format!("--calls {}", shell_quote(&format!("{}={targets}", reading.subject)));
    let mut help = vec![match &reading.targets[..] {
        targets if (1..=4 * MAX_TARGETS).contains(&targets.len()) => {
            let names = english::list(targets.iter().map(|name| format!("`{}`", printable(name))), MAX_TARGETS);
            format!("if the call reaches only {names}, pass {}", flag(&targets.join(",")))
        }
        _ => format!("if the call has fewer targets, pass {}", flag("TARGET,...")),
    }];
    if reading.is_unlinked {
        help.push("give the linked program: only there does custack follow objects and callbacks".into());
    } else if reading.lacks_prototypes {
        help.push(
            "its targets differ in their parameters, so embedded PTX or -G may rule it out: both record prototypes"
                .into(),
        );
    }
    help
}

/// How to state all the facts that a cause lacks.
fn remedies(cause: &Cause) -> String {
    if cause.remedies.len() > MAX_FLAGS {
        return format!("fill in the {} facts that `custack explain --format config` prints", cause.remedies.len());
    }
    let flag = |(kind, name): &(ClaimKind, String)| {
        let value = if *kind == ClaimKind::Calls { "" } else { "N" };
        format!("--{} {}", kind.name(), shell_quote(&format!("{name}={value}")))
    };
    format!("pass {}", cause.remedies.iter().map(flag).collect::<Vec<_>>().join(" "))
}
