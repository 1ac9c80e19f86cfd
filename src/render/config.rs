//! A `custack.toml` with every fact that is missing.

use std::collections::BTreeMap;
use std::io::{self, Write};

use custack_model::ClaimKind;
use custack_report::Report;

use crate::wording::english::toml_string;

/// Writes a line for each fact, with `N` for its number. What is no number can't be guessed, and is commented out.
pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut tables: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (kind, name) in report.missing_facts() {
        tables.entry(kind).or_default().push(name);
    }
    if tables.is_empty() {
        return writeln!(out, "# No fact is missing.");
    }
    writeln!(out, "# Put a number for each N, and add these lines to custack.toml.")?;
    for (kind, mut names) in tables {
        // `walk` also matches `bvh::walk`, whose own line must come later to hold.
        names.sort_by_key(|name| name.matches("::").count());
        let (meaning, is_number) = match kind {
            ClaimKind::Depth => ("the most times that the function is on the stack at once", true),
            ClaimKind::Nesting => {
                ("the most times that the functions of this name are on the stack at once, in all", true)
            }
            ClaimKind::Alloca => ("the most bytes that one call allocates, each allocation rounded up to 16", true),
            ClaimKind::Frame => ("the most bytes of stack that the function and its callees use", true),
            ClaimKind::Calls | ClaimKind::ConstTable => {
                ("its calls may leave the input: list all their targets, or none if they are never made", false)
            }
        };
        writeln!(out, "\n[{}] # {meaning}", kind.name())?;
        for name in names.into_iter().map(toml_string) {
            if is_number { writeln!(out, "{name} = N")? } else { writeln!(out, "# {name} = []")? }
        }
    }
    Ok(())
}
