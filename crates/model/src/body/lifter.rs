//! The means to lift the functions of each object that went into a module.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Body, Global, Op, Symbol};
use crate::FunctionId;

/// The code of one object. Its function ids are those of the module that the object was read into, before any link.
pub trait Lifter {
    /// `None` if the function can't be lifted. The calls need no [`index`](super::CallSite::index).
    fn lift(&self, function: FunctionId) -> Option<Body>;

    /// The function that `caller` reaches when it calls this bare number.
    fn pointee(&self, _caller: FunctionId, _pointer: u64) -> Option<FunctionId> {
        None
    }

    /// Every variable. `None` where they can't all be described.
    fn globals(&self) -> Option<Vec<Global>> {
        None
    }

    /// The size of all its code, which tells what lifting all of it would cost.
    fn code_bytes(&self) -> usize {
        0
    }
}

pub(super) struct Object<'a> {
    pub(super) lifter: Box<dyn Lifter + 'a>,
    /// For each of its own functions: which one that is in the module, and whether the object defines it.
    functions: Vec<(FunctionId, bool)>,
}

/// The lifters of the objects that went into a module.
#[derive(Default)]
pub struct Lifters<'a> {
    pub(super) objects: Vec<Object<'a>>,
    /// Each object that defines a function, with the id that it has there.
    definitions: OnceCell<FxHashMap<FunctionId, Vec<(usize, FunctionId)>>>,
    pub(super) bodies: RefCell<FxHashMap<FunctionId, Option<Rc<Body>>>>,
}

impl<'a> Lifters<'a> {
    pub(super) fn new(lifter: Box<dyn Lifter + 'a>, functions: Vec<(FunctionId, bool)>) -> Self {
        Self { objects: vec![Object { lifter, functions }], ..Self::default() }
    }

    /// Takes in those of another object.
    pub fn append(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.forget();
    }

    /// Follows a renumbering of the module's functions.
    pub fn redirect(&mut self, new_id: impl Fn(FunctionId) -> FunctionId) {
        self.objects.iter_mut().flat_map(|object| &mut object.functions).for_each(|(id, _)| *id = new_id(*id));
        self.forget();
    }

    fn forget(&mut self) {
        self.definitions.take();
        self.bodies.take();
    }

    pub(super) fn definitions(&self, function: FunctionId) -> impl Iterator<Item = (&Object<'a>, FunctionId)> {
        let all = self.definitions.get_or_init(|| {
            let mut all = FxHashMap::<_, Vec<_>>::default();
            for (index, object) in self.objects.iter().enumerate() {
                for (own, &(id, _)) in object.functions.iter().enumerate().filter(|(_, (_, is_defined))| *is_defined) {
                    all.entry(id).or_default().push((index, FunctionId::new(own)));
                }
            }
            all
        });
        all.get(&function).into_iter().flatten().map(|&(object, own)| (&self.objects[object], own))
    }
}

impl Object<'_> {
    pub(super) fn pointee(&self, own: FunctionId, pointer: u64) -> Option<FunctionId> {
        Some(self.functions.get(self.lifter.pointee(own, pointer)?.index())?.0)
    }

    pub(super) fn lift(&self, own: FunctionId) -> Option<Body> {
        let mut body = self.lifter.lift(own)?;
        for node in &mut body.nodes {
            if let Op::Address(Symbol::Function(id)) = &mut node.op {
                *id = self.functions.get(id.index())?.0;
            }
        }
        Some(body)
    }
}
