//! Turns a recording into a report: what each peak implies, and the limit that follows.

use std::collections::BTreeMap;
use std::fmt::Write;

use custack_analysis::{DEFAULT_LIMIT, Facts, round_limit};
use custack_model::{Arch, Code, Fact, FactSource, names};
use custack_report::{Diagnostic, Kind, Limit};
use rayon::prelude::*;

use super::differences;
use super::options::Options;
use super::recording::{Record, Recording};
use super::report::{Advice, Gap, Gpu, ImpliedFact, KernelRun, Overflow, RunReport, Unmeasured};
use super::static_bounds::KernelCode;
use crate::render::source::shown_path;
use crate::wording::{self, english, how_to_set_limit};

pub fn judge(recording: &Recording, options: &Options, exit_status: u8) -> RunReport {
    let records = &recording.kernels;
    let mut kernels: Vec<_> = records.par_iter().map(|record| describe(record, recording, options)).collect();
    let symbols: Vec<_> = records.iter().filter_map(|record| record.symbol.as_deref()).collect();
    let named = kernels.iter_mut().filter(|kernel| kernel.symbol.is_some());
    named.zip(names::distinct_names(&symbols, options.full_names)).for_each(|(kernel, name)| kernel.name = name);
    // Facts that hold for this run stay as the user has stated them, with their margin.
    let lacking = kernels.iter().zip(records).filter(|(_, record)| record.stated_bound() < deepest(record, recording));
    let facts = merge(lacking.flat_map(|(kernel, _)| &kernel.implied), &options.facts);
    kernels
        .par_iter_mut()
        .zip(records)
        .for_each(|(kernel, record)| kernel.needs_bytes = need(record, recording, options, &facts));
    let advice = advise(&kernels, recording, options, &facts);
    let differences = differences::find(&kernels, recording, options.stated_limit);
    kernels.sort_by(|a, b| (b.peak_bytes, &a.name, &a.symbol).cmp(&(a.peak_bytes, &b.name, &b.symbol)));
    RunReport {
        exit_status,
        gpus: gpus(recording, advice.limit_bytes),
        program_limit_bytes: recording.limit_set.map(|bytes| round_limit(bytes.into())),
        kernels,
        advice,
        differences,
        troubles: recording.troubles.iter().cloned().collect(),
        notes: notes(recording, options),
    }
}

fn name(record: &Record, options: &Options) -> String {
    record.symbol.as_deref().map_or("(graphs)".into(), if options.full_names { names::full } else { names::short })
}

fn describe(record: &Record, recording: &Recording, options: &Options) -> KernelRun {
    let mut kernel = KernelRun {
        symbol: record.symbol.clone(),
        name: name(record, options),
        arch: record.outline.and_then(|outline| outline.arch).unwrap_or(Arch::new(record.sm as u16)),
        launches: record.launches,
        measured_launches: record.launches - record.gaps.values().sum::<u64>(),
        peak_bytes: record.peak.map(u64::from),
        unmeasured: record.gaps.iter().map(|(gap, &launches)| Unmeasured { gap: gap.clone(), launches }).collect(),
        overflow: (record.overflow)
            .map(|(peak, available)| Overflow { peak_bytes: peak.into(), available_bytes: available.into() }),
        measuring_limit_bytes: record.limit.into(),
        stack_bytes: record.bound(),
        marked_stack_bytes: record
            .outline
            .and_then(|outline| outline.marked_bound)
            .filter(|_| record.bound().is_none()),
        stated_stack_bytes: record.stated_bound(),
        formula: record.bound().map(|bytes| bytes.to_string()),
        findings: Vec::new(),
        causes: Vec::new(),
        stated_facts: Vec::new(),
        implied: Vec::new(),
        implied_is_unique: false,
        needs_bytes: None,
    };
    let needs_explaining = record.overflow.is_some() || record.gaps.keys().any(Gap::may_hide_overflow);
    if record.bound().is_none() || needs_explaining {
        with_code(record, recording, options, |code| {
            let implied = deepest(record, recording).and_then(|peak| code.implied_by(peak)).unwrap_or_default();
            kernel.formula.get_or_insert_with(|| code.formula());
            kernel.findings = code.report.diagnostics.iter().map(|it| wording::describe(&code.report, it)).collect();
            kernel.causes = code.report.diagnostics.iter().filter_map(cause_in_a_line).collect();
            let stated = options.facts.iter().filter(|(_, fact)| code.is_cause_named_by(fact));
            kernel.stated_facts = stated.filter_map(|(_, fact)| fact_in_a_line(fact)).collect();
            kernel.implied = implied.facts;
            kernel.implied_is_unique = implied.is_unique && !record.is_in_graphs();
        });
    }
    kernel
}

fn cause_in_a_line(diagnostic: &Diagnostic) -> Option<(Code, String)> {
    let subject = match &diagnostic.kind {
        Kind::Cause(detail) => wording::subject(detail),
        Kind::FalseAlarm { .. } => "the compiler sees a cycle that is none, and so records no stack size".into(),
        _ => return None,
    };
    let place = diagnostic.labels.first().map(|it| format!(" ({}:{})", shown_path(&it.place.file), it.place.line));
    Some((diagnostic.code(), subject + &place.unwrap_or_default()))
}

fn fact_in_a_line(fact: &Fact) -> Option<String> {
    let FactSource::Config(place) = &fact.source else { return None };
    let (kind, number) = (fact.claim.kind().name(), fact.claim.number()?);
    Some(format!("{kind} {number} for `{}` ({}:{})", fact.subject, shown_path(&place.file), place.line))
}

/// Analyses a kernel. Its image is dropped again, since there may be many large ones.
fn with_code<T>(
    record: &Record,
    recording: &Recording,
    options: &Options,
    work: impl FnOnce(&KernelCode) -> T,
) -> Option<T> {
    let image = recording.images.read(record.image?).ok()?;
    let limit = recording.limit_set.map(|_| record.program_limit.into());
    Some(work(&KernelCode::read(&recording.program, &image, record.symbol.as_deref()?, &options.facts, limit)?))
}

/// How deep a kernel is known to have gone at most, in the launches that were measured. In a graph, it went no deeper
/// than the graph did.
fn deepest(record: &Record, recording: &Recording) -> Option<u64> {
    if record.gaps.keys().any(Gap::may_hide_overflow) {
        return None;
    }
    let in_graphs = match recording.graphs().filter(|_| record.is_in_graphs()) {
        Some(graphs) => Some(deepest(graphs, recording)?),
        None => None,
    };
    record.peak.map(u64::from).max(in_graphs)
}

/// The highest value for each function, and no less than what is stated for it already.
fn merge<'a>(facts: impl Iterator<Item = &'a ImpliedFact>, stated: &Facts) -> Vec<ImpliedFact> {
    let mut highest = BTreeMap::new();
    for fact in facts {
        let kept = highest.entry((fact.kind, &fact.name)).or_insert(fact);
        *kept = fact.max(kept);
    }
    let raised = |fact: &ImpliedFact| {
        let alike = stated.iter().filter(|(_, it)| it.claim.kind() == fact.kind && it.subject.to_string() == fact.name);
        ImpliedFact { value: alike.filter_map(|(_, it)| it.claim.number()).fold(fact.value, u64::max), ..fact.clone() }
    };
    highest.into_values().map(raised).collect()
}

fn need(record: &Record, recording: &Recording, options: &Options, facts: &[ImpliedFact]) -> Option<u64> {
    if let Some(bound) = record.bound() {
        let peak = u64::from(record.peak.unwrap_or(0));
        return Some(record.stated_bound().filter(|&stated| stated >= peak).unwrap_or(bound).max(peak));
    }
    let peak = deepest(record, recording)?;
    // A peak misses the part of the last frame that was never written, which the bound counts.
    let bound = with_code(record, recording, options, |code| code.bound_under(facts)).flatten();
    Some(peak.max(bound.max(record.stated_bound()).unwrap_or(0)))
}

fn advise(kernels: &[KernelRun], recording: &Recording, options: &Options, facts: &[ImpliedFact]) -> Advice {
    let (mut at_least, mut unknown, mut sampled) = (0, Vec::new(), false);
    for (kernel, record) in kernels.iter().zip(&recording.kernels) {
        let known = kernel.needs_bytes.or(kernel.peak_bytes);
        // The driver makes room for the compiler's figure unasked.
        at_least = at_least.max(known.filter(|&bytes| bytes > record.reserved.into()).unwrap_or(0));
        if kernel.needs_bytes.is_none() {
            unknown.push(kernel.name.clone());
        }
        sampled |= record.bound().is_none() && record.gaps.keys().any(Gap::ran);
    }
    unknown.sort();
    unknown.dedup();
    let at_least_bytes = Limit::covering(at_least);
    let saw_all = recording.troubles.is_empty() && recording.stray_faults.is_empty() && !kernels.is_empty();
    let limit_bytes = (saw_all && unknown.is_empty()).then_some(at_least_bytes);
    let neediest = kernels.iter().max_by_key(|kernel| kernel.needs_bytes).and_then(|kernel| kernel.symbol.as_deref());
    let how = limit_bytes.map(|bytes| how_to_set_limit(names::front_end(neediest.unwrap_or_default()), bytes));
    Advice {
        limit_bytes,
        at_least_bytes,
        unknown,
        sampled,
        how,
        config: config(limit_bytes, options.stated_limit, facts),
    }
}

fn config(limit: Option<u64>, stated_limit: Option<u64>, facts: &[ImpliedFact]) -> String {
    let limit = limit.filter(|&bytes| bytes != stated_limit.map_or(DEFAULT_LIMIT, round_limit));
    let mut text = limit.map(|bytes| format!("stack-limit = {bytes}\n")).unwrap_or_default();
    for table in facts.chunk_by(|a, b| a.kind == b.kind) {
        let _ = writeln!(text, "{}[{}]", if text.is_empty() { "" } else { "\n" }, table[0].kind.name());
        for fact in table {
            let _ = writeln!(text, "{} = {}", english::toml_string(&fact.name), fact.value);
        }
    }
    text
}

fn gpus(recording: &Recording, advised: Option<u64>) -> Vec<Gpu> {
    let highest = |figure: fn(&Record) -> u32| recording.kernels.iter().map(figure).max().unwrap_or(0).into();
    let (limit, unasked): (u64, u64) = (highest(|record| record.program_limit), highest(|record| record.reserved));
    let mut gpus: Vec<_> = (recording.devices.iter())
        .map(|device| {
            let memory = |limit: u64| round_limit(limit.max(unasked)) * u64::from(device.slots());
            Gpu {
                name: device.name.clone(),
                arch: Arch::new(device.sm as u16),
                stack_memory_bytes: memory(limit),
                advised_stack_memory_bytes: advised.map(memory),
            }
        })
        .collect();
    gpus.sort_by(|a, b| a.name.cmp(&b.name));
    gpus
}

fn notes(recording: &Recording, options: &Options) -> Vec<String> {
    let records = &recording.kernels;
    let mut notes = Vec::new();
    for (error, suspects) in &recording.stray_faults {
        let names = english::list(suspects.iter().map(|&index| format!("`{}`", name(&records[index], options))), 8);
        let among = if names.is_empty() { names } else { format!("; launched since the last measurement: {names}") };
        notes.push(format!("work that was not measured failed ({error}){among}"));
    }
    let symbols = || records.iter().filter_map(|record| record.symbol.as_deref());
    for pattern in options.kernels.iter().filter(|pattern| !symbols().any(|symbol| pattern.matches(symbol))) {
        let nearest = names::nearest(pattern, symbols());
        let hint = if nearest.is_empty() { String::new() } else { format!("; the nearest: {}", nearest.join(", ")) };
        notes.push(format!("--kernel {pattern} matches no kernel that was launched{hint}"));
    }
    let limit = records.iter().map(|record| record.limit).max();
    if let Some((wanted, had)) = options.stack_limit.zip(limit).filter(|(wanted, had)| had < wanted) {
        notes.push(format!("--stack-limit {wanted} could not be set, as when memory is short: the limit was {had}"));
    }
    if recording.out_of_memory && records.iter().any(|record| record.limit > record.program_limit) {
        notes.push(
            "the program ran out of GPU memory, of which the raised limit takes a share: lower --stack-limit".into(),
        );
    }
    notes.sort();
    notes.dedup();
    notes
}
