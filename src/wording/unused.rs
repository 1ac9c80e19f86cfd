//! Words for a statement that matches nothing.

use custack_analysis::Shortfall;
use custack_model::names::{Pattern, printable, qualified_name};
use custack_model::{ClaimKind, Fact, FactSource};
use custack_report::{MarkerFate, Unused};

use super::english;

pub fn message(statement: &Unused) -> String {
    match statement {
        Unused::Fact { fact, target, nearest: names } => {
            let what = match fact.claim.kind() {
                _ if target.is_some() => "possible target, so the whole statement was not used",
                ClaimKind::Depth | ClaimKind::Nesting => "recursive function",
                ClaimKind::Alloca => "function that uses alloca",
                ClaimKind::Frame => "function that is missing from the input",
                ClaimKind::Calls => "function that calls a pointer",
                ClaimKind::ConstTable => "table that a call reads",
            };
            format!(
                "{}: `{}` matches no {what}{}",
                stated_as(fact),
                target.as_deref().unwrap_or(&fact.subject),
                nearest(names)
            )
        }
        Unused::OverriddenFact(fact) => {
            format!(
                "{}: `{}` has no effect: another fact holds for everything that it matches",
                stated_as(fact),
                fact.subject
            )
        }
        Unused::InlinedFact(fact, hosts) => {
            let hosts = english::list(hosts.iter().map(|host| format!("`{}`", qualified_name(host))), 3);
            format!("{}: `{}` was inlined into {hosts}: state the fact for that", stated_as(fact), fact.subject)
        }
        Unused::PartialFact(fact, function, shortfall) => {
            let function = qualified_name(function);
            let what = if fact.claim.kind() == ClaimKind::Calls { "pointer call" } else { "alloca" };
            let why = match shortfall {
                Shortfall::Unattributed(count) => {
                    format!("its code has {}, which may come from inlined functions", english::count(*count, what))
                }
                Shortfall::Inlined(symbol) => {
                    format!("`{}` was inlined into it with its own {what}", qualified_name(symbol))
                }
                Shortfall::Contested => {
                    format!("its {what} may come from an inlined function, so the facts of others count for it too")
                }
                Shortfall::Deleting => "it stays on the stack during `operator delete`, which may recurse".into(),
                Shortfall::OtherCall => "one of its pointer calls can reach none of the stated targets".into(),
                Shortfall::Unrounded => {
                    "it allocates in a loop, so each byte was charged as an allocation of 16".into()
                }
            };
            let remedy =
                format!("state `{function}{}`, for the function with all that was inlined", Pattern::AS_COMPILED);
            format!("{}: `{}` says too little of `{function}`: {why}; {remedy}", stated_as(fact), fact.subject)
        }
        Unused::Marker(function, marker, fate) => {
            format!(
                "{} in `{function}`, line {}, matches nothing: {}",
                marker.statement,
                marker.line,
                why_unused(*fate)
            )
        }
        Unused::Exception { code, subject, has_other_finding, nearest: names } => {
            let hint = if *has_other_finding {
                "; its finding has another code or architecture".into()
            } else {
                nearest(names)
            };
            format!("this exception matches no {code} in `{subject}`{hint}")
        }
        Unused::Budget { kernel, has_archs, nearest: names } => {
            let subject = kernel.as_ref().map_or("this budget".into(), |name| format!("this budget's `{name}`"));
            format!(
                "{subject} matches no kernel{}{}",
                if *has_archs { " of its architectures" } else { "" },
                nearest(names)
            )
        }
    }
}

fn stated_as(fact: &Fact) -> String {
    match (&fact.source, fact.claim.kind()) {
        (FactSource::Config(_), ClaimKind::ConstTable) => "const-tables".into(),
        (FactSource::Config(_), kind) => format!("[{}]", kind.name()),
        (_, kind) => format!("--{}", kind.name()),
    }
}

fn why_unused(fate: MarkerFate) -> String {
    match fate {
        MarkerFate::TooFew(allocas) => format!(
            "the function's code has {}, and nothing shows that each has a marker; put one on the line before each and \
             build with -G, or state --alloca NAME@compiled",
            english::count(allocas as usize, "alloca")
        ),
        MarkerFate::Ambiguous => "another linked object has a private function of that name without it".into(),
        MarkerFate::UnnamedClass => "its symbol may be that of another unnamed class; give the class a name".into(),
        MarkerFate::NoCycle => "the function is not recursive in this build".into(),
        MarkerFate::NoAlloca => "the function's frame has a fixed size in this build".into(),
        MarkerFate::NoFinding | MarkerFate::Used => "the function has no such finding".into(),
        MarkerFate::NoCode => "the function was inlined, or is not used".into(),
    }
}

/// The end of a sentence about a pattern that matched nothing.
pub fn nearest(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let quoted = names.iter().map(|name| format!("`{}`", printable(name)));
    format!("; the nearest {} {}", english::verb(names.len(), "is", "are"), english::list(quoted, names.len()))
}
