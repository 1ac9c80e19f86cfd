//! A body as text, for tests and for debugging.

use std::fmt;

use super::{Access, Body, Effect, Op, Passed, Terminator, Value};

impl Body {
    /// A leaf is spelled out, and any other value is named by its number.
    fn name(&self, value: Value) -> String {
        let bits = self[value].width.bits();
        match &self[value].op {
            Op::Constant(number) => self[value].width.signed(*number).to_string(),
            Op::Address(symbol) => format!("&{symbol:?}"),
            Op::Argument(port) => format!("arg{}:{bits}", port.0),
            Op::Result(call, port) => format!("call{}.{}:{bits}", call.0, port.0),
            Op::Parameter(offset) => format!("param{offset}:{bits}"),
            Op::Undefined => "undefined".to_owned(),
            _ => format!("v{}", value.index()),
        }
    }

    fn names(&self, values: impl Iterator<Item = Value>) -> String {
        values.map(|value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn ports(&self, passed: &Passed) -> String {
        let each =
            passed.iter().map(|(port, width, value)| format!("{}:{}={}", port.0, width.bits(), self.name(value)));
        each.collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (value, node) in self.values() {
            let operation = match &node.op {
                Op::Phi(block, _) => format!("Phi b{}", block.0),
                Op::Load(access) => format!("Load {:?} {}", access.space, access.bytes),
                Op::Binary(operator, ..) => format!("{operator:?}"),
                Op::Compare(test, ..) => format!("{test:?}"),
                _ if !self.name(value).starts_with('v') => continue,
                other => format!("{other:?}").split('(').take(1).collect(),
            };
            writeln!(f, "v{}:{} = {operation} ({})", value.index(), node.width.bits(), self.names(node.op.operands()))?;
        }
        for (id, block) in self.blocks() {
            writeln!(f, "b{}: from {:?}", id.0, block.predecessors.iter().map(|from| from.0).collect::<Vec<_>>())?;
            for effect in &block.effects {
                match effect {
                    Effect::Load(value) => writeln!(f, "  load {}", self.name(*value)),
                    Effect::Store(Access { space, address, bytes }, value) => {
                        writeln!(f, "  store {space:?} {bytes} [{}] = {}", self.name(*address), self.name(*value))
                    }
                    Effect::Call(id) => {
                        let call = &self[*id];
                        writeln!(f, "  call{} {} ({})", id.0, self.name(call.target), self.ports(&call.arguments))
                    }
                    Effect::Unknown(operands) => writeln!(f, "  unknown ({})", self.names(operands.iter().copied())),
                }?;
            }
            let successors: Vec<_> = block.successors.iter().map(|next| next.0).collect();
            match &block.terminator {
                Terminator::Jump => writeln!(f, "  jump {successors:?}"),
                Terminator::Branch(bit) => writeln!(f, "  branch {} {successors:?}", self.name(*bit)),
                Terminator::Switch(index) => writeln!(f, "  switch {} {successors:?}", self.name(*index)),
                Terminator::Return(results) => writeln!(f, "  return ({})", self.ports(results)),
                Terminator::Exit => writeln!(f, "  exit"),
            }?;
        }
        Ok(())
    }
}
