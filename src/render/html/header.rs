//! What the page says before anything else: its verdict, and what that holds for.

use std::path::PathBuf;

use custack_analysis::DEFAULT_LIMIT;
use custack_model::names::{printable, shell_quote};
use custack_model::{Fact, FactSource};
use custack_report::Report;
use serde::Serialize;

use crate::wording::{self, english, stack, verdict};

#[derive(Serialize)]
pub(super) struct Header {
    inputs: Vec<String>,
    verdict: (&'static str, String),
    /// What the verdict holds for.
    scope: String,
    /// Whether `--kernel` leaves some kernels out of that.
    #[serde(rename = "isPartial")]
    is_partial: bool,
    filters: Vec<String>,
    /// Each as a flag, with its place if it is from a file.
    facts: Vec<(String, Option<String>)>,
    /// What holds only until a control is set.
    advice: Vec<String>,
    caveats: Vec<String>,
}

impl Header {
    pub fn new(inputs: &[PathBuf], report: &Report, rows: usize) -> Self {
        let settings = &report.settings;
        let kernels = settings.kernels.iter().map(|pattern| flag("kernel", &pattern.to_string()));
        let archs = settings.archs.iter().map(|arch| flag("arch", &arch.to_string()));
        let gpu = settings.gpu.filter(|_| settings.only_for_gpu).map(|gpu| flag("gpu", gpu.name));
        let limit = settings.stack_limit.map(|limit| (flag("stack-limit", &limit.to_string()), None));
        let advice =
            (report.limit.least_bytes > settings.limit().max(DEFAULT_LIMIT)).then(|| wording::advice(report.limit));
        let cut = (rows < report.records.len())
            .then(|| format!("the table has only its first {}", english::count(rows, "row")));
        Self {
            inputs: inputs.iter().map(|input| printable(&input.to_string_lossy()).into()).collect(),
            verdict: (verdict::word(report.verdict()), verdict::reason(report)),
            scope: verdict::scope(&report.account),
            is_partial: !settings.kernels.is_empty(),
            filters: kernels.chain(archs).chain(gpu).collect(),
            facts: limit.into_iter().chain(settings.facts.iter().map(|(_, fact)| stated(fact))).collect(),
            advice: advice.into_iter().chain(wording::memory_notes(report)).collect(),
            caveats: verdict::caveats(report).into_iter().chain(cut).collect(),
        }
    }
}

fn flag(name: &str, value: &str) -> String {
    format!("--{name} {}", shell_quote(value))
}

fn stated(fact: &Fact) -> (String, Option<String>) {
    let targets: Vec<_> = fact.claim.targets().iter().map(ToString::to_string).collect();
    let value = match (fact.claim.number(), &fact.claim) {
        (Some(number), _) => format!("={number}"),
        (None, custack_model::Claim::Calls(_)) => format!("={}", targets.join(",")),
        (None, _) => String::new(),
    };
    let place = if let FactSource::Config(place) = &fact.source { Some(stack::short_place(place)) } else { None };
    (flag(fact.claim.kind().name(), &format!("{}{value}", fact.subject)), place)
}
