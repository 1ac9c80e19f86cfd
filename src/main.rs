//! The `custack` command.

fn main() -> std::process::ExitCode {
    custack::main()
}
