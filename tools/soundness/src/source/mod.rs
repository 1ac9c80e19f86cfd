//! Writes a program as CUDA source.

mod body;
mod calls;
mod types;

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::program::{Kind, Program};
use crate::{one_in, pick};

/// The parts of the file, which grow side by side.
struct Writer<'a> {
    program: &'a Program,
    rng: &'a mut Rng,
    /// Tables, objects and helpers, which come after the declarations and before the bodies.
    globals: Vec<String>,
    /// Statements that must run before the first call.
    preparations: Vec<String>,
}

pub fn write(program: &Program, route: &[u32], rng: &mut Rng) -> String {
    let mut writer = Writer { program, rng, globals: Vec::new(), preparations: Vec::new() };
    let mut bodies: Vec<_> = (0..program.nodes.len()).map(|index| writer.body(index)).collect();
    let Writer { globals, preparations, .. } = writer;
    let preparations = preparations.join("\n  ");

    let mut parts = vec![include_str!("../prelude.cuh").to_owned(), include_str!("prelude.cuh").to_owned()];
    let (space, element) = (pick(rng, &["__device__", "__constant__"]), pick(rng, &["short", "unsigned char", "int"]));
    parts.push(format!("{space} {element} route[] = {{{}}};", join(route.iter().map(u32::to_string), ", ")));
    let signatures: BTreeSet<_> = program.nodes.iter().map(|node| node.signature).collect();
    parts.extend(signatures.into_iter().map(types::shared_definitions));
    parts.extend((1..program.nodes.len()).map(|index| types::declaration(program, index)));
    parts.extend(globals);
    parts.extend((1..bodies.len()).map(|index| format!("{} {{\n{}}}", types::heading(program, index), bodies[index])));

    if one_in(rng, 3) {
        parts.push(format!("__global__ void setup(int *out) {{\n  {preparations}\n}}"));
    } else {
        bodies[0].insert_str(0, &format!("  {preparations}\n"));
    }
    let bounds = if one_in(rng, 4) { "FEW_REGISTERS " } else { "" };
    parts.push(format!("__global__ void {bounds}probe(int *out, int n) {{\n  argument = out;\n{}}}", bodies[0]));
    parts.extend(one_in(rng, 4).then(|| neighbour(program, rng)));
    parts.join("\n") + "\n"
}

/// Another kernel, which is never launched. Its presence changes how the module's pointers are compiled.
fn neighbour(program: &Program, rng: &mut Rng) -> String {
    let index = rng.usize(1..program.nodes.len());
    let call = match program.nodes[index].kind {
        Kind::Free => format!("{}({});", program.label(index), program.nodes[index].signature.arguments("n")),
        _ => "*out = n;".into(),
    };
    format!("__global__ void neighbour(int *out, int n) {{ {call} }}")
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
