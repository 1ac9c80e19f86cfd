//! The `custack` command.

fn main() -> std::process::ExitCode {
    custack_read::input::survive_shrinking_files();
    custack::commands::main()
}
