//! Tries to catch custack giving a stack bound that is too low.
//!
//! A seed becomes a call graph, a recursion or a chain of objects, and then CUDA source and a [`trial`]: what is true of the
//! program and of some runs of it. Trials are [`compile`]d, [`measure`]d on a GPU and [`judge`]d in separate steps, so
//! that one set of measurements serves every later version of the analysis.

pub mod arithmetic;
pub mod cases;
pub mod compile;
mod driver;
pub mod interpreter;
pub mod judge;
pub mod measure;
mod objects;
mod program;
mod recursion;
mod source;
pub mod trial;
mod walk;

/// The CUDA source of a seed's program, and what is true of it.
pub fn generate(seed: u64) -> (String, trial::Trial) {
    // The count is coprime to that of the ways to build, so each kind of program is built in every way.
    match seed % 7 {
        0 | 3 => generate_calls(seed),
        1 | 4 => objects::generate(&mut fastrand::Rng::with_seed(seed)),
        _ => recursion::generate(&mut fastrand::Rng::with_seed(seed)),
    }
}

/// The same for a program of the family [`trial::Family::Calls`].
pub fn generate_calls(seed: u64) -> (String, trial::Trial) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let program = program::Program::random(rng);
    let (route, runs) = walk::plan(&program, rng);
    let (flags, causes, true_targets) = (program.flags.clone(), program.certain_causes(), program.true_targets());
    let trial = trial::Trial { flags, causes, true_targets, runs, ..Default::default() };
    (source::write(&program, &route, rng), trial)
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut fastrand::Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
