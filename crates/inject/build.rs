//! Compiles this crate a second time, as a shared library, for `LIBRARY` to carry.
//!
//! `cargo install` and wheels deliver only the `custack` binary, so the library has to travel inside it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(injected)");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let library = PathBuf::from(variable("OUT_DIR")).join("library.so");

    // NVIDIA's driver needs glibc.
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        std::fs::write(library, []).expect("OUT_DIR is writable");
        return;
    }

    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-name=custack_inject", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--cfg=injected", "--cap-lints=allow", "-Copt-level=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["--target", &variable("TARGET"), "-o"]).arg(library);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().expect("rustc starts").success(), "the injected library does not compile");
}
