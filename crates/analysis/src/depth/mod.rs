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
mod decisions;
mod encode;
mod reason;
mod search;
mod stand_in;
mod strategy;
mod transition;
mod words;

use approach::Approach;
use code::Code;
use custack_model::{DepthDriver, FunctionId, Module, Proof};
pub use cycles::{CycleDepth, ProvedFact, SourceProofs};
pub(crate) use cycles::{Program, limited};
use search::Search;
use strategy::{Question, Strategy};

use crate::graph::{CallGraph, Components};

/// Steps on diagrams that a module may take, and what each of its cycles adds to that.
const STEPS_FOR_MODULE: u64 = 24_000_000;
const STEPS_FOR_CYCLE: u64 = 1_000_000;
/// A larger cycle is not tried.
const MAX_MEMBERS: usize = 128;

#[derive(Clone, Debug)]
enum Answer {
    Proved(u64, Proof),
    Unproved(Option<DepthDriver>),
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
        // A search that left nothing out has failed just as one with all arguments would.
        let is_final = |(depth, search): &(Option<u64>, Search)| {
            depth.is_some() || !search.has_run_out() && !search.encoder.has_left_out()
        };
        let best = alone.filter(is_final).min_by_key(|(depth, _)| depth.unwrap_or(u64::MAX));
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
