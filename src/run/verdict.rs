//! Turns a recording into a report: what each peak implies, and the limit that follows.

use std::collections::BTreeMap;
use std::fmt::Write;

use custack_analysis::{DEFAULT_LIMIT, round_limit};
use custack_model::{Arch, Code, names};
use custack_report::{Diagnostic, Kind, Limit};
use rayon::prelude::*;

use super::options::Options;
use super::report::{Advice, Gap, Gpu, ImpliedFact, KernelRun, Overflow, RunReport, Unmeasured};
use super::session::{Record, Recording};
use super::static_bounds::KernelCode;
use crate::render::source::shown_path;
use crate::wording::{self, english, how_to_set_limit};

pub fn judge(recording: &Recording, options: &Options, exit_status: u8) -> RunReport {
    let records = &recording.kernels;
    let mut kernels: Vec<_> = records.par_iter().map(|record| describe(record, recording, options)).collect();
    let facts = merge(kernels.iter().flat_map(|kernel| &kernel.implied));
    kernels
        .par_iter_mut()
        .zip(records)
        .for_each(|(kernel, record)| kernel.needs_bytes = need(record, recording, &facts));
    let advice = advise(&kernels, recording, &facts);
    kernels.sort_by(|a, b| (b.peak_bytes, &a.name, &a.symbol).cmp(&(a.peak_bytes, &b.name, &b.symbol)));
    RunReport {
        exit_status,
        gpus: gpus(recording, advice.limit_bytes),
        program_limit_bytes: recording.limit_set.map(|bytes| round_limit(bytes.into())),
        kernels,
        advice,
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
        formula: record.bound().map(|bytes| bytes.to_string()),
        findings: Vec::new(),
        causes: Vec::new(),
        implied: Vec::new(),
        implied_is_unique: false,
        needs_bytes: None,
    };
    let needs_explaining = record.overflow.is_some() || record.gaps.keys().any(Gap::may_hide_overflow);
    if record.bound().is_none() || needs_explaining {
        with_code(record, recording, |code| {
            let implied = deepest(record, recording).and_then(|peak| code.implied_by(peak)).unwrap_or_default();
            kernel.formula.get_or_insert_with(|| code.formula());
            kernel.findings = code.report.diagnostics.iter().map(|it| wording::describe(&code.report, it)).collect();
            kernel.causes = code.report.diagnostics.iter().filter_map(cause_in_a_line).collect();
            kernel.implied = implied.facts;
            kernel.implied_is_unique = implied.is_unique && !record.gaps.contains_key(&Gap::Captured);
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

/// Analyses a kernel. Its image is dropped again, since there may be many large ones.
fn with_code<T>(record: &Record, recording: &Recording, work: impl FnOnce(&KernelCode) -> T) -> Option<T> {
    let cubin = recording.images.read(record.image?).ok()?;
    let limit = recording.limit_set.map(|_| record.program_limit.into());
    Some(work(&KernelCode::read(&recording.program, &cubin, record.symbol.as_deref()?, limit)?))
}

/// How deep a kernel is known to have gone at most, in the launches that were measured. In a graph, it went no deeper
/// than the graph did.
fn deepest(record: &Record, recording: &Recording) -> Option<u64> {
    if record.gaps.keys().any(Gap::may_hide_overflow) {
        return None;
    }
    let graphs = recording.kernels.iter().find(|other| other.symbol.is_none());
    let in_graphs = match graphs.filter(|_| record.symbol.is_some() && record.gaps.contains_key(&Gap::Captured)) {
        Some(graphs) => Some(deepest(graphs, recording)?),
        None => None,
    };
    record.peak.map(u64::from).max(in_graphs)
}

/// The highest value for each function.
fn merge<'a>(facts: impl Iterator<Item = &'a ImpliedFact>) -> Vec<ImpliedFact> {
    let mut highest = BTreeMap::new();
    for fact in facts {
        let kept = highest.entry((fact.kind, &fact.name)).or_insert(fact);
        *kept = fact.max(kept);
    }
    highest.into_values().cloned().collect()
}

fn need(record: &Record, recording: &Recording, facts: &[ImpliedFact]) -> Option<u64> {
    if let Some(bound) = record.bound() {
        return Some(bound.max(record.peak.unwrap_or(0).into()));
    }
    let peak = deepest(record, recording)?;
    // A peak misses the part of the last frame that was never written, which the bound counts.
    let bound = with_code(record, recording, |code| code.bound_under(facts)).flatten();
    Some(peak.max(bound.unwrap_or(0)))
}

fn advise(kernels: &[KernelRun], recording: &Recording, facts: &[ImpliedFact]) -> Advice {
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
    Advice { limit_bytes, at_least_bytes, unknown, sampled, how, config: config(limit_bytes, facts) }
}

fn config(limit: Option<u64>, facts: &[ImpliedFact]) -> String {
    let limit = limit.filter(|&bytes| bytes > DEFAULT_LIMIT);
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
