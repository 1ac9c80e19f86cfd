//! Prints each kernel's stack bound, through the library: `cargo run --example bounds examples/bvh.cubin`.

use std::path::PathBuf;

use custack::pipeline::Pipeline;
use custack_analysis::Settings;
use custack_report::findings::{Report, Survey};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inputs: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let mut settings = Settings { all: true, ..Settings::default() };
    settings.facts =
        [custack_model::Fact::stated("bvh::traverse".parse()?, custack_model::Claim::Depth(32))].into_iter().collect();

    let scanned = Pipeline::new(&settings).run(&inputs, |item| Survey::of(item, &settings));
    if let Some(error) = scanned.errors.into_iter().next() {
        return Err(error.to_string().into());
    }
    let report = Report::new(scanned.results, &settings);
    for kernel in &report.kernels {
        let bound = kernel.stack_bytes.map_or("unknown".into(), |bytes| format!("{bytes} bytes"));
        println!("{}: {bound}", custack_model::names::printable(&settings.name(&kernel.symbol)));
    }
    println!("{}", report.limit.advice());
    Ok(())
}
