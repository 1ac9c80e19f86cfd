//! Binary decision diagrams, which hold any set of bit patterns exactly, within a budget of steps.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

/// The table of recent choices stops growing once it has this many entries.
const MAX_RECENT: usize = 1 << 18;

/// A boolean function, or the set of inputs for which it holds. Equal functions are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bdd(u32);

impl Bdd {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub fn is_constant(self) -> bool {
        self <= Self::TRUE
    }
}

impl From<bool> for Bdd {
    fn from(holds: bool) -> Self {
        Self(holds.into())
    }
}

/// An input bit. Smaller ones are tested first.
pub type Variable = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Decision {
    pub variable: Variable,
    pub if_clear: Bdd,
    pub if_set: Bdd,
}

/// Owns the diagrams.
///
/// Once the budget is spent, every result is meaningless. Only [`Self::has_budget`] tells, so that arithmetic on
/// diagrams needs no error handling.
pub struct Diagrams {
    decisions: Vec<Decision>,
    unique: FxHashMap<Decision, Bdd>,
    /// Recent choices and their results. The length is a power of two.
    recent: Vec<([Bdd; 3], Bdd)>,
    /// For each decision, the last walk that met it, and what that walk made of it.
    visits: Vec<(u32, Bdd)>,
    walk: u32,
    steps: u64,
    limit: u64,
}

impl Diagrams {
    pub fn new(limit: u64) -> Self {
        let constant = |it| Decision { variable: Variable::MAX, if_clear: it, if_set: it };
        let decisions = vec![constant(Bdd::FALSE), constant(Bdd::TRUE)];
        Self {
            decisions,
            unique: FxHashMap::default(),
            recent: no_choices(1 << 10),
            visits: Vec::new(),
            walk: 0,
            steps: 0,
            limit,
        }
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
        self.decisions[bdd.0 as usize]
    }

    /// Whether `bdd` depends on more than one variable.
    pub fn is_compound(&self, bdd: Bdd) -> bool {
        let Decision { if_clear, if_set, .. } = self.decision(bdd);
        !if_clear.is_constant() || !if_set.is_constant()
    }

    pub fn variable(&mut self, variable: Variable) -> Bdd {
        self.decide(Decision { variable, if_clear: Bdd::FALSE, if_set: Bdd::TRUE })
    }

    fn decide(&mut self, decision: Decision) -> Bdd {
        if decision.if_clear == decision.if_set {
            return decision.if_set;
        }
        if (self.recent.len()..MAX_RECENT).contains(&self.decisions.len()) {
            self.recent = no_choices(4 * self.recent.len());
        }
        *self.unique.entry(decision).or_insert_with(|| {
            self.decisions.push(decision);
            Bdd(self.decisions.len() as u32 - 1)
        })
    }

    /// `then` where `test` holds, and `otherwise` elsewhere.
    pub fn choose(&mut self, test: Bdd, then: Bdd, otherwise: Bdd) -> Bdd {
        let then = if then == test { Bdd::TRUE } else { then };
        let otherwise = if otherwise == test { Bdd::FALSE } else { otherwise };
        match (test, then, otherwise) {
            (Bdd::FALSE, ..) => return otherwise,
            (Bdd::TRUE, ..) => return then,
            (_, Bdd::TRUE, Bdd::FALSE) => return test,
            _ if then == otherwise => return then,
            _ => {}
        }
        let key = [test, then, otherwise];
        let hash = FxBuildHasher.hash_one((test.0, then.0, otherwise.0)) as usize;
        let (known, result) = self.recent[hash & (self.recent.len() - 1)];
        if known == key {
            return result;
        }
        if !self.spend(1) {
            return Bdd::TRUE;
        }
        let (a, b, c) = (self.decision(test), self.decision(then), self.decision(otherwise));
        let variable = a.variable.min(b.variable).min(c.variable);
        let split = |bdd, it: Decision| if it.variable == variable { (it.if_clear, it.if_set) } else { (bdd, bdd) };
        let (a, b, c) = (split(test, a), split(then, b), split(otherwise, c));
        let (if_clear, if_set) = (self.choose(a.0, b.0, c.0), self.choose(a.1, b.1, c.1));
        if !self.has_budget() {
            return Bdd::TRUE;
        }
        let result = self.decide(Decision { variable, if_clear, if_set });
        let slot = hash & (self.recent.len() - 1);
        self.recent[slot] = (key, result);
        result
    }

    pub fn not(&mut self, a: Bdd) -> Bdd {
        self.choose(a, Bdd::FALSE, Bdd::TRUE)
    }

    pub fn and(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a.min(b), a.max(b), Bdd::FALSE)
    }

    pub fn or(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a.min(b), Bdd::TRUE, a.max(b))
    }

    pub fn xor(&mut self, a: Bdd, b: Bdd) -> Bdd {
        let flipped = self.not(b);
        self.choose(a, flipped, b)
    }

    fn start_walk(&mut self) {
        self.walk += 1;
        self.visits.resize(self.decisions.len(), (0, Bdd::FALSE));
    }

    /// Visits the variables that `bdd` depends on, with repeats.
    pub fn support(&mut self, bdd: Bdd, mut visit: impl FnMut(Variable)) {
        self.start_walk();
        let mut pending = vec![bdd];
        while let Some(bdd) = pending.pop() {
            if !bdd.is_constant() && std::mem::replace(&mut self.visits[bdd.0 as usize].0, self.walk) != self.walk {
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
        let (walk, known) = self.visits[bdd.0 as usize];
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
            Change::Keep => {
                let test = self.variable(old.variable);
                self.choose(test, if_set, if_clear)
            }
            Change::Replace(test) => self.choose(test, if_set, if_clear),
            Change::Forget => self.or(if_set, if_clear),
        };
        self.visits[bdd.0 as usize] = (self.walk, result);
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

/// A choice on a constant is never looked up, so these entries match none.
fn no_choices(count: usize) -> Vec<([Bdd; 3], Bdd)> {
    vec![([Bdd::FALSE; 3], Bdd::FALSE); count]
}
