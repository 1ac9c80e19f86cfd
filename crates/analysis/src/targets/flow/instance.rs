//! A function in one context, and the calls between those.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::body::CallId;
use custack_model::{FunctionId, Scope};

use super::atom::{ObjectId, Set};
use super::shape::Dispatch;
use crate::graph::Node;

/// The words that a call or a return hands over, by port.
pub type Ports = BTreeMap<u16, Set>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(pub usize);

#[derive(Clone, Copy)]
pub enum Code {
    Function(FunctionId),
    Hub(Hub),
}

/// A function in one context.
pub struct Instance {
    pub code: Code,
    /// The call that it was made for, unless many share it.
    pub made_for: Option<Site>,
    /// Its frame, or the block that it allocates.
    pub object: Option<ObjectId>,
    pub arguments: Ports,
    pub results: Ports,
    pub callers: BTreeSet<InstanceId>,
    pub callees: BTreeMap<CallId, BTreeSet<InstanceId>>,
    pub is_scheduled: bool,
}

/// The calls that have the same targets as far as the code alone shows, and a pointer that the host may have chosen.
/// They enter their targets through one instance, so that thousands of calls with thousands of targets stay linear.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hub {
    pub targets: Node,
    pub scope: Scope,
    /// Present where the object is an outside one, which can be told by its vtable.
    pub dispatch: Option<Dispatch>,
    pub is_stated: bool,
}

/// One call of one instance.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub caller: InstanceId,
    pub call: CallId,
}
