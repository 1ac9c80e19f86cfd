//! Words a diagnostic of any kind, and what a policy made of it.

use std::collections::BTreeSet;

use custack_analysis::CauseKind;
use custack_model::names::Pattern;
use custack_model::{ClaimKind, Code};
use custack_report::{BaselineStatus, Diagnostic, Kind, Report, Ruling, Severity, Spread};

use super::finding::{Finding, Label, NamedBy};
use super::{
    budget, causes, compiler_warning, english, false_alarm, fix, limit, not_analysed, resource_error, stack, unused,
};

/// The kernels that a note names.
const MAX_NAMED: usize = 4;

/// The diagnostic as `explain` words it.
pub fn describe(report: &Report, diagnostic: &Diagnostic) -> Finding {
    let mut finding = Finding {
        code: diagnostic.code(),
        severity: diagnostic.severity(),
        message: String::new(),
        functions: diagnostic.functions.iter().map(|name| name.symbol().into()).collect(),
        kernels: Vec::new(),
        labels: labels(diagnostic),
        notes: Vec::new(),
    };
    let count = diagnostic.kernels.len();
    let is_for_the_worst =
        matches!(diagnostic.kind, Kind::FalseAlarm { .. } | Kind::Overflow { .. } | Kind::OnlyPtx(_));
    if count > 1 && (is_for_the_worst || matches!(diagnostic.kind, Kind::Cause(_))) {
        finding.note("kernels", spread(report, diagnostic));
    }
    match &diagnostic.kind {
        Kind::Cause(detail) => causes::describe(&mut finding, report, detail, count),
        Kind::FalseAlarm { kernel, reason, closing, path } => {
            false_alarm::describe(&mut finding, report, kernel, *reason, closing.as_ref(), path)
        }
        Kind::Overflow { kernel, path, toolkit } => {
            limit::describe_overflow(&mut finding, report, kernel, path, toolkit.as_deref())
        }
        Kind::OnlyPtx(kernel) => not_analysed::describe_ptx(&mut finding, kernel),
        Kind::CompilerWarning(warnings) => compiler_warning::describe(&mut finding, warnings, &report.settings),
        Kind::NotAnalysed(images) => not_analysed::describe_images(&mut finding, report, images, &diagnostic.kernels),
        Kind::ResourceLimit(log, errors) => resource_error::describe(&mut finding, log, errors, &report.settings),
        Kind::NoKernelCode => not_analysed::describe_no_code(&mut finding, report),
        Kind::Budget(detail) => budget::describe(&mut finding, report, detail, &diagnostic.kernels),
        Kind::Unused(statement) => finding.message = unused::message(statement),
    }
    if count > 1 && (is_for_the_worst || finding.code == Code::Budget) {
        finding.message += &format!(" (the worst of {count} kernels)");
    }
    for (log, lines) in &diagnostic.log_lines {
        let warnings = english::verb(lines.len(), "warning at line", "warnings at lines");
        finding.note("log", format!("the {warnings} {} of {log}", english::list(lines, 3)));
    }
    if let Some(Ruling::Fails(failing)) = &diagnostic.ruling {
        let name = |id| stack::quoted(&report[id].name);
        let has_baseline = failing.first().is_some_and(|(_, status)| *status != BaselineStatus::NoBaseline);
        if has_baseline {
            let changed = |&(id, status): &_| Some(format!("{} ({})", name(id), change(status)?));
            let changes: BTreeSet<_> = failing.iter().filter_map(changed).collect();
            finding.note("baseline", format!("new or worse: {}", english::list(changes, MAX_NAMED)));
        } else if failing.len() < count {
            let names: BTreeSet<_> = failing.iter().map(|&(id, _)| name(id)).collect();
            let rest = english::count(count - failing.len(), "other kernel");
            finding
                .note("fails", format!("for {}; it is accepted or bounded in {rest}", english::list(names, MAX_NAMED)));
        }
    }
    finding
}

/// A failure as `check` words it: an error, with what makes it pass.
pub fn describe_failure(report: &Report, diagnostic: &Diagnostic) -> Finding {
    let mut finding = Finding { severity: Severity::Error, ..describe(report, diagnostic) };
    match (&diagnostic.kind, diagnostic.functions.first()) {
        (Kind::Overflow { .. }, _) => {
            finding.note("help", "record the limit that the program sets as `stack-limit` in custack.toml")
        }
        (Kind::NotAnalysed(_), _) => {
            finding.note("help", "to accept it, name its file as the `input` of an [[allow]] in custack.toml")
        }
        (Kind::Budget(_), _) | (_, None) => {}
        (_, Some(function)) => {
            let function = english::toml_string(function.qualified());
            let entry = format!("[[allow]]\nfinding = \"{}\"\nfunction = {function}\nreason = \"…\"", finding.code);
            finding.note("help", format!("to accept it with no bound, add to custack.toml:\n{entry}"));
        }
    }
    finding
}

/// The diagnostic as `wrap` words it, for someone who has the source at hand.
pub fn describe_in_build(report: &Report, diagnostic: &Diagnostic) -> Finding {
    let mut finding = describe(report, diagnostic);
    let is_nested = matches!(&diagnostic.kind, Kind::Cause(detail) if detail.cause.lacks(ClaimKind::Nesting));
    let is_of_machine_code = matches!(&diagnostic.kind, Kind::Cause(detail)
        if detail.cause.remedies.iter().any(|(_, name)| name.ends_with(Pattern::AS_COMPILED)));
    let marker = match finding.code {
        Code::Recursion | Code::IndirectRecursion if is_of_machine_code => {
            "CUSTACK_MAX_DEPTH(N); in each destructor, and make that __noinline__"
        }
        _ if is_nested => "CUSTACK_MAX_NESTING(N); in one of these functions",
        Code::Recursion | Code::IndirectRecursion => "CUSTACK_MAX_DEPTH(N); in the function",
        Code::Alloca => "CUSTACK_MAX_ALLOCA(N); on the line before the alloca",
        Code::FalseAlarm => "CUSTACK_ALLOW(false-alarm); in the kernel",
        Code::StackOverflow => {
            if let Kind::Overflow { kernel, .. } = &diagnostic.kind
                && let Some(offer) = fix::offer(report, kernel)
                && let Some(note) = finding.notes.iter_mut().find(|note| note.text == offer)
            {
                note.text = fix::with_means(kernel, "`custack wrap --fix`, or CUSTACK_FIX=ON in CMake");
            }
            finding.note("help", "if the program sets a limit, record it as `stack-limit` in custack.toml");
            return finding;
        }
        _ => return finding,
    };
    finding.note(
        "help",
        format!("to settle it for every build, put {marker} (see `custack header`), or use custack.toml"),
    );
    finding
}

/// Where a line of a library was inlined into the user's code, that line of the user's comes first.
fn labels(diagnostic: &Diagnostic) -> Vec<Label> {
    let labels: Vec<_> = diagnostic.labels.iter().map(|it| label(&diagnostic.kind, it)).collect();
    let own = diagnostic.labels.first().filter(|first| first.place.is_in_library()).and_then(|first| {
        let mut callers = first.inlined_at.iter().zip(first.witnesses.iter().skip(1));
        let (place, &witness) = callers.find(|(place, _)| !place.is_in_library())?;
        Some(Label {
            place: place.clone(),
            text: "the code below is inlined here".into(),
            inlined_at: Vec::new(),
            named_by: NamedBy::Binary(witness),
        })
    });
    own.into_iter().chain(labels).collect()
}

fn label(kind: &Kind, label: &custack_report::Label) -> Label {
    let callee = label.callee.as_deref().map(stack::quoted).unwrap_or_default();
    let in_code = |text: String| (text, NamedBy::Binary(label.witnesses.first().copied().unwrap_or_default()));
    let (text, named_by) = match kind {
        Kind::Cause(detail) => in_code(match detail.cause.kind {
            CauseKind::Recursion | CauseKind::MissingFunction => format!("calls {callee}"),
            CauseKind::IndirectRecursion => format!("this call can reach {callee}"),
            CauseKind::Alloca => "the size is known only at run time".into(),
            CauseKind::NoTarget => "this call".into(),
            CauseKind::NotUnderstood => "here".into(),
        }),
        Kind::Budget(_) => ("the budget".into(), NamedBy::User),
        Kind::Unused(_) => ("stated here".into(), NamedBy::User),
        _ => in_code("the compiler lets this call lead back".into()),
    };
    Label { place: label.place.clone(), text, inlined_at: label.inlined_at.clone(), named_by }
}

/// The first few kernels by name, and what they were built for.
fn spread(report: &Report, diagnostic: &Diagnostic) -> String {
    let Spread { names, archs } = diagnostic.kernels.spread(&report.records);
    let built_for = if archs.is_empty() { String::new() } else { format!("built for {}; ", english::list(archs, 8)) };
    format!("{}\n({built_for}the figures here are for the worst)", stack::quoted_list(names, MAX_NAMED))
}

fn change(status: BaselineStatus) -> Option<String> {
    let amount = |amount: Option<u64>| amount.map_or("unknown".into(), |amount| amount.to_string());
    Some(match status {
        BaselineStatus::NoBaseline | BaselineStatus::Known => return None,
        BaselineStatus::New => "new".into(),
        BaselineStatus::LevelGrew(was, is) => format!("{was} → {is} bytes a level"),
        BaselineStatus::FrameGrew(was, is) => format!("{was} → {is} bytes for a frame in the cycle"),
        BaselineStatus::AmountGrew(was, is) => format!("{} → {}", amount(was), amount(is)),
        BaselineStatus::AllowanceShrank(was, is) => format!("{is} is allowed, where {was} was"),
    })
}
