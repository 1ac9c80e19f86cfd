//! Finds the deepest level that a kernel can reach.

use std::collections::BTreeSet;

use custack_model::FunctionId;
use custack_model::body::{CallId, Port};
use rustc_hash::FxHashMap;

use super::approach::Approach;
use super::backward::Goal;
use super::bdd::Bdd;
use super::code::Code;
use super::encode::Encoder;
use super::strategy::{Question, Strategy, port_bit};
use super::transition::Transition;
use super::words::{Leaf, Word};

/// More levels than halving 64 bits can take. What goes deeper is a counter.
const HALVING_LEVELS: usize = 68;
/// After so many levels, the arguments that matter are known.
const LEVELS_BEFORE_SHORTCUT: usize = 5;
/// The levels of an outer recursion that are followed. One that goes on may pass anything.
const MAX_OUTER_LEVELS: usize = 16;
/// The callers are first looked at after so many steps on levels, since they often allow only a few.
const STEPS_FOR_FIRST_LEVELS: u64 = 150_000;

/// A set of arguments for each counted function.
pub type Level = Vec<Bdd>;

pub struct Search<'p, 'a> {
    pub encoder: Encoder<'p, 'a>,
    pub approach: &'p Approach,
    pub question: &'p Question<'p>,
    /// At index k, the arguments with which more than k levels are possible. Each holds the next.
    pub levels: Vec<Level>,
    /// Whether the next level would be the same as the last.
    has_converged: bool,
    /// Whether the next level costs too much.
    is_stuck: bool,
    /// Gives the levels after the first few.
    pub shortcut: Option<Transition>,
}

impl<'p, 'a> Search<'p, 'a> {
    pub fn new(
        code: &'p Code<'p, 'a>,
        approach: &'p Approach,
        question: &'p Question,
        strategy: Strategy,
        budget: u64,
    ) -> Self {
        let levels = vec![vec![Bdd::TRUE; question.counted.len()]];
        Self {
            encoder: Encoder::new(code, question.members, strategy, budget),
            approach,
            question,
            levels,
            has_converged: false,
            is_stuck: false,
            shortcut: None,
        }
    }

    pub fn steps(&self) -> u64 {
        self.encoder.words.diagrams.steps()
    }

    pub fn has_run_out(&self) -> bool {
        self.is_stuck || !self.encoder.words.diagrams.has_budget()
    }

    /// So many steps may go into one part of the search, before it goes on without.
    fn steps_for_part(&self) -> u64 {
        100_000 + self.encoder.strategy.steps_for_level()
    }

    /// The arguments with which `function` can call a counted function with arguments in `level`.
    pub fn calling(&mut self, function: FunctionId, level: &[Bdd], known: &mut FxHashMap<FunctionId, Bdd>) -> Bdd {
        let Some(lifted) = self.encoder.code.lifted(function) else {
            let hops = self.encoder.code.graph.hops(function);
            return hops.iter().any(|hop| self.entering(hop.callee, level, known) != Bdd::FALSE).into();
        };
        let mut at_calls = vec![Bdd::FALSE; lifted.targets.len()];
        for (call, (targets, at_call)) in (0..).map(CallId).zip(lifted.targets.iter().zip(&mut at_calls)) {
            for &callee in targets {
                let at_entry = self.entering(callee, level, known);
                let before = self.encoder.before_call(&lifted, call, callee, at_entry);
                *at_call = self.encoder.words.diagrams.or(*at_call, before);
            }
        }
        self.encoder.run_backwards(&lifted, &Goal { at_calls: &at_calls, waiting: &[], after_return: Bdd::FALSE })
    }

    /// The same, where `function` may itself be the counted one.
    fn entering(&mut self, function: FunctionId, level: &[Bdd], known: &mut FxHashMap<FunctionId, Bdd>) -> Bdd {
        if !self.approach.inner.contains(&function) {
            return Bdd::FALSE;
        }
        if let Some(index) = self.question.counted.iter().position(|&it| it == function) {
            return level[index];
        }
        if let Some(&set) = known.get(&function) {
            return set;
        }
        // Should a way round miss the counted functions, it leads anywhere.
        known.insert(function, Bdd::TRUE);
        let set = match self.approach.recursive.contains(&function) {
            true => self.calling_at_any_level(function, level, known),
            false => self.calling(function, level, known),
        };
        known.insert(function, set);
        set
    }

    /// Adds the levels of an outer recursion until one adds nothing.
    fn calling_at_any_level(&mut self, function: FunctionId, level: &[Bdd], known: &FxHashMap<FunctionId, Bdd>) -> Bdd {
        let mut set = Bdd::FALSE;
        for _ in 0..MAX_OUTER_LEVELS {
            let mut assumed = known.clone();
            assumed.insert(function, set);
            let found = self.calling(function, level, &mut assumed);
            let all = self.encoder.words.diagrams.or(set, found);
            if std::mem::replace(&mut set, all) == all {
                return set;
            }
        }
        Bdd::TRUE
    }

    /// Runs `work` until it meets no new word. `None` if that takes more than `steps`.
    pub fn settled<T>(&mut self, steps: u64, mut work: impl FnMut(&mut Self) -> T) -> Option<T> {
        let limit = self.encoder.words.diagrams.restrict(steps);
        let result = loop {
            let count = self.encoder.words.count();
            let result = work(self);
            if self.encoder.words.count() == count || !self.encoder.words.diagrams.has_budget() {
                break result;
            }
            // A new word can make a comparison matter that was ignored.
            self.encoder.forget_encodings();
        };
        self.encoder.words.diagrams.restore(limit).then_some(result)
    }

    /// `set` for any values of the arguments that the strategy leaves out.
    pub fn followed_only(&mut self, set: Bdd) -> Bdd {
        let strategy = self.encoder.strategy;
        self.encoder.words.forget(set, |word| strategy.leaves_out(word.leaf))
    }

    /// Adds levels until there are `count`, or until they stop changing, or until the budget is spent.
    fn extend(&mut self, count: usize) {
        while let Some(last) = self.levels.last().filter(|_| self.levels.len() < count && !self.is_stuck).cloned() {
            let (counted, mut known) = (self.question.counted, FxHashMap::default());
            // Only arguments that allow a second level can allow a third. In a larger cycle, the same words could stand
            // for those of another call.
            if let ([_, second, ..], [_]) = (&self.levels[..], self.question.members) {
                self.encoder.assume(second[0]);
            }
            let (start, allowed) = (self.steps(), self.encoder.strategy.steps_for_level());
            let limit = self.encoder.words.diagrams.restrict(allowed);
            let deeper = |(&function, &before)| {
                let set = match &self.shortcut {
                    Some(transition) => transition.before(&mut self.encoder.words, before),
                    None => {
                        let set = self.calling(function, &last, &mut known);
                        self.followed_only(set)
                    }
                };
                self.encoder.words.diagrams.and(set, before)
            };
            let next: Level = counted.iter().zip(&last).map(deeper).collect();
            let (has_budget, steps) = (self.encoder.words.diagrams.restore(limit), self.steps() - start);
            self.is_stuck = steps > allowed;
            self.has_converged = has_budget && next == last;
            if self.has_converged || !has_budget {
                break;
            }
            self.levels.push(next);
            if self.levels.len() == LEVELS_BEFORE_SHORTCUT {
                self.shortcut = self.shortcut(steps);
            }
        }
        self.encoder.assume(Bdd::TRUE);
    }

    /// For each root, the states from which it can reach `level`.
    pub fn reaching(&mut self, level: &[Bdd]) -> Option<Vec<Bdd>> {
        let approach = self.approach;
        self.settled(self.steps_for_part(), |search| {
            let mut known = FxHashMap::default();
            let from_root = |root: &FunctionId| match approach.inner.contains(root) {
                true => search.entering(*root, level, &mut known),
                false => search.calling(*root, level, &mut known),
            };
            approach.roots.iter().map(from_root).collect()
        })
    }

    pub fn is_out_of_reach(&mut self, level: &[Bdd]) -> bool {
        let is_empty = |sets: &[Bdd]| sets.iter().all(|&set| set == Bdd::FALSE);
        is_empty(level) || self.reaching(level).is_some_and(|sets| is_empty(&sets))
    }

    /// The most levels that there can be.
    pub fn depth(&mut self) -> Option<u64> {
        const LEVELS_THAT_MEET_NEW_WORDS: usize = 4;
        self.settled(self.steps_for_part(), |search| {
            search.levels.truncate(1);
            search.extend(LEVELS_THAT_MEET_NEW_WORDS);
        });
        self.settled(STEPS_FOR_FIRST_LEVELS, |search| search.extend(HALVING_LEVELS));
        let most = usize::try_from(self.question.max_depth).ok()?;
        while !self.is_out_of_reach(&self.levels.last()?.clone()) {
            let count = self.levels.len();
            let is_hopeless = self.has_converged || count > most || self.has_run_out();
            if is_hopeless || count == HALVING_LEVELS && self.surely_exceeds(self.question.max_depth) {
                return None;
            }
            self.extend(if count < HALVING_LEVELS { HALVING_LEVELS.min(2 * count) } else { (2 * count).min(most + 1) });
        }
        // The callers often allow all that the recursion does, so the level before the last is tried first.
        let (mut reached, mut unreached) = (0, self.levels.len() - 1);
        let mut middle = unreached.saturating_sub(1);
        while reached < middle {
            *if self.is_out_of_reach(&self.levels[middle].clone()) { &mut unreached } else { &mut reached } = middle;
            middle = reached.midpoint(unreached);
        }
        (unreached <= most).then_some(unreached.max(1) as u64)
    }

    /// What is worth trying where this one has failed.
    pub fn other_strategies(&self) -> Vec<Strategy> {
        let Encoder { words, has_widened, has_costly_value, .. } = &self.encoder;
        let strategy = Strategy::ALL_ARGUMENTS;
        let is_costly = *has_costly_value;
        let is_wide = words.iter().any(|word| word.is_high && word.bits.len() > 1);
        let mixes_halves = is_wide && (is_costly || self.has_run_out());
        let others = [
            has_widened.then_some(Strategy { loop_turns: HALVING_LEVELS as u32, ..strategy }),
            is_costly.then_some(strategy.generous()),
            mixes_halves.then_some(Strategy { orders_halves: false, ..strategy.generous() }),
        ];
        others.into_iter().flatten().collect()
    }

    /// The arguments that decide whether there is a second level, each as the bits of its ports.
    pub fn tested_arguments(&mut self) -> BTreeSet<u64> {
        const MAX_ARGUMENTS: usize = 6;
        self.extend(2);
        let words = &mut self.encoder.words;
        let tested: Vec<_> = self.levels.iter().flatten().flat_map(|&set| words.support(set)).collect();
        let ports = |word: &Word| match word.leaf {
            Leaf::Argument(_) if word.is_high => None,
            Leaf::Argument(port) => {
                let next = words.find(word.owner, Leaf::Argument(Port(port.0.wrapping_add(1))));
                Some(port_bit(port) | port_bit(port).rotate_left(next.is_some_and(|next| words[next].is_high).into()))
            }
            leaf => leaf.port().map(port_bit),
        };
        let all: BTreeSet<_> = tested.into_iter().filter_map(|id| ports(&words[id])).collect();
        all.into_iter().take(MAX_ARGUMENTS).collect()
    }
}
