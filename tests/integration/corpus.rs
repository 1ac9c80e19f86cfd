//! Shipped libraries: every kernel that cuobjdump lists, and a cause only where the compiler gave up too.

use serde::Deserialize;

use crate::support;
use crate::support::corpus::{Library, libraries};
use crate::support::{custack, stdout};

#[derive(Deserialize)]
struct Report {
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    compiler_unknown: bool,
    compiler_stack_bytes: Option<u64>,
    stack_bytes: Option<u64>,
    causes: Vec<serde::de::IgnoredAny>,
}

/// Prints the library's counts, and returns whether they are right.
fn is_right(library: &Library) -> bool {
    let json = stdout(custack(["explain", "--all", "--format", "json"]).arg(library.binary()));
    let kernels = serde_json::from_str::<Report>(&json).unwrap().kernels;
    let count = |test: fn(&Kernel) -> bool| kernels.iter().filter(|kernel| test(kernel)).count();
    let expected = library.kernels + library.stray_kernels;
    let unknown = count(|kernel| kernel.compiler_unknown);
    let unexpected_causes = count(|kernel| !kernel.causes.is_empty() && !kernel.compiler_unknown);
    println!(
        "{}: {} of {expected} kernels, {unknown} of {} unknown to the compiler, {unexpected_causes} others with a \
         cause; {} with no bound, {} above the compiler's figure",
        library.name,
        kernels.len(),
        library.stack_unknown,
        count(|kernel| kernel.stack_bytes.is_none()),
        count(|kernel| kernel.compiler_stack_bytes.is_some() && kernel.stack_bytes > kernel.compiler_stack_bytes),
    );
    kernels.len() == expected && unknown == library.stack_unknown && unexpected_causes == 0
}

#[test]
#[ignore = "downloads gigabytes of shipped libraries"]
fn every_kernel_is_listed_with_no_false_cause() {
    let wrong: Vec<_> =
        libraries().into_iter().filter(|library| !is_right(library)).map(|library| library.name).collect();
    assert!(wrong.is_empty(), "wrong counts for {wrong:?}");
}

#[test]
#[ignore = "downloads gigabytes of shipped libraries"]
fn registers_shared_and_constant_memory_equal_cuobjdumps() {
    let differs = |library: &Library| {
        let Some(toolkit) = &library.cuobjdump else {
            println!("{}: cuobjdump can't read it", library.name);
            return false;
        };
        let (listed, different) = support::usage::compare(toolkit, &library.binary());
        println!("{}: {} of {listed} kernels differ {:?}", library.name, different.len(), different.first());
        listed != library.kernels || !different.is_empty()
    };
    let wrong: Vec<_> = libraries().into_iter().filter(differs).map(|library| library.name).collect();
    assert!(wrong.is_empty(), "wrong figures for {wrong:?}");
}
