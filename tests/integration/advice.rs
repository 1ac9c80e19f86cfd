//! Each finding ends the user's job: what it suggests clears it, and it says how to remove the cause.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::project::{Project, assert_has, strings};
use crate::support::{case, cubin, custack, nvcc, repo, source, stdout};

const WRAPPERS: &str = "#include \"case.cuh\"
#include \"custack.h\"
struct Shape { __device__ virtual int probe(int n) const = 0; };
struct Tagged { long tag; __device__ virtual long label() const { return tag; } };
struct Ball : Shape { __device__ int probe(int n) const override { return n; } };
#define WRAPPER(Name, Words, Marker) struct Name : BASES { const Shape *inner; \
  __device__ int probe(int n) const override { Marker SCRATCH(Words, n); return inner->probe(n + Words) + scratch[n & 7]; } };
WRAPPER(Move, 8, MARKER) WRAPPER(Turn, 40, ) WRAPPER(Fog, 24, )
template <class T> __device__ T *wrap(Shape *inner) { T *it = new T; it->inner = inner; return it; }
__global__ void make(Shape **s) { s[0] = new Ball; s[1] = wrap<Move>(s[4]); s[2] = wrap<Turn>(s[5]); s[3] = wrap<Fog>(s[6]); }
__global__ void trace(Shape **s, int *out) { *out = s[0]->probe(*out); }";

fn wrappers(build: &str, bases: &str, marker: &str) -> PathBuf {
    cubin(&source("wrappers.cu", &format!("#define BASES {bases}\n#define MARKER {marker}\n{WRAPPERS}")), build, &[])
}

fn explain(input: &Path, flags: &str) -> String {
    stdout(custack(flags.split(' ')).arg(input))
}

fn stack(input: &Path, facts: &str) -> Option<u64> {
    Project::new(facts).json("explain --kernel trace", &[input])["kernels"][0]["stack_bytes"].as_u64()
}

#[test]
#[ignore = "needs CUDA"]
fn what_is_suggested_clears_every_cause_of_every_case() {
    let cases: Value = serde_json::from_slice(&fs::read(repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let mut cleared = 0;
    for name in cases.as_object().unwrap().keys() {
        for build in ["13.0/sm_90/release", "13.0/sm_90/debug"] {
            let input = cubin(&case(name), build, &[]);
            let report = Project::new("").json("explain", &[&input]);
            let config = explain(&input, "--format config");
            assert_eq!(config.contains("= N"), report["limit"]["bytes"].is_null(), "{name} {build}: {config}");
            let stated = Project::new(&config.replace("= N", "= 3")).json("check", &[&input]);
            assert!(stated["limit"]["bytes"].is_u64(), "{name} {build}: {config}");
            assert_eq!(stated["unused"], serde_json::json!([]), "{name} {build}: {config}");

            let notes = report["findings"].as_array().unwrap().iter().flat_map(|it| strings(&it["notes"], "text"));
            let flags =
                notes.filter_map(|note| shlex::split(note.split_once(", pass ")?.1.split_once(" to get the limit")?.0));
            let flags: Vec<_> = flags.flatten().map(|word| word.replace("=N", "=3")).collect();
            stdout(custack(["--format", "limit"]).args(&flags).arg(&input));
            cleared += usize::from(!flags.is_empty());
        }
    }
    assert!(cleared >= 20, "{cleared}");
}

#[test]
#[ignore = "needs CUDA"]
fn overrides_take_one_number_and_are_charged_their_largest_level() {
    let input = wrappers("13.0/sm_90/release", "Shape", "");
    assert_eq!(
        explain(&input, "--format config").lines().filter(|line| line.ends_with("= N")).collect::<Vec<_>>(),
        ["\"probe\" = N"]
    );
    let [five, six] = [5, 6].map(|total| stack(&input, &format!("[nesting]\nprobe = {total}")).unwrap());
    assert_has(&explain(&input, "explain"), &format!("{} × nesting bytes", six - five));
    assert!(six < stack(&input, "[depth]\nprobe = 6").unwrap() * 2 / 3);
    assert_eq!(stack(&wrappers("13.0/sm_90/release", "Shape", "CUSTACK_MAX_NESTING(6);"), ""), Some(six));
    assert!(!explain(&input, "--depth Fog::probe=1").contains("]: `Fog::probe`"));
}

#[test]
#[ignore = "needs CUDA"]
fn a_thunk_and_its_method_are_one_level_of_nesting() {
    // Each call goes through a thunk, since the shape is the second base.
    let input = wrappers("13.0/sm_90/debug", "Tagged, Shape", "");
    let functions = Project::new("").json("resources --all", &[&input])["functions"].clone();
    let of_turn =
        functions.as_array().unwrap().iter().filter(|it| it["symbol"].as_str().unwrap().contains("4Turn5probe"));
    let frames: Vec<_> = of_turn.map(|it| it["frame_bytes"].as_u64().unwrap()).collect();
    assert_eq!(frames.len(), 2, "{functions}");
    assert!(stack(&input, "[nesting]\nprobe = 6") >= Some(6 * frames.iter().sum::<u64>()));
    let marked = wrappers("13.0/sm_90/debug", "Tagged, Shape", "CUSTACK_MAX_NESTING(6);");
    assert_eq!(stack(&marked, ""), stack(&input, "[nesting]\nprobe = 6"));
}

#[test]
#[ignore = "needs CUDA"]
fn a_false_alarm_shows_every_call_that_misleads_and_how_to_end_it() {
    let text = "struct Pair { int dim; __device__ virtual int check(int *); __device__ virtual int face(int *); __device__ virtual int clip(int *); };
        __device__ __noinline__ int Pair::clip(int *p) { return p[dim]; }
        __device__ __noinline__ int Pair::face(int *p) { return this->clip(p) + 2; }
        __device__ __noinline__ int Pair::check(int *p) { return this->face(p) + 3; }
        __global__ void k(int *p) { Pair a; a.dim = p[0]; p[1] = a.check(p); }";
    let said = explain(&cubin(&source("pair.cu", text), "13.0/sm_90/rdc", &["-lineinfo"]), "explain");
    for part in ["note[false-alarm]", "this->clip(p)", "this->face(p)", "`final`"] {
        assert_has(&said, part);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_recursion_that_only_a_debug_build_keeps_is_called_so() {
    let says_so =
        |name| explain(&cubin(&case(name), "13.0/sm_90/debug", &[]), "explain").contains("only a -G build keeps");
    assert_eq!([says_so("tail_recursion"), says_so("self_recursion")], [true, false]);
}

#[test]
#[ignore = "needs CUDA"]
fn an_overflow_shows_its_own_path_unless_the_link_is_yet_to_count_it() {
    let heavy = "#include \"case.cuh\"\nFN int heavy(int n) { SCRATCH(400, n); return scratch[n]; }";
    let text = format!(
        "{heavy}\nFN int walk(int *p) {{ return *p ? walk(p + *p) * walk(p + 1) : 1; }}
        __global__ void render(int *p) {{ *p = walk(p) + heavy(*p); }}"
    );
    let said = explain(&cubin(&source("heavy.cu", &text), "13.0/sm_90/debug", &[]), "explain");
    let overflow = said.split_once("error[stack-overflow]").unwrap().1;
    for part in ["→ heavy", "1024 is assumed; --stack-limit", "714", "1 kernel for sm_90: 1 can overflow\n"] {
        assert_has(overflow, part);
    }
    let text = format!(
        "{heavy}\n__device__ int elsewhere(int);\n__global__ void render(int *p) {{ *p = heavy(*p) + elsewhere(*p); }}"
    );
    let part = nvcc("13.0", &["-arch=sm_90", "-dc"], &source("part.cu", &text), "o");
    assert_eq!(Project::new("").failures("", &part), ["unresolved-call"]);
}

#[test]
#[ignore = "needs CUDA"]
fn memory_is_a_result_and_ranks_libraries() {
    let build = |name: &str, words: u32, arch: &str| {
        let text = format!(
            "#include \"case.cuh\"\n__global__ void {name}(int *p) {{ SCRATCH({words}, *p); *p = scratch[*p]; }}"
        );
        cubin(&source(&format!("{name}.cu"), &text), &format!("13.0/{arch}/release"), &[])
    };
    // The larger stack is for a GPU with far fewer threads.
    let (costly, deep) = (build("costly", 6000, "sm_80"), build("deep", 8000, "sm_75"));
    assert_has(&explain(&costly, "explain"), "`costly` makes the driver reserve 4.9 GiB on an A100");
    assert_eq!(Project::new("").json("explain", &[&costly])["limit"]["reserved_bytes"], 24_000 * 108 * 2048_u64);
    assert_has(&explain(&build("small", 4, "sm_80"), "--stack-limit 49152"), "1024 would do, and free 9.9 GiB");
    for command in ["explain", "resources --sort memory"] {
        let said = Project::new("").run(command, &[&deep, &costly]).stdout;
        assert!(said.rfind("costly.cubin") < said.rfind("deep.cubin") && said.contains("costly.cubin"), "{said}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_finding_names_its_kernels_and_points_at_the_users_line_first() {
    let project = Project::new("");
    fs::create_dir(project.path("include")).unwrap();
    fs::write(
        project.path("include/lib.h"),
        "template <class F> __device__ int apply(F f, int *p) { return f(p + *p) * f(p + 1); }",
    )
    .unwrap();
    let text = format!(
        "#include \"{}\"
        __device__ __noinline__ int walk(int *p) {{ return *p ? apply(walk, p) + 1 : 1; }}
        __global__ void first(int *p) {{ *p = walk(p); }}
        __global__ void second(int *p) {{ *p = walk(p) + 1; }}",
        project.path("include/lib.h").display()
    );
    let finding = &project.json("explain", &[&cubin(&source("user.cu", &text), "13.0/sm_90/release", &["-lineinfo"])])
        ["findings"][0];
    let files = strings(&finding["labels"], "file");
    assert!(files[0].ends_with("user.cu") && files[1].ends_with("lib.h"), "{files:?}");
    assert!(
        ["`first`", "`second`"].iter().all(|name| strings(&finding["notes"], "text")[0].contains(name)),
        "{finding}"
    );
}
