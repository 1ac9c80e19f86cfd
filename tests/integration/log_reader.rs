//! The log reader, on each dialect in `tests/fixtures/logs`, on those logs saved in other ways, and on the real tools' output.

use std::fs;
use std::io::{BufReader, Read};
use std::process::Command;

use custack_model::log::{Log, Record, Resource, ResourceError, Tool};
use custack_read::input::decoded;
use custack_read::log::{self, Keep};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support;

const RESOURCE_ERRORS: &str = "\
ptxas error   : Entry function '_Z4flipPi' uses too much shared data (0x4cb bytes + 0x10 bytes system, 0x400 max)
1>CUDACOMPILE : ptxas error : File uses too much global constant data (0x12000 bytes, 0x10000 max)
nvlink error   : entry function 'outer' with max regcount of 64 calls function 'inner' with regcount of 196
ptxas warning : Registers are spilled to local memory in function 'fused_7', 172 bytes spill stores, 172 bytes spill loads
";

fn read(text: &str) -> Log {
    log::read(text.as_bytes(), Keep::All).unwrap()
}

/// All that a log says, but for where it says it.
fn content(log: Log) -> Vec<String> {
    let records = log.records.into_iter().map(|record| {
        let symbol = record.symbol.replace(' ', "").into();
        format!("{:?}", Record { symbol, line: 0, output: None, ..record })
    });
    let errors = log.resource_errors.into_iter().map(|error| format!("{:?}", ResourceError { line: 0, ..error }));
    records.chain(errors).chain(log.modules.iter().map(|module| format!("{module:?}"))).collect()
}

fn dialects() -> Vec<(String, String)> {
    let paths = fs::read_dir(support::repo("tests/fixtures/logs")).unwrap().map(|entry| entry.unwrap().path());
    let mut logs: Vec<_> = paths.filter(|path| path.extension().unwrap() == "log").collect();
    logs.sort();
    assert!(logs.len() >= 13);
    let text = |path| std::io::read_to_string(decoded(fs::File::open(path).unwrap())).unwrap();
    let logs = logs.into_iter().map(|path| (path.display().to_string(), text(path)));
    logs.chain([("errors".into(), RESOURCE_ERRORS.into())]).collect()
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

/// As a terminal wraps: at the column, even inside a word.
fn hard_wrapped(line: &str, width: usize) -> String {
    line.chars().collect::<Vec<_>>().chunks(width).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

/// As a mail program wraps: between words, dropping the space.
fn word_wrapped(line: &str, width: usize) -> String {
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ') {
        if lines.last().unwrap().len() + word.len() > width {
            lines.push(String::new());
        }
        lines.last_mut().unwrap().push_str(word);
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_log_says_the_same_however_it_was_saved() {
    type Change = fn(&str) -> String;
    let changes: [(&str, Change); 13] = [
        ("CRLF", |line| format!("{line}\r")),
        ("blank lines", |line| format!("{line}\n")),
        ("timestamps", |line| format!("2031-04-02T09:15:44.1205180Z {line}")),
        ("BuildKit", |line| format!("#12 34.56 {line}")),
        ("quoted mail", |line| format!("> {line}")),
        ("suffix", |line| format!("{line} [C:\\Program Files (x86)\\app.vcxproj]")),
        ("colour", |line| format!("\x1b[0m{}\x1b[K", line.replace("warning", "\x1b[01;35mwarning\x1b[0m"))),
        ("curly quotes", |line| line.replace(" '", " ‘").replace('\'', "’")),
        ("no-break spaces", |line| line.replace(' ', "\u{a0}")),
        ("squeezed", |line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        ("Markdown", |line| line.replace('_', "\\_")),
        ("HTML", |line| format!("{}<br>", line.replace('\'', "&#39;"))),
        ("wrapped, then quoted", |line| each_line(&word_wrapped(line, 60), |line| format!("> {line}"))),
    ];
    for (name, text) in dialects() {
        let expected = content(read(&text));
        assert!(!expected.is_empty(), "{name}");
        // A message that is already wrapped has its suffix in the middle.
        let is_wrapped = name.contains("paste") || name.contains("powershell");
        for (change, apply) in changes.iter().filter(|(change, _)| !is_wrapped || !["suffix", "HTML"].contains(change))
        {
            assert_eq!(content(read(&each_line(&text, apply))), expected, "{name}, {change}");
        }
        assert_eq!(content(read(&text.replace('\n', "\r"))), expected, "{name}, CR");
        for width in 45..=132 {
            for wrap in [hard_wrapped, word_wrapped] {
                let wrapped = each_line(&text, |line| wrap(line, width));
                assert_eq!(content(read(&wrapped)), expected, "{wrapped}");
            }
        }
        let trickle = BufReader::with_capacity(3, text.as_bytes());
        assert_eq!(content(log::read(trickle, Keep::All).unwrap()), expected, "{name}, in pieces");
    }
}

fn block(symbol: &str, arch: &str, frame: u32, registers: u32) -> [String; 4] {
    [
        format!("ptxas info    : Compiling entry function '{symbol}' for '{arch}'\n"),
        format!("ptxas info    : Function properties for {symbol}\n"),
        format!("    {frame} bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"),
        format!("ptxas info    : Used {registers} registers, 368 bytes cmem[0]\n"),
    ]
}

fn figures(log: &Log) -> Vec<(&str, Option<u32>, Option<u32>)> {
    log.records.iter().map(|it| (&*it.symbol, it.figures.frame_bytes, it.figures.registers)).collect()
}

#[test]
fn registers_go_to_the_kernel_past_a_callees_block() {
    let (kernel, callee) = (block("k", "sm_35", 8, 20), block("f", "", 16, 0));
    let log = read(&[&kernel[..3], &callee[1..3], &kernel[3..]].concat().concat());
    assert_eq!(figures(&log), [("k", Some(8), Some(20)), ("f", Some(16), None)]);
    assert_eq!(log.records[0].listed.largest, [("f".into(), Some(16))]);
}

#[test]
fn a_paste_may_lack_lines_or_line_ends() {
    let whole = block("k", "sm_80", 8, 20);
    assert_eq!(figures(&read(&whole[1..].concat())), [("k", Some(8), Some(20))]);
    assert_eq!(figures(&read(&whole.concat().replace('\n', " "))), [("k", Some(8), Some(20))]);
    assert_eq!(figures(&read(&whole.concat().replace('\n', "\\n"))), [("k", Some(8), Some(20))]);
    assert_eq!(read(&whole[3]).unattributed_lines, 1);

    // One lost line doesn't cost the rest of the log.
    let rest: String = (0..5).map(|n| block(&format!("k{n}"), "sm_80", n, 30 + n).concat()).collect();
    let log = read(&(whole[..3].concat() + &rest));
    assert_eq!(figures(&log)[..2], [("k", Some(8), None), ("k0", Some(0), Some(30))]);
}

#[test]
fn numbered_jobs_are_told_apart() {
    let (a, b) = (block("a", "sm_80", 8, 20), block("b", "sm_80", 16, 30));
    let text: String = a.iter().zip(&b).map(|(a, b)| format!("1>{a}2>{b}")).collect();
    assert_eq!(figures(&read(&text)), [("a", Some(8), Some(20)), ("b", Some(16), Some(30))]);
}

#[test]
fn prose_about_the_warning_is_no_warning() {
    let text = "I get “Stack size for entry function cannot be statically determined”.
        ptxas warning : Stack size for entry function '...' cannot be statically determined
        (Stack size for entry function … cannot be statically determined)";
    assert!(read(text).records.is_empty());
}

#[test]
fn the_file_being_built_is_named_only_where_the_log_proves_it() {
    let warning = "ptxas warning : Stack size for entry function 'k' cannot be statically determined";
    for (steps, output) in [
        ("[1/9] Building CUDA object a.cu.o\n[2/9] Building CUDA object b.cu.o", Some("b.cu.o")),
        ("[1/9] Building CUDA object a.cu.o\n[2/9] Generating b.cubin", None),
        ("nvcc -c a.cu -o a.o", Some("a.o")),
        ("nvcc -c a.cu -o a.o\nnvcc -c b.cu -o b.o", None),
        ("[ 20%] Building CUDA object a.cu.o", None),
    ] {
        assert_eq!(read(&format!("{steps}\n{warning}")).records[0].output.as_deref(), output, "{steps}");
    }
}

#[test]
fn a_flood_of_distinct_kernels_is_counted_and_its_warnings_kept() {
    let name = |n: u32| format!("k{n}_{}", "x".repeat(20_000));
    let mut text: String = (0..1500).map(|n| block(&name(n), "sm_80", 0, 8).concat()).collect();
    text += "ptxas warning : Stack size for entry function 'last' cannot be statically determined\n";
    let log = log::read(text.as_bytes().chain(block("last", "sm_80", 8, 9).concat().as_bytes()), Keep::Warned).unwrap();
    assert!(log.omitted_blocks > 0);
    assert_eq!(log.records.len() as u64 + log.omitted_blocks, 1501);
    assert_eq!(figures(&log).last(), Some(&("last", Some(8), Some(9))));
}

#[test]
fn a_flood_of_distinct_warnings_is_counted_by_template() {
    let name = |n: u32| format!("_Z1{}I20000{}Li{n}EEvv", ["f", "g"][n as usize % 2], "x".repeat(20_000));
    let warning = |n| format!("Stack size for entry function '{}' cannot be statically determined\n", name(n));
    let log =
        log::read((0..2000).chain(1990..2000).map(warning).collect::<String>().as_bytes(), Keep::Templates).unwrap();
    assert_eq!(log.omitted_instances.len(), 2);
    assert_eq!(log.records.len() + log.omitted_instances.iter().map(|(_, count)| count).sum::<usize>(), 2000);
}

#[test]
#[ignore = "needs CUDA"]
fn the_real_tools_are_understood() {
    for (toolkit, flags, tool) in [
        ("12.4", &["-cubin"][..], Tool::Ptxas),
        ("13.5", &["-cubin", "-Xptxas=-warn-spills,-warn-lmem-usage"], Tool::Ptxas),
        ("13.5", &["-cubin", "-G"], Tool::Ptxas),
        ("13.5", &["-rdc=true", "-dlink", "-Xnvlink=-v"], Tool::Nvlink),
    ] {
        let out = tempfile::tempdir().unwrap();
        let mut nvcc = Command::new(support::tool(toolkit, "nvcc"));
        nvcc.args(flags).args(["-arch=sm_90", "-Xptxas=-v", "-o"]).arg(out.path().join("out.o"));
        let log = read(&support::stderr(&nvcc.arg(support::case("big_frame")).output().unwrap()));
        let warned: Vec<_> = log.records.iter().filter(|record| record.warnings > 0).collect();
        assert_eq!(warned.iter().map(|it| (&*it.symbol, it.tool)).collect::<Vec<_>>(), [("_Z5probePii", tool)]);
        assert!(warned[0].figures.registers.is_some(), "{flags:?}");
        let kernel = log.records.iter().find(|record| record.is_kernel && record.tool == Tool::Ptxas).unwrap();
        assert!(kernel.figures.frame_bytes >= Some(4000) && kernel.listed.largest[0].0.contains("count"), "{flags:?}");
        assert!(log.records.iter().all(|record| record.tool == Tool::Nvlink || record.arch == "sm_90".parse().ok()));
        assert_eq!(log.unattributed_lines, 0);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Two of the three jobs compile the same kernels, for different architectures.
    #[test]
    fn interleaving_never_gives_a_wrong_figure(turns in prop::collection::vec(0..3usize, 0..80)) {
        let job = |(prefix, sm): (&str, u32)| {
            let lines = (0..4).flat_map(|n| block(&format!("{prefix}{n}"), &format!("sm_{sm}"), sm * 10 + n, sm + n));
            lines.collect::<Vec<_>>().into_iter()
        };
        let mut jobs = [("k", 70), ("k", 80), ("other", 90)].map(job);
        let mut text: String = turns.into_iter().filter_map(|turn| jobs[turn].next()).collect();
        text.extend(jobs.into_iter().flatten());
        let log = read(&text);
        prop_assert_eq!(log.records.len(), 12, "{}", text);
        for record in log.records {
            let (sm, n) = (u32::from(record.arch.unwrap().sm), u32::from(record.symbol.bytes().last().unwrap() - b'0'));
            prop_assert!(record.figures.frame_bytes.is_none_or(|frame| frame == sm * 10 + n), "{}", text);
            prop_assert!(record.figures.registers.is_none_or(|registers| registers == sm + n), "{}", text);
        }
    }

    #[test]
    fn a_damaged_log_is_read_to_its_end(cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..60usize, any::<u8>()), 1..40)) {
        static WHOLE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| dialects().into_iter().map(|it| it.1).collect());
        let mut bytes = WHOLE.clone().into_bytes();
        for (at, length, byte) in cuts {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), [byte]);
        }
        bytes.extend(b"\nptxas warning : Stack size for entry function 'last' cannot be statically determined");
        let log = log::read(&bytes[..], Keep::All).unwrap();
        prop_assert!(log.records.iter().any(|record| &*record.symbol == "last" && record.warnings == 1));
    }
}

#[test]
fn resource_errors_have_their_figures_once() {
    let log = read(&RESOURCE_ERRORS.repeat(2));
    let errors = log.resource_errors.iter().map(|it| (it.kernel.as_deref(), it.resource.clone(), it.used_and_limit));
    let expected = [
        (Some("_Z4flipPi"), Resource::Shared, Some((0x4db, 0x400))),
        (None, Resource::Constant, Some((0x12000, 0x10000))),
        (Some("outer"), Resource::Registers("inner".into()), Some((196, 64))),
    ];
    assert_eq!(errors.collect::<Vec<_>>(), expected);
}

#[test]
fn a_warning_counts_when_its_name_is_cut_off() {
    let start = "ptxas warning : Stack size for entry function '_ZN7tilelib6KernelINS_";
    let next = "[ 50%] Building CUDA object 'a.o'\nptxas info : 0 bytes gmem\n";
    for end in ["", ">", "...", "…' cannot be statically determined"] {
        for text in [format!("{start}{end}"), format!("{start}{end}\n{next}")] {
            let log = read(&text);
            assert_eq!(figures(&log), [("_ZN7tilelib6KernelINS_...", None, None)], "{text}");
            assert_eq!(log.records[0].warnings, 1);
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_real_tools_resource_errors_are_understood() {
    let callee = "__device__ __noinline__ float f(float* p) { float a[90];
        _Pragma(\"unroll\") for (int i = 0; i < 90; i++) a[i] = ((volatile float*)p)[i];
        _Pragma(\"unroll\") for (int i = 0; i < 90; i++) ((volatile float*)p)[i] = a[89 - i];
        return 0; }";
    let caller = "__device__ float f(float*); __global__ void __launch_bounds__(1024, 2) k(float* p) { *p = f(p); }";
    for (text, resource, limit) in [
        (
            "__global__ void k(int* p) { __shared__ int s[1 << 18]; s[*p] = 1; *p = s[p[1]]; }",
            Resource::Shared,
            48 << 10,
        ),
        ("__constant__ int c[20000]; __global__ void k(int* p) { *p = c[*p]; }", Resource::Constant, 64 << 10),
        (caller, Resource::Registers("_Z1fPf".into()), 32),
    ] {
        let out = tempfile::tempdir().unwrap();
        let mut nvcc = Command::new(support::tool("13.0", "nvcc"));
        nvcc.args(["-arch=sm_80", "-rdc=true", "-dlink", "-cudadevrt=none", "-o"]).arg(out.path().join("out.o"));
        nvcc.arg(support::source("f.cu", callee));
        let said = support::stderr(&nvcc.arg(support::source("k.cu", text)).output().unwrap());
        let log = read(&said);
        let [ResourceError { resource: found, used_and_limit: Some(figures), .. }] = &log.resource_errors[..] else {
            panic!("{text}: {said}")
        };
        assert!(*found == resource && figures.0 > limit && figures.1 == limit, "{said}");
    }
}
