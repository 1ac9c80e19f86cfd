//! Where the pointer of each call comes from, as far as the caller's [`Body`] alone shows.

use custack_model::body::{Binary, Op, Space, Symbol, Value};
use custack_model::{Body, Callee, FunctionId, Module, PointerSource};
use rustc_hash::FxHashSet;

use crate::vtable::is_vtable;

/// Values that are followed for one call. Past that, the pointer could be anything.
const MAX_STEPS: usize = 256;

/// Gives each call whose pointer is unknown the sources that can be found for it.
pub fn trace(module: &mut Module) {
    for id in (0..module.functions.len()).map(FunctionId::new) {
        let Some(body) = module[id].calls_pointer().then(|| module.body(id)).flatten() else { continue };
        for site in &body.calls {
            let Some(index) = site.index else { continue };
            let Callee::Indirect(call) = &mut module.functions[id.index()].calls[index].callee else { continue };
            let mut trace = Trace { body: &body, sources: Vec::new(), seen: FxHashSet::default() };
            let is_untraced = call.sources == [PointerSource::Unknown];
            if is_untraced && trace.follow(site.target, Role::Pointer).is_some() && !trace.sources.is_empty() {
                trace.sources.sort();
                trace.sources.dedup();
                call.sources = trace.sources;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// The value is called.
    Pointer,
    /// What is called is read this far past the value, if the distance is known.
    Base(Option<i64>),
}

struct Trace<'b> {
    body: &'b Body,
    sources: Vec<PointerSource<'static>>,
    seen: FxHashSet<(Value, Role)>,
}

impl Trace<'_> {
    /// `None` where the pointer could be anything.
    fn follow(&mut self, value: Value, role: Role) -> Option<()> {
        let body = self.body;
        if self.seen.len() > MAX_STEPS {
            return None;
        }
        if !self.seen.insert((value, role)) {
            return Some(());
        }
        match (&body[value].op, role) {
            (Op::Phi(_, inputs), _) => return inputs.iter().try_for_each(|&input| self.follow(input, role)),
            (&Op::Select(_, one, other), _) => return self.follow(one, role).and(self.follow(other, role)),
            (Op::Constant(0), Role::Pointer) => {}
            (Op::Address(Symbol::Function(function)), Role::Pointer) => {
                self.sources.push(PointerSource::Function(*function))
            }
            (Op::Load(access), _) if access.space == Space::Local => return None,
            (Op::Load(access), Role::Pointer) => return self.follow(access.address, Role::Base(Some(0))),
            (Op::Load(_), Role::Base(Some(offset))) => self.sources.push(PointerSource::Slot(offset)),
            // A variable's targets leave out the virtual functions.
            (Op::Address(Symbol::Variable(name)), Role::Base(_)) if !is_vtable(name) => {
                self.sources.push(PointerSource::Variable(name.to_string().into(), None));
            }
            (_, Role::Base(_)) if let Some(address) = body.converted(value) => return self.follow(address, role),
            (&Op::Binary(Binary::Add, one, other), Role::Base(offset)) => {
                let is_variable = |term: Value| matches!(body[term].op, Op::Address(_) | Op::Select(..));
                return match body.constant(other) {
                    Some(bytes) => self.follow(one, Role::Base(offset.map(|offset| offset.wrapping_add(bytes as i64)))),
                    None => self.follow(if is_variable(other) { other } else { one }, Role::Base(None)),
                };
            }
            _ => return None,
        }
        Some(())
    }
}
