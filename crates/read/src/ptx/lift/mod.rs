//! Lifts a PTX function to a [`Body`].

mod arithmetic;
mod decode;
mod emitter;
mod memory;
mod names;
mod operand;
mod symbols;

use custack_model::body::{self, Builder, Lifter, Terminator, Width};
use custack_model::{Body, FunctionId};
use decode::{Code, End};
use emitter::Emitter;
pub(super) use symbols::PtxLifter;

impl Lifter for PtxLifter<'_> {
    fn lift(&self, function: FunctionId) -> Option<Body> {
        let code = Code::decode(self, *self.headers.get(&function)?)?;
        let lift = |builder: &mut Builder, block| Emitter { builder, code: &code }.block(block);
        let body = body::build(&code.successors, code.names.register_count as usize, lift)?;
        Some(Body { parameters: code.names.kernel_parameters, ..body })
    }
}

impl Emitter<'_, '_> {
    fn block(&mut self, index: usize) -> Terminator {
        let block = &self.code.blocks[index];
        if index == 0 {
            self.receive_arguments();
        }
        block.instructions.iter().for_each(|instruction| self.instruction(instruction));
        match &block.end {
            End::Next | End::Jump(_) => Terminator::Jump,
            End::Branch(guard, _) | End::Guard(guard) => Terminator::Branch(self.guard(*guard)),
            End::Switch(index, _) => Terminator::Switch(self.read(index, Width::W32.into())),
            End::Return => self.return_results(),
            End::Exit => Terminator::Exit,
        }
    }
}
