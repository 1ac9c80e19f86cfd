//! What the prover is asked, and the ways in which it may try.

use custack_model::FunctionId;
use custack_model::body::Port;

use super::words::Leaf;

/// What to prove.
pub struct Question<'q> {
    /// The functions of a cycle, in order.
    pub members: &'q [FunctionId],
    /// Those whose levels are counted together. Every way round passes one.
    pub counted: &'q [FunctionId],
    /// A depth above this is no use.
    pub max_depth: u64,
}

/// Every strategy is sound. They differ in what they can prove within their budget.
#[derive(Clone, Copy)]
pub struct Strategy {
    /// The arguments that are followed from level to level, as a bit for each port.
    pub ports: u64,
    /// Whether the halves of a 64-bit number are ordered one after the other, which is quick unless they are mixed.
    pub orders_halves: bool,
    /// How many turns of a loop are followed exactly.
    pub loop_turns: u32,
    /// The budget.
    pub steps: u64,
    /// A value that takes more steps is left free.
    pub steps_for_value: u64,
}

impl Strategy {
    pub const ALL_ARGUMENTS: Self =
        Self { ports: u64::MAX, orders_halves: true, loop_turns: 1, steps: 3_000_000, steps_for_value: 100_000 };

    pub fn one_argument(ports: u64) -> Self {
        Self { ports, steps: 2_000_000, ..Self::ALL_ARGUMENTS }
    }

    pub fn leaves_out(self, leaf: Leaf) -> bool {
        leaf.port().is_some_and(|port| port_bit(port) & self.ports == 0)
    }

    /// A level that takes more ends the search, since the budget would hold only a few of them.
    pub fn steps_for_level(self) -> u64 {
        550_000 + 3 * self.steps_for_value / 2
    }

    pub fn generous(self) -> Self {
        Self { steps: 6_000_000, steps_for_value: 1_000_000, ..self }
    }
}

pub fn port_bit(port: Port) -> u64 {
    1_u64.rotate_left(port.0.into())
}
