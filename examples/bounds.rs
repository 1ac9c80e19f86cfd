//! Prints each kernel's stack bound, through the library: `cargo run --example bounds examples/bvh.cubin`.

use std::path::PathBuf;

use custack::{Claim, Fact, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inputs: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let mut options = Options::default();
    options.settings.all = true;
    options.settings.facts = [Fact::stated("bvh::traverse".parse()?, Claim::Depth(32))].into_iter().collect();

    let report = custack::analyse(&inputs, &options);
    if let Some(error) = report.account.errors.first() {
        return Err(error.to_string().into());
    }
    for kernel in &report.records {
        match kernel.stack_bytes {
            Some(bytes) => println!("{}: {bytes} bytes", kernel.name),
            None => println!("{}: no bound", kernel.name),
        }
    }
    println!("{:?}; the limit to set is {:?}", report.verdict(), report.limit.bytes());
    Ok(())
}
