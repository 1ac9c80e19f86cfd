//! Binary decision diagrams, which hold any set of bit patterns exactly, within a budget of steps.

pub use super::decisions::{Bdd, Variable};
use super::decisions::{Decision, Decisions, Key};

/// Owns the diagrams.
///
/// Once the budget is spent, every result is meaningless. Only [`Self::has_budget`] tells, so that arithmetic on
/// diagrams needs no error handling.
pub struct Diagrams {
    decisions: Decisions,
    /// For each function, the last walk that met it, and what that walk made of it.
    visits: Vec<(u32, Bdd)>,
    walk: u32,
    steps: u64,
    limit: u64,
}

impl Diagrams {
    pub fn new(limit: u64) -> Self {
        Self { decisions: Decisions::new(), visits: Vec::new(), walk: 0, steps: 0, limit }
    }

    pub fn has_budget(&self) -> bool {
        self.steps <= self.limit
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Starts a new budget.
    pub fn allow(&mut self, steps: u64) {
        self.limit = self.steps + steps;
    }

    /// Spends steps, and says whether the budget had them.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps as u64;
        self.has_budget()
    }

    /// Allows no more than `steps` further steps, and returns the limit to restore.
    pub fn restrict(&mut self, steps: u64) -> u64 {
        let tighter = self.limit.min(self.steps + steps);
        std::mem::replace(&mut self.limit, tighter)
    }

    /// Ends a restriction, and says whether the results since then are meaningful.
    pub fn restore(&mut self, limit: u64) -> bool {
        let had_budget = self.has_budget();
        self.limit = limit;
        had_budget
    }

    /// The first test of a diagram. A constant leads to itself.
    pub fn decision(&self, bdd: Bdd) -> Decision {
        self.decisions.get(bdd)
    }

    /// Whether `bdd` depends on more than one variable.
    pub fn is_compound(&self, bdd: Bdd) -> bool {
        let Decision { if_clear, if_set, .. } = self.decision(bdd);
        !if_clear.is_constant() || !if_set.is_constant()
    }

    pub fn variable(&mut self, variable: Variable) -> Bdd {
        self.decisions.intern(Decision { variable, if_clear: Bdd::FALSE, if_set: Bdd::TRUE })
    }

    /// What `bdd` is where `variable` is clear, and where it is set. No earlier variable may be in it.
    fn split(&self, bdd: Bdd, variable: Variable) -> (Bdd, Bdd) {
        let first = self.decision(bdd);
        if first.variable == variable { (first.if_clear, first.if_set) } else { (bdd, bdd) }
    }

    /// The result for `key`, which takes a step of `work` unless it is a recent one.
    fn step(&mut self, key: Key, work: impl FnOnce(&mut Self) -> Bdd) -> Bdd {
        if let Some(result) = self.decisions.recall(key) {
            return result;
        }
        if !self.spend(1) {
            return Bdd::TRUE;
        }
        let result = work(self);
        if self.has_budget() {
            self.decisions.remember(key, result);
        }
        result
    }

    fn decide(&mut self, variable: Variable, if_clear: Bdd, if_set: Bdd) -> Bdd {
        self.decisions.intern(Decision { variable, if_clear, if_set })
    }

    /// `then` where `test` holds, and `otherwise` elsewhere.
    pub fn choose(&mut self, test: Bdd, then: Bdd, otherwise: Bdd) -> Bdd {
        if test.is_constant() {
            return if test == Bdd::TRUE { then } else { otherwise };
        }
        let given =
            |bdd: Bdd, holds: bool| if bdd == test || bdd == !test { Bdd::from(holds == (bdd == test)) } else { bdd };
        // Each way to write one operation gets the same key.
        let [test, then, otherwise] = match (given(then, true), given(otherwise, false)) {
            (then, otherwise) if then == otherwise => return then,
            (then, otherwise) if then.is_constant() && otherwise.is_constant() => {
                return test.negated_if(then == Bdd::FALSE);
            }
            (then, other) if then.is_constant() && other < test => {
                [other.negated_if(then == Bdd::FALSE), then, test.negated_if(then == Bdd::FALSE)]
            }
            (other, last) if last.is_constant() && other < test => {
                [other.negated_if(last == Bdd::TRUE), test.negated_if(last == Bdd::TRUE), last]
            }
            (then, otherwise) if then == !otherwise && then < test => [then, test, !test],
            (then, otherwise) => [test, then, otherwise],
        };
        let (test, then, otherwise) =
            if test.is_negated() { (!test, otherwise, then) } else { (test, then, otherwise) };
        let key = [test, then.negated_if(then.is_negated()), otherwise.negated_if(then.is_negated())];
        let result = self.step(key, |it| {
            let variable =
                it.decision(test).variable.min(it.decision(then).variable).min(it.decision(otherwise).variable);
            let (a, b, c) = (it.split(key[0], variable), it.split(key[1], variable), it.split(key[2], variable));
            let (if_clear, if_set) = (it.choose(a.0, b.0, c.0), it.choose(a.1, b.1, c.1));
            it.decide(variable, if_clear, if_set)
        });
        result.negated_if(then.is_negated())
    }

    /// Where both hold for some values of the variables that are `hidden`. Calls with one `tag` must hide the same.
    pub fn join(&mut self, a: Bdd, b: Bdd, tag: u8, hidden: &impl Fn(Variable) -> bool) -> Bdd {
        if a == Bdd::FALSE || b == Bdd::FALSE || a == !b {
            return Bdd::FALSE;
        }
        if a.is_constant() && b.is_constant() {
            return Bdd::TRUE;
        }
        self.step([a, b, Bdd::tag(tag)], |it| {
            let variable = it.decision(a).variable.min(it.decision(b).variable);
            let (a, b) = (it.split(a, variable), it.split(b, variable));
            let (if_clear, if_set) = (it.join(a.0, b.0, tag, hidden), it.join(a.1, b.1, tag, hidden));
            if hidden(variable) { it.or(if_clear, if_set) } else { it.decide(variable, if_clear, if_set) }
        })
    }

    pub fn and(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a, b, Bdd::FALSE)
    }

    pub fn or(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a, Bdd::TRUE, b)
    }

    pub fn xor(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a, !b, b)
    }

    fn start_walk(&mut self) {
        self.walk += 1;
        self.visits.resize(self.decisions.function_count(), (0, Bdd::FALSE));
    }

    /// Visits the variables that `bdd` depends on, with repeats.
    pub fn support(&mut self, bdd: Bdd, mut visit: impl FnMut(Variable)) {
        self.start_walk();
        let mut pending = vec![bdd];
        while let Some(bdd) = pending.pop() {
            if !bdd.is_constant() && std::mem::replace(&mut self.visits[bdd.index() & !1].0, self.walk) != self.walk {
                let Decision { variable, if_clear, if_set } = self.decision(bdd);
                visit(variable);
                pending.extend([if_clear, if_set]);
                self.steps += 1;
            }
        }
    }

    /// Changes all variables at once.
    pub fn rewrite(&mut self, bdd: Bdd, change: &impl Fn(Variable) -> Change) -> Bdd {
        self.start_walk();
        self.rewrite_once(bdd, change)
    }

    fn rewrite_once(&mut self, bdd: Bdd, change: &impl Fn(Variable) -> Change) -> Bdd {
        let (walk, known) = self.visits[bdd.index()];
        if walk == self.walk {
            return known;
        }
        if bdd.is_constant() || !self.spend(1) {
            return bdd;
        }
        let old = self.decision(bdd);
        let (if_clear, if_set) = (self.rewrite_once(old.if_clear, change), self.rewrite_once(old.if_set, change));
        let result = match change(old.variable) {
            Change::Keep if (if_clear, if_set) == (old.if_clear, old.if_set) => bdd,
            Change::Keep if old.variable < self.decision(if_clear).variable.min(self.decision(if_set).variable) => {
                self.decide(old.variable, if_clear, if_set)
            }
            Change::Keep => {
                let test = self.variable(old.variable);
                self.choose(test, if_set, if_clear)
            }
            Change::Replace(test) => self.choose(test, if_set, if_clear),
            Change::Forget => self.or(if_set, if_clear),
        };
        self.visits[bdd.index()] = (self.walk, result);
        result
    }
}

/// What becomes of a variable.
#[derive(Clone, Copy)]
pub enum Change {
    Keep,
    Replace(Bdd),
    /// The result holds where either value of the variable would do.
    Forget,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bit `i` is the value where the bits of `i` are those of the six variables.
    fn truth_table(diagrams: &Diagrams, bdd: Bdd) -> u64 {
        let holds = |input: &u32| {
            let mut at = bdd;
            while !at.is_constant() {
                let decision = diagrams.decision(at);
                at = if input >> decision.variable & 1 == 1 { decision.if_set } else { decision.if_clear };
            }
            at == Bdd::TRUE
        };
        (0..64).filter(holds).map(|input| 1 << input).sum()
    }

    #[test]
    fn operations_agree_with_truth_tables_and_equal_functions_are_equal_values() {
        let mut diagrams = Diagrams::new(u64::MAX);
        let first: Vec<_> = (0..6).map(|variable| diagrams.variable(variable)).chain([Bdd::FALSE]).collect();
        let (mut pool, mut by_table, mut random) = (first.clone(), std::collections::BTreeMap::new(), 1_u64);
        // For any value of variable 2.
        let hide = |table: u64| ((table | table >> 4) & 0x0f0f_0f0f_0f0f_0f0f) * 0x11;
        for _ in 0..20_000 {
            let [a, b, c] = [(); 3].map(|()| {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let from = if random >> 62 == 0 { &first } else { &pool };
                from[(random >> 33) as usize % from.len()].negated_if(random >> 32 & 1 == 1)
            });
            let [x, y, z] = [a, b, c].map(|bdd| truth_table(&diagrams, bdd));
            let forget = |variable| if variable == 2 { Change::Forget } else { Change::Keep };
            let results = [
                (diagrams.choose(a, b, c), x & y | !x & z),
                (diagrams.xor(a, b), x ^ y),
                (diagrams.join(a, b, 0, &|variable| variable == 2), hide(x & y)),
                (diagrams.rewrite(c, &forget), hide(z)),
            ];
            for (result, table) in results {
                assert_eq!(truth_table(&diagrams, result), table);
                assert_eq!(*by_table.entry(table).or_insert(result), result);
            }
            pool.push(results[0].0);
        }
    }
}
