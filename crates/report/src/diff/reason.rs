//! Which frame or call changed a kernel's stack.
//!
//! Both deepest paths are walked: growth shows on the new one, and a saving on the old one.

use serde::Serialize;

use super::snapshot::{Cause, Id, Kernel, Snapshot, Step};

/// One thing that changed a kernel's stack. Functions are given by their short names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Reason {
    /// There is a new reason why it has no bound.
    NewCause(Cause),
    /// Such a reason went.
    CauseGone(Cause),
    /// A function's frame changed. That of a kernel also has room for the callees that it `holds`.
    Frame { function: String, old_bytes: u64, new_bytes: u64, holds: Vec<String> },
    /// A level of the recursion in `function` grew. With no old size, this overload or instance is a new cause.
    Level { function: String, old_bytes: Option<u64>, new_bytes: u64 },
    /// A function has become part of a recursion that was there before.
    JoinedCycle { function: String, bytes: u64 },
    /// A function is on the stack more or fewer times.
    Depth { function: String, old: u64, new: u64 },
    /// The old build had no such call. `bytes` is the callee's frame, unless the kernel's holds it.
    NewCall { caller: String, callee: String, bytes: Option<u64> },
    /// The new build has no such call.
    CallGone { caller: String, callee: String, bytes: Option<u64> },
    /// No frame or direct call differs, but another function is on the deepest path, as the target of a pointer can be.
    Path { function: String },
}

/// A kernel in one of the two builds.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    build: &'a Snapshot,
    pub id: &'a Id,
    pub kernel: &'a Kernel,
}

impl<'a> Side<'a> {
    pub fn new(build: &'a Snapshot, id: &'a Id) -> Self {
        Self { build, id, kernel: &build.kernels[id] }
    }

    fn name(self, key: &'a str) -> &'a str {
        self.build.function(key, self.id.1).map_or(key, |function| &function.name)
    }

    fn frame_bytes(self, key: &str) -> Option<u64> {
        self.build.function(key, self.id.1)?.frame_bytes
    }

    fn may_call(self, caller: &str, callee: &str) -> bool {
        let [caller, known] = [caller, callee].map(|key| self.build.function(key, self.id.1));
        caller.is_some_and(|caller| caller.calls.contains(&callee.into()) || (caller.calls_pointers && known.is_some()))
    }

    /// The calls to functions that the kernel's frame holds, which the other build does not make.
    fn own_folded_calls(self, other: Self) -> impl Iterator<Item = (String, String)> {
        let held = self.kernel.holds.iter();
        let callers = [(&self.id.0, &other.id.0)].into_iter().chain(held.clone().zip(held));
        callers.flat_map(move |(caller, twin)| {
            let calls = self.build.function(caller, self.id.1).into_iter().flat_map(|function| &function.calls);
            let own = calls.filter(move |&callee| self.kernel.holds.contains(callee) && !other.may_call(twin, callee));
            own.map(move |callee| (self.name(caller).into(), self.name(callee).into()))
        })
    }

    /// Each step of this path, set against the other build.
    fn walk(self, other: Self) -> impl Iterator<Item = (&'a Step, Found<'a>)> {
        let mut caller = (&*self.kernel.name, &*other.id.0);
        let is_gone = move |step: &&Step| self.build.function(&step.key, self.id.1).is_none();
        self.kernel.path.iter().map(move |step| {
            let (name, theirs) = (self.name(&step.key), || other.kernel.path.iter());
            let renamed = || theirs().filter(is_gone).find(|theirs| other.name(&theirs.key) == name);
            let twin = theirs().find(|theirs| theirs.key == step.key).or_else(renamed);
            let found = match twin {
                Some(twin) => Found::OnPath(twin),
                None if other.may_call(caller.1, &step.key) => Found::OffPath,
                None => Found::NotCalled { caller: caller.0 },
            };
            caller = (name, &twin.unwrap_or(step).key);
            (step, found)
        })
    }
}

/// Where the other build has a step of this one's path.
enum Found<'a> {
    OnPath(&'a Step),
    OffPath,
    NotCalled { caller: &'a str },
}

/// Why the stack of `new` is not that of `old`.
pub fn find(old: Side, new: Side) -> Vec<Reason> {
    let (was, is) = (&old.kernel.causes, &new.kernel.causes);
    let mut reasons: Vec<_> = is.difference(was).cloned().map(Reason::NewCause).collect();
    reasons.extend(was.difference(is).cloned().map(Reason::CauseGone));
    let stack = |kernel: &Kernel| (kernel.stack_bytes, kernel.least_stack_bytes, kernel.bytes_per_level);
    if stack(old.kernel) != stack(new.kernel) {
        reasons.extend(in_own_frame(old, new));
        reasons.extend(along_paths(old, new));
    }
    // A cycle beside the deepest path changes none of the kernel's figures.
    if reasons.is_empty() {
        let level =
            |(key, old_bytes, new_bytes)| Reason::Level { function: new.name(key).into(), old_bytes, new_bytes };
        reasons.extend(new.kernel.grown_levels(old.kernel).into_iter().map(level));
    }
    if reasons.is_empty() {
        let member = |(key, old_bytes, bytes)| {
            let function = new.name(key);
            frame(function, old_bytes, Some(bytes)).unwrap_or(Reason::JoinedCycle { function: function.into(), bytes })
        };
        reasons.extend(new.kernel.grown_cycle_frames(old.kernel).into_iter().map(member));
    }
    reasons
}

fn frame(function: &str, old: Option<u64>, new: Option<u64>) -> Option<Reason> {
    let (old_bytes, new_bytes) = old.zip(new).filter(|(old, new)| old != new)?;
    Some(Reason::Frame { function: function.into(), old_bytes, new_bytes, holds: Vec::new() })
}

fn in_own_frame(old: Side, new: Side) -> Vec<Reason> {
    let Some(mut change) = frame(&new.kernel.name, old.kernel.frame_bytes, new.kernel.frame_bytes) else {
        return Vec::new();
    };
    if let Reason::Frame { holds, .. } = &mut change {
        holds.extend(new.kernel.holds.iter().map(|key| new.name(key).to_owned()));
    }
    let came = new.own_folded_calls(old).map(|(caller, callee)| Reason::NewCall { caller, callee, bytes: None });
    let went = old.own_folded_calls(new).map(|(caller, callee)| Reason::CallGone { caller, callee, bytes: None });
    came.chain(went).chain([change]).collect()
}

fn along_paths(old: Side, new: Side) -> Vec<Reason> {
    let off_path = |name: &str, step: &Step| frame(name, old.frame_bytes(&step.key), new.frame_bytes(&step.key));
    let (mut reasons, mut detour) = (Vec::new(), None);
    for (step, found) in new.walk(old) {
        let name = new.name(&step.key);
        match found {
            Found::OnPath(twin) => {
                reasons.extend(frame(name, Some(twin.frame_bytes), Some(step.frame_bytes)));
                if twin.times != step.times {
                    reasons.push(Reason::Depth { function: name.into(), old: twin.times, new: step.times });
                }
            }
            Found::OffPath => {
                detour.get_or_insert(Reason::Path { function: name.into() });
                reasons.extend(off_path(name, step));
            }
            Found::NotCalled { caller } => {
                reasons.push(Reason::NewCall {
                    caller: caller.into(),
                    callee: name.into(),
                    bytes: Some(step.frame_bytes),
                });
            }
        }
    }
    for (step, found) in old.walk(new) {
        let name = old.name(&step.key);
        match found {
            Found::OnPath(_) => {}
            Found::OffPath => reasons.extend(off_path(name, step)),
            Found::NotCalled { caller } => {
                reasons.push(Reason::CallGone {
                    caller: caller.into(),
                    callee: name.into(),
                    bytes: Some(step.frame_bytes),
                });
            }
        }
    }
    if reasons.is_empty() { detour.into_iter().collect() } else { reasons }
}
