//! All of `custack run` that needs no GPU. The tests take the injected library's end of the socket, and report real
//! cubins with the peaks that a GPU gave for them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use custack_inject::protocol::{
    Device, Event, Kernel, Launch, LimitRules, Outcome, Plan, SOCKET_VARIABLE, Settings, Wire,
};
use serde_json::{Value, json};

use crate::support;
use crate::support::project::{assert_has, strings};
use crate::support::run::{command, kernel, reasons};
use crate::support::{case, cubin, repo, source, stderr, stdout, tool};

const PROBE: &str = "_Z5probePii";

/// A process under `custack run`.
struct Process {
    socket: UnixStream,
    limit: u32,
    /// The image that it says its next kernel is from.
    image: Option<u32>,
}

impl Process {
    fn tell(&mut self, event: Event) {
        event.send(&mut self.socket).unwrap();
    }

    fn load(&mut self, cubin: &Path) {
        self.tell(Event::Image(fs::read(cubin).unwrap()));
    }

    fn meet(&mut self, symbol: Option<&str>, reserved: u32) -> Plan {
        let device = Device { name: "H100".into(), sm: 90, multiprocessors: 132, threads_per_multiprocessor: 2048 };
        self.tell(Event::Kernel(Kernel {
            symbol: symbol.map(Into::into),
            image: self.image,
            registers: 0,
            reserved,
            device,
        }));
        Plan::take(&mut self.socket).unwrap()
    }

    /// Loads a case, and meets its kernel.
    fn probe(&mut self, name: &str) -> Plan {
        self.load(&built(name));
        self.meet(Some(PROBE), 0)
    }

    fn launch(&mut self, plan: &Plan, outcome: Outcome) {
        let (kernel, program_limit) = (plan.kernel, self.limit);
        self.tell(Event::Launch(Launch { kernel, program_limit, limit_alone: program_limit, limit: 32768, outcome }));
    }
}

fn built(name: &str) -> PathBuf {
    cubin(&case(name), "13.0/sm_90/release", &[])
}

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("CUDA_VISIBLE_DEVICES", "");
    shell
}

/// The exit status and the report of a run whose one process does as `script` does.
fn play(flags: &[&str], script: impl FnOnce(&mut Process)) -> (i32, String) {
    let mut custack = command(flags, &shell(&format!("echo ${SOCKET_VARIABLE}; cat")));
    let mut child = custack.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let path = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let mut process = Process { socket: UnixStream::connect(&path).unwrap(), limit: 1024, image: None };
    Settings::take(&mut process.socket).unwrap();
    script(&mut process);
    // The socket stays open, as that of a process which outlives the program does.
    let output = child.wait_with_output().unwrap();
    assert!(!Path::new(&path).parent().unwrap().exists(), "the unpacked library is left behind");
    (output.status.code().unwrap(), stderr(&output))
}

fn play_json(flags: &[&str], script: impl FnOnce(&mut Process)) -> Value {
    serde_json::from_str(&play(&[flags, &["--format", "json"]].concat(), script).1).unwrap()
}

fn one_launch(name: &str, outcome: Outcome) -> impl FnOnce(&mut Process) {
    move |process| {
        let plan = process.probe(name);
        process.launch(&plan, outcome);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_overflow_is_explained_with_the_depth_the_limit_and_its_cost() {
    let (status, text) = play(&[], one_launch("self_recursion", Outcome::Peak(2064)));
    assert_eq!(status, 0);
    insta::assert_snapshot!(text);
}

#[test]
#[ignore = "needs CUDA"]
fn a_limit_that_is_too_high_is_lowered() {
    let (_, text) = play(&[], |process| {
        process.limit = 65536;
        process.tell(Event::LimitSet(65536));
        one_launch("self_recursion", Outcome::Peak(2064))(process);
    });
    insta::assert_snapshot!(text);
}

#[test]
#[ignore = "needs CUDA"]
fn a_failed_launch_is_named_with_its_static_side() {
    let failed = || Outcome::Failed("CUDA_ERROR_ILLEGAL_ADDRESS, 700".into());
    let (_, text) = play(&[], |process| {
        one_launch("self_recursion", failed())(process);
        one_launch("plain_chain", failed())(process);
        one_launch("plain_chain", Outcome::Failed("CUDA_ERROR_HARDWARE_STACK_ERROR, 714".into()))(process);
    });
    for statement in [
        "error: a launch of `probe` failed (CUDA_ERROR_ILLEGAL_ADDRESS, 700)",
        "it may have outgrown even 32768 bytes",
        "warning[recursion]: `descend` calls itself",
        "it needs at most 160 bytes and had 32768, so the stack is not the cause",
        "that is a stack error",
        "No limit can be advised",
    ] {
        assert!(text.contains(statement), "{statement}: {text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_measured_peaks_imply_the_depths_that_made_them() {
    let expected: Value =
        serde_json::from_slice(&fs::read(repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    for (name, depth, kind, value) in [
        ("self_recursion", "3", "depth", 3),
        ("mutual_recursion", "20", "depth", 20),
        ("big_frame", "20", "depth", 20),
        ("aligned_frame", "20", "depth", 20),
        ("table_reentrant", "20", "depth", 20),
        ("virtual_composite", "20", "depth", 20),
        ("nested_wrappers", "20", "nesting", 20),
        ("alloca_kernel", "20", "alloca", 1280),
        ("alloca_callee", "20", "alloca", 1280),
    ] {
        let peak = expected[name]["measured"]["13.0/sm_90/release"][depth].as_u64().unwrap();
        let report = play_json(&[], one_launch(name, Outcome::Peak(peak as u32)));
        let implied = &kernel(&report, "probe")["implied"];
        assert_eq!((&implied[0]["kind"], &implied[0]["value"]), (&json!(kind), &json!(value)), "{name}: {implied}");
        assert!(report["advice"]["limit_bytes"].as_u64() >= Some(peak), "{name}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_printed_lines_pass_check_and_cover_every_cycle() {
    for (name, peak) in
        [("nested_cycles", 3200), ("virtual_composite", 1072), ("nested_wrappers", 3040), ("alloca_callee", 1328)]
    {
        let report = play_json(&[], one_launch(name, Outcome::Peak(peak)));
        let config = source("custack.toml", report["advice"]["config"].as_str().unwrap());
        stdout(support::custack(["check"]).arg(built(name)).current_dir(config.parent().unwrap()));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_in_the_source_is_checked_and_not_trusted() {
    let text = fs::read_to_string(case("self_recursion")).unwrap();
    let marked =
        text.replace("FN int descend(int n) {", "#include <custack.h>\nFN int descend(int n) { CUSTACK_MAX_DEPTH(8);");
    let (_, text) = play(&[], |process| {
        process.load(&cubin(&source("marked.cu", &marked), "13.0/sm_90/release", &[]));
        let plan = process.meet(Some(PROBE), 0);
        assert_eq!(plan.bound, None);
        process.launch(&plan, Outcome::Peak(2064));
    });
    assert!(text.contains("depth 20") && text.contains("above the 912 that its source's markers allow"), "{text}");
}

/// The status and the report of `run --deny` under a `custack.toml`, for a program that sets `limit`.
fn hold(config: &str, limit: Option<u32>, script: impl FnOnce(&mut Process)) -> (i32, Value) {
    let config = source("custack.toml", config);
    let (status, text) = play(&["--deny", "--format", "json", "--config", config.to_str().unwrap()], |process| {
        if let Some(limit) = limit {
            process.limit = limit;
            process.tell(Event::LimitSet(limit));
        }
        script(process);
    });
    (status, serde_json::from_str(&text).unwrap())
}

#[test]
#[ignore = "needs CUDA"]
fn what_the_configuration_states_is_held_against_the_run() {
    let config = "stack-limit = 4096\n[depth]\ndescend = 20";
    for (limit, outcome, codes) in [
        (Some(4096), Outcome::Peak(2064), &[][..]),
        (Some(4096), Outcome::Peak(432), &[]),
        (Some(4096), Outcome::Peak(2160), &["stale-fact"]),
        (Some(4096), Outcome::TimedOut, &["unconfirmed"]),
        (Some(8192), Outcome::Peak(432), &["stack-limit"]),
        (None, Outcome::Peak(432), &["stack-limit"]),
    ] {
        let (status, report) = hold(config, limit, one_launch("self_recursion", outcome.clone()));
        assert_eq!(strings(&report["differences"], "code"), codes, "{limit:?} {outcome:?}");
        assert_eq!(status, i32::from(!codes.is_empty()));
        let lines = report["advice"]["config"].as_str().unwrap();
        assert_eq!(lines.contains("[depth]"), codes == ["stale-fact"], "{lines}");
        if codes == ["stale-fact"] {
            assert_has(lines, "\"descend\" = 21");
            assert_has(report["differences"][0]["stated"][0].as_str().unwrap(), "custack.toml:3)");
        } else if outcome != Outcome::TimedOut {
            assert_eq!(report["advice"]["limit_bytes"], 2064);
        }
    }

    let (_, late) = hold(config, None, |process| {
        one_launch("self_recursion", Outcome::Peak(432))(process);
        process.tell(Event::LimitSet(4096));
    });
    assert_has(&late["differences"].to_string(), "needs 2064 bytes, but was launched under a limit of 1024");

    let (_, in_graph) = hold(config, Some(4096), |process| {
        one_launch("self_recursion", Outcome::Captured)(process);
        let graphs = process.meet(None, 0);
        process.launch(&graphs, Outcome::Peak(2160));
    });
    assert_has(&in_graph["differences"].to_string(), "a graph used 2160 bytes, above the 2064");
}

#[test]
#[ignore = "needs CUDA"]
fn with_nothing_stated_only_an_overflow_or_an_empty_run_is_denied() {
    for (outcome, status) in [(Outcome::Peak(432), 0), (Outcome::Peak(2064), 1), (Outcome::Full, 1)] {
        assert_eq!(hold("", None, one_launch("self_recursion", outcome)).0, status);
    }
    assert_eq!(hold("", None, one_launch("self_recursion", Outcome::Captured)).0, 1);
}

#[test]
#[ignore = "needs CUDA"]
fn a_reading_may_end_early_only_where_each_level_writes() {
    play(&[], |process| {
        assert_eq!(process.probe("self_recursion").stride, Some(144 + 96 * 3));
        assert_eq!(process.probe("alloca_callee").stride, None);
        process.load(&cubin(&case("self_recursion"), "12.4/sm_60/release", &[]));
        assert_eq!(process.meet(Some(PROBE), 0).stride, None);
    });
}

#[test]
#[ignore = "needs CUDA"]
fn the_ptx_in_the_program_narrows_its_pointer_calls_as_in_explain() {
    let (text, libraries) = (repo("tests/fixtures/gpu/prototypes.cu"), tool("13.0", "../lib"));
    let program = support::nvcc("13.0", &["-arch=sm_90", &format!("-L{}", libraries.display())], &text, "exe");
    let explained = &support::json(&["explain", "--all"], &program)["kernels"][0]["stack_bytes"];
    let folder = tempfile::tempdir().unwrap();
    stdout(Command::new(tool("13.5", "cuobjdump")).args(["-xelf", "all"]).arg(&program).current_dir(&folder));
    let mut running = Command::new(&program).stdin(Stdio::piped()).spawn().unwrap();
    let bound = |id: Option<u32>| {
        let mut bound = None;
        play(&[], |process| {
            if let Some(id) = id {
                process.tell(Event::Started(id));
            }
            fs::read_dir(&folder).unwrap().for_each(|file| process.load(&file.unwrap().path()));
            bound = process.meet(Some(PROBE), 0).bound;
        });
        json!(bound)
    };
    assert_ne!(&bound(None), explained);
    assert_eq!(&bound(Some(running.id())), explained);
    running.wait().unwrap();
}

#[test]
#[ignore = "needs CUDA"]
fn a_reading_that_cannot_be_trusted_gives_no_peak_and_no_limit() {
    for (outcome, reason) in [
        (Outcome::Full, "full"),
        (Outcome::PaintLost, "paint-lost"),
        (Outcome::Uncovered, "uncovered"),
        (Outcome::Graphics, "graphics"),
    ] {
        let report = play_json(&[], one_launch("self_recursion", outcome));
        let probe = kernel(&report, "probe");
        assert_eq!((&probe["peak_bytes"], reasons(probe)), (&Value::Null, vec![reason]));
        assert_eq!((&report["advice"]["limit_bytes"], &report["advice"]["config"]), (&Value::Null, &json!("")));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_full_stack_outweighs_the_peaks_of_other_launches() {
    let report = play_json(&[], |process| {
        let plan = process.probe("self_recursion");
        process.launch(&plan, Outcome::Peak(432));
        process.launch(&plan, Outcome::Full);
    });
    assert_eq!((&report["advice"]["limit_bytes"], &report["advice"]["unknown"]), (&Value::Null, &json!(["probe"])));
}

#[test]
#[ignore = "needs CUDA"]
fn a_frame_that_the_driver_makes_room_for_needs_no_limit() {
    let report = play_json(&[], |process| {
        process.load(&built("array_of_objects"));
        let plan = process.meet(Some(PROBE), 8000);
        assert_eq!(plan.bound, Some(8000));
        process.launch(&plan, Outcome::Peak(8000));
    });
    assert_eq!(report["advice"]["limit_bytes"], 1024);
}

#[test]
#[ignore = "needs CUDA"]
fn a_kernel_is_taken_from_the_image_that_it_names_or_else_from_the_last() {
    play(&[], |process| {
        process.tell(Event::Image(b"no cubin".to_vec()));
        process.load(&built("plain_chain"));
        process.load(&built("self_recursion"));
        for (image, bound) in [(Some(1), Some(160)), (Some(2), None), (Some(0), None), (Some(9), None), (None, None)] {
            process.image = image;
            assert_eq!(process.meet(Some(PROBE), 0).bound, bound, "{image:?}");
        }
    });
}

#[test]
#[ignore = "needs CUDA"]
fn a_captured_kernel_went_no_deeper_than_the_graphs() {
    let report = play_json(&[], |process| {
        one_launch("self_recursion", Outcome::Captured)(process);
        let graphs = process.meet(None, 0);
        process.launch(&graphs, Outcome::Peak(2064));
    });
    assert_eq!(report["advice"]["config"], "stack-limit = 2064\n\n[depth]\n\"descend\" = 20\n");
}

#[test]
#[ignore = "needs CUDA"]
fn the_plan_follows_the_filter_and_the_cap() {
    let report = play_json(&["--kernel", "probe", "--kernel", "prove", "--max-launches", "2"], |process| {
        let plan = process.probe("self_recursion");
        assert_eq!((plan.launches, plan.bound), (Some(2), None));
        process.launch(&plan, Outcome::Peak(432));
        assert_eq!(process.meet(Some(PROBE), 0).launches, Some(1));
        process.launch(&plan, Outcome::Skipped);
        let other = process.meet(Some("other"), 0);
        assert_eq!(other.launches, Some(0));
        process.launch(&other, Outcome::Skipped);
        process.tell(Event::Fault("700".into()));
    });
    assert_eq!([reasons(kernel(&report, "probe")), reasons(kernel(&report, "other"))], [["capped"], ["not-selected"]]);
    assert_eq!(report["advice"]["sampled"], true);
    let notes = report["notes"].to_string();
    assert!(notes.contains("--kernel prove matches no kernel") && notes.contains("`probe` and `other`"), "{notes}");
}

#[test]
#[ignore = "needs CUDA"]
fn the_painter_imports_what_the_module_does_and_device_launches_are_left_alone() {
    let flags = ["-arch=sm_90", "-cubin", "-rdc=true", "-dlink", &format!("-L{}", tool("13.0", "../lib").display())];
    let linked = support::nvcc("13.0", &flags, &repo("tests/fixtures/gpu/device_runtime.cu"), "cubin");
    play(&[], |process| {
        process.load(&linked);
        let plan = process.meet(Some(PROBE), 0);
        assert!(plan.launches.is_none() && !plan.imports.is_empty(), "{plan:?}");
        assert!(plan.imports.iter().all(|name| name.starts_with("__cuda_syscall_cnp")), "{plan:?}");
        assert_eq!(process.meet(Some("_Z6parentv"), 0).launches, Some(0));
        assert_eq!(process.meet(None, 0).launches, Some(0));
    });
}

#[test]
fn a_kernel_without_an_image_keeps_its_peak_and_its_name_stays_text() {
    let (_, text) = play(&[], |process| {
        process.tell(Event::Image(b"no cubin".to_vec()));
        let plan = process.meet(Some("odd\u{1b}[2Jname"), 0);
        process.launch(&plan, Outcome::Peak(1500));
    });
    assert!(text.contains("1504") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn a_missing_cupti_says_what_to_install() {
    let (status, text) = play(&[], |process| process.tell(Event::NoCupti(String::new())));
    assert!(status == 2 && text.contains("pip install nvidia-cuda-cupti"), "{text}");
}

#[test]
fn output_and_status_pass_through_and_a_missing_gpu_is_named() {
    for (script, status) in [("exit 7", 7), ("kill -SEGV $$", 139), ("kill -TERM $PPID; exec sleep 20", 143), (":", 2)]
    {
        let output = command(&[], &shell(&format!("echo out; echo err >&2; {script}"))).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(status), &b"out\n"[..]), "{script}");
        assert!(stderr(&output).starts_with("err\n") && stderr(&output).contains("NVIDIA driver"), "{output:?}");
    }
}

#[test]
fn what_cannot_work_is_refused_before_the_program_runs() {
    let mut injected = shell("echo ran");
    injected.env("CUDA_INJECTION64_PATH", "other.so");
    for (flags, program, message) in [
        (&[][..], &Command::new("no-such-program"), "cannot run no-such-program"),
        (&[], &injected, "CUDA_INJECTION64_PATH is set"),
        (&["--stack-limit", "600000"], &shell("echo ran"), "523712"),
        (&["--output", "/no/such/folder/report"], &shell("echo ran"), "/no/such/folder/report"),
    ] {
        let output = command(flags, program).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]));
        assert!(stderr(&output).contains(message), "{output:?}");
    }
}

#[test]
#[ignore = "needs Python"]
fn the_carried_library_starts_as_the_driver_starts_it() {
    let folder = tempfile::tempdir().unwrap();
    let (library, socket) = (folder.path().join("library.so"), folder.path().join("socket"));
    fs::write(&library, custack_inject::LIBRARY).unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    let heard = std::thread::spawn(move || {
        let (mut process, _) = listener.accept().unwrap();
        let rules = LimitRules { default: 1024, max: 4096, step: 16 };
        Settings { stack_limit: None, timeout_ms: 1, cupti: Vec::new(), rules }.send(&mut process).unwrap();
        assert!(matches!(Event::take(&mut process).unwrap(), Event::Started(_)));
        Event::take(&mut process).unwrap()
    });
    let script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).InitializeInjection())";
    assert_eq!(stdout(Command::new("python3").args(["-c", script]).arg(library).env(SOCKET_VARIABLE, socket)), "1\n");
    assert!(matches!(heard.join().unwrap(), Event::Trouble(_) | Event::NoCupti(_)));
}

#[test]
#[ignore = "needs CUDA"]
fn the_painter_has_no_frame_of_its_own_and_keeps_its_stores_on_every_architecture() {
    let ptx = source("painter.ptx", &custack_inject::painter_ptx(&["cudaGraphLaunch".into()]));
    let folder = tempfile::tempdir().unwrap();
    let cubin = folder.path().join("painter.cubin");
    for (toolkit, dump, arch) in
        [("12.4", "dump12", 52), ("12.4", "dump12", 70), ("13.5", "13.5", 86), ("13.5", "13.5", 120)]
    {
        stdout(Command::new(tool(toolkit, "ptxas")).arg(format!("-arch=sm_{arch}")).arg(&ptx).arg("-o").arg(&cubin));
        let usage =
            stdout(Command::new(tool(dump, "cuobjdump")).args(["-res-usage", "-fun", "custack_sweep"]).arg(&cubin));
        assert!(usage.contains("STACK:0 ") || usage.contains("STACK:UNKNOWN"), "{usage}");
        let code = stdout(Command::new(tool(dump, "nvdisasm")).arg(&cubin));
        assert!(code.contains("STL.128") && code.contains("LDL.128"), "sm_{arch}");
    }
}
