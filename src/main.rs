//! The `custack` command.

/// Libraries hold hundreds of thousands of small functions, on which the system's allocator takes a tenth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    custack::main()
}
