//! The first stage, on files that nvcc and binutils wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use custack_read::input::{self, Content, Options};

use crate::support::containers::{self, archive, fatbin, holds, object, wheel, wrapped};
use crate::support::{cached, case, nvcc, source, stdout, tool};

const TWO_ARCHS: [&str; 4] =
    ["-gencode", "arch=compute_80,code=[sm_80,compute_80]", "-gencode", "arch=compute_90a,code=sm_90a"];

fn two_archs(flags: &[&str], extension: &str) -> PathBuf {
    nvcc("13.5", &[&TWO_ARCHS, flags].concat(), &case("self_recursion"), extension)
}

/// The cubins that cuobjdump extracts from `file`, sorted.
fn extracted(file: &Path) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    stdout(Command::new(tool("13.5", "cuobjdump")).args(["-xelf", "all"]).arg(file).current_dir(&folder));
    let mut cubins: Vec<_> =
        fs::read_dir(&folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    cubins.sort();
    cubins
}

/// A relocatable kernel, the function that it calls, and their device link.
fn separately_compiled() -> [PathBuf; 3] {
    let caller = source("caller.cu", "__device__ int f(int); __global__ void k(int* p) { *p = f(*p); }");
    let callee = source("callee.cu", "__device__ int f(int x) { return 3 * x; }");
    let [caller, callee] =
        [caller, callee].map(|source| nvcc("13.5", &["-arch=sm_90", "-dc", "-Xcompiler=-fPIC"], &source, "o"));
    let flags = ["-arch=sm_90", "-dlink", "--cudadevrt=none", "-Xcompiler=-fPIC", callee.to_str().unwrap()];
    let link = nvcc("13.5", &flags, &caller, "link.o");
    [caller, callee, link]
}

fn linked_by_ld(name: &str, mode: &str, objects: &[PathBuf]) -> PathBuf {
    cached(name, (mode, objects), |path| drop(stdout(Command::new("ld").arg(mode).args(objects).arg("-o").arg(path))))
}

#[test]
#[ignore = "needs CUDA"]
fn every_packing_gives_the_cubins_that_cuobjdump_extracts() {
    let packings: [&[&str]; 5] = [
        &["--no-compress"],
        &["-Xfatbin", "-compress-all"],
        &["-Xfatbin", "-compress-all", "-compress-mode=speed"],
        &["-Xfatbin", "-compress-all", "-concat"],
        &["-Xfatbin", "-compress-all", "-compress-mode=speed", "-concat", "-lineinfo"],
    ];
    let old_abi = nvcc("12.4", &["-arch=sm_61", "-G", "-c"], &case("self_recursion"), "o");
    let files = packings.map(|flags| two_archs(&[flags, &["-fatbin"]].concat(), "fatbin"));
    for file in files.into_iter().chain([old_abi]) {
        let scanned = input::scan(std::slice::from_ref(&file), &Options::default(), |image| match image.content {
            Content::Cubin(bundle) => (bundle.cubin.to_vec(), bundle.ptx.map(|ptx| ptx.read().unwrap().into_owned())),
            _ => panic!("{} holds only cubins that are worth reading", image.origin),
        });
        let (mut cubins, ptx): (Vec<_>, Vec<_>) = scanned.results.into_iter().unzip();
        cubins.sort();
        let expected = extracted(&file);
        let is_padded_copy =
            |(ours, theirs): (&Vec<u8>, &Vec<u8>)| ours.starts_with(theirs) && ours.len() < theirs.len() + 8;
        assert!(!cubins.is_empty() && cubins.len() == expected.len(), "{file:?}");
        assert!(cubins.iter().zip(&expected).all(is_padded_copy), "{file:?}");
        let [ptx] = &ptx.into_iter().flatten().collect::<Vec<_>>()[..] else { panic!("{file:?} has one cubin's PTX") };
        assert!(str::from_utf8(ptx).unwrap().contains(".entry") && ptx.ends_with(b"\n"), "{file:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_filter_takes_what_a_gpu_would_run_and_says_what_there_is() {
    let file = two_archs(&["--no-compress", "-fatbin"], "fatbin");
    let only = |file: &Path, arch: &str| containers::scan_for(&[file], &[arch.parse().unwrap()]);
    assert_eq!(only(&file, "sm_90").results, ["cubin sm_90a"]);
    assert_eq!(only(&file, "sm_86").results, ["cubin sm_80"]);
    assert_eq!(only(&file, "sm_100").results, ["ptx sm_80"]);
    assert!(only(&file, "sm_75").errors[0].to_string().ends_with("no device code for sm_75; it has sm_80, sm_90a"));
    for (toolkit, flag, extension) in
        [("12.4", "-cubin", "cubin"), ("13.5", "-cubin", "cubin"), ("13.5", "-ptx", "ptx")]
    {
        let bare = nvcc(toolkit, &["-arch=sm_90", flag], &case("self_recursion"), extension);
        assert_eq!(only(&bare, "sm_90").results, [extension]);
        assert!(only(&bare, "sm_75").errors[0].to_string().ends_with("it has sm_90"));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_and_lto_ir_count_only_where_there_is_no_machine_code() {
    let built = |codes: &[&str]| {
        let flags: Vec<_> = codes.iter().flat_map(|code| ["-gencode", code]).chain(["-dc"]).collect();
        holds(&nvcc("13.5", &flags, &case("self_recursion"), "o"))
    };
    assert_eq!(
        built(&["arch=compute_80,code=compute_80", "arch=compute_90,code=compute_90"]),
        ["ptx sm_80", "ptx sm_90"]
    );
    assert_eq!(
        built(&["arch=compute_80,code=[sm_80,compute_80]", "arch=compute_90,code=compute_90"]),
        ["cubin sm_80", "ptx sm_90"]
    );
    assert_eq!(built(&["arch=compute_90,code=[lto_90,sm_90]"]), ["cubin sm_90"]);
    assert!(matches!(&built(&["arch=compute_90,code=lto_90"])[..], [only] if only.contains("LTO-IR")));
}

#[test]
#[ignore = "needs CUDA"]
fn windows_files_are_read() {
    for format in ["pe-x86-64", "pe-bigobj-x86-64"] {
        assert_eq!(holds(&wrapped(&fatbin(), format, ".nv_fatbin")), ["cubin sm_90"], "{format}");
    }
    let program = linked_by_ld("kernels.exe", "-mi386pep", &[wrapped(&fatbin(), "pe-x86-64", ".nv_fatbin")]);
    assert_eq!(holds(&program), ["cubin sm_90"]);
    let object = wrapped(&fatbin(), "pe-x86-64", "__nv_relfatbin");
    assert_eq!(holds(&archive("kernels.lib", "rc", &[object])), ["cubin sm_90 in wrapped.o"]);
}

#[test]
#[ignore = "needs CUDA"]
fn code_is_found_at_any_alignment_in_data() {
    let (fatbin, cubin) = (fs::read(fatbin()).unwrap(), fs::read(containers::cubin()).unwrap());
    let stored = fs::read(two_archs(&["--no-compress", "-fatbin"], "fatbin")).unwrap();
    // The first signature lies across the edge of a chunk of the search, and a false one follows the fatbin.
    let data = [&[1; (128 << 10) - 3][..], &fatbin, &fatbin[..8], &[9; 99], &cubin, &[2], &stored].concat();
    let data = cached("data.bin", &data, |path| fs::write(path, &data).unwrap());
    let expected = ["cubin sm_90 stray", "cubin stray", "cubin sm_80 stray", "cubin sm_90a stray"];
    assert_eq!(holds(&wrapped(&data, "elf64-x86-64", ".rodata")), expected);
    assert_eq!(holds(&data), expected);
}

#[test]
#[ignore = "needs CUDA"]
fn linked_code_stands_for_its_relocatable_originals_alone() {
    let objects = separately_compiled();
    let unrelated = nvcc("13.5", &["-arch=sm_80", "-dc"], &case("self_recursion"), "o");
    assert_eq!(holds(&linked_by_ld("library.so", "-shared", &objects)), ["cubin sm_90"]);
    let mixed = linked_by_ld("mixed.o", "-r", &[object(), objects[1].clone()]);
    assert_eq!(holds(&mixed).len(), 2);

    let library = archive("library.a", "rc", &[&objects[..], &[unrelated]].concat());
    let report = crate::support::json(&["explain", "--all"], &library);
    let inputs: Vec<_> = report["kernels"].as_array().unwrap().iter().map(ToString::to_string).collect();
    assert!(inputs.len() == 2 && inputs.iter().all(|kernel| !kernel.contains("caller.o")), "{inputs:?}");
    assert_eq!(holds(&archive("unlinked.a", "rc", &objects[..2])).len(), 2);
}

#[test]
#[ignore = "needs CUDA"]
fn archives_and_wheels_name_their_members() {
    let library = archive("library.a", "rc", &[object()]);
    let readme = source("README", "Run ptxas to see its warnings.");
    assert_eq!(holds(&wheel(&[readme, library])), ["cubin sm_90 in library.a(self_recursion.o)"]);
    assert_eq!(holds(&archive("thin.a", "rcT", &[object()])), [format!("cubin sm_90 in {}", object().display())]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_long_library_gives_the_same_images_while_it_is_inflated() {
    let spread = |file: PathBuf, section| {
        let bytes = [fs::read(&file).unwrap(), vec![0; 1 << 20]].concat().repeat(12);
        wrapped(&cached("spread.bin", file, |path| fs::write(path, bytes).unwrap()), "elf64-x86-64", section)
    };
    let parts = [spread(fatbin(), ".rodata"), spread(two_archs(&["--no-compress", "-fatbin"], "fatbin"), ".nv_fatbin")];
    let library = linked_by_ld("long.o", "-r", &parts);
    let images = |file: PathBuf| {
        input::scan(&[file], &Options::default(), |image| (image.origin.offset, image.origin.stray, image.arch)).results
    };
    let unpacked = images(library.clone());
    assert_eq!(unpacked.len(), 36);
    assert_eq!(images(wheel(&[library])), unpacked);
}

#[test]
#[ignore = "needs CUDA"]
fn the_source_name_comes_from_the_fatbin() {
    let file = nvcc("13.5", &["-arch=sm_90", "-lineinfo", "-c"], &case("self_recursion"), "o");
    let sources = input::scan(&[file], &Options::default(), |image| image.origin.source.unwrap()).results;
    assert!(matches!(&sources[..], [only] if only.ends_with("self_recursion.cu")), "{sources:?}");
}

#[test]
#[ignore = "needs CUDA"]
fn text_is_read_alike_in_every_encoding() {
    let ptx = fs::read_to_string(nvcc("13.5", &["-arch=sm_90", "-ptx"], &case("self_recursion"), "ptx")).unwrap();
    for (text, is_log) in [(ptx.as_str(), false), ("make: ‘all’\nptxas info    : 0 bytes gmem\n", true)] {
        let marked = format!("\u{feff}{text}");
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.clone().into_bytes()] {
            let scanned = input::scan_bytes("text", &bytes, &Options::default(), |image| match image.content {
                Content::Ptx(ptx) => (String::from_utf8(ptx.text.into()).unwrap(), false),
                Content::Log(log) => (std::io::read_to_string(log).unwrap(), true),
                _ => panic!("it is text"),
            });
            assert_eq!(scanned.results, [(text.to_owned(), is_log)]);
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_named_pipe_is_read_like_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    stdout(Command::new("mkfifo").arg(&pipe));
    for (bytes, expected) in [(fs::read(object()).unwrap(), "cubin sm_90"), (b"Building...\n".repeat(99_999), "log")] {
        std::thread::scope(|scope| {
            scope.spawn(|| fs::write(&pipe, bytes).unwrap());
            assert_eq!(holds(&pipe), [expected]);
        });
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_build_folder_gives_each_product_once_in_the_same_order() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir_all(path("lib/.libs")).unwrap();
    fs::copy(object(), path("lib/.libs/z.o")).unwrap();
    fs::copy(containers::cubin(), path("kernel.cubin")).unwrap();
    fs::write(path("build.log"), "compiling\n".repeat(99_999) + "nvlink warning : Stack size").unwrap();
    fs::write(path("Makefile"), "all: ; ptxas -v a.ptx").unwrap();
    fs::write(path("stamp"), "").unwrap();
    fs::write(path("half.o"), &fs::read(object()).unwrap()[..999]).unwrap();
    for (target, link) in [("lib/.libs/z.o", "a.o"), ("..", "lib/up"), ("self", "self")] {
        symlink(target, path(link)).unwrap();
    }
    for threads in [1, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let inputs = [path(""), path("kernel.cubin"), path("lib")];
        let scanned = pool.install(|| input::scan(&inputs, &Options::default(), |image| image.origin.to_string()));
        let expected = ["build.log", "half.o", "kernel.cubin", "lib/.libs/z.o"];
        assert_eq!(scanned.results, expected.map(|name| path(name).display().to_string()));
        assert!(scanned.errors.is_empty(), "{:?}", scanned.errors);
        assert!(scanned.notes.len() == 2 && scanned.notes.iter().all(|note| note.contains("loop")));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn progress_reaches_the_total() {
    let last = std::sync::Mutex::new((0, 0));
    let progress = |done: u64, total| {
        let mut last = last.lock().unwrap();
        *last = (done.max(last.0), total);
    };
    input::scan(&[object(), fatbin()], &Options { progress: Some(&progress), ..Options::default() }, |_| ());
    let (done, total) = last.into_inner().unwrap();
    assert_eq!(total, [object(), fatbin()].iter().map(|path| path.metadata().unwrap().len()).sum::<u64>());
    assert!(done > total * 99 / 100, "{done} of {total}");
}
