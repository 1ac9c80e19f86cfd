//! The `.local` variables that ptxas leaves in a function's frame.

use rustc_hash::FxHashMap;

use super::syntax::{Kind, constant, function_statements, operands, operation};

/// What a function does with a variable. Of several uses, the one that is latest here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    /// ptxas then keeps it in registers.
    ConstantOffsets,
    Other,
}

/// The bytes that stay in memory of `locals`, each a name and a size, which the function at `at` declares.
pub fn frame_bytes(text: &[u8], at: usize, locals: &[(&str, u64)]) -> u64 {
    let mut uses = vec![Use::None; locals.len()];
    // The variables, and the registers that point into them at a constant offset.
    let mut pointers: FxHashMap<_, _> = locals.iter().enumerate().map(|(index, it)| (it.0.as_bytes(), index)).collect();
    let mut undecided = locals.len();
    let mut instructions = function_statements(text, at).filter(|it| it.kind == Kind::Instruction);
    while let Some(statement) = (undecided > 0).then(|| instructions.next()).flatten() {
        let (opcode, tokens) = statement.instruction();
        let tokens: Vec<_> = tokens.collect();
        let operands: Vec<_> = operands(&tokens).collect();
        let has = |modifier: &[u8]| opcode.split(|&byte| byte == b'.').any(|part| part == modifier);
        for (position, operand) in operands.iter().enumerate() {
            let Some(&local) = operand.iter().find_map(|token| pointers.get(token)) else { continue };
            let is_copy = position == 1 && operands.get(2).is_none_or(|addend| constant(addend).is_some());
            let used = match (operation(opcode), operands[0]) {
                (b"ld" | b"st", _) if operand[0] == b"[" && has(b"local") && !has(b"volatile") => Use::ConstantOffsets,
                (b"mov" | b"add", &[register]) if is_copy && pointers.insert(register, local).is_none() => Use::None,
                _ => Use::Other,
            };
            undecided -= usize::from(used == Use::Other && uses[local] != Use::Other);
            uses[local] = uses[local].max(used);
        }
    }
    let kept = locals.iter().zip(uses).filter(|(_, used)| *used != Use::ConstantOffsets);
    kept.map(|(local, _)| local.1).fold(0, u64::saturating_add)
}
