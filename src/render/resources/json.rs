//! The report, for programs.

use std::io::{self, Write};

use custack_analysis::occupancy::Occupancy;
use custack_model::{Arch, ModuleMemory, Resources};
use custack_report::resources::{Breakdown, NamedVariable};
use custack_report::{Basis, FunctionRecord, Name, Report};
use serde::Serialize;

use crate::render::json::{self, File, Summary};

#[derive(Serialize)]
struct Document<'r> {
    #[serde(flatten)]
    summary: Summary<'r>,
    #[serde(serialize_with = "one_at_a_time")]
    functions: &'r [&'r FunctionRecord],
    modules: Vec<Module<'r>>,
}

#[derive(Serialize)]
struct Function<'r> {
    #[serde(flatten)]
    file: File<'r>,
    #[serde(flatten)]
    name: &'r Name,
    arch: Option<Arch>,
    kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cloned_into: Option<&'r Name>,
    basis: Basis,
    #[serde(flatten)]
    resources: &'r Resources,
    stack_bytes: Option<u64>,
    least_stack_bytes: Option<u64>,
    compiler_stack_bytes: Option<u64>,
    unbounded: bool,
    occupancy: Option<&'r Occupancy>,
    module: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    breakdown: Option<&'r Breakdown>,
}

#[derive(Serialize)]
struct Module<'r> {
    #[serde(flatten)]
    file: File<'r>,
    offset: Option<u64>,
    arch: Option<Arch>,
    #[serde(flatten)]
    memory: &'r ModuleMemory,
    #[serde(skip_serializing_if = "Option::is_none")]
    variables: Option<&'r [NamedVariable]>,
}

pub fn write(out: &mut impl Write, report: &Report, rows: &[&FunctionRecord]) -> io::Result<()> {
    report.prepare_names();
    let modules = report.modules.iter().map(|module| Module {
        file: File::of(&module.location),
        offset: module.location.offset,
        arch: module.arch,
        memory: &module.memory,
        variables: module.variables.as_deref(),
    });
    json::write_document(out, Document { summary: Summary::of(report), functions: rows, modules: modules.collect() })
}

fn one_at_a_time<S: serde::Serializer>(rows: &[&FunctionRecord], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rows.iter().map(|row| Function {
        file: File::of(&row.location),
        name: &row.name,
        arch: row.arch,
        kernel: row.is_kernel,
        variant: row.variant(),
        cloned_into: row.cloned_into.as_deref(),
        basis: row.basis,
        resources: &row.resources,
        stack_bytes: row.stack_bytes,
        least_stack_bytes: row.least_bytes(),
        compiler_stack_bytes: row.compiler_stack.bytes(),
        unbounded: row.is_unbounded(),
        occupancy: row.occupancy.as_deref(),
        module: row.module,
        breakdown: row.breakdown.as_deref(),
    }))
}
