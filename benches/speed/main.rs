//! Times custack beside the tools that people use today, and prints the tables of `docs/measurements.md`.
//!
//! `cargo bench --bench speed [-- SECTION...]`. The first run downloads 3 GB of wheels and generates 1 GB of text.

mod floor;
mod inputs;
mod measure;
mod peers;
mod sizes;
#[allow(dead_code, reason = "the benchmark uses a part of the tests' helpers")]
#[path = "../../tests/integration/support/mod.rs"]
mod support;

use std::process::ExitCode;

const SECTIONS: [(&str, fn()); 11] = [
    ("libraries", peers::libraries),
    ("wheels", peers::wheels),
    ("ratios", sizes::beside_explain),
    ("small", peers::small_cubin),
    ("sass", peers::disassembly),
    ("log", peers::log),
    ("wrap", peers::wrap),
    ("fix", peers::fix),
    ("inputs", sizes::kinds_of_input),
    ("commands", sizes::commands),
    ("scale", sizes::scale),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some((floor::FLAG, paths)) = chosen.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        floor::run(paths);
        return ExitCode::SUCCESS;
    }
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section `{unknown}`; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("Median wall time on {cores} cores with a warm file cache, and peak resident memory.");
    for (name, section) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            section();
        }
    }
    ExitCode::SUCCESS
}
