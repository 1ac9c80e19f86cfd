//! Resolves relocatable objects against each other, as the device link would.

use std::borrow::Cow;

use custack_model::{
    AddressTaken, Call, Callee, Frame, FrameLayout, Function, FunctionId, Linkage, Module, ModuleKind, PointerSource,
    Scope, SourceMap,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Joins `objects` into one module. Each function's [`Function::object`] is the index of its object.
pub fn device_link<'a>(objects: Vec<Module<'a>>) -> Module<'a> {
    let mut linked = Module::new(ModuleKind::Relocatable, objects.first().and_then(|first| first.arch));
    linked.toolkit = objects.first().and_then(|first| first.toolkit.clone());
    linked.is_debug = objects.iter().all(|object| object.is_debug);
    for (unit, object) in objects.into_iter().enumerate() {
        append(&mut linked, object, unit);
    }
    let chosen = choose_definitions(&mut linked);
    redirect(&mut linked, |id| chosen[id.index()]);
    for (index, &kept) in chosen.iter().enumerate().filter(|(index, kept)| kept.index() != *index) {
        // What stays behind is reached by nothing.
        let dropped = &mut linked.functions[index];
        let left = Function {
            frame: std::mem::replace(&mut dropped.frame, Frame::Unread),
            object: dropped.object,
            calls: std::mem::take(&mut dropped.calls),
            alloca_sites: std::mem::take(&mut dropped.alloca_sites),
            markers: std::mem::take(&mut dropped.markers),
            ..Function::default()
        };
        let taken = dropped.address_taken.take();
        let kept = &mut linked.functions[kept.index()];
        kept.address_taken = join_takers(kept.address_taken.take(), taken);
        if kept.linkage == Linkage::Weak && is_defined(left.frame) {
            merge_weak(kept, left, &linked.source_maps);
        }
    }
    linked
}

fn is_defined(frame: Frame) -> bool {
    !matches!(frame, Frame::External | Frame::Driver)
}

fn append<'a>(linked: &mut Module<'a>, mut object: Module<'a>, unit: usize) {
    let first = linked.functions.len();
    redirect(&mut object, |id| FunctionId::new(first + id.index()));
    linked.functions.extend(object.functions.into_iter().map(|function| Function { object: unit, ..function }));
    linked.tables.extend(object.tables);
    linked.stray_markers.extend(object.stray_markers);
    linked.inventories.extend(object.inventories);
    linked.source_maps.extend(object.source_maps);
    linked.lifters.append(object.lifters);
}

fn redirect(module: &mut Module, new_id: impl Fn(FunctionId) -> FunctionId) {
    let rescope = |scope: &mut Scope| {
        if let Scope::Kernel(kernel) = scope {
            *kernel = new_id(*kernel);
        }
    };
    for function in &mut module.functions {
        function.address_taken.iter_mut().for_each(|taken| rescope(&mut taken.scope));
        for call in &mut function.calls {
            match &mut call.callee {
                Callee::Direct(callee) => *callee = new_id(*callee),
                Callee::Indirect(pointer) => {
                    rescope(&mut pointer.scope);
                    for source in &mut pointer.sources {
                        if let PointerSource::Function(callee) = source {
                            *callee = new_id(*callee);
                        }
                    }
                }
                Callee::Unresolved => {}
            }
        }
    }
    module.lifters.redirect(&new_id);
    for table in &mut module.tables {
        rescope(&mut table.scope);
        table.entries.iter_mut().for_each(|entry| entry.function = new_id(entry.function));
    }
}

/// The function that each reference goes to.
///
/// A build folder can hold several programs. An object then keeps its own strong definition, and a reference from
/// another object goes to all of them.
fn choose_definitions(module: &mut Module) -> Vec<FunctionId> {
    let is_shared = |function: &Function| function.linkage != Linkage::Local && !function.is_kernel;
    let is_strong = |function: &Function| is_defined(function.frame) && function.linkage == Linkage::Global;
    let mut by_name: FxHashMap<Cow<str>, Vec<FunctionId>> = FxHashMap::default();
    for (id, function) in module.iter().filter(|(_, function)| is_shared(function)) {
        by_name.entry(function.symbol.clone()).or_default().push(id);
    }
    let mut chosen: Vec<_> = module.iter().map(|(id, _)| id).collect();
    for ids in by_name.into_values() {
        let (strong, others): (Vec<_>, Vec<_>) = ids.into_iter().partition(|&id| is_strong(&module[id]));
        let Some(&first) = others.first() else { continue };
        let kept = match strong[..] {
            [] => others.iter().copied().find(|&id| is_defined(module[id].frame)).unwrap_or(first),
            [only] => only,
            _ => {
                let relay = &mut module.functions[first.index()];
                let calls =
                    strong.iter().map(|&id| Call { address: relay.address, callee: Callee::Direct(id) }).collect();
                (relay.frame, relay.linkage, relay.calls) =
                    (Frame::Known(FrameLayout::default()), Linkage::Global, calls);
                first
            }
        };
        others.iter().for_each(|id| chosen[id.index()] = kept);
    }
    chosen
}

fn join_takers<'a>(one: Option<AddressTaken<'a>>, other: Option<AddressTaken<'a>>) -> Option<AddressTaken<'a>> {
    match (one, other) {
        (Some(one), Some(other)) => Some(AddressTaken {
            only_in_vtables: one.only_in_vtables && other.only_in_vtables,
            prototype: match (one.prototype, other.prototype) {
                (Some(one), Some(other)) => (one == other).then_some(one),
                (one, other) => one.or(other),
            },
            scope: one.scope,
        }),
        (one, other) => one.or(other),
    }
}

/// The linker may keep any of the weak definitions, so the one that stands for them must need as much as each.
///
/// [`Module::body`] gives it a body only where all do the same, so no proof rests on one of them alone.
fn merge_weak<'a>(kept: &mut Function<'a>, other: Function<'a>, source_maps: &[Box<dyn SourceMap + 'a>]) {
    // A fact covers a call or an alloca by the function that it was written in, which may differ between the two.
    let owner = |object: usize, address| source_maps.get(object)?.proved_inlining(address);
    let owners = |function: &Function| -> FxHashSet<_> {
        function.alloca_sites.iter().map(|&at| source_maps.get(function.object)?.inlined_functions(at)).collect()
    };
    kept.frame = match (kept.frame, other.frame) {
        (Frame::Known(ours), Frame::Known(theirs)) => {
            let mut layout = ours.covering(theirs);
            if let (Some(both), Some(ours), Some(theirs)) = (&mut layout.alloca, ours.alloca, theirs.alloca)
                && !owners(&other).is_subset(&owners(kept))
            {
                both.sites = ours.sites.max(1).saturating_add(theirs.sites.max(1));
            }
            Frame::Known(layout)
        }
        (Frame::Known(_), _) => Frame::NotUnderstood(kept.address),
        (ours, _) => ours,
    };
    let mut known = FxHashMap::<_, Vec<_>>::default();
    kept.calls.iter().for_each(|call| known.entry(&call.callee).or_default().push(call.address));
    let is_new = |call: &Call| {
        let Some(addresses) = known.get(&call.callee) else { return true };
        let is_of_another =
            |&at: &u64| owner(kept.object, at).is_some_and(|ours| Some(ours) != owner(other.object, call.address));
        call.callee.direct().is_none() && addresses.iter().all(is_of_another)
    };
    // Their addresses are those of another object, and this one has no line for them.
    let new: Vec<_> =
        other.calls.iter().filter(|call| is_new(call)).map(|call| Call { address: u64::MAX, ..call.clone() }).collect();
    kept.calls.extend(new);
    // What only some of the definitions state is not known of the one that the linker keeps.
    kept.markers.retain(|marker| other.markers.contains(marker));
}
