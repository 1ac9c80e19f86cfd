//! The calls and stack-pointer moves of each function, as nvdisasm prints them.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::is_driver_function;

/// What is compared of one function.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Summary {
    pub symbol: String,
    /// What is subtracted from the stack pointer before any alloca.
    pub fixed_bytes: u64,
    /// What it is rounded to before any alloca, or 0.
    pub alignment: u64,
    pub has_alloca: bool,
    /// By offset in the section.
    pub calls: BTreeMap<u64, Target>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Named(String),
    Pointer,
}

/// Reads the output of `nvdisasm`. Calls into the driver are left out.
pub fn summaries(listing: &str) -> Vec<Summary> {
    let sections: Vec<_> = listing.split("\t.section\t").filter_map(|section| section.split_once(',')).collect();
    let by_name: BTreeMap<_, _> = sections.iter().copied().collect();
    let mut functions = Vec::new();
    for (name, code) in sections.iter().filter_map(|(name, text)| Some((name.strip_prefix(".text.")?, text))) {
        let attributes = by_name.get(format!(".nv.info.{name}").as_str()).unwrap_or(&"");
        read_code(code, &driver_calls(attributes), &mut functions);
    }
    functions
}

/// The labels or offsets of the calls of printf and its like, which look like calls through pointers.
fn driver_calls(attributes: &str) -> BTreeSet<&str> {
    let lists = attributes.split("//----- nvinfo : ").filter(|text| text.starts_with("EIATTR_SYSCALL_OFFSETS"));
    let words = lists.flat_map(str::lines).filter_map(|line| line.split_once(".word"));
    words.map(|(_, word)| word.trim().trim_end_matches("@srel")).collect()
}

fn read_code(code: &str, driver_calls: &BTreeSet<&str>, functions: &mut Vec<Summary>) {
    let (mut declared, mut is_labelled_driver_call) = (None, false);
    for line in code.lines().map(str::trim) {
        if let Some(symbol) = line.strip_prefix(".type").and_then(|rest| rest.trim().strip_suffix(",@function")) {
            declared = Some(symbol);
        } else if let Some(label) = line.strip_suffix(':') {
            is_labelled_driver_call |= driver_calls.contains(label);
            if declared == Some(label) {
                functions.push(Summary { symbol: label.into(), ..Summary::default() });
            }
        } else if let Some((offset, text)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
            let offset = u64::from_str_radix(offset, 16).unwrap();
            if !std::mem::take(&mut is_labelled_driver_call) && !driver_calls.contains(&*format!("{offset:#010x}")) {
                functions.last_mut().unwrap().read(offset, text);
            }
        }
    }
}

impl Summary {
    fn read(&mut self, offset: u64, text: &str) {
        let words = text.split([' ', '\t', ',', ';', '{', '}']).map(|word| word.trim_end_matches(".reuse"));
        let words: Vec<_> = words.filter(|word| !word.is_empty() && !word.starts_with('@') && *word != "PT").collect();
        let Some((&mnemonic, operands)) = words.split_first() else { return };
        let label = text.split_once("`(").and_then(|(_, rest)| rest.split_once(')')).map(|(label, _)| label);
        let through_register = operands.iter().any(|word| word.starts_with('R') || word.starts_with("UR"));
        let target = match mnemonic.split('.').next().unwrap() {
            "CALL" if through_register => Target::Pointer,
            "BRX" if text.contains("INDIRECT_CALL") => Target::Pointer,
            "JMX" => Target::Pointer,
            // A call to a local label is a long jump.
            "CALL" | "CAL" | "JCAL"
                if label.is_some_and(|label| label.starts_with(".L") || is_driver_function(label)) =>
            {
                return;
            }
            "CALL" | "CAL" | "JCAL" => Target::Named(label.unwrap_or(text).into()),
            _ => return self.read_move(mnemonic, operands),
        };
        self.calls.insert(offset, target);
    }

    fn read_move(&mut self, mnemonic: &str, operands: &[&str]) {
        let ["R1", sources @ ..] = operands else { return };
        let immediate = sources.iter().find_map(|word| number(word));
        if sources.iter().any(|word| word.starts_with("-R") || word.starts_with("-UR")) {
            self.has_alloca = true;
        } else if let (false, Some(negative @ ..0)) = (self.has_alloca, immediate) {
            let size = negative.unsigned_abs().into();
            if mnemonic.starts_with("LOP") {
                self.alignment = self.alignment.max(size);
            } else if mnemonic.contains("ADD") {
                self.fixed_bytes += size;
            }
        }
    }
}

fn number(word: &str) -> Option<i32> {
    let magnitude = u32::from_str_radix(word.trim_start_matches('-').strip_prefix("0x")?, 16).ok()? as i32;
    Some(if word.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}
