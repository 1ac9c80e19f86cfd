//! The parts of a declaration: the variables that it names, and a function's parameters.

use super::syntax::{identifier, number, operands};

/// One variable of a declaration such as `.global .u32 a = 1, b[2];`.
#[derive(Clone, Copy)]
pub struct Declarator<'t, 'a> {
    /// The state space, the type and the other modifiers, which all variables of the declaration share.
    pub modifiers: &'t [&'a [u8]],
    pub name: &'a str,
    /// The `[2]` of an array, or the `<2>` that declares `name0` and `name1`.
    pub extents: &'t [&'a [u8]],
    /// From the `=` on, if there is one.
    pub initialiser: &'t [&'a [u8]],
}

pub fn declarators<'t, 'a>(tokens: &'t [&'a [u8]]) -> impl Iterator<Item = Declarator<'t, 'a>> {
    let first_name = tokens.iter().position(|token| identifier(token).is_some()).unwrap_or(tokens.len());
    let (modifiers, variables) = tokens.split_at(first_name);
    operands(variables).filter_map(move |variable| {
        let (name, rest) = variable.split_first()?;
        let (extents, initialiser) = rest.split_at(rest.iter().take_while(|token| **token != b"=").count());
        Some(Declarator { modifiers, name: identifier(name)?, extents, initialiser })
    })
}

impl Declarator<'_, '_> {
    pub fn has(&self, modifier: &[u8]) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn bytes(&self) -> u64 {
        self.extents.iter().filter_map(|token| number(token)).fold(self.element_bytes(), u64::saturating_mul)
    }

    pub fn element_bytes(&self) -> u64 {
        let mut lanes = 1;
        for modifier in self.modifiers {
            match (modifier, modifier.get(2..).and_then(number)) {
                ([b'.', b'v', ..], Some(count @ ..=8)) => lanes = count,
                ([b'.', b'b' | b'u' | b's' | b'f', ..], Some(bits @ ..=128)) => return lanes * bits / 8,
                (&b".f16x2", _) => return lanes * 4,
                _ => {}
            }
        }
        0
    }
}

/// `(RESULTS) NAME (PARAMETERS)`, where either list may be missing.
pub struct Signature<'t, 'a> {
    pub results: Vec<Declarator<'t, 'a>>,
    pub name: &'a str,
    pub parameters: Vec<Declarator<'t, 'a>>,
}

impl<'t, 'a> Signature<'t, 'a> {
    pub fn parse(mut tokens: &'t [&'a [u8]]) -> Option<Self> {
        if tokens.first()? == b".attribute" {
            tokens = parenthesised(&tokens[1..]).1;
        }
        let values = |list| operands(list).flat_map(declarators).collect();
        let (results, rest) = parenthesised(tokens);
        let (name, rest) = rest.split_first()?;
        Some(Self { results: values(results), name: identifier(name)?, parameters: values(parenthesised(rest).0) })
    }

    /// Each value's size in words, such as `(1)(2,1)`: types that travel alike can be called alike.
    pub fn prototype(&self) -> String {
        let words = |values: &[Declarator]| {
            values.iter().map(|value| value.bytes().div_ceil(4).to_string()).collect::<Vec<_>>().join(",")
        };
        format!("({})({})", words(&self.results), words(&self.parameters))
    }
}

/// What is inside the parentheses that start `tokens`, if any do, and what follows them.
fn parenthesised<'t, 'a>(tokens: &'t [&'a [u8]]) -> (&'t [&'a [u8]], &'t [&'a [u8]]) {
    let mut depth = 0;
    let closes = |token: &&[u8]| {
        depth += i64::from(*token == b"(") - i64::from(*token == b")");
        depth <= 0
    };
    match tokens.iter().position(closes) {
        Some(end @ 1..) => (&tokens[1..end], &tokens[end + 1..]),
        _ => (&[], tokens),
    }
}
