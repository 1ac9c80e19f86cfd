//! Finds the deleting destructors that a depth of the source's destructor does not limit.
//!
//! The destructor that `delete` calls stays on the stack during `operator delete`, after that of the source has returned.
//! The operator may have been inlined, and may recurse. A vtable also holds the destructor without it, for comparison.

use custack_model::{Frame, Function, FunctionId, Linkage, names};
use rustc_hash::{FxHashMap, FxHashSet};

/// The deleting destructors of a module that make just the calls of the plain one, and free the memory.
pub struct PlainDeletions(FxHashSet<String>);

impl PlainDeletions {
    /// `functions` are those of a module.
    pub fn new<'f>(functions: &'f [Function]) -> Self {
        let is_driver =
            |callee: Option<FunctionId>| callee.is_some_and(|it| functions[it.index()].frame == Frame::Driver);
        let callees = |function: &'f Function| function.calls.iter().map(|call| call.callee.direct());
        let only_frees = |callee: Option<FunctionId>| {
            let operator = callee.map(|it| &functions[it.index()]).filter(|it| matches!(it.frame, Frame::Known(_)));
            is_driver(callee)
                || operator.is_some_and(|it| {
                    callees(it).all(is_driver) && names::own_name(&it.symbol).starts_with("operator delete")
                })
        };
        let calls = |function| {
            let mut calls: Vec<_> = callees(function).filter(|&callee| !only_frees(callee)).collect();
            calls.sort_unstable();
            calls
        };
        // Private classes of two objects can have one symbol.
        let source =
            |it: &Function| (names::source_function(&it.symbol), (it.linkage == Linkage::Local).then_some(it.object));
        // For each destructor of the source, the lists of calls that are known to be its own.
        let mut bodies = FxHashMap::<_, FxHashSet<_>>::default();
        for (index, function) in functions.iter().enumerate().filter(|(_, it)| it.is_plain_destructor()) {
            let (own, calls) = (source(function), calls(function));
            // A body that destroys and frees another object of its class makes the very calls of the deleting one.
            let calls_itself = calls.iter().flatten().any(|it| source(&functions[it.index()]) == own);
            let known = bodies.entry(own).or_default();
            known.insert(vec![Some(FunctionId::new(index))]);
            if !calls_itself {
                known.insert(calls);
            }
        }
        let deleting: Vec<_> = functions.iter().enumerate().filter(|(_, it)| it.is_deleting_destructor()).collect();
        let mut is_plain = FxHashMap::default();
        // The second round finds the thunks that pass the call on.
        for &(index, function) in deleting.iter().chain(&deleting) {
            let known = bodies.entry(source(function)).or_default();
            let fits = known.contains(&calls(function));
            known.extend(fits.then(|| vec![Some(FunctionId::new(index))]));
            is_plain.insert(index, fits);
        }
        let symbols =
            |wanted| is_plain.iter().filter(move |it| *it.1 == wanted).map(|it| functions[*it.0].symbol.to_string());
        Self(&symbols(true).collect::<FxHashSet<_>>() - &symbols(false).collect())
    }

    /// Whether only a fact about the compiled `function` can limit its depth.
    pub fn excludes(&self, function: &Function) -> bool {
        function.is_deleting_destructor() && !self.0.contains(&*function.symbol)
    }
}
