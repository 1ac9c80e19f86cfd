//! Finds the callees of a call, and the instance of each that it enters.

use custack_model::body::CallId;
use custack_model::{Callee, FunctionId, IndirectCall, Scope};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashSet;

use super::atom::{Atom, Base, Set};
use super::instance::{Code, Hub, InstanceId, Ports, Site};
use super::memory::Kind;
use super::shape::Dispatch;
use super::solver::Solver;
use crate::graph::{Evidence, Node, node};

/// A function's instances may have this many values in all. Further calls share one more instance.
const VALUES_PER_FUNCTION: usize = 1 << 14;
/// So does a call of a function that is already on the way there this often, or a call this far from its kernel.
const MAX_REPEATS: usize = 4;
const MAX_CONTEXT: usize = 32;

/// A call through a pointer, with what it passes.
struct PointerCall<'c> {
    site: Site,
    /// The caller, and the index in its calls.
    place: (FunctionId, usize),
    known: &'c IndirectCall<'c>,
    arguments: &'c Ports,
}

impl Solver<'_> {
    /// Makes the call that has this `index` among its function's. With `dispatch` come the objects that it may be on.
    pub fn call(
        &mut self,
        site: Site,
        index: Option<usize>,
        target: Set,
        dispatch: Option<(Dispatch, Set)>,
        arguments: &Ports,
    ) -> Option<()> {
        let function = self.function_of(site.caller)?;
        let Some(index) = index else {
            let [Atom::Function(callee)] = *self.memory.sets.atoms(target) else { return None };
            return self.enter(site, callee, arguments, None);
        };
        let edges = self.edges((function, index));
        let known = match &self.module[function].calls[index].callee {
            Callee::Direct(callee) => return self.enter(site, *callee, arguments, None),
            Callee::Indirect(known) => known,
            Callee::Unresolved => return None,
        };
        let call = PointerCall { site, place: (function, index), known, arguments };
        if edges.iter().all(|(_, evidence)| matches!(evidence, Evidence::Constant | Evidence::Stated)) {
            return self.call_open(&call, None);
        }
        match dispatch {
            Some((dispatch, objects)) => self.call_virtual(&call, dispatch, objects),
            None => self.memory.sets.atoms(target).iter().try_for_each(|&target| self.call_atom(&call, target, None)),
        }
    }

    /// The targets of a call as far as the code alone shows.
    pub fn edges(&mut self, (function, index): (FunctionId, usize)) -> Vec<(Node, Evidence)> {
        let all = self.edges.entry(function).or_insert_with(|| {
            let mut all = vec![Vec::new(); self.module[function].calls.len()];
            for edge in self.graph.edges.edges(node(function)) {
                if let Some(call) = edge.weight() {
                    all[call.call].push((edge.target(), call.evidence));
                }
            }
            all
        });
        all[index].clone()
    }

    /// Each override is entered only with the objects that have its vtable.
    fn call_virtual(&mut self, call: &PointerCall, dispatch: Dispatch, objects: Set) -> Option<()> {
        let caller = call.site.caller;
        for &object in self.memory.sets.atoms(objects).iter() {
            let is_outside = match object {
                Atom::Pointer(Base::Object(id), _) => self.memory.kind(id) == Kind::Open,
                _ => matches!(object, Atom::Pointer(..)),
            };
            let words = self.memory.load_at(caller, object, 8);
            let vtables = self.memory.address(words);
            for &vtable in self.memory.sets.atoms(vtables).iter() {
                let entry = match vtable {
                    Atom::Pointer(base @ Base::Object(_), at) => {
                        Atom::Pointer(base, at.map(|at| at.wrapping_add(dispatch.slot)))
                    }
                    _ if vtable.is_no_address() => continue,
                    _ => {
                        self.call_open(call, is_outside.then_some(dispatch))?;
                        continue;
                    }
                };
                let [targets, _] = self.memory.load_at(caller, entry, dispatch.bytes);
                for &target in self.memory.sets.atoms(targets).iter() {
                    self.call_atom(call, target, matches!(target, Atom::Method(..)).then_some((dispatch, object)))?;
                }
            }
        }
        Some(())
    }

    fn call_atom(&mut self, call: &PointerCall, target: Atom, receiver: Option<(Dispatch, Atom)>) -> Option<()> {
        let IndirectCall { scope, prototypes, .. } = call.known;
        let callees: Vec<_> = match target {
            Atom::Number(0) | Atom::Pointer(Base::Object(_), Some(_)) => Vec::new(),
            // Debug code keeps every callback in a frame, where a store to any array beside it would open the call.
            Atom::Datum if self.module.is_debug => Vec::new(),
            Atom::Function(function) => vec![function],
            Atom::Number(number) if *scope != Scope::Module => {
                let callee = self.module.pointee(call.place.0, number.into());
                let Some(callee) = callee.filter(|&callee| self.module[callee].address_taken.is_some()) else {
                    return self.call_open(call, None);
                };
                vec![callee]
            }
            // In whole-program code, a vtable with no entries may be one that could not be read.
            Atom::Method(vtable, at)
                if *scope == Scope::Module || !self.variables.entries(vtable, *scope).is_empty() =>
            {
                let fits = |&method: &FunctionId| {
                    let own = self.module[method].address_taken.as_ref().and_then(|taken| taken.prototype.as_ref());
                    prototypes.is_empty() || own.is_none_or(|own| prototypes.contains(own))
                };
                self.variables.methods(vtable, at, *scope).filter(fits).collect()
            }
            _ => return self.call_open(call, None),
        };
        for callee in callees.into_iter().filter(|&callee| !self.module[callee].is_kernel) {
            self.enter(call.site, callee, call.arguments, receiver)?;
        }
        Some(())
    }

    /// The pointer may be any that the code alone allows.
    fn call_open(&mut self, call: &PointerCall, dispatch: Option<Dispatch>) -> Option<()> {
        let edges = self.edges(call.place);
        if edges.is_empty() {
            return None;
        }
        for (targets, evidence) in edges {
            if let Some(callee) = self.graph.function(targets) {
                self.enter(call.site, callee, call.arguments, None)?;
                continue;
            }
            let hub = Hub { targets, scope: call.known.scope, dispatch, is_stated: evidence == Evidence::Stated };
            let instance = match self.hubs.get(&hub) {
                Some(&known) => known,
                None => self.add_instance(Code::Hub(hub), None),
            };
            self.hubs.insert(hub, instance);
            self.connect(call.site, instance, call.arguments);
        }
        Some(())
    }

    /// Passes a hub's arguments on to the targets that can exist.
    pub fn run_hub(&mut self, instance: InstanceId, hub: Hub) -> Option<()> {
        let (module, variables, memory) = (self.module, &self.variables, &self.memory);
        let members: FxHashSet<_> =
            self.graph.successors(hub.targets).filter_map(|it| self.graph.function(it)).collect();
        let is_virtual =
            |member: FunctionId| module[member].address_taken.as_ref().is_some_and(|it| it.only_in_vtables);
        let mut callees: Vec<_> =
            members.iter().filter(|&&it| hub.is_stated || !is_virtual(it)).map(|&it| (it, None)).collect();
        for &vtable in variables.vtables.keys() {
            if hub.dispatch.is_none() || memory.copies_objects || memory.objects[vtable.0 as usize].is_used_outside {
                let methods = variables.methods(vtable, None, hub.scope);
                callees.extend(methods.filter(|method| members.contains(method)).map(|method| (method, None)));
            }
        }
        if let Some(dispatch) = hub.dispatch {
            for (object, vtable, point) in memory.escaped_receivers() {
                let methods = variables.methods(vtable, point.map(|at| at.wrapping_add(dispatch.slot)), hub.scope);
                callees.extend(methods.filter(|it| members.contains(it)).map(|it| (it, Some((dispatch, object)))));
            }
        }
        for &kept in memory.kept_from_vtables.iter().filter(|_| !hub.is_stated) {
            callees.extend(variables.exposed_by(kept, memory, hub.scope).into_iter().map(|method| (method, None)));
        }
        self.spend(members.len() + callees.len() + self.memory.objects.len())?;
        callees.sort_unstable_by_key(|&(callee, receiver)| (callee, receiver.map(|(_, object)| object)));

        let (site, arguments) = (Site { caller: instance, call: CallId(0) }, self[instance].arguments.clone());
        for (callee, receiver) in callees {
            self.enter(site, callee, &arguments, receiver)?;
        }
        for callee in self[instance].callees.get(&site.call).cloned().unwrap_or_default() {
            self.give_back(instance, &self[callee].results.clone());
        }
        Some(())
    }

    /// Calls `callee`. A method gets an instance for each object that it is called on.
    fn enter(
        &mut self,
        site: Site,
        callee: FunctionId,
        arguments: &Ports,
        receiver: Option<(Dispatch, Atom)>,
    ) -> Option<()> {
        self.spend(arguments.len())?;
        let key = (site, callee, receiver.map(|(_, object)| object));
        let instance = match self.entered.get(&key) {
            Some(&known) => known,
            None => self.instantiate(site, callee),
        };
        self.entered.insert(key, instance);
        let mut arguments = arguments.clone();
        arguments.extend(receiver.map(|(dispatch, object)| (dispatch.port.0, self.memory.sets.of(object))));
        self.connect(site, instance, &arguments);
        Some(())
    }

    fn instantiate(&mut self, site: Site, callee: FunctionId) -> InstanceId {
        let context: Vec<_> =
            std::iter::successors(Some(site.caller), |&instance| Some(self[instance].made_for?.caller)).collect();
        let repeats = context.iter().filter(|&&instance| self.function_of(instance) == Some(callee)).count();
        let values = self.module.body(callee).map_or(1, |body| body.nodes.len() + 1);
        let (used, shared) = *self.instances_of.entry(callee).or_default();
        let is_own = used < VALUES_PER_FUNCTION && repeats < MAX_REPEATS && context.len() < MAX_CONTEXT;
        if let Some(shared) = shared.filter(|_| !is_own) {
            return shared;
        }
        let instance = self.add_instance(Code::Function(callee), is_own.then_some(site));
        self.instances_of.insert(callee, (used + values, if is_own { shared } else { Some(instance) }));
        instance
    }

    fn connect(&mut self, site: Site, callee: InstanceId, arguments: &Ports) {
        if self[site.caller].callees.entry(site.call).or_default().insert(callee) {
            self[callee].callers.insert(site.caller);
            if !self[callee].results.is_empty() {
                self.schedule(site.caller);
            }
        }
        let own = &mut self.instances[callee.0].arguments;
        let mut has_grown = false;
        for (&port, &value) in arguments {
            has_grown |= self.memory.sets.add(own.entry(port).or_default(), value);
        }
        if has_grown {
            self.schedule(callee);
        }
    }
}
