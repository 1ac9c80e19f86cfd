//! Follows function pointers and objects through a whole program, to find where its calls through pointers can go.
//!
//! Each function is interpreted over [sets of alternatives](atom), once for each way that it is called, until nothing
//! grows. Registers follow the control flow, and [memory] holds all that is ever stored in it. Every kernel may run at
//! any time, with any arguments.
//!
//! Where code is missing or not understood, or the work passes a budget, there is no result, and calls keep the targets
//! that the code alone allows.

mod arithmetic;
mod atom;
mod calls;
mod contexts;
mod edges;
mod escape;
mod evaluate;
mod fixpoint;
mod instance;
mod memory;
mod refine;
mod shape;
mod solver;
mod variables;

pub use refine::refine;
