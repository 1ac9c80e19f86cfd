//! Learns what a command has really run, from the lists of steps that nvcc and clang write on request.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use memchr::memmem;

use super::args::path;

/// The tools of nvcc that make device code.
const DEVICE_TOOLS: [&str; 4] = ["cicc", "ptxas", "nvlink", "fatbinary"];

/// What stands between the columns. A path may hold a comma.
const SEPARATOR: &[u8] = b" , ";

/// A line of `nvcc --time`.
struct Step<'a> {
    source: &'a [u8],
    tool: &'a [u8],
    /// Each is followed by a space.
    inputs: &'a [u8],
    output: &'a [u8],
}

impl<'a> Step<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let ends: Vec<_> = memmem::find_iter(line, SEPARATOR).collect();
        let &[source, tool, inputs, output, ..] = &ends[..] else { return None };
        let after = |start: usize, end: usize| &line[start + SEPARATOR.len()..end];
        let (inputs, output) = (after(tool, inputs), after(inputs, output));
        Some(Self { source: &line[..source], tool: after(source, tool), inputs, output })
    }

    fn takes(&self, file: &[u8]) -> bool {
        memmem::rfind(self.inputs, &[file, b" "].concat()).is_some_and(|at| at == 0 || self.inputs[at - 1] == b' ')
    }

    fn makes_device_code(&self) -> bool {
        DEVICE_TOOLS.iter().any(|tool| tool.as_bytes() == self.tool)
    }

    fn ends_run(&self) -> bool {
        self.tool.ends_with(b"(driver)")
    }
}

/// The files that device code went into, each as its compiler named it, in whatever folder that ran.
pub fn products(list: &[u8]) -> Vec<PathBuf> {
    let lines = || list.split(|&byte| byte == b'\n');
    let steps: Vec<_> = lines().filter_map(Step::parse).collect();
    steps.split_inclusive(Step::ends_run).flat_map(of_nvcc).chain(of_clang(lines())).collect()
}

/// Follows the device code from step to step. Where runs at the same time mix their lines, temporary files are left.
fn of_nvcc(run: &[Step]) -> Vec<PathBuf> {
    let mut latest: IndexMap<&[u8], &[u8]> = IndexMap::new();
    for step in run {
        let before = latest.len();
        latest.retain(|source, file| *source != step.source && !step.takes(file));
        if step.makes_device_code() || latest.len() < before {
            latest.insert(step.source, step.output);
        }
    }
    latest.into_values().map(path).collect()
}

/// clang gives the value of `-o` as the output of every step. Without one, a temporary fatbin stands for its object.
fn of_clang<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<PathBuf> {
    let parse = |line: &'a [u8]| {
        let mut fields = line.strip_prefix(b"\"")?.split(|&byte| byte == b'"');
        Some((fields.next()?, path(fields.nth(1)?)))
    };
    let (mut products, mut images) = (Vec::new(), IndexSet::new());
    for (tool, output) in lines.filter_map(parse) {
        if tool.starts_with(b"fatbinary") {
            products.push(output);
        } else if tool.starts_with(b"ptxas") || output.extension().is_some_and(|extension| extension == "ptx") {
            images.insert(output);
        }
    }
    images.retain(|image| image.exists() && !products.contains(image));
    products.into_iter().chain(images).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_that_made_device_code_gives_what_it_wrote_last() {
        let list = "a.cu , gcc (preprocessing 1) , a.cu  , /tmp/a.ii , compute_75 , nvcc , 1 , ms
 , nvcc (driver) ,  , a.d ,  , nvcc , 1 , ms
a.cu , cicc ,  /tmp/a.ii  , /tmp/a.ptx , compute_75 , nvcc , 1 , ms
a.cu , gcc (compiling) ,   , a,1.o , compute_75 , nvcc , 1 , ms
b.cpp , gcc (compiling) , b.cpp  , b.o ,  , nvcc , 1 , ms
 , nvcc (driver) ,  ,  ,  , nvcc , 1 , ms
\"fatbinary\",\"/tmp/c.fatbin\",1,1,1
\"clang\",\"c.o\",1,1,1
b.cu , cicc , /tmp/b.ii  , /tmp/b.ptx ,  , nvcc , 1 , ms
b.cu , gcc (compiling) ,   , /tmp/b.o ,  , nvcc , 1 , ms
b.cu  , nvlink , /tmp/b.o  , /tmp/l.cubin , sm_75 , nvcc , 1 , ms
b.cu  , gcc (linking) , /tmp/l.o /tmp/b.o  , a.out ,  , nvcc , 1 , ms
 , nvcc (driver) ,  ,  ,  , nvcc , 1 , ms";
        assert_eq!(products(list.as_bytes()), ["a,1.o", "a.out", "/tmp/c.fatbin"].map(PathBuf::from));
    }
}
