//! Code that lies behind something else, or under damage, fails `check`. What only looks so passes.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};
use tempfile::TempDir;

use super::{MAIN, RENDER, WALK, assert_check, built, folder, harmless, linked, recursive};
use crate::support::{cached, json, source, stdout, tool};

/// A folder with a harmless kernel, and what shell `commands` write. `$CUBIN` and `$PTX` hold a recursive one.
fn beside_a_harmless_kernel(commands: &str) -> TempDir {
    let folder = folder(&[harmless("-arch=sm_90 -cubin", "cubin")]);
    let mut shell = Command::new("sh");
    shell.env("CUBIN", recursive("-arch=sm_90 -cubin", "cubin")).env("PTX", recursive("-arch=sm_90 -ptx", "ptx"));
    stdout(shell.env("BIN2C", tool("13.0", "bin2c")).args(["-ec", commands]).current_dir(&folder));
    folder
}

#[test]
#[ignore = "needs CUDA"]
fn only_a_device_link_stands_for_separable_code() {
    let unrelated = harmless("-gencode=arch=compute_90,code=sm_90 -c", "o");
    let program = |arch: &str, flags: &str| {
        let object = built(&format!("{arch} -dc"), &[WALK, RENDER, MAIN].concat(), "o");
        linked(&format!("{arch}{flags}"), &[object, unrelated.clone()])
    };
    assert_check(&[], program("-arch=compute_90", ""), 1, "`walk` calls itself");
    for flags in ["", " -shared", " -Xcompiler=-no-pie"] {
        let program = program("-arch=sm_80 -Xcompiler=-fPIC", flags);
        assert_check(&["--gpu", "H100"], &program, 1, "`walk` calls itself");
        assert_check(&[], &program, 1, "failed: 2 kernels");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn packed_and_embedded_code_is_read_or_listed() {
    let (read, lto) = ("`walk` calls itself", "host compiler's LTO");
    for (commands, words) in [
        (r"{ printf 'P*M\030\0\0\0\0'; zstd -c $CUBIN; } > skippable.zst", read),
        ("lzma -c $CUBIN > a.lzma", "LZMA"),
        (r"{ echo '#!/bin/sh'; seq 20000; gzip -c $CUBIN; } > installer", "self-extracting"),
        ("{ cat /bin/sh; gzip -c $CUBIN; } > installer", read),
        ("mkdir z; cp $CUBIN z; touch z/__main__.py; python3 -m zipapp z -c -p python3; rm -r z", read),
        (r#"echo ".incbin \"$CUBIN\"" | as -o text.o"#, read),
        (r"sed 's/^.target /.target\t/' $PTX > tab; $BIN2C -p 0 tab | cc -xc -c - -o tab.o; rm tab", read),
        ("$BIN2C $CUBIN | g++ -xc++ -flto -c - -o list.o", lto),
        ("$BIN2C -p 0 $PTX | g++ -xc++ -flto -c - -o list.o", lto),
        ("$BIN2C -c $CUBIN | g++ -xc -flto -c - -o string.o", lto),
        ("$BIN2C -t longlong $CUBIN | g++ -xc -flto -c - -o wide.o", lto),
        ("$BIN2C $CUBIN | clang -xc -flto -c - -o bytes.o", lto),
        ("$BIN2C -p 0 $PTX | clang -xc -flto -c - -o ascii.o", lto),
        ("$BIN2C -t longlong $CUBIN | clang -xc -flto -c - -o wide.o", lto),
    ] {
        println!("{commands}");
        assert_check(&[], beside_a_harmless_kernel(commands), 1, words);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn host_code_and_data_pass() {
    let commands = r#"seq 3000 | gzip > data.gz; $BIN2C data.gz > a.cpp
        echo 'const char *script = "event.target = {}"; int main() { return *script; }' >> a.cpp
        g++ -flto -c a.cpp -o gcc.o; clang -flto -c a.cpp -o clang.o; g++ a.cpp; cat a.out a.cpp > signed
        echo '#!/bin/sh' > script; printf ']\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0' > numbers"#;
    let folder = beside_a_harmless_kernel(commands);
    assert_check(&[], &folder, 0, "; 8 files showed no device code");
    assert_eq!(json(&["explain"], folder.path())["skipped_files"], 8);
}

#[test]
#[ignore = "needs CUDA"]
fn code_that_is_overwritten_or_misplaced_is_damaged() {
    for flags in ["-arch=sm_75 -cubin", "-arch=sm_90 -cubin", "-arch=sm_100 -cubin", "-arch=sm_90 -cubin -rdc=true"] {
        let sound = fs::read(recursive(flags, "cubin")).unwrap();
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*sound).unwrap();
        let code = file.section_by_name(".text._Z4walkPKii").or(file.section_by_name(".text._Z6renderPi")).unwrap();
        let (start, size) = code.file_range().map(|(start, size)| (start as usize, size as usize)).unwrap();
        let offset_field = std::ptr::from_ref(&code.elf_section_header().sh_offset).addr() - sound.as_ptr().addr();
        for (at, bytes) in [
            (start, vec![0; size]),
            (start, vec![0xff; size]),
            (start + 128, vec![0; 256]),
            (offset_field, (start - 128).to_le_bytes().into()),
            (offset_field, (start + 128).to_le_bytes().into()),
        ] {
            let (folder, mut damaged) = (folder(&[]), sound.clone());
            damaged[at..][..bytes.len()].copy_from_slice(&bytes);
            fs::write(folder.path().join("k.cubin"), damaged).unwrap();
            println!("{flags}: {} bytes at {at}", bytes.len());
            assert_check(&[], folder, 1, "damaged cubin");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn gccs_ptx_is_all_of_a_program_only_inside_one() {
    let text = "typedef int F(int); __device__ int own(int x) { return x + 1; } __device__ F *hook = own;
        __global__ void render(int *p) { *p = hook(*p); }";
    let ptx = built("-arch=sm_90 -ptx -rdc=true", text, "ptx");
    let ptx = format!("// BEGIN PREAMBLE\n{}", fs::read_to_string(ptx).unwrap());
    let main = source("main.c", &format!("const char *ptx = {ptx:?}; int main() {{}}"));
    let program = cached("program", &main, |path| drop(stdout(Command::new("cc").arg(&main).arg("-o").arg(path))));
    assert_check(&[], program, 0, "1 kernel");
    assert_check(&[], source("alone.ptx", &ptx), 1, "unresolved-call");
}
