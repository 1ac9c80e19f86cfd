//! Holds `custack resources` against `cuobjdump -res-usage`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

use super::{custack, stdout, tool};

/// A kernel's symbol, and its figures and its module's as cuobjdump spells them.
type Usage = (String, BTreeMap<String, u64>);

#[derive(Deserialize)]
struct Report {
    functions: Vec<Row>,
    modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Row {
    symbol: String,
    kernel: bool,
    registers: Option<u64>,
    shared_bytes: Option<u64>,
    local_bytes: Option<u64>,
    constant_banks: BTreeMap<u32, u64>,
    module: Option<usize>,
}

#[derive(Deserialize)]
struct Module {
    global_bytes: u64,
    constant_banks: BTreeMap<u32, u64>,
}

fn ours(binary: &Path) -> Vec<Usage> {
    let json = stdout(custack(["resources", "--all", "--format", "json"]).arg(binary));
    let Report { functions, modules } = serde_json::from_str(&json).unwrap();
    let usage = |row: Row| {
        let module = &modules[row.module?];
        let figures = [("REG", row.registers), ("SHARED", row.shared_bytes), ("LOCAL", row.local_bytes)];
        let figures = figures.into_iter().chain([("GLOBAL", Some(module.global_bytes))]);
        let banks = row.constant_banks.iter().chain(&module.constant_banks);
        let banks = banks.map(|(bank, &bytes)| (format!("CONSTANT[{bank}]"), bytes));
        Some((row.symbol, figures.filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(banks).collect()))
    };
    functions.into_iter().filter(|row| row.kernel).filter_map(usage).collect()
}

fn theirs(toolkit: &str, binary: &Path) -> Vec<Usage> {
    let figures = |line: &str| -> BTreeMap<String, u64> {
        let pairs = line.split_whitespace().filter_map(|word| word.split_once(':'));
        let wanted = pairs.filter(|(name, _)| !["STACK", "TEXTURE", "SURFACE", "SAMPLER"].contains(name));
        wanted.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
    };
    let text = stdout(Command::new(tool(toolkit, "cuobjdump")).arg("-res-usage").arg(binary));
    let (mut kernels, mut common) = (Vec::new(), BTreeMap::new());
    for (title, line) in text.lines().zip(text.lines().skip(1)) {
        match title.strip_prefix(" Function ") {
            None if title == " Common:" => common = figures(line),
            // Only a kernel has parameters in bank 0.
            Some(symbol) if line.contains("CONSTANT[0]") => {
                kernels.push((
                    symbol.trim_end_matches(':').into(),
                    figures(line).into_iter().chain(common.clone()).collect(),
                ));
            }
            _ => {}
        }
    }
    kernels
}

/// How many kernels cuobjdump lists, and those of them for which custack has no row with the same figures.
pub fn compare(toolkit: &str, binary: &Path) -> (usize, Vec<Usage>) {
    let mut unmatched = HashMap::<Usage, usize>::new();
    ours(binary).into_iter().for_each(|usage| *unmatched.entry(usage).or_default() += 1);
    let mut listed = theirs(toolkit, binary);
    let count = listed.len();
    listed.retain(|usage| unmatched.get_mut(usage).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
    (count, listed)
}
