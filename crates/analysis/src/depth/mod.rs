//! Proves how deep a recursion can go.
//!
//! The arguments with which a function can be on the stack k + 1 times are those with which it can reach a call whose
//! arguments allow k times. These sets are worked out bit for bit, so wrap-around needs no rule of its own. The depth
//! is the last k whose set some kernel can reach.

mod approach;
mod arithmetic;
mod backward;
mod bdd;
mod code;
mod cycles;
mod doubling;
mod encode;
mod reason;
mod search;
mod stand_in;
mod words;

use approach::Approach;
use code::Code;
use custack_model::body::Port;
use custack_model::{DepthDriver, FunctionId, Module, Proof};
pub use cycles::{CycleDepth, ProvedFact};
pub(crate) use cycles::{Program, limited};
use search::Search;

use crate::graph::{CallGraph, Components};

/// Steps on diagrams that a module may take, and what each of its cycles adds to that.
const STEPS_FOR_MODULE: u64 = 24_000_000;
const STEPS_FOR_CYCLE: u64 = 1_000_000;
/// A larger cycle is not tried.
const MAX_MEMBERS: usize = 128;

/// What to prove.
struct Question<'q> {
    /// The functions of a cycle, in order.
    pub members: &'q [FunctionId],
    /// Those whose levels are counted together. Every way round passes one.
    pub counted: &'q [FunctionId],
    /// A depth above this is no use.
    pub max_depth: u64,
}

#[derive(Clone, Debug)]
enum Answer {
    Proved(u64, Proof),
    Unproved(Option<DepthDriver>),
}

/// Every strategy is sound. They differ in what they can prove within their budget.
#[derive(Clone, Copy)]
struct Strategy {
    /// The arguments that are followed from level to level, as a bit for each port.
    ports: u64,
    /// Whether the halves of a 64-bit number are ordered one after the other, which is quick unless they are mixed.
    orders_halves: bool,
    /// How many turns of a loop are followed exactly.
    loop_turns: u32,
    /// The budget.
    steps: u64,
    /// A value that takes more steps is left free.
    steps_for_value: u64,
}

impl Strategy {
    const ALL_ARGUMENTS: Self =
        Self { ports: u64::MAX, orders_halves: true, loop_turns: 1, steps: 3_000_000, steps_for_value: 100_000 };

    fn one_argument(ports: u64) -> Self {
        Self { ports, steps: 2_000_000, ..Self::ALL_ARGUMENTS }
    }

    fn leaves_out(self, leaf: words::Leaf) -> bool {
        leaf.port().is_some_and(|port| port_bit(port) & self.ports == 0)
    }

    fn generous(self) -> Self {
        Self { steps: 6_000_000, steps_for_value: 2_000_000, ..self }
    }
}

fn port_bit(port: Port) -> u64 {
    1_u64.rotate_left(port.0.into())
}

struct Prover<'p, 'a> {
    code: Code<'p, 'a>,
    components: &'p Components,
    steps_left: u64,
}

impl<'p, 'a> Prover<'p, 'a> {
    pub fn new(module: &'p Module<'a>, graph: &'p CallGraph, components: &'p Components) -> Self {
        Self { code: Code::new(module, graph), components, steps_left: STEPS_FOR_MODULE }
    }

    pub fn prove(&mut self, question: &Question) -> Answer {
        let is_lifted = |&function: &FunctionId| self.code.lifted(function).is_some();
        if question.counted.is_empty()
            || question.members.len() > MAX_MEMBERS
            || !question.members.iter().any(is_lifted)
        {
            return Answer::Unproved(None);
        }
        self.steps_left += STEPS_FOR_CYCLE;
        let approach = Approach::new(&self.code, self.components, question.members);
        let mut attempt = |strategy: Strategy| {
            let budget = strategy.steps.min(self.steps_left);
            let mut search = Search::new(&self.code, &approach, question, strategy, budget);
            let depth = search.depth();
            self.steps_left -= search.steps().min(budget);
            (depth, search)
        };

        // One argument alone is mostly enough, and is much quicker where it is tangled with others.
        let probe = Strategy::one_argument(u64::MAX);
        let arguments = Search::new(&self.code, &approach, question, probe, STEPS_FOR_CYCLE / 8).tested_arguments();
        let alone = arguments.into_iter().map(Strategy::one_argument).map(&mut attempt);
        let best = alone.filter(|(depth, _)| depth.is_some()).min_by_key(|(depth, _)| *depth);
        let (depth, mut search) = best.unwrap_or_else(|| attempt(Strategy::ALL_ARGUMENTS));
        if let Some(depth) = depth {
            return Answer::Proved(depth, search.proof(depth));
        }
        match search.other_strategies().into_iter().map(attempt).find(|(depth, _)| depth.is_some()) {
            Some((Some(depth), mut search)) => Answer::Proved(depth, search.proof(depth)),
            _ => Answer::Unproved(search.driver()),
        }
    }
}
