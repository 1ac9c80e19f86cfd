//! Runs a function backwards: from the states in which something happens, to the arguments that can lead there.
//!
//! Each step may add states that cannot lead there, and never loses one that can.

use custack_model::FunctionId;
use custack_model::body::{Access, BlockId, CallId, Comparison, Effect, Op, Passed, Space, Terminator, Value, Width};

use super::arithmetic::constant;
use super::bdd::Bdd;
use super::code::{Base, Lifted};
use super::encode::Encoder;
use super::words::{Fate, Leaf, Word};

/// Results are followed through this many calls.
const MAX_CALL_NESTING: usize = 6;

/// What is to be reached in one function.
pub struct Goal<'g> {
    /// For each call, the states just before it from which it reaches the goal.
    pub at_calls: &'g [Bdd],
    /// The calls that wait for this function's result, outermost first.
    pub waiting: &'g [(FunctionId, CallId)],
    /// The states in which the last of those is to go on.
    pub after_return: Bdd,
}

impl Encoder<'_, '_> {
    /// The states at the function's entry from which it can reach the goal.
    pub fn run_backwards(&mut self, function: &Lifted, goal: &Goal) -> Bdd {
        let body = &function.body;
        let mut at_start = vec![Bdd::FALSE; body.blocks.len()];
        let mut is_stale = vec![true; body.blocks.len()];
        let mut changes = vec![0; body.blocks.len()];
        let mut next = body.blocks.len();
        while let Some(index) = is_stale[..next].iter().rposition(|&is_stale| is_stale) {
            if !self.words.diagrams.spend(1) {
                return Bdd::TRUE;
            }
            let (id, block) = (BlockId(index as u32), &body.blocks[index]);
            (is_stale[index], next) = (false, index);
            // What follows a call that always reaches the goal can add nothing.
            let is_goal = |effect: &Effect| matches!(effect, Effect::Call(call) if goal.at_calls.get(call.index()) == Some(&Bdd::TRUE));
            let at_end = match block.effects.iter().any(is_goal) {
                true => Bdd::FALSE,
                false => self.before_terminator(function, id, &at_start, goal),
            };
            let before = |set, effect| self.before_effect(function, effect, set, goal);
            let mut found = block.effects.iter().rev().fold(at_end, before);
            let is_loop = block.predecessors.iter().any(|&from| from >= id);
            if is_loop && changes[index] > self.strategy.loop_turns {
                found = self.widen(function, id, at_start[index], found, changes[index]);
            }
            let all = self.words.diagrams.or(at_start[index], found);
            if std::mem::replace(&mut at_start[index], all) != all {
                changes[index] += 1;
                for from in &block.predecessors {
                    is_stale[from.index()] = true;
                    next = next.max(from.index() + 1);
                }
            }
        }
        self.words.forget(at_start[0], |word| word.owner == Some(function.id) && word.leaf.port().is_none())
    }

    /// A loop that keeps adding states is cut short. The states that its last turn added then count for any values of
    /// what the loop changes.
    fn widen(&mut self, function: &Lifted, header: BlockId, old: Bdd, new: Bdd, changes: u32) -> Bdd {
        let added = self.words.diagrams.choose(old, Bdd::FALSE, new);
        self.has_widened |= added != Bdd::FALSE;
        let is_stubborn = changes > self.strategy.loop_turns + 3;
        let is_changed = |word: &Word| match word.leaf {
            Leaf::Defined(value, _) => matches!(function.body[value].op, Op::Phi(block, _) if block == header),
            Leaf::Slot(..) => is_stubborn,
            _ => false,
        };
        self.words.forget(added, |word| word.owner == Some(function.id) && is_changed(word))
    }

    fn before_terminator(&mut self, function: &Lifted, id: BlockId, at_start: &[Bdd], goal: &Goal) -> Bdd {
        let block = &function.body[id];
        let edge = |&to: &BlockId| self.before_edge(function, id, to, at_start[to.index()]);
        let onward: Vec<_> = block.successors.iter().map(edge).collect();
        if let Terminator::Branch(test) | Terminator::Switch(test) = block.terminator
            && onward.contains(&Bdd::FALSE)
            && onward.iter().any(|&set| set != Bdd::FALSE)
            && self.members.contains(&function.id)
        {
            self.guards.insert((function.id, test));
        }
        match (&block.terminator, &onward[..]) {
            (Terminator::Return(results), _) => self.before_return(function, results, goal),
            (&Terminator::Branch(bit), &[then, otherwise]) if then != otherwise && self.is_followed(function, bit) => {
                let bit = self.encode(function, bit, false)[0];
                let set = self.words.diagrams.choose(bit, then, otherwise);
                self.put_back(set)
            }
            (&Terminator::Switch(index), _) if self.is_followed(function, index) => {
                let index = self.encode(function, index, false);
                let diagrams = &mut self.words.diagrams;
                let any = onward.iter().fold(Bdd::FALSE, |any, &set| diagrams.or(any, set));
                let set = (0..).zip(onward).fold(any, |others, (case, set)| {
                    let is_case = diagrams.compare(Comparison::Eq, &index, &constant(case, index.len()));
                    diagrams.choose(is_case, set, others)
                });
                self.put_back(set)
            }
            _ => onward.into_iter().fold(Bdd::FALSE, |any, set| self.words.diagrams.or(any, set)),
        }
    }

    /// Gives each word of `set` that `owner` has the fate that `fate` chooses for its leaf and its place in the order.
    fn substitute(&mut self, set: Bdd, owner: FunctionId, mut fate: impl FnMut(&mut Self, Leaf, bool) -> Fate) -> Bdd {
        let mut fates = Vec::new();
        for id in self.words.support(set) {
            let Word { leaf, is_high, .. } = self.words[id];
            if self.words[id].owner == Some(owner) {
                fates.push((id, fate(self, leaf, is_high)));
            }
        }
        let is_replaced = fates.iter().any(|(_, fate)| matches!(fate, Fate::Replace(_)));
        let set = self.words.rewrite(set, fates);
        if is_replaced { self.put_back(set) } else { set }
    }

    fn take(&mut self, function: &Lifted, value: Option<Value>, half: usize, is_high: bool) -> Fate {
        match value.filter(|&value| function.body[value].op != Op::Undefined) {
            Some(value) => Fate::Replace(self.encode_half(function, value, half, is_high)),
            None => Fate::Forget,
        }
    }

    fn before_edge(&mut self, function: &Lifted, from: BlockId, to: BlockId, set: Bdd) -> Bdd {
        let predecessors = &function.body[to].predecessors;
        if set.is_constant() || predecessors.len() == 1 && from < to {
            return set;
        }
        let input = predecessors.iter().position(|&it| it == from);
        self.substitute(set, function.id, |it, leaf, is_high| match leaf {
            Leaf::Defined(value, half) => match &function.body[value].op {
                Op::Phi(block, inputs) if *block == to => it.take(function, input.map(|at| inputs[at]), half, is_high),
                // No block reads constant memory, so its address may change with each turn.
                Op::Load(Access { space: Space::Constant, .. }) if from >= to => Fate::Forget,
                _ => Fate::Keep,
            },
            Leaf::Free(..) | Leaf::Ignored(_) if from >= to => Fate::Forget,
            _ => Fate::Keep,
        })
    }

    fn before_return(&mut self, function: &Lifted, results: &Passed, goal: &Goal) -> Bdd {
        let Some(&(caller, awaited)) = goal.waiting.last() else { return Bdd::FALSE };
        self.substitute(goal.after_return, caller, |it, leaf, is_high| match leaf {
            Leaf::Result(call, port) if call == awaited => it.take(function, results.get(port, Width::W32), 0, is_high),
            _ => Fate::Keep,
        })
    }

    fn before_effect(&mut self, function: &Lifted, effect: &Effect, set: Bdd, goal: &Goal) -> Bdd {
        match *effect {
            Effect::Call(call) => {
                let returning = if set.is_constant() { set } else { self.before_returning(function, call, set, goal) };
                self.words.diagrams.or(returning, goal.at_calls.get(call.index()).copied().unwrap_or(Bdd::FALSE))
            }
            _ if set.is_constant() => set,
            Effect::Load(value) => self.before_load(function, value, set),
            Effect::Store(access, value) => self.before_store(function, access, value, set),
            Effect::Unknown(_) => self.forget_slots(function, set, |_, _| true),
        }
    }

    fn forget_slots(&mut self, function: &Lifted, set: Bdd, which: impl Fn(Base, i32) -> bool) -> Bdd {
        let is_chosen = |leaf| matches!(leaf, Leaf::Slot(base, offset) if which(base, offset));
        self.words.forget(set, |word| word.owner == Some(function.id) && is_chosen(word.leaf))
    }

    fn before_load(&mut self, function: &Lifted, value: Value, set: Bdd) -> Bdd {
        let owner = Some(function.id);
        let is_loaded = |word: &Word| word.owner == owner && matches!(word.leaf, Leaf::Defined(it, _) if it == value);
        let anything = self.words.forget(set, is_loaded);
        let place = match function.body[value].op {
            Op::Load(access) if function.can_reach_frame(access) => function.locate(access.address),
            _ => None,
        };
        let Some((base, offset)) = place.filter(|_| anything != set) else { return anything };
        let from_slot = self.substitute(set, function.id, |it, leaf, is_high| match leaf {
            Leaf::Defined(loaded, half) if loaded == value => {
                Fate::Replace(it.words.bits(owner, Leaf::Slot(base, offset + 4 * half as i32), 32, is_high))
            }
            _ => Fate::Keep,
        });
        let is_frame = self.points_to_frame(function, Some(base));
        self.words.diagrams.choose(is_frame, from_slot, anything)
    }

    fn points_to_frame(&mut self, function: &Lifted, base: Option<Base>) -> Bdd {
        match base {
            Some(Base::Argument(port)) => self.words.bits(Some(function.id), Leaf::PointsToFrame(port), 1, true)[0],
            _ => Bdd::from(base.is_some()),
        }
    }

    fn before_store(&mut self, function: &Lifted, access: Access, value: Value, set: Bdd) -> Bdd {
        if !function.can_reach_frame(access) {
            return set;
        }
        let Some((stored, start)) = function.locate(access.address) else {
            let is_own = function.is_in_frame(access.address);
            return self.forget_slots(function, set, |base, _| base == Base::Frame || !is_own);
        };
        let bytes = i32::from(access.bytes);
        self.substitute(set, function.id, |it, leaf, is_high| match leaf {
            Leaf::Slot(base, offset) if base == stored && (start - 3..start + bytes).contains(&offset) => {
                let (old, new) =
                    (it.words.bits(Some(function.id), leaf, 32, is_high), it.encode(function, value, is_high));
                let bit = |(index, old)| {
                    let into = 8 * (offset - start) + index;
                    if (0..8 * bytes).contains(&into) {
                        new.get(into as usize).copied().unwrap_or(Bdd::FALSE)
                    } else {
                        old
                    }
                };
                Fate::Replace((0..).zip(old).map(bit).collect())
            }
            Leaf::Slot(base, _) if base == stored => Fate::Keep,
            // Two arguments may point to one place, but neither into a frame that is younger than they are.
            Leaf::Slot(Base::Argument(_), _) if stored != Base::Frame => Fate::Forget,
            _ => Fate::Keep,
        })
    }

    /// The states before a call from which it can return in one of `set`.
    fn before_returning(&mut self, function: &Lifted, call: CallId, mut set: Bdd, goal: &Goal) -> Bdd {
        let without_slots = self.forget_slots(function, set, |_, _| true);
        if without_slots != set && self.code.writes_frames(function, call) {
            set = without_slots;
        }
        let is_result =
            |word: &Word| word.owner == Some(function.id) && matches!(word.leaf, Leaf::Result(it, _) if it == call);
        let any_result = self.words.forget(set, is_result);
        let waiting = [goal.waiting, &[(function.id, call)]].concat();
        let callee = match function.targets[call.index()][..] {
            [callee] if any_result != set && waiting.len() <= MAX_CALL_NESTING => callee,
            _ => return any_result,
        };
        // A function has one set of words, so it can't be followed into itself.
        let is_waiting = waiting.iter().any(|&(caller, _)| caller == callee);
        let Some(lifted) = self.code.lifted(callee).filter(|_| !is_waiting) else { return any_result };
        let at_entry = self.run_backwards(&lifted, &Goal { at_calls: &[], waiting: &waiting, after_return: set });
        self.before_call(function, call, callee, at_entry)
    }

    /// The states before a call with which it enters `callee` in one of `set`.
    pub fn before_call(&mut self, function: &Lifted, call: CallId, callee: FunctionId, set: Bdd) -> Bdd {
        let passed = |port| function.body[call].arguments.get(port, Width::W32);
        let pointer = |port| passed(port).and_then(|pointer| function.locate(pointer));
        self.substitute(set, callee, |it, leaf, is_high| match leaf {
            Leaf::Argument(port) => it.take(function, passed(port), 0, is_high),
            Leaf::PointsToFrame(port) => {
                Fate::Replace(vec![it.points_to_frame(function, pointer(port).map(|it| it.0))])
            }
            Leaf::Slot(Base::Argument(port), offset) => match pointer(port) {
                // A pointer that moves on with each level would bring a new word each time.
                Some((Base::Argument(_), start))
                    if start != 0 && it.members.contains(&callee) && it.members.contains(&function.id) =>
                {
                    Fate::Forget
                }
                Some((base, start)) if offset.unsigned_abs() < 1 << 24 => {
                    Fate::Replace(it.words.bits(Some(function.id), Leaf::Slot(base, start + offset), 32, is_high))
                }
                _ => Fate::Forget,
            },
            _ => Fate::Forget,
        })
    }
}
