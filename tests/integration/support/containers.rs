//! Small files of every kind that holds device code, and a short account of what a scan finds in one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use custack_model::Arch;
use custack_read::input::{self, Content, Image, Options, Scanned};

use super::{cached, case, nvcc, stdout};

pub fn cubin() -> PathBuf {
    super::cubin(&case("self_recursion"), "13.5/sm_90/release", &[])
}

/// Its first entry is a cubin packed with zstd.
pub fn fatbin() -> PathBuf {
    let flags = ["-gencode", "arch=compute_90,code=sm_90", "-fatbin", "-Xfatbin", "-compress-all"];
    nvcc("13.5", &flags, &case("self_recursion"), "fatbin")
}

pub fn object() -> PathBuf {
    nvcc("13.5", &["-arch=sm_90", "-c"], &case("self_recursion"), "o")
}

/// An object in one of objcopy's formats, with `contents` as its only section.
pub fn wrapped(contents: &Path, format: &str, section: &str) -> PathBuf {
    cached("wrapped.o", (contents, format, section), |path| {
        let flags =
            ["-I", "binary", "-B", "i386:x86-64", "-O", format, "--rename-section", &format!(".data={section}")];
        stdout(Command::new("objcopy").args(flags).arg(contents).arg(path));
    })
}

pub fn archive(name: &str, operation: &str, members: &[PathBuf]) -> PathBuf {
    cached(name, (operation, members), |path| drop(stdout(Command::new("ar").arg(operation).arg(path).args(members))))
}

pub fn wheel(members: &[PathBuf]) -> PathBuf {
    cached("package.whl", members, |path| {
        let mut zip = zip::ZipWriter::new(File::create(path).unwrap());
        for member in members {
            let options = zip::write::SimpleFileOptions::default().large_file(true);
            zip.start_file(member.file_name().unwrap().to_str().unwrap(), options).unwrap();
            zip.write_all(&fs::read(member).unwrap()).unwrap();
        }
        zip.finish().unwrap();
    })
}

/// Such as `cubin sm_90 in a.o`.
pub fn describe(image: Image<'_>) -> String {
    let content = match image.content {
        Content::Cubin(_) => "cubin".into(),
        Content::Ptx(_) => "ptx".into(),
        Content::Log(log) => std::io::copy(log, &mut std::io::sink()).map(|_| "log".into()).unwrap(),
        Content::Unreadable(reason) => reason.to_string(),
    };
    let (arch, stray) = (image.arch.map(String::from), image.origin.stray.then(|| "stray".into()));
    let words = [Some(content), arch, stray, image.origin.member.map(|member| format!("in {member}"))];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn scan_for(paths: &[&Path], archs: &[Arch]) -> Scanned<String> {
    let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
    input::scan(&paths, &Options { archs, ..Options::default() }, describe)
}

pub fn scan(paths: &[&Path]) -> Scanned<String> {
    scan_for(paths, &[])
}

/// The images of a sound file.
pub fn holds(path: &Path) -> Vec<String> {
    let scanned = scan(&[path]);
    assert_eq!(scanned.errors, []);
    scanned.results
}
