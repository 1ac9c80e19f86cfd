//! Reads the variables that the macros of `custack.h` leave, and gives each to the function that it was written in.
//!
//! A marker is a local static, so its symbol is `_ZZ<function>E<length>custack_<kind>_<line>`.

use std::collections::BTreeMap;

use custack_model::{Code, Frame, Function, Marker, Module, ModuleKind, Statement, StrayMarker, Unplaced, names};
use rustc_hash::{FxHashMap, FxHashSet};

/// The findings that `CUSTACK_ALLOW` takes. The header numbers them from 1.
const CODES: [Code; 6] = [
    Code::Recursion,
    Code::IndirectRecursion,
    Code::Alloca,
    Code::UnresolvedCall,
    Code::StackOverflow,
    Code::FalseAlarm,
];
/// Set in every marker's value.
const TAG: u64 = 1 << 62;

/// The markers of one module by the symbol of their function, each with the variables that hold it.
#[derive(Default)]
pub struct Markers(BTreeMap<String, BTreeMap<Marker, Vec<String>>>);

impl Markers {
    /// Takes note of a variable if it is a marker. Only then is it asked for its initial `value`.
    pub fn note(&mut self, symbol: &str, value: impl FnOnce() -> Option<u64>) {
        if let Some((function, marker)) = parse(symbol, value) {
            self.0
                .entry(function)
                .or_default()
                .entry(marker)
                .or_default()
                .push(names::strip_clone_prefix(symbol).into());
        }
    }

    /// Gives each marker to its function and to every clone of it.
    pub fn attach(self, module: &mut Module) {
        if self.0.is_empty() {
            return;
        }
        let is_linked = module.kind == ModuleKind::Linked;
        let mut by_name: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (id, function) in module.iter().filter(|(_, function)| function.frame != Frame::External) {
            by_name.entry(names::original_symbol(function).into()).or_default().push(id.index());
        }
        // nvcc puts no file into the name of a static kernel's markers, nor of what is declared in it.
        let counts = by_name.iter().map(|(symbol, indices)| (symbol, definitions(indices, &module.functions)));
        let shared: Vec<_> = counts.filter(|&(_, count)| count > 1).collect();
        for (function, markers) in self.0 {
            let symbols = names::twin_symbols(&function).chain([function.clone()]);
            let forms: Vec<_> = symbols.filter_map(|symbol| by_name.get(&symbol)).collect();
            let has_namesake = |&index: &usize| is_linked && may_be_namesake(&module.functions[index]);
            let is_doubtful = forms.iter().copied().flatten().any(has_namesake);
            let own = forms.iter().map(|indices| definitions(indices, &module.functions)).max();
            let outer = shared.iter().filter(|(outer, _)| is_local_to(&function, outer));
            let namesakes = own.map(|own| outer.map(|&(_, count)| count).fold(own, usize::max));
            let is_unnamed = names::unnamed_family(&function).is_some();
            for (marker, variables) in markers {
                // Two on one line of one function have two names.
                let copies = variables.iter().filter(|&variable| *variable == variables[0]).count();
                let reason = match namesakes {
                    _ if is_unnamed => Unplaced::UnnamedClass,
                    None => Unplaced::NoCode,
                    Some(namesakes) if namesakes > copies || is_doubtful => Unplaced::Ambiguous,
                    Some(_) => {
                        let indices = forms.iter().copied().flatten();
                        indices.for_each(|&index| module.functions[index].markers.push(marker));
                        continue;
                    }
                };
                module.stray_markers.push(StrayMarker { function: function.clone(), marker, reason });
            }
        }
    }
}

fn parse(symbol: &str, value: impl FnOnce() -> Option<u64>) -> Option<(String, Marker)> {
    let (head, tail) = names::strip_clone_prefix(symbol).strip_prefix("_ZZ")?.rsplit_once("custack_")?;
    let (encoding, length) = head.rsplit_once('E')?;
    // A number may follow the name, to tell it from another of the same function.
    let (kind, line) = tail.get(..length.parse::<usize>().ok()?.checked_sub("custack_".len())?)?.split_once('_')?;
    let number = u32::try_from(value()? ^ TAG).ok().filter(|&number| number > 0)?;
    let statement = match kind {
        "depth" => Statement::MaxDepth(number),
        "nesting" => Statement::MaxNesting(number),
        "alloca" => Statement::MaxAlloca(number),
        "allow" => Statement::Allow(*CODES.get(number as usize - 1)?),
        _ => return None,
    };
    Some((function_symbol(encoding), Marker { line: line.parse().ok()?, statement }))
}

/// An `extern "C"` function is encoded as a name with no parameters, and its own symbol is that name.
fn function_symbol(encoding: &str) -> String {
    let name = encoding.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_plain = encoding[..encoding.len() - name.len()].parse() == Ok(name.len());
    if is_plain { name.into() } else { format!("_Z{encoding}") }
}

/// Whether this may be another object's function than the one that a marker of its name was written in, which may have
/// been inlined away. nvcc puts the file into the name of a private function, and clang does not.
fn may_be_namesake(function: &Function) -> bool {
    let is_own_section = !function.is_kernel && !function.symbol.starts_with('$');
    let is_private = function.symbol.starts_with("_ZL") || function.symbol.contains("_GLOBAL__N_");
    let names_file = function.symbol.contains("_INTERNAL_") || function.symbol.contains("_GLOBAL__N__");
    is_private && is_own_section && !names_file
}

/// How many functions of the source these are. A clone counts only for want of its original, which is no kernel.
fn definitions(indices: &[usize], functions: &[Function]) -> usize {
    let all = indices.iter().map(|&index| &functions[index]);
    let (clones, originals): (Vec<_>, Vec<_>) = all.partition(|it| !it.is_kernel && it.symbol.contains('$'));
    let lacks_original = !clones.is_empty() && originals.iter().all(|function| function.is_kernel);
    originals.iter().map(|function| function.address).collect::<FxHashSet<_>>().len() + usize::from(lacks_original)
}

/// Whether the function of `symbol` may be declared in that of `outer`, or be an instance for a type that is.
fn is_local_to(symbol: &str, outer: &str) -> bool {
    let name = names::leading_scopes(outer).last().copied().unwrap_or(outer);
    symbol != outer && symbol[1..].matches('Z').count() > 1 && symbol.contains(&format!("{}{name}", name.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_symbol_names_its_function_and_line() {
        for (symbol, function) in [
            ("_ZZ4walkiE16custack_depth_12", "_Z4walki"),
            ("_ZZ4walkiE16custack_depth_12_0", "_Z4walki"),
            ("_ZZ4walkE16custack_depth_12", "walk"),
            ("_ZZ12custack_walkiE16custack_depth_12", "_Z12custack_walki"),
            ("_ZZZ1kPiENKUliE_clEiE16custack_depth_12", "_ZZ1kPiENKUliE_clEi"),
        ] {
            let marker = Marker { line: 12, statement: Statement::MaxDepth(7) };
            assert_eq!(parse(symbol, || Some(TAG | 7)), Some((function.into(), marker)));
        }
    }

    #[test]
    fn a_variable_that_only_looks_like_a_marker_is_none() {
        assert_eq!(parse("_ZZ4walkiE16custack_depth_12", || Some(7)), None);
        assert_eq!(parse("_ZZ4walkiE16custack_depth_12", || Some(TAG)), None);
        assert_eq!(parse("_ZZ4walkiE16custack_allow_12", || Some(TAG | 99)), None);
        assert_eq!(parse("_ZZ4walkiE19my_custack_depth_12", || Some(TAG | 7)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_a_name_of_the_stated_length_is_a_marker(function in "[0-9a-zCDE_é]{1,12}", length in 0..40usize) {
            let found = parse(&format!("_ZZ{function}E{length}custack_depth_5"), || Some(TAG | 1));
            prop_assert_eq!(found.is_some(), length == 15);
        }
    }
}
