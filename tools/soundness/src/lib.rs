//! Tries to catch custack giving a stack bound that is too low.
//!
//! A seed becomes a program whose call graph is known, and then CUDA source and a [`trial`]: what is true of the
//! program and of some runs of it. Trials are [`compile`]d, [`measure`]d on a GPU and [`judge`]d in separate steps, so
//! that one set of measurements serves every later version of the analysis.

pub mod arithmetic;
pub mod cases;
pub mod compile;
mod driver;
mod interpreter;
pub mod judge;
pub mod measure;
mod program;
mod source;
pub mod trial;
mod walk;

/// The CUDA source of a seed's program, and what is true of it.
pub fn generate(seed: u64) -> (String, trial::Trial) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let program = program::Program::random(&mut rng);
    let (route, runs) = walk::plan(&program, &mut rng);
    let trial =
        trial::Trial { flags: program.flags.clone(), causes: program.certain_causes(), runs, known_exception: None };
    (source::write(&program, &route, &mut rng), trial)
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut fastrand::Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}
