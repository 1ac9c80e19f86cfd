//! Gets a function's body from the object that defines it, when it is first asked for.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Body, Global, Op, Symbol};
use crate::{Frame, FunctionId, Module};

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

struct Object<'a> {
    lifter: Box<dyn Lifter + 'a>,
    /// For each of its own functions: which one that is in the module, and whether the object defines it.
    functions: Vec<(FunctionId, bool)>,
}

/// The lifters of the objects that went into a module.
#[derive(Default)]
pub struct Lifters<'a> {
    objects: Vec<Object<'a>>,
    /// Each object that defines a function, with the id that it has there.
    definitions: OnceCell<FxHashMap<FunctionId, Vec<(usize, FunctionId)>>>,
    bodies: RefCell<FxHashMap<FunctionId, Option<Rc<Body>>>>,
}

impl<'a> Lifters<'a> {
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

    fn definitions(&self, function: FunctionId) -> impl Iterator<Item = (&Object<'a>, FunctionId)> {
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
    fn lift(&self, own: FunctionId) -> Option<Body> {
        let mut body = self.lifter.lift(own)?;
        for node in &mut body.nodes {
            if let Op::Address(Symbol::Function(id)) = &mut node.op {
                *id = self.functions.get(id.index())?.0;
            }
        }
        Some(body)
    }
}

impl<'a> Module<'a> {
    /// Gives the module, which has all of its functions by now, the means to lift them.
    pub fn set_lifter(&mut self, lifter: impl Lifter + 'a) {
        let functions = self.iter().map(|(id, it)| (id, !matches!(it.frame, Frame::External | Frame::Driver)));
        let object = Object { lifter: Box::new(lifter), functions: functions.collect() };
        self.lifters = Lifters { objects: vec![object], ..Lifters::default() };
    }

    /// What a function does. `None` where its code is missing or can't be lifted: it may then do anything.
    pub fn body(&self, function: FunctionId) -> Option<Rc<Body>> {
        let mut bodies = self.lifters.bodies.borrow_mut();
        bodies.entry(function).or_insert_with(|| self.lift(function).map(Rc::new)).clone()
    }

    /// The function that `caller` reaches when it calls this bare number, in whole-program machine code.
    pub fn pointee(&self, caller: FunctionId, pointer: u64) -> Option<FunctionId> {
        let (object, own) = self.lifters.definitions(caller).next()?;
        Some(object.functions.get(object.lifter.pointee(own, pointer)?.index())?.0)
    }

    /// The variables of a module that was read from one object.
    pub fn globals(&self) -> Option<Vec<Global>> {
        let [object] = &self.lifters.objects[..] else { return None };
        object.lifter.globals()
    }

    /// The size of the code that can be lifted.
    pub fn code_bytes(&self) -> usize {
        self.lifters.objects.iter().map(|object| object.lifter.code_bytes()).sum()
    }

    fn lift(&self, function: FunctionId) -> Option<Body> {
        let mut bodies = self.lifters.definitions(function).map(|(object, own)| object.lift(own));
        let mut body = bodies.next()??;
        // The linker may keep any of several weak definitions, so one stands for them only if they do the same.
        if !bodies.all(|other| other.is_some_and(|other| do_the_same(&body, other))) {
            return None;
        }
        let mut indices = FxHashMap::default();
        for (index, call) in self[function].calls.iter().enumerate() {
            if indices.insert(call.address, index).is_some() {
                return None;
            }
        }
        body.calls.iter_mut().for_each(|call| call.index = indices.get(&call.address).copied());
        Some(body)
    }
}

fn do_the_same(one: &Body, mut other: Body) -> bool {
    for (ours, theirs) in one.calls.iter().zip(&mut other.calls) {
        theirs.address = ours.address;
    }
    *one == other
}
