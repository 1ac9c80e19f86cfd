//! `custack doc`, and the examples that it shows.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use glossary::{Block, Term};

#[allow(dead_code, reason = "the tests use a part of it")]
#[path = "../../src/glossary.rs"]
mod glossary;
use rayon::prelude::*;

use crate::support::{custack, stderr, stdout, tool};

/// Runs an example's commands, and returns each line that it shows and they did not print.
fn faults(term: Term, path: &OsStr) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let mut session = None;
    for block in term.blocks() {
        match block {
            Block::Code("console", lines) => session = Some(lines),
            Block::Code("ptx", text) => fs::write(folder.path().join("k.ptx"), text).unwrap(),
            Block::Code("toml", text) => fs::write(folder.path().join("custack.toml"), text).unwrap(),
            Block::Code(_, text) => fs::write(folder.path().join("k.cu"), text).unwrap(),
            Block::Paragraph(_) => {}
        }
    }
    let mut printed = String::new();
    let mut faults = Vec::new();
    for line in session.expect("every term has an example").lines() {
        let Some(typed) = line.strip_prefix("$ ") else {
            faults.extend((!printed.contains(line)).then(|| format!("{}: no `{line}` in:\n{printed}", term.name())));
            continue;
        };
        let output = Command::new("sh").args(["-c", typed]).env("PATH", path).current_dir(&folder).output().unwrap();
        printed = format!("{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output));
    }
    faults
}

#[test]
#[ignore = "needs CUDA"]
fn every_example_prints_what_it_shows() {
    let first = [Path::new(env!("CARGO_BIN_EXE_custack")).parent().unwrap().into(), tool("13.5", "")];
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let terms: Vec<_> = glossary::terms().collect();
    let faults: Vec<_> = terms.par_iter().flat_map(|&term| faults(term, &path)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_term_is_listed_and_has_a_remedy_under_each_of_its_names() {
    let index = stdout(&mut custack(["doc"]));
    for term in glossary::terms() {
        assert!(index.contains(&format!("\n  {} ", term.name())), "{}", term.name());
        for name in term.names() {
            let text = stdout(&mut custack(["doc", name]));
            assert!(text.starts_with(&format!("{}\n", term.name())) && text.contains("\nRemedy: "), "{name}: {text}");
        }
    }
}

#[test]
fn a_pasted_line_gives_each_of_its_terms_once() {
    let names = |text| glossary::find(text).into_iter().map(Term::name).collect::<Vec<_>>();
    assert_eq!(names("88 bytes stack frame, 68 bytes spill stores, 68 bytes spill loads"), ["frame", "spill"]);
    assert_eq!(names("ptxas info : 304 bytes gmem, 40 bytes cmem[14]"), ["gmem", "cmem"]);
    assert_eq!(
        names("Used 55 registers, 8 bytes cumulative stack size, 1 bytes cmem[0]"),
        ["registers", "stack", "cmem[0]"]
    );
    assert_eq!(names("warning[indirect-recursion]"), ["indirect-recursion"]);
    assert_eq!(names("CONSTANT[3]"), ["cmem[3]"]);
}

#[test]
fn an_unknown_term_gets_the_nearest_one() {
    let output = custack(["doc", "recursoin"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("did you mean `recursion`?"), "{}", stderr(&output));
}
