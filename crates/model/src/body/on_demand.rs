//! A module's way to its functions' bodies.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lifter::{Lifter, Lifters};
use super::{Body, Global};
use crate::{Frame, FunctionId, Module};

impl<'a> Module<'a> {
    /// Gives the module, which has all of its functions by now, the means to lift them.
    pub fn set_lifter(&mut self, lifter: impl Lifter + 'a) {
        let functions = self.iter().map(|(id, it)| (id, !matches!(it.frame, Frame::External | Frame::Driver)));
        self.lifters = Lifters::new(Box::new(lifter), functions.collect());
    }

    /// What a function does. `None` where its code is missing or can't be lifted: it may then do anything.
    pub fn body(&self, function: FunctionId) -> Option<Rc<Body>> {
        let mut bodies = self.lifters.bodies.borrow_mut();
        bodies.entry(function).or_insert_with(|| self.lift(function).map(Rc::new)).clone()
    }

    /// The function that `caller` reaches when it calls this bare number, in whole-program machine code.
    pub fn pointee(&self, caller: FunctionId, pointer: u64) -> Option<FunctionId> {
        let (object, own) = self.lifters.definitions(caller).next()?;
        object.pointee(own, pointer)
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
