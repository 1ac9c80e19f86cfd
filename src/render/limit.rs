//! The stack limit alone, for a build to use.

use std::io::{self, Write};

/// Writes the number of bytes.
pub fn write_number(out: &mut impl Write, bytes: u64) -> io::Result<()> {
    writeln!(out, "{bytes}")
}

/// Writes a C header that defines it.
pub fn write_header(out: &mut impl Write, bytes: u64) -> io::Result<()> {
    writeln!(
        out,
        "/* Written by custack. Pass it to cudaDeviceSetLimit(cudaLimitStackSize, ...) before any launch. */"
    )?;
    writeln!(out, "#pragma once")?;
    writeln!(out, "#define CUSTACK_STACK_LIMIT {bytes}")
}
