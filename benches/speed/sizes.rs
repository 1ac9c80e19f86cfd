//! custack alone: each command and kind of input, small and large.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::inputs::library;
use crate::inputs::{self, Shape};
use crate::measure::{costs, custack, table, warm};

const COMMANDS: [&str; 10] = [
    "explain",
    "explain --all --format json",
    "resources",
    "resources --all",
    "resources --all --format json",
    "resources --format html",
    "graph",
    "graph --format dot",
    "check",
    "diff",
];

/// A row for each command, and a column for each input.
fn grid(title: &str, commands: &[&str], inputs: &[(&str, PathBuf)]) {
    let columns = inputs.iter().flat_map(|(name, _)| [name, "memory"]);
    table(title, &["command"].into_iter().chain(columns).collect::<Vec<_>>());
    inputs.iter().for_each(|(_, path)| warm(path));
    for command in commands {
        let cells: Vec<_> = inputs.iter().map(|(_, path)| time(command, path)).collect();
        println!("| `{command}` | {} |", cells.join(" | "));
    }
}

fn time(command: &str, input: &Path) -> String {
    let args: Vec<_> = command.split(' ').collect();
    let inputs = if command == "diff" { &[input, input][..] } else { &[input] };
    let [cost] = costs(1, [&|| custack(&args, inputs)]);
    cost.to_string()
}

pub fn commands() {
    let inputs = [
        ("one cubin", inputs::small_cubin()),
        ("cublas", library("cublas").binary()),
        ("torch", library("torch").binary()),
    ];
    grid("Every command (`diff` compares an input with itself)", &COMMANDS, &inputs);
}

pub fn beside_explain() {
    table("Other jobs on torch, beside `explain`", &["command", "time", "memory", "times `explain`"]);
    let torch = library("torch").binary();
    warm(&torch);
    let check = |config: PathBuf| {
        let torch = &torch;
        move || custack(&["check", "--config"], &[&config, torch])
    };
    let jobs: [&dyn Fn() -> Command; _] = [
        &|| custack(&["explain"], &[&torch]),
        &|| custack(&["diff"], &[&torch, &torch]),
        &check(inputs::budgets(&torch, 1)),
        &check(inputs::budgets(&torch, 1000)),
    ];
    let costs = costs(3, jobs);
    let names = ["`diff` with itself", "`check` with one budget", "`check` with 1,000 budgets"];
    for (name, cost) in names.into_iter().zip(&costs[1..]) {
        println!("| {name} | {cost} | {:.2} |", cost.seconds / costs[0].seconds);
    }
}

pub fn scale() {
    let inputs = [
        ("100,000 functions in 50 cubins", inputs::many_functions(100_000)),
        ("100,000 functions in one PTX file", inputs::call_graph_ptx(Shape::Wide, 100_000)),
        ("a chain of 10,000", inputs::call_graph_cubin(Shape::Chain, 10_000)),
        ("a cycle of 1,000", inputs::call_graph_cubin(Shape::Cycle, 1_000)),
    ];
    let commands = ["explain", "resources --all", "resources --format html", "graph", "check", "diff"];
    grid("Generated code of ten times the usual size", &commands, &inputs);
}

pub fn kinds_of_input() {
    table("`custack explain` on other kinds of input", &["input", "time", "memory"]);
    for (name, path) in [
        ("60 MB of PTX", inputs::ptx("plain_chain", 60_000_000)),
        ("60 MB of PTX in which each kernel has its own finding", inputs::ptx("self_recursion", 60_000_000)),
        ("a folder of 5,000 objects and 15,000 other files", inputs::build_folder(5_000)),
        ("a Triton cache of 5,000 variants", inputs::triton_cache(5_000)),
        ("cublas in a `.tar.zst`", inputs::package(&library("cublas").binary())),
    ] {
        warm(&path);
        println!("| {name} | {} |", time("explain", &path));
    }
}
