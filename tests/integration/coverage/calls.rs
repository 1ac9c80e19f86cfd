//! Stated targets replace only those of the calls that they can be shown to cover, and keep all that they may mean.

use std::process::Command;

use super::{LEVEL, STEPS, WITH_LINES, bound, built};
use crate::support::{cubin, json, nvcc, repo, source, stdout, tool};

#[test]
#[ignore = "needs CUDA"]
fn stated_targets_leave_the_calls_of_an_inlined_function_alone() {
    let text = "#include \"case.cuh\"
        FN int light(int n) { SCRATCH(4, n); return scratch[n & 3]; }
        FN int heavy(int n) { SCRATCH(1000, n); return scratch[n]; }
        __device__ int (*steps[2])(int) = {light, heavy};
        __device__ __forceinline__ int finish(int n) { return steps[n & 1](n); }
        FN int process(int n) {
          return finish(steps[n > 99](n));
        }
        __global__ void probe(int *out, int n) { *out = process(n); }";
    let file = source("two_calls.cu", text);
    for (build, flags) in WITH_LINES {
        let input = cubin(&file, build, flags);
        assert!(bound(&input, "--calls process=light") > Some(4000), "{build}");
        assert!(bound(&input, "--calls process=light --calls finish=light") > Some(4000), "{build}");
        assert!(bound(&input, "--calls *=light").unwrap() < 200, "{build}");
    }
    let input = cubin(&file, "13.0/sm_90/release", &[]);
    assert!(bound(&input, "--calls process=light") > Some(4000));
    assert!(bound(&input, "--calls process@compiled=light").unwrap() < 200);
}

#[test]
#[ignore = "needs CUDA"]
fn a_sole_call_may_belong_to_a_function_that_was_inlined() {
    let text = "#include \"case.cuh\"
        FN int light(int n) { return n + 1; }
        FN int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
        __device__ int (*step)(int) = heavy;
        __device__ __forceinline__ int helper(int n) { return step(n); }
        __device__ int (*kept[2])(int) = {heavy, light};
        FN int host(int n) { int (*own)(int) = light; return own(n) + helper(n); }
        __global__ void probe(int *out, int n) { *out = host(n); }";
    let input = cubin(&source("sole_call.cu", text), "13.0/sm_90/rdc", &[]);
    for facts in
        ["--calls host=light", "--calls host=light --calls helper=heavy", "--calls *=light --calls helper=heavy,gone"]
    {
        assert!(bound(&input, facts) >= Some(2000), "{facts}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_lambda_takes_in_the_function_that_its_pointer_leads_to() {
    let text = "FN int light(int n) { return n + 1; }
        struct Twice { FN int operator()(int n) const { return 2 * n; } };
        FN int call(int (*step)(int), int n) { return step(n) + 1; }
        __global__ void probe(int *out, int n) {
          int (*volatile heavy)(int) = [](auto x) -> int { SCRATCH(500, x); return scratch[x]; };
          *out = call(n > 10 ? heavy : light, n) + Twice{}(n);
        }";
    let input = built("generic_lambda.cu", text, "12.4/sm_90/rdc", &[]);
    assert!(bound(&input, "--calls call@compiled=light,operator()") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_call_that_was_merged_with_that_of_an_inlined_function_keeps_its_targets() {
    // No row of the line table names `rest`.
    let text = "__device__ __forceinline__ int rest(int (*step)(int), int n) { return step(n); }
        FN int run(int (*step)(int), int n) {
          if (n < 10) return step(n) + 1;
          return rest(step, n) * n;
        }
        __device__ __forceinline__ int lane() { return threadIdx.x; }
        __global__ void probe(int *out, int n) { *out = run(steps[n >= 10], n) + lane(); }";
    for (build, flags) in WITH_LINES {
        let input = built("merged_call.cu", &format!("{STEPS}{text}"), build, flags);
        assert!(bound(&input, "--calls run=light") >= Some(2000), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_debug_information_of_one_object_says_nothing_of_the_code_of_another() {
    let text = "extern __device__ int (*steps[2])(int);
        __device__ __forceinline__ int rest(int n) { return steps[n & 1](n); }
        inline FN int run(int n) { return steps[n > 99](n) + rest(n); }
        __global__ void KERNEL(int *out, int n) { *out = run(n); }";
    let object =
        |text: &str, flags: &[&str]| built("weak.cu", text, "13.0/sm_90/release", &[flags, &["-rdc=true"]].concat());
    let objects = [object(&format!("{STEPS}{text}"), &["-DKERNEL=one"]), object(text, &["-DKERNEL=other", "-G"])];
    let folder = tempfile::tempdir().unwrap();
    let linked = folder.path().join("linked.cubin");
    stdout(Command::new(tool("13.0", "nvlink")).arg("-arch=sm_90").args(objects).arg("-o").arg(&linked));
    assert!(bound(&linked, "--calls run=light") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_constant_table_says_nothing_of_its_other_fields() {
    let text = "struct Entry { int (*step)(int); void *user; };
        __device__ Entry entries[2] = {{light, nullptr}, {light, nullptr}};
        FN int run(int n) { return ((int (*)(int))entries[n & 1].user)(n) + 1; }
        __global__ void probe(void **user, int *out, int n) { entries[n & 1].user = *user; *out = run(n); }";
    for build in ["13.0/sm_90/release", "13.0/sm_90/rdc"] {
        let input = built("other_fields.cu", &format!("{STEPS}{text}"), build, &[]);
        assert!(bound(&input, "--const-table entries") >= Some(2000), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn stated_targets_leave_the_calls_that_build_and_destroy_an_array() {
    for member in ["Cell()", "Cell(int = 1)", "Cell(...)", "~Cell()"] {
        let members = &format!("FN {member} {{ HEAVY }}");
        let text = "struct Cell { int value; MEMBERS };
            FN void touch(Cell *cell) { cell->value = 1; }
            __device__ void (*volatile hook)(Cell *) = touch;
            FN int run(int n) { Cell cells[40]; hook(cells + n); return cells[n].value; }
            __global__ void probe(int *out, int n) { *out = run(n); }";
        let text = text.replace("MEMBERS", members).replace("HEAVY", "SCRATCH(500, 1); value = scratch[threadIdx.x];");
        let input = built("array.cu", &text, "12.4/sm_90/debug", &[]);
        for fact in ["run@compiled=touch", "*="] {
            assert!(bound(&input, &format!("--calls {fact}")) >= Some(2000), "{fact}: {members}");
        }
        let unoptimised = built("array.cu", &text, "13.0/sm_90/release", &["-Xcicc=-O0"]);
        assert!(bound(&unoptimised, "--calls *=touch") >= Some(2000), "{members}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_call_in_a_default_argument_or_an_initialiser_is_not_the_callers_own() {
    let before = "FN int scaled(int n, int by = source(1)) { return n * by; }
        FN int run(int n) {
          return hook(n) + scaled(n);
        }";
    let after = "struct Job {
          static FN int run(int n) {
            return hook(n) + scaled(n);
          }
          static FN int scaled(int n, int by = source(1)) { return n * by; }
        };
        __device__ int run(int n) { return Job::run(n); }";
    let headers = format!("-I{}", repo("tests/fixtures/tricks").display());
    let on_one_line = "struct Job { int by = source(1); }; FN int run(int n) { return hook(n) + Job{}.by; }";
    for functions in [before, after, on_one_line] {
        let text = format!(
            "#include \"steps.cuh\"
             __device__ Step volatile hook = light, source = heavy;
             {functions}
             __global__ void probe(int *out, int n) {{ *out = run(n); }}"
        );
        let input = built("default_argument.cu", &text, "12.4/sm_90/debug", &[&headers]);
        assert!(bound(&input, "--calls run=light --calls scaled=heavy") >= Some(400), "{functions}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_target_is_kept_whose_name_leaves_out_a_default_template_argument() {
    let text = "template <class T, class = void> FN int apply(T n) { SCRATCH(500, n); return scratch[n]; }
        namespace small { template <class T> FN int apply(T n) { return n + 1; } }
        __device__ int (*table[])(int) = {small::apply<int>, apply<int>};
        __global__ void probe(int *out, int n) { *out = table[n](n); }";
    let input = built("default_type.cu", text, "13.0/sm_90/rdc", &[]);
    assert!(bound(&input, "--calls probe@compiled=apply<int>") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_target_is_kept_whose_symbol_has_other_scopes_than_its_name() {
    for (scope, name) in
        [("inline namespace v2", "ops::step"), ("extern \"C\"", "ops::*"), ("extern \"C\"", "st*(int)")]
    {
        let text = format!(
            "namespace ops {{
               template <class = int> FN int step(int n) {{ return n + 1; }}
               {scope} {{ FN int step(int n) {{ SCRATCH(500, n); return scratch[n]; }} }}
             }}
             __device__ int (*table[])(int) = {{ops::step<>, ops::step}};
             __global__ void probe(int *out, int n) {{ *out = table[n](n); }}"
        );
        let input = built("scopes.cu", &text, "13.0/sm_90/rdc", &[]);
        assert!(bound(&input, &format!("--calls probe@compiled={name}")) >= Some(2000), "{scope}: {name}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_description_of_a_replaced_weak_function_proves_nothing() {
    let strong = "__device__ __forceinline__ int rest(int n) { return steps[n > 2](n); }
        FN int run(int n) { return steps[n > 99](n) + rest(n); }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    let weak = "extern __device__ int (*steps[2])(int);
        #define TWICE(call) call; call
        __attribute__((nv_weak)) FN int run(int n) { TWICE(TWICE(TWICE(n = steps[0](n)))); return n; }";
    let objects = [format!("{STEPS}{strong}"), weak.into()].map(|text| {
        nvcc(
            "13.0",
            &["-arch=sm_90", "-cubin", "-G", "-rdc=true"],
            &source("part.cu", &format!("{LEVEL}{text}")),
            "cubin",
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let linked = folder.path().join("linked.cubin");
    stdout(Command::new(tool("13.0", "nvlink")).arg("-arch=sm_90").args(objects).arg("-o").arg(&linked));
    assert!(bound(&linked, "--calls run=light") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_target_may_have_commas() {
    let text =
        "template <int words, int step> FN int fill(int n, int m) { SCRATCH(words, n); return scratch[m * step]; }
        __device__ int (*table[])(int, int) = {fill<4, 1>, fill<100, 2>, fill<1000, 3>};
        __global__ void probe(int *out, int n) { *out = table[n](n, 1); }";
    let input = built("commas.cu", text, "13.0/sm_90/rdc", &[]);
    let bytes = bound(&input, "--calls probe@compiled=fill<4,1>,fill<100,2>(int,int)").unwrap();
    assert!((400..4000).contains(&bytes), "{bytes}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_member_initialiser_is_not_taken_for_the_call_that_was_stated() {
    let text = "#include \"steps.cuh\"
        __device__ Step volatile hook = light, source = heavy;
        struct Job { int id; int by = source(1); };
        FN int run(int n) {
          Job job = {n};
          return hook(n) + job.by;
        }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    let headers = format!("-I{}", repo("tests/fixtures/tricks").display());
    let input = built("initialiser.cu", text, "13.0/sm_90/debug", &[&headers]);
    assert!(bound(&input, "--calls run=light") >= Some(400));
}

#[test]
#[ignore = "needs CUDA"]
fn stated_targets_leave_the_direct_calls_of_position_independent_code() {
    let text = "FN int run(int (*step)(int), int n) { return step(n) + heavy(n); }
        __global__ void probe(int *out, int n) { *out = run(steps[n > 99], n); }";
    for build in ["12.4/sm_90/debug", "12.9/sm_90/rdc"] {
        let input = built("pic.cu", &format!("{STEPS}{text}"), build, &["-Xptxas=--position-independent-code=true"]);
        assert!(bound(&input, "--calls run@compiled=light") >= Some(2000), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_conversion_is_a_stated_target_however_its_name_prints() {
    let text = "struct Base { virtual __device__ operator int() & = 0; };
        struct Plain { virtual FN operator int() { return 1; } };
        struct Heavy : Base { FN operator int() & override { SCRATCH(500, 1); return scratch[threadIdx.x]; } };
        FN int run(Base *one, Plain *other) { return int(*one) + int(*other); }
        __global__ void probe(int *out, int n) { *out = run(new Heavy, new Plain); }";
    let input = built("conversion.cu", text, "13.0/sm_90/debug", &[]);
    let report = json(&["explain", "--all", "--calls", "run@compiled=operator int"], &input);
    assert!(report["kernels"][0]["stack_bytes"].as_u64() >= Some(2000));
}
