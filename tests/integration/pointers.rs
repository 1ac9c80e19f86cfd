//! Tells real cycles through pointers from false ones, and resolves objects against each other.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{cached, case, cubin, custack, json, nvcc, repo, source, stdout, tool};

fn codes(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

fn bound(input: &Path, flags: &[&str]) -> Option<u64> {
    json(&[&["explain", "--all", "--kernel", "probe"], flags].concat(), input)["kernels"][0]["stack_bytes"].as_u64()
}

#[test]
#[ignore = "needs CUDA"]
fn an_array_of_objects_is_a_false_alarm_that_still_needs_a_limit() {
    for build in ["12.4/sm_90/debug", "13.0/sm_90/debug"] {
        let text = stdout(&mut custack([cubin(&case("array_of_objects"), build, &[])]));
        assert!(text.contains("not recursion; needs 8104 bytes and will get 8016"), "{text}");
        assert!(text.contains("the pointer is a constant"), "{text}");
        assert!(text.contains("cudaDeviceSetLimit(cudaLimitStackSize, 8112)"), "{text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn debug_code_is_narrowed_on_every_encoding() {
    for build in ["12.4/sm_52/debug", "12.4/sm_70/debug", "13.5/sm_100/debug", "13.5/sm_120/debug"] {
        for name in ["array_of_objects", "virtual_false_cycle"] {
            let report = json(&["explain"], &cubin(&case(name), build, &[]));
            assert_eq!(codes(&report)[0], "false-alarm", "{name} {build}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_slot_is_followed_through_loops_switches_and_the_compilers_own_calls() {
    for target in ["12.4/sm_61", "12.4/sm_70", "13.0/sm_90", "13.5/sm_120"] {
        for mode in ["release", "debug", "rdc"] {
            let input = cubin(&repo("tests/fixtures/pointers/materials.cu"), &format!("{target}/{mode}"), &[]);
            assert!(bound(&input, &[]) > Some(80), "{target}/{mode}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_false_alarm_says_what_misled_the_compiler() {
    for (name, reason) in [("virtual_false_cycle", "a different slot"), ("bystander", "constructing an object")] {
        let text = stdout(custack(["--kernel", "probe"]).arg(cubin(&case(name), "12.4/sm_90/release", &[])));
        assert!(text.contains(reason) && text.contains("no limit needs to be set"), "{text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_real_cycle_shows_its_closing_call_and_the_evidence() {
    let text = stdout(&mut custack([cubin(&case("virtual_composite"), "13.0/sm_90/release", &["-lineinfo"])]));
    for phrase in
        ["virtual_composite.cu:12", "this call can reach `Group::hit`", "`Sphere::hit`: the pointer was followed"]
    {
        assert!(text.contains(phrase), "{text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn stated_targets_break_a_cycle_unless_one_is_misspelt() {
    let input = cubin(&case("table_two_types"), "13.0/sm_90/release", &[]);
    assert_eq!(bound(&input, &[]), None);
    assert_eq!(bound(&input, &["--calls", "apply@compiled=halve,twice"]), Some(128));
    assert_eq!(bound(&input, &["--const-table", "operations"]), Some(128));
    assert_eq!(bound(&input, &["--calls", "apply@compiled=halve,twise"]), None);
}

#[test]
#[ignore = "needs CUDA"]
fn the_fields_of_a_struct_of_pointers_are_told_apart() {
    let text = "#include \"case.cuh\"
        struct Steps { int (*inner)(int); int (*outer)(int); };
        extern __device__ Steps steps;
        FN int inner(int n) { SCRATCH(8, n); return scratch[n]; }
        FN int outer(int n) { return steps.inner(n) + 1; }
        __device__ Steps steps = {inner, outer};
        __global__ void probe(int *out, int n) { *out = steps.outer(n); }";
    for build in ["13.0/sm_90/release", "13.0/sm_90/debug"] {
        let input = cubin(&source("fields.cu", text), build, &[]);
        assert!(stdout(&mut custack([&input])).contains("only if the table `steps` is rewritten"), "{build}");
        assert!(bound(&input, &["--const-table", "steps"]).is_some(), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_thrust_functor_gets_the_verdict_of_its_mode() {
    const SAFE: &str = "safe: ";
    const REAL: &str = "`sum_pdf` can call itself through a pointer";
    const IF_REWRITTEN: &str = "only if the table `inner` is rewritten";
    let verdicts = [SAFE, REAL, IF_REWRITTEN, SAFE, IF_REWRITTEN];
    for (mode, verdict) in verdicts.into_iter().enumerate() {
        for rdc in ["-rdc=false", "-rdc=true"] {
            let flags = ["-c", "-arch=sm_90", rdc, &format!("-DMODE={mode}")];
            let object = nvcc("13.0", &flags, &repo("tests/fixtures/libraries/thrust_table.cu"), "o");
            let text = stdout(&mut custack([&object]));
            let verdict = if verdict == SAFE && rdc == "-rdc=true" { "can give more targets" } else { verdict };
            assert!(text.contains(verdict) && text.contains("MetricTaker"), "mode {mode} {rdc}:\n{text}");
            if verdict == IF_REWRITTEN {
                let tables = if rdc == "-rdc=true" { "*" } else { "inner" };
                assert!(stdout(custack(["--const-table", tables]).arg(&object)).contains(SAFE));
            }
        }
    }
}

const CALLER: &str = "#include \"case.cuh\"
    extern __device__ int shade(int n);
    FN int trace(int n) { SCRATCH(8, n); return (n > 0 ? shade(n - 1) : 0) + scratch[n]; }
    __global__ void probe(int *out, int n) { *out = trace(n); }";
const LEAF: &str = "#include \"case.cuh\"\nFN int shade(int n) { SCRATCH(40, n); return scratch[n]; }";
const CALLING_BACK: &str =
    "extern __device__ int trace(int n); __device__ int shade(int n) { return trace(n) * 3 + n; }";

fn object(name: &str, text: &str, arch: &str) -> PathBuf {
    nvcc("13.0", &["-dc", &format!("-arch={arch}")], &source(name, text), "o")
}

#[test]
#[ignore = "needs CUDA"]
fn a_missing_function_is_named_and_its_need_can_be_stated() {
    let caller = object("caller.cu", CALLER, "sm_90");
    let report = json(&["explain"], &caller);
    assert_eq!(
        (codes(&report), &report["findings"][0]["functions"][0]),
        (vec!["unresolved-call"], &"_Z5shadei".into())
    );
    assert_eq!(bound(&caller, &[]), None);
    assert_eq!(bound(&caller, &["--frame", "shade=100"]), bound(&caller, &["--frame", "shade=0"]).map(|own| own + 100));
}

#[test]
#[ignore = "needs CUDA"]
fn objects_given_together_get_the_bound_of_their_device_link() {
    let (caller, leaf) = (object("caller.cu", CALLER, "sm_86"), object("leaf.cu", LEAF, "sm_80"));
    let library = cached("libleaf.a", &leaf, |path| drop(stdout(Command::new("ar").arg("rc").arg(path).arg(&leaf))));
    let linked = cached("linked.cubin", (&caller, &leaf), |path| {
        stdout(Command::new(tool("13.0", "nvlink")).arg("-arch=sm_86").args([&caller, &leaf]).arg("-o").arg(path));
    });
    assert!(bound(&linked, &[]) > Some(160));
    assert_eq!(bound(&caller, &[library.to_str().unwrap()]), bound(&linked, &[]));
}

#[test]
#[ignore = "needs CUDA"]
fn an_object_that_calls_pointers_is_not_taken_for_the_whole_program() {
    let shape = "#include \"case.cuh\"
        struct Shape { __device__ virtual int area(int n) { return n; } };";
    let user = "__global__ void make(Shape *place) { new (place) Shape; }
        __global__ void probe(Shape *shape, int *n) { *n = shape->area(*n); }";
    let heavy = "struct Mesh : Shape { __device__ int area(int n) override { SCRATCH(500, n); return scratch[n]; } };
        __global__ void make(Mesh *place) { new (place) Mesh; }
        int main() {}";
    let sources = [("user.cu", user), ("heavy.cu", heavy)].map(|(name, text)| source(name, &format!("{shape}{text}")));
    let part = nvcc("13.0", &["-dc", "-arch=sm_90"], &sources[0], "o");
    let of_probe = |input: &Path, facts: &[&str]| bound(input, &[&["--kernel", "probe"], facts].concat());
    assert_eq!((of_probe(&part, &[]), codes(&json(&["explain"], &part))), (None, vec!["unresolved-call"]));
    assert!(stdout(&mut custack([&part])).contains("give the linked program"));
    assert!(of_probe(&part, &["--calls", "probe@compiled=Shape::area"]).is_some());

    // The driver links a program's PTX with nothing else.
    let flags = ["-rdc=true", "-gencode=arch=compute_90,code=compute_90", sources[1].to_str().unwrap()];
    let program = nvcc("12.4", &flags, &sources[0], "out");
    let mut command = custack(["explain", "--all", "--kernel", "probe", "--format", "json"]);
    let report = stdout(command.arg(program).env("CUSTACK_PTXAS", tool("12.4", "ptxas")));
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert!(report["kernels"][0]["stack_bytes"].as_u64() >= Some(2000), "{report}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_cycle_across_objects_is_found() {
    let other = object("calling_back.cu", CALLING_BACK, "sm_90");
    let report = json(&["explain", other.to_str().unwrap()], &object("caller.cu", CALLER, "sm_90"));
    assert_eq!(codes(&report), ["recursion"]);
    assert_eq!(report["findings"][0]["functions"], serde_json::json!(["_Z5shadei", "_Z5tracei"]));
}

#[test]
#[ignore = "needs CUDA"]
fn a_kernel_that_launches_itself_is_no_recursion_and_the_device_runtime_has_no_finding() {
    let text = "__global__ void probe(int *out, int n) { if (n > 0) probe<<<1, 1>>>(out, n - 1); }";
    let launcher = object("launcher.cu", text, "sm_90");
    let runtime = tool("13.0", "../lib/libcudadevrt.a");
    let flags = ["explain", "--arch", "sm_90", runtime.to_str().unwrap()];
    let report = json(&flags, &launcher);
    assert_eq!((codes(&report), &report["verdict"]), (vec![], &"safe".into()));
    assert!(report["kernel_count"].as_u64() > Some(1), "the runtime's own kernels are judged too");
}

#[test]
#[ignore = "needs CUDA"]
fn a_function_is_not_the_drivers_for_starting_like_one() {
    let text = "extern \"C\" __device__ int cudaGraphWalk(int n);
        __global__ void probe(int *out, int n) { *out = cudaGraphWalk(n); }";
    assert_eq!(codes(&json(&["explain"], &object("named_like_driver.cu", text, "sm_90"))), ["unresolved-call"]);
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_that_disagrees_with_the_machine_code_narrows_nothing() {
    let built = |arch: &str, kind: &str| {
        let flags = [arch, &format!("-{kind}")];
        std::fs::read(nvcc("13.0", &flags, &case("arch_feature_path"), kind)).unwrap()
    };
    let text = String::from_utf8(built("-arch=sm_90", "ptx")).unwrap().replace(".target sm_90", ".target sm_90a");
    let bytes = built("-arch=sm_90a", "cubin");
    let mut code = custack_read::cubin::read(&bytes, None).unwrap();
    custack_read::ptx::narrow(&mut code, &custack_read::ptx::read(text.as_bytes()).unwrap());
    let heavy = code.functions.iter().find(|function| function.symbol.contains("heavy")).unwrap();
    assert!(heavy.address_taken.is_some());
}

#[test]
#[ignore = "needs CUDA"]
fn a_specific_cubin_is_narrowed_only_by_ptx_that_must_be_its_source() {
    let text = "#include \"case.cuh\"
        FN int light(int n) { return n + 1; }
        FN int heavy(int n, int m) { SCRATCH(500, n); return scratch[m]; }
        __device__ void *steps[2] = {(void *)light, (void *)heavy};
        __global__ void probe(int *out, int (*one)(int), int (*two)(int, int)) {
        #if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(SAME)
          *out = one(*out);
        #else
          *out = two(*out, out[1]);
        #endif
        }
        __global__ void other(int *out, int (*one)(int), int (*two)(int, int)) { *out = two(one(*out), 1); }";
    let of = |flags: &str| {
        let flags: Vec<_> = flags.split(' ').collect();
        bound(&nvcc("13.0", &flags, &source("specific.cu", text), "fatbin"), &["--kernel", "probe", "--arch", "sm_90a"])
    };
    let mixed = "-fatbin -gencode=arch=compute_90,code=sm_90a -gencode=arch=compute_90a,code=compute_90a";
    assert!(of(mixed) >= Some(2000));
    assert!(of(&format!("{mixed} -gencode=arch=compute_90,code=compute_90")) >= Some(2000));
    assert!(of("-fatbin -arch=sm_90a -DSAME").unwrap() < 2000);
}

#[test]
#[ignore = "needs CUDA"]
fn a_misplaced_section_or_a_contradicted_frame_is_damage() {
    use object::{Object, ObjectSection};

    let bytes = std::fs::read(cubin(&case("plain_chain"), "13.0/sm_90/rdc", &[])).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let is_code = |section: &object::Section| section.name().unwrap().starts_with(".text.");
    let table = u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize;
    let mut flips = vec![(40, 4)];
    flips.extend(file.sections().filter(is_code).map(|section| (table + 64 * section.index().0 + 24, 8)));
    // Each record of a frame's size, in a byte that makes it too large.
    let info = file.section_by_name(".nv.info").unwrap();
    let records = info.data().unwrap().windows(4).enumerate().filter(|(_, header)| *header == [4, 0x11, 8, 0]);
    flips.extend(records.map(|(at, _)| (info.file_range().unwrap().0 as usize + at + 10, 1)));
    assert!(flips.len() > 4);
    for (at, bit) in flips {
        let mut damaged = bytes.clone();
        damaged[at] ^= bit;
        assert!(custack_read::cubin::read(&damaged, None).is_err(), "byte {at}");
    }
}

const STEPS: &str = "#define FN __device__ __noinline__
    using Step = int (*)(int);
    FN int small(int n) { return n + 1; }
    FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }
    FN int apply(Step step, int n) { return step(n); }
";

/// Each build of a program in which `probe` reaches `large` must be charged for that, or have no bound.
fn assert_reaches_large(text: &str, builds: &[&str], flags: &[&str]) {
    for build in builds {
        let input = cubin(&source("reaches.cu", &format!("{STEPS}{text}")), build, flags);
        let bound = json(&["explain", "--all"], &input)["kernels"][0]["stack_bytes"].as_u64();
        assert!(bound.is_none_or(|bytes| bytes >= 2000), "{build} {flags:?}: {bound:?} for {text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_lambda_in_a_constructor_can_be_replaced() {
    let text = "FN void change(Step *place) { *place = large; }
        struct Box { int sum; FN MEMBER { Step step = [](int n) { return n; }; change(&step); sum = step(sum); } };
        __global__ void probe(Box *box) { USE; }";
    for flags in [["-DMEMBER=Box()", "-DUSE=*box=Box()"], ["-DMEMBER=~Box()", "-DUSE=box->~Box()"]] {
        assert_reaches_large(text, &["12.4/sm_90/rdc", "13.0/sm_90/debug"], &flags);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_call_with_a_convention_of_its_own_hands_on_its_callback() {
    let text = r#"#define PRAGMA(text) _Pragma(#text)
        #define ABI(words) PRAGMA(nv_abi preserve_n_data(words))
        #define MANY int, int, int, int, int, int, int, int, int, int, int
        ABI(WORDS) FN int far(int n, MANY, Step step) { volatile int own[4] = {n}; return apply(step, n) + own[n]; }
        __device__ int (*volatile via)(int, MANY, Step);
        __global__ void probe(int *out, int n) {
          via = far;
          auto call = via;
          int sum;
          ABI(WORDS) sum = call(n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, large);
          *out = sum + apply(small, n);
        }"#;
    for words in ["-DWORDS=2", "-DWORDS=6", "-DWORDS=12"] {
        assert_reaches_large(text, &["13.0/sm_90/rdc", "13.5/sm_90/debug", "13.5/sm_90/release"], &[words]);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_pointer_need_not_be_aligned() {
    let table_at_an_odd_word = "struct Table { int (*run)(const struct Device *, int); };
        struct __attribute__((packed, aligned(4))) Device { const Table *table; int id; };
        FN int slow(const Device *, int n) { return large(n) + 1; }
        FN int quick(const Device *, int n) { return n; }
        FN int run(const Device *device, int n) { return device->table->run(device, n) + 1; }
        __global__ void probe(int *out, int n) {
          Table one = {quick}, other = {slow};
          Device devices[2] = {{&one, 0}, {&other, 1}};
          *out = run(devices + (n & 1), n);
        }";
    let after_a_tag = "struct __attribute__((packed)) Entry { char tag; Step step; char rest[7]; };
        FN void put(unsigned *words, int at, Step step) { words[at] = (size_t)step; words[at + 1] = (size_t)step >> 32; }
        FN int call(unsigned *words, int n) { return ((Step)((size_t)words[1] << 32 | words[0]))(n); }
        FN Step step_of(const Entry &entry) { return entry.step; }
        __global__ void probe(int *out, int n) {
          alignas(8) static Entry entry = {3, large};
          unsigned words[4];
          put(words, 0, small); put(words, n > 99, step_of(entry));
          *out = call(words, n);
        }";
    for text in [table_at_an_odd_word, after_a_tag] {
        assert_reaches_large(text, &["12.4/sm_90/rdc", "13.0/sm_90/debug", "13.5/sm_90/release"], &[]);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_rounded_address_may_be_that_of_any_variable_near_it() {
    let text = "struct alignas(16) Cell { volatile Step handler; int count; };
        FN int run(int n) {
          Cell cell;
          cell.handler = small;
          void *volatile inner = &cell;
          ((Cell *)((size_t)inner & ~size_t(15)))->handler = large;
          return cell.handler(n) + 1;
        }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    assert_reaches_large(text, &["12.4/sm_90/rdc", "13.0/sm_90/debug", "13.5/sm_90/release"], &[]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_pointer_may_pass_through_a_double_or_an_array_of_words() {
    let object_as_double = "struct Box { long long pad; Step step; };
        struct Handle { double number; Box *box; };
        FN Handle wrap(Box *box) { return {(double)(size_t)box, nullptr}; }
        FN void set(const Handle *it) { (it->box ? it->box : (Box *)(size_t)it->number)->step = large; }
        FN int run(Box *box, int n) { return box->step(n) + 1; }
        __global__ void probe(int *out, int n) {
          Box *one = new Box{0, small}, *other = new Box{0, small};
          Handle handle = n > 999 ? Handle{0, other} : wrap(one);
          set(&handle);
          *out = run(one, n);
        }";
    let function_as_words = "FN double number(Step step) { return (double)(size_t)step; }
        FN void put(unsigned *to, int at, double value) { to[at] = (size_t)value; to[at + 1] = (size_t)value >> 32; }
        __global__ void probe(int *out, int n) {
          alignas(8) unsigned words[8];
          Step step = small;
          for (int at = 0; at < 8; at += 2) memcpy(words + at, &step, 8);
          put(words, n > 999 ? 0 : 2, number(large));
          memcpy(&step, __builtin_assume_aligned(words + 2, 8), 8);
          *out = step(n);
        }";
    for text in [object_as_double, function_as_words] {
        assert_reaches_large(text, &["12.4/sm_90/release", "13.0/sm_90/debug", "13.5/sm_90/rdc"], &[]);
    }
}
