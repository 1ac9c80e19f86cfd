//! Shell completions and the manual page.

use std::process::Command;

use crate::support::{custack, source, stdout};

#[test]
fn bash_completes_commands_and_their_options() {
    let script = source("custack.bash", &stdout(&mut custack(["completions", "bash"])));
    let complete = |words: &str| {
        let call = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _custack custack "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}""#;
        let program = format!(r#". "$0"; COMP_WORDS=({words}); {call}; echo "${{COMPREPLY[@]}}""#);
        stdout(Command::new("bash").args(["-c", &program]).arg(&script))
    };
    assert_eq!(complete("custack dem"), "demangle\n");
    assert_eq!(complete("custack demangle --he"), "--help\n");
}

#[test]
fn the_manual_has_a_section_for_every_command() {
    let (manual, help) = (stdout(&mut custack(["man"])), stdout(&mut custack(["--help"])));
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"demangle"), "{help}");
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(manual.contains(&format!(".SH \"CUSTACK {}\"", command.to_uppercase())), "{command}");
    }
}
