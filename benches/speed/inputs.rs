//! Generated inputs. They are streamed to disk, since a child's peak memory starts from this process's own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use crate::measure::custack;
use crate::support::corpus::{Library, libraries};
use crate::support::{cached, case, containers, nvcc, stdout, tool};

const PTX_HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

pub fn small_cubin() -> PathBuf {
    containers::cubin()
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    write(&mut file).and_then(|()| file.flush()).unwrap();
}

/// `header`, then parts until there are `size` bytes.
fn repeated(name: &str, size: usize, header: &str, part: impl Fn(usize) -> String) -> PathBuf {
    cached(name, (size, part(0), part(1)), |path| {
        write_file(path, |file| {
            file.write_all(header.as_bytes())?;
            let (mut written, mut parts) = (0, (0..).map(&part));
            while let Some(part) = parts.next().filter(|_| written < size) {
                file.write_all(part.as_bytes())?;
                written += part.len();
            }
            Ok(())
        });
    })
}

/// A template-heavy build with `-Xptxas -v`: 20,000 kernels, each met in many translation units.
pub fn log(size: usize) -> PathBuf {
    repeated("build.log", size, "", |part| {
        let (instance, template) = (part % 500, part / 500 % 40);
        let tensor = "NS_9TensorMapINS_6TensorIfLi2ELi1ElEELi16ENS_11MakePointerEEE";
        let operand = format!("NS_18TensorCwiseUnaryOpINS0_9scalar_opILi{instance}EEE{tensor}EE");
        let expression = format!("NS_14TensorAssignOpI{tensor}NS_11TensorSumOpI{}EEEE", operand.repeat(6));
        let kernel = format!("_ZN5Eigen8internal9kernel_{template:02}INS_15TensorEvaluatorI{expression}EElEEvT_T0_");
        let warning =
            format!("ptxas warning : Stack size for entry function '{kernel}' cannot be statically determined\n");
        format!(
            "[{part}] Building CUDA object src/op_{template}.cu.o\n{}\
             ptxas info    : Compiling entry function '{kernel}' for 'sm_90'\n\
             ptxas info    : Function properties for {kernel}\n    \
             {} bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
             ptxas info    : Used 40 registers, used 0 barriers, 512 bytes cmem[0]\n",
            if template % 4 == 0 { warning.as_str() } else { "" },
            instance % 7 * 8,
        )
    })
}

/// nvcc's PTX for one of the test cases, again and again under new names.
pub fn ptx(name: &str, size: usize) -> PathBuf {
    let text = fs::read_to_string(nvcc("13.5", &["-arch=sm_90", "-ptx"], &case(name), "ptx")).unwrap();
    let body = text.split_once(".address_size 64").unwrap().1;
    repeated("large.ptx", size, PTX_HEADER, |part| body.replace("_Z", &format!("copy{part}_Z")))
}

/// Objects with their dependency files, sources and host-only neighbours.
pub fn build_folder(objects: usize) -> PathBuf {
    let object = containers::object();
    let host_object = containers::wrapped(&case("self_recursion"), "elf64-x86-64", ".rodata");
    cached("build", (objects, &object), |root| {
        for index in 0..objects {
            let folder = root.join(format!("module_{}", index / 50));
            fs::create_dir_all(&folder).unwrap();
            for (file, extension) in [(&object, "cu.o"), (&host_object, "cpp.o"), (&case("self_recursion"), "cu")] {
                fs::copy(file, folder.join(format!("{index}.{extension}"))).unwrap();
            }
            fs::write(folder.join(format!("{index}.d")), "/usr/include/stdio.h \\\n".repeat(500)).unwrap();
        }
    })
}

/// A folder for each variant, with a cubin, its PTX and its launch, as Triton lays them out.
pub fn triton_cache(variants: usize) -> PathBuf {
    let [cubin, ptx] =
        ["cubin", "ptx"].map(|form| nvcc("13.5", &["-arch=sm_90", &format!("-{form}")], &case("plain_chain"), form));
    cached("triton", (variants, &cubin), |root| {
        for index in 0..variants {
            let folder = root.join(format!("{index:06}"));
            fs::create_dir_all(&folder).unwrap();
            fs::copy(&cubin, folder.join("kernel.cubin")).unwrap();
            fs::copy(&ptx, folder.join("kernel.ptx")).unwrap();
            fs::write(folder.join("kernel.json"), r#"{"num_warps": 4, "num_stages": 3, "shared": 0}"#).unwrap();
        }
    })
}

pub fn package(file: &Path) -> PathBuf {
    cached("package.tar.zst", file, |path| {
        let (folder, name) = (file.parent().unwrap(), file.file_name().unwrap());
        stdout(Command::new("tar").args(["--zstd", "-cf"]).arg(path).arg("-C").arg(folder).arg(name));
    })
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Shape {
    /// Many kernels, each with a short chain of its own.
    Wide,
    Chain,
    Cycle,
}

/// One PTX module with this many functions.
pub fn call_graph_ptx(shape: Shape, functions: usize) -> PathBuf {
    cached("graph.ptx", (shape, functions), |path| write_file(path, |file| call_graph(file, shape, functions)))
}

/// One linked cubin with this many functions.
pub fn call_graph_cubin(shape: Shape, functions: usize) -> PathBuf {
    let source = call_graph_ptx(shape, functions);
    cached("graph.cubin", &source, |path| {
        let object = path.with_file_name("unlinked.cubin");
        stdout(Command::new(tool("13.5", "ptxas")).args(["-arch=sm_90", "-c"]).arg(&source).arg("-o").arg(&object));
        stdout(Command::new(tool("13.5", "nvlink")).arg("-arch=sm_90").arg(&object).arg("-o").arg(path));
    })
}

/// A folder of cubins with this many functions in all. ptxas would take too long, so one cubin is renamed in place.
pub fn many_functions(functions: usize) -> PathBuf {
    const EACH: usize = 2_000;
    let cubin = call_graph_cubin(Shape::Wide, EACH);
    cached("cubins", (&cubin, functions), |folder| {
        fs::create_dir(folder).unwrap();
        let mut bytes = fs::read(&cubin).unwrap();
        let names: Vec<_> = memchr::memmem::find_iter(&bytes, "step_").collect();
        for index in 0..functions / EACH {
            names.iter().for_each(|&at| bytes[at..at + 4].copy_from_slice(format!("s{index:03}").as_bytes()));
            fs::write(folder.join(format!("{index}.cubin")), &bytes).unwrap();
        }
    })
}

fn call_graph(file: &mut dyn Write, shape: Shape, functions: usize) -> io::Result<()> {
    let chain = if shape == Shape::Wide { 10 } else { functions };
    let name = |index: usize| format!("_Z11step_{index:06}v");
    let heading = |index| format!(".visible .{} {}()", if index % chain == 0 { "entry" } else { "func" }, name(index));
    file.write_all(PTX_HEADER.as_bytes())?;
    (0..functions).filter(|index| index % chain != 0).try_for_each(|index| writeln!(file, "{};", heading(index)))?;
    for index in 0..functions {
        let callee = if (index + 1) % chain != 0 { Some(index + 1) } else { (shape == Shape::Cycle).then_some(1) };
        let call = callee.map(|callee| format!("call.uni {}, ();", name(callee))).unwrap_or_default();
        writeln!(file, "{} {{\n{call}\nret;\n}}", heading(index))?;
    }
    Ok(())
}

/// A configuration with a budget for each of so many of the function templates in `library`, in turn.
pub fn budgets(library: &Path, count: usize) -> PathBuf {
    cached("budgets.toml", (library, count), |path| {
        #[derive(Deserialize)]
        struct Function {
            name: String,
        }
        #[derive(Deserialize)]
        struct Listing {
            functions: Vec<Function>,
        }
        let listing = stdout(&mut custack(&["resources", "--all", "--arch=sm_90", "--format=json"], &[library]));
        let functions = serde_json::from_str::<Listing>(&listing).unwrap().functions;
        let names = functions.iter().map(|function| function.name.as_str());
        let templates: BTreeSet<_> = names.filter_map(|name| name.split(['<', '(', ' ']).next()).collect();
        let budget = |name: &&str| format!("[[budget]]\nkernel = \"{name}\"\nregisters = 255\n");
        fs::write(path, templates.iter().cycle().take(count).map(budget).collect::<String>()).unwrap();
    })
}

pub fn library(name: &str) -> Library {
    libraries().into_iter().find(|library| library.name == name).expect("the name is in tests/fixtures/corpus.toml")
}
