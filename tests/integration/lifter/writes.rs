//! Holds the registers that the lifter takes each opcode to change against nvdisasm's listing of it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use custack_model::Arch;
use custack_read::cubin::changed_registers;
use rayon::prelude::*;

use crate::support;

const NOP: u128 = 0xfc0 << 104 | 0x7918;

/// The destinations are R8, P1 and P2, or their uniform twins; no source is.
const OPERANDS: u128 =
    7 << 12 | 8 << 16 | 16 << 24 | 24 << 32 | 35 << 64 | 3 << 68 | 1 << 81 | 2 << 84 | 3 << 87 | 0xfc0 << 104;

/// Every opcode in every form that is valid and that the lifter follows, with every value of each four adjacent bits of
/// modifiers, and with each bit beyond the operands.
fn listing(sm: u16) -> Vec<(u128, String)> {
    let with = |forms: &BTreeSet<u128>, modifiers: &BTreeSet<u128>| {
        let all = forms.iter().flat_map(|form| modifiers.iter().map(move |bits| (OPERANDS | form) ^ bits));
        let followed = all.filter(|bits| changed_registers(&bits.to_le_bytes(), Arch::new(sm)).is_some());
        disassemble(sm, followed.collect())
    };
    let forms = (1 << 9..1 << 12).flat_map(|opcode| [opcode, opcode | 1 << 91]).collect();
    let common = BTreeSet::from([0, 1 << 65, 5 << 73, 6 << 73, 1 << 80 | 0xf << 72]);
    let valid = with(&forms, &common).iter().map(|(bits, _)| bits & (0xfff | 1 << 91)).collect();
    let fields = (72..78).flat_map(|first| (0..16).map(move |value| value << first));
    with(&valid, &fields.chain((90..104).map(|bit| 1 << bit)).chain(common).collect())
}

/// The text of each instruction that is valid.
fn disassemble(sm: u16, mut instructions: Vec<u128>) -> Vec<(u128, String)> {
    let nvdisasm = support::tool(if sm < 75 { "dump12" } else { "13.5" }, "nvdisasm");
    let file = tempfile::NamedTempFile::new().unwrap();
    let index = |digits: &str| usize::from_str_radix(digits.trim(), 16).ok().map(|offset| offset / 16);
    loop {
        fs::write(&file, instructions.iter().flat_map(|bits| bits.to_le_bytes()).collect::<Vec<_>>()).unwrap();
        let output =
            Command::new(&nvdisasm).args(["-ndf", "-b", &format!("SM{sm}")]).arg(file.path()).output().unwrap();
        if output.status.success() {
            let listing = String::from_utf8(output.stdout).unwrap();
            let lines = listing.lines().filter_map(|line| line.trim().strip_prefix("/*")?.split_once("*/"));
            return lines
                .filter_map(|(offset, text)| Some((instructions[index(offset)?], text.trim().to_owned())))
                .filter(|(bits, text)| *bits != NOP && !text.contains("INVALID"))
                .collect();
        }
        let errors = support::stderr(&output);
        let invalid: Vec<_> =
            errors.lines().filter_map(|line| index(line.split_once("address 0x")?.1.get(..8)?)).collect();
        assert!(invalid.iter().any(|&at| instructions[at] != NOP), "{errors}");
        invalid.into_iter().for_each(|at| instructions[at] = NOP);
    }
}

/// The destinations in a line, with the further registers of a wide one.
fn destinations(text: &str) -> BTreeSet<String> {
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let has = |suffixes: &[&str]| mnemonic.split('.').any(|part| suffixes.contains(&part));
    let is_load = ["LD", "ULD", "ATOM"].iter().any(|start| mnemonic.starts_with(start));
    let words = match () {
        () if has(&["128"]) && is_load => 4,
        () if has(&["64", "WIDE", "DADD", "DMUL", "DFMA"]) || (has(&["S64", "U64"]) && mnemonic.contains("MNMX")) => 2,
        () => 1,
    };
    let mut found = BTreeSet::new();
    for operand in operands.split([',', ';']).map(str::trim) {
        match operand {
            "P1" | "P2" | "UP1" | "UP2" => found.extend([operand.to_owned()]),
            "R8" | "UR8" => {
                found.extend((8..8 + words).map(|number| format!("{}{number}", operand.trim_end_matches('8'))))
            }
            // The rest are sources.
            _ => break,
        }
    }
    found
}

#[test]
#[ignore = "needs CUDA"]
fn every_opcode_of_every_architecture_forgets_what_it_writes() {
    let all = support::architectures().into_keys().filter_map(|name| name.strip_prefix("sm_")?.parse::<u16>().ok());
    let missed = all.filter(|&sm| sm >= 70).collect::<Vec<_>>().into_par_iter().flat_map_iter(|sm| {
        let (mut understood, mut missed) = (0, BTreeSet::new());
        for (bits, text) in listing(sm) {
            let Some(changed) = changed_registers(&bits.to_le_bytes(), Arch::new(sm)) else { continue };
            understood += 1;
            if destinations(&text).iter().any(|register| !changed.contains(register)) {
                missed.insert(format!("sm_{sm} {:03x} {text} changes {changed:?}", bits & 0xfff));
            }
        }
        assert!(understood > 1000, "sm_{sm}: only {understood} instructions were compared");
        missed
    });
    let missed: Vec<_> = missed.collect();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}
