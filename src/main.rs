//! The `custack` command.

fn main() -> std::process::ExitCode {
    custack::input::survive_shrinking_files();
    custack::cli::main()
}
