//! How `custack.toml` is found and read.

use std::fs;
use std::process::Command;

use custack_model::Claim;
use custack_report::policy::{Baseline, Config};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::project::{Project, assert_has, scene};
use crate::support::{custack, repo, source, stdout};

/// Written for version 1 of the formats. They are never edited: a later version gets files of its own.
const STORED_CONFIG: &str = include_str!("../fixtures/stored/v1.toml");
const STORED_BASELINE: &str = include_str!("../fixtures/stored/v1-baseline.json");

#[test]
#[ignore = "needs CUDA"]
fn every_command_takes_the_nearest_file_and_the_command_line_outranks_it() {
    let (project, input) =
        (Project::new("gpu = 'A100'\n[depth]\nwalk = 10\n'bvh::walk' = 2\n'*' = 7"), scene(&["TRACE"]));
    let below = project.path("build/debug");
    fs::create_dir_all(&below).unwrap();
    let stack = |line: &str, rows: &str| {
        let text =
            stdout(project.command(&format!("{line} --kernel trace --format json"), &[&input]).current_dir(&below));
        serde_json::from_str::<serde_json::Value>(&text).unwrap()[rows][0]["stack_bytes"].as_u64()
    };
    let at_depth = |depth| stack(&format!("explain --no-config --depth walk={depth}"), "kernels");
    assert!(at_depth(2).is_some() && at_depth(2) < at_depth(3));
    assert_eq!(stack("explain", "kernels"), at_depth(2));
    assert_eq!(stack("resources", "functions"), at_depth(2));
    assert_eq!(stack("explain --depth walk=3", "kernels"), at_depth(3));
    assert_eq!(stack("explain --no-config", "kernels"), None);
    assert_has(project.json("explain", &[&input])["limit"]["gpu"].as_str().unwrap(), "A100");

    fs::write(project.path("build/custack.toml"), "depth.walk = 3").unwrap();
    assert_eq!(stack("explain", "kernels"), at_depth(3));
    assert_eq!(stack("explain --config ../../custack.toml", "kernels"), at_depth(2));
}

#[test]
fn sizes_and_architectures_are_taken_as_people_type_them_and_check_names_its_file() {
    let (project, input) =
        (Project::new("stack-limit = '8K'\n[[budget]]\nstack = '2 KiB'"), repo("examples/bvh.cubin"));
    let summary = |flags: &str| {
        stdout(project.command(&format!("check --depth traverse=3 {flags}"), &[&input]).env("CUSTACK_CONFIG", ""))
    };
    assert_has(&summary("--arch SM_90"), "limit of 8192, with custack.toml");
    assert_has(&summary("--no-config --stack-limit 0x1000"), "limit of 4096, with no custack.toml");
}

#[test]
#[ignore = "needs CUDA"]
fn a_source_file_gets_the_commands_that_compile_and_explain_it() {
    let project = Project::new("");
    fs::copy(repo("examples/bvh.cu"), project.path("my bvh.cu")).unwrap();
    let error = project.run("explain", &["my bvh.cu".as_ref()]).stderr;
    let words = shlex::split(error.split_once("flags: ").unwrap().1).unwrap();
    let (compile, explain) = words.split_at(words.iter().position(|word| word == "&&").unwrap());
    let nvcc = crate::support::tool("13.5", &compile[0]);
    stdout(std::process::Command::new(nvcc).args(&compile[1..]).current_dir(project.path("")));
    assert_has(&project.run("explain", &[explain[2].as_ref()]).stdout, "bvh::traverse");
}

#[test]
#[ignore = "needs CUDA"]
fn a_mistake_is_an_error_at_its_line() {
    for (text, line, cause) in [
        ("\nstack_limit = 1", 2, "unknown key `stack_limit`, expected one of `version`, `stack-limit`"),
        ("[[budget]]\nstack = 1\nregs = 2", 3, "unknown key `regs`"),
        ("[depth]\nwalk = 3\nstack-limit = 4096", 3, "must stand above the first [table]"),
        ("[[budget]]\nstack = 1\nstack-limit = 4096", 3, "must stand above the first [table]"),
        ("[depth]\nwalk = 0", 2, "nonzero"),
        ("[depth]\n'a[' = 1", 2, "not a valid glob"),
        ("stack-limit = 600000", 1, "at most 523712"),
        ("gpu = 'Voodoo'", 1, "Voodoo"),
        ("gpu = “H100”", 1, "straight quotes"),
        ("version = 2\nnovelty = true", 1, "reads only version 1"),
        ("\n[[allow]]\nfinding = 'alloca'\nfunction = 'f'", 2, "missing key `reason`"),
        ("[[allow]]\nfinding = 'alloca'\nfunction = 'f'\nreason = ' '", 4, "the reason is empty"),
        ("[[allow]]\nfinding = 'alloca'\nreason = 'r'", 1, "missing key `function`"),
        ("[[allow]]\nfinding = 'budget'\nfunction = 'f'\nreason = 'r'", 1, "can't be allowed"),
        ("[[budget]]\nkernel = 'k'", 1, "sets none"),
        ("[[budget]]\nstack = 1\narch = 'hopper'", 3, "not an architecture"),
        ("[[budget]]\nstack = 1\nkernel = []", 3, "the list is empty"),
        ("[[budget]]\noccupancy = 0.5", 2, "write 50 for a half"),
        ("\"\\u001b[2J\" = 1", 1, "\\u{1b}[2J"),
    ] {
        let error = Config::parse("custack.toml", text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("custack.toml:{line}: ")), "{error}");
        assert_has(&error, cause);
    }
    assert!(Config::parse("deep.toml", &format!("a = {}", "[".repeat(100_000))).is_err());
    let ran = Project::new("nonsense = 1").run("explain", &[&scene(&[])]);
    assert_eq!((ran.status, ran.stdout.as_str()), (2, ""));
}

#[test]
#[ignore = "needs CUDA"]
fn files_of_version_1_still_open_and_mean_the_same() {
    let config = Config::parse("v1.toml", STORED_CONFIG).unwrap();
    let facts = config.facts();
    let claims: Vec<_> = facts.iter().map(|fact| fact.claim.clone()).collect();
    assert_eq!(config.stack_limit(), Some(4096));
    for claim in [Claim::Depth(32), Claim::Alloca(512), Claim::Frame(64), Claim::ConstTable] {
        assert!(claims.contains(&claim), "{claim:?}");
    }
    assert!(claims.iter().any(|claim| claim.targets().len() == 2));

    let project = Project::new("[[budget]]\nshared = 4096");
    fs::write(project.path("old.json"), STORED_BASELINE).unwrap();
    let unchanged = scene(&["TRACE", "TEXTURED"]);
    assert_eq!(project.failures("", &unchanged), ["recursion", "budget"]);
    assert!(project.failures("--baseline old.json", &unchanged).is_empty());
    assert_eq!(project.failures("--baseline old.json", &scene(&["TRACE", "PROBE"])), ["recursion"]);
    assert_has(&project.run("diff old.json", &[&scene(&["TRACE"])]).stdout, "`shade` no longer calls `texture`");
}

#[test]
#[ignore = "needs Python"]
fn the_schema_is_current_and_takes_the_files_that_custack_takes() {
    let schema = repo("docs/custack.schema.json");
    assert!(
        stdout(&mut custack(["schema"])) == fs::read_to_string(&schema).unwrap(),
        "run: custack schema > {schema:?}"
    );
    let manual = fs::read_to_string(repo("docs/config.md")).unwrap();
    let examples = manual.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let files = examples.chain([STORED_CONFIG]).map(|text| {
        Config::parse("example.toml", text).unwrap();
        source("example.toml", text)
    });
    let validate = || Command::new(repo("scripts/validate"));
    stdout(validate().arg(&schema).args(files));
    let wrong = source("wrong.toml", "[[budget]]\nregs = 1");
    assert!(!validate().arg(&schema).arg(wrong).output().unwrap().status.success());
}

fn spliced(text: &str, at: prop::sample::Index, cut: usize, insert: &str) -> String {
    let at = at.index(text.chars().count());
    text.chars().take(at).chain(insert.chars()).chain(text.chars().skip(at + cut)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_config_is_read_or_refused_by_name(at: prop::sample::Index, cut in 0..30_usize, insert in "(?s).{0,6}") {
        if let Err(error) = Config::parse("x.toml", &spliced(STORED_CONFIG, at, cut, &insert)) {
            prop_assert!(error.to_string().starts_with("x.toml:") && !error.to_string().contains(|c: char| c.is_control() && c != '\n'), "{}", error);
        }
    }

    #[test]
    fn a_damaged_baseline_is_refused_or_survives_a_round_trip(at: prop::sample::Index, cut in 0..4_usize, insert in "[0-9a-z\",]{0,3}") {
        if let Ok(baseline) = Baseline::parse(spliced(STORED_BASELINE, at, cut, &insert).as_bytes()) {
            let mut text = Vec::new();
            baseline.write(&mut text).unwrap();
            prop_assert_eq!(Baseline::parse(&text).unwrap(), baseline);
        }
    }
}

#[test]
fn a_name_outranks_a_glob_in_any_order_and_an_overridden_fact_is_reported() {
    let example = repo("examples/bvh.cubin");
    for facts in ["traverse = 500\n'*' = 1", "'*' = 1\ntraverse = 500", "'bvh::traverse' = 1\ntraverse = 500"] {
        let report = Project::new(&format!("[depth]\n{facts}")).json("check", &[&example]);
        assert_eq!(report["kernels"][0]["stack_bytes"], 500 * 48, "{facts}");
        assert_has(report["unused"][0]["message"].as_str().unwrap(), "has no effect");
    }
}
