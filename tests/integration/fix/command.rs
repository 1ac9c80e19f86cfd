//! What users see of `custack fix`, and what it does to their files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::runner;
use crate::support::containers::{archive, cubin, object, wrapped};
use crate::support::{case, custack, nvcc, repo, stderr, stdout, tool};

const DEPTH: &str = "--depth descend=100";

/// A folder with a copy of a file in it, named `file`.
struct Copy {
    folder: tempfile::TempDir,
    original: Vec<u8>,
}

impl Copy {
    fn of(original: &Path) -> Self {
        let copy = Self { folder: tempfile::tempdir().unwrap(), original: fs::read(original).unwrap() };
        fs::write(copy.path("file"), &copy.original).unwrap();
        copy
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn is_original(&self, name: &str) -> bool {
        fs::read(self.path(name)).unwrap() == self.original
    }

    fn command(&self, line: &str) -> Command {
        let mut command = custack(line.split(' '));
        command.current_dir(&self.folder).env("CUSTACK_PTXAS", tool("13.5", "ptxas"));
        command
    }

    /// All that `custack LINE` prints.
    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout).into_owned() + &stderr(&output);
        assert_eq!(output.status.code(), Some(status), "{line}\n{text}");
        text
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("{line} --format json"))).unwrap()
    }

    /// Each kernel's stack, by cuobjdump.
    fn recorded(&self, name: &str) -> Vec<String> {
        let text = stdout(Command::new(tool("13.5", "cuobjdump")).arg("-res-usage").arg(self.path(name)));
        let figures = text.split("Function _Z5probePii:").skip(1);
        figures
            .filter_map(|rest| rest.split(' ').find_map(|word| word.strip_prefix("STACK:")))
            .map(str::to_owned)
            .collect()
    }
}

fn built(flags: &str, extension: &str) -> PathBuf {
    nvcc("13.5", &Vec::from_iter(flags.split(' ')), &case("self_recursion"), extension)
}

#[test]
#[ignore = "needs CUDA"]
fn a_fix_records_the_bound_however_the_code_is_packed() {
    for flags in [
        "-c",
        "-c -Xfatbin -compress-all -compress-mode=speed",
        "-c -Xfatbin -compress-all -compress-mode=size",
        "-c -G",
    ] {
        let copy = Copy::of(&built(&format!("-arch=sm_90 {flags}"), "o"));
        assert!(copy.exits(1, "fix file").contains("--depth descend=N") && copy.is_original("file"));
        let bound = copy.json(&format!("file {DEPTH}"))["kernels"][0]["stack_bytes"].as_u64().unwrap();
        assert_eq!(copy.json(&format!("fix file {DEPTH} --dry-run"))["status"], "would-fix");
        assert!(copy.is_original("file"));

        let kernel = &copy.json(&format!("fix file {DEPTH}"))["kernels"][0];
        assert_eq!([&kernel["old_bytes"], &kernel["new_bytes"]], [&Value::Null, &json!(bound + 1)]);
        assert_eq!(copy.recorded("file"), [(bound + 1).to_string()]);
        let once = fs::read(copy.path("file")).unwrap();
        for depth in [100, 50] {
            assert_eq!(copy.json(&format!("fix file --depth descend={depth}"))["status"], "unchanged");
        }
        assert!(fs::read(copy.path("file")).unwrap() == once);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_advice_of_an_overflow_makes_it_safe_until_the_depth_outgrows_it() {
    let copy = Copy::of(&object());
    let text = copy.exits(0, &format!("file {DEPTH}"));
    let (before, after) = text.split_once("custack fix").unwrap();
    assert!(!before.contains("cudaDeviceSetLimit") && after.contains("cudaDeviceSetLimit"), "{text}");
    copy.exits(0, &format!("fix{}", after.lines().next().unwrap()));

    let report = copy.json(&format!("file {DEPTH}"));
    let kernel = &report["kernels"][0];
    assert_eq!([&report["verdict"], &kernel["compiler_stack_bytes"]], [&json!("safe"), &Value::Null]);
    assert!(kernel["fixed_stack_bytes"].as_u64() >= kernel["stack_bytes"].as_u64());
    copy.exits(0, &format!("check file {DEPTH}"));
    assert!(copy.exits(1, "check file --depth descend=101").contains("[stack-overflow]"));
    let text = copy.exits(1, "check file");
    assert!(text.contains("custack fix") && !text.contains("printed no warning"), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn what_a_fix_does_not_reach_is_named_with_its_limit() {
    let copy = Copy::of(&object());
    assert!(copy.exits(0, &format!("fix file {DEPTH}")).contains("compiles the PTX"));
    copy.exits(0, &format!("check file {DEPTH} --gpu H100"));
    let limit = format!("cudaLimitStackSize, {})", copy.json(&format!("file {DEPTH} --gpu B200"))["limit"]["bytes"]);
    for command in ["check", "fix"] {
        let text = copy.exits(1, &format!("{command} file {DEPTH} --gpu B200"));
        assert!(text.contains(&limit) && !text.contains("custack fix file"), "{text}");
    }
    for (flags, note) in [("-arch=compute_90 -c", "compiles the PTX"), ("-arch=sm_90 -dc", "fix the program")] {
        let copy = Copy::of(&built(flags, "o"));
        assert!(copy.exits(1, &format!("fix file {DEPTH}")).contains(note) && copy.is_original("file"), "{flags}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn one_kernel_without_a_bound_stops_all_unless_a_part_is_chosen() {
    let copy = Copy::of(&built("-gencode arch=compute_80,code=[sm_80,sm_90] -c", "o"));
    fs::copy(repo("examples/bvh.cubin"), copy.path("other")).unwrap();
    assert!(copy.exits(1, &format!("fix . {DEPTH}")).contains("bvh::traverse=N"));
    assert!(copy.exits(1, "fix file --depth descend=6000").contains("can't fit"));
    copy.exits(2, &format!("fix file missing {DEPTH}"));
    assert!(copy.is_original("file"));
    copy.exits(0, &format!("fix . {DEPTH} --kernel probe --arch sm_90"));
    assert_eq!(copy.recorded("file").iter().map(|stack| stack == "UNKNOWN").collect::<Vec<_>>(), [true, false]);
}

#[test]
#[ignore = "needs CUDA"]
fn modes_and_links_are_kept() {
    let copy = Copy::of(&object());
    fs::set_permissions(copy.path("file"), fs::Permissions::from_mode(0o551)).unwrap();
    fs::hard_link(copy.path("file"), copy.path("shared")).unwrap();
    symlink("file", copy.path("link")).unwrap();
    copy.exits(0, &format!("fix link {DEPTH} --output new"));
    assert!(copy.is_original("file") && !copy.is_original("new"));
    copy.exits(0, &format!("fix link {DEPTH}"));
    assert!(copy.path("link").is_symlink() && copy.is_original("shared") && !copy.is_original("file"));
    for name in ["file", "new"] {
        assert_eq!(copy.path(name).metadata().unwrap().permissions().mode() & 0o7777, 0o551);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn every_copy_in_a_folder_is_fixed() {
    let copy = Copy::of(&object());
    fs::hard_link(copy.path("file"), copy.path("hard")).unwrap();
    fs::copy(object(), copy.folder.path().join(OsStr::from_bytes(b"caf\xe9.o"))).unwrap();
    fs::copy(archive("twice.a", "qc", &[object(), object()]), copy.path("twice.a")).unwrap();
    assert_eq!(copy.json(&format!("fix . {DEPTH}"))["kernels"].as_array().unwrap().len(), 5);
    for entry in copy.folder.path().read_dir().unwrap() {
        stdout(copy.command(&format!("check {DEPTH}")).arg(entry.unwrap().path()));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_file_that_cannot_be_written_leaves_the_others_as_they_were() {
    let copy = Copy::of(&object());
    fs::copy(archive("twice.a", "qc", &[object(), object()]), copy.path("twice.a")).unwrap();
    let script = format!("trap '' XFSZ; exec prlimit --fsize={} \"$0\" fix . {DEPTH}", copy.original.len() + 100);
    let mut command = Command::new("sh");
    let output =
        command.args(["-c", &script, env!("CARGO_BIN_EXE_custack")]).current_dir(&copy.folder).output().unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("twice.a"), "{}", stderr(&output));
    assert!(copy.is_original("file") && copy.folder.path().read_dir().unwrap().count() == 2);
}

#[test]
#[ignore = "needs CUDA"]
fn a_wheel_keeps_its_record_right_and_a_signed_file_is_refused() {
    let pack = "import base64, hashlib, sys, zipfile
with zipfile.ZipFile('file', 'w', zipfile.ZIP_DEFLATED) as wheel:
    wheel.write(sys.argv[1], 'p/a,b.so')
    wheel.writestr('p-1.dist-info/RECORD', '\"p/a,b.so\",sha256=old,1\\r\\np-1.dist-info/RECORD,,\\r\\n')
    for name in sys.argv[2:]: wheel.writestr(name, '')";
    let verify = "import base64, csv, hashlib, zipfile
wheel = zipfile.ZipFile('file')
name, digest, _ = next(csv.reader(wheel.read('p-1.dist-info/RECORD').decode().splitlines()))
assert digest == 'sha256=' + base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()).decode().rstrip('=')
assert wheel.getinfo(name).external_attr >> 16 == 0o100751, oct(wheel.getinfo(name).external_attr >> 16)";
    let copy = Copy::of(&object());
    fs::copy(object(), copy.path("member")).unwrap();
    fs::set_permissions(copy.path("member"), fs::Permissions::from_mode(0o751)).unwrap();
    let python =
        |arguments: &[&str]| stdout(Command::new("python3").arg("-c").args(arguments).current_dir(&copy.folder));
    python(&[pack, "member"]);
    copy.exits(0, &format!("fix file {DEPTH}"));
    copy.exits(0, &format!("check file {DEPTH}"));
    python(&[verify]);
    python(&[pack, "member", "p-1.dist-info/RECORD.jws"]);
    assert!(copy.exits(2, &format!("fix file {DEPTH}")).contains("is signed"));

    let mut link = Command::new("ld");
    stdout(link.arg("-mi386pep").arg(wrapped(&cubin(), "pe-x86-64", ".rdata")).arg("-o").arg(copy.path("a.exe")));
    copy.exits(0, &format!("fix a.exe {DEPTH} -o b.exe"));
    // The fifth data directory locates the certificates.
    let mut program = fs::read(copy.path("a.exe")).unwrap();
    let directory = usize::from(program[0x3c]) + 24 + 112 + 4 * 8;
    program[directory..][..8].copy_from_slice(&[8, 0, 0, 0, 8, 0, 0, 0]);
    fs::write(copy.path("a.exe"), program).unwrap();
    assert!(copy.exits(2, &format!("fix a.exe {DEPTH}")).contains("is signed"));
}

/// A limit on the size of files stops the writer at any byte: with an error, as a full disk does, or by a signal.
#[test]
#[ignore = "needs CUDA"]
fn a_full_disk_or_a_kill_leaves_the_old_file_whole() {
    let copy = Copy::of(&object());
    let test = |(bytes, kills): (usize, bool)| {
        let trap = if kills { "" } else { "trap '' XFSZ;" };
        let script = format!("{trap} exec prlimit --core=0 --fsize={bytes} \"$0\" fix file {DEPTH}");
        let mut command = Command::new("sh");
        let output = command.args(["-c", &script, env!("CARGO_BIN_EXE_custack")]).current_dir(&copy.folder).output()?;
        prop_assert_eq!(
            (output.status.code(), output.status.signal()),
            if kills { (None, Some(25)) } else { (Some(2), None) }
        );
        prop_assert!(copy.is_original("file") && (kills || copy.folder.path().read_dir()?.count() == 1));
        Ok(())
    };
    runner(24).run(&(0..copy.original.len(), any::<bool>()), test).unwrap();

    copy.exits(0, &format!("fix file {DEPTH} -o fixed"));
    let test = |microseconds| {
        fs::write(copy.path("file"), &copy.original)?;
        let mut child = copy.command(&format!("fix file {DEPTH}")).stdout(Stdio::null()).spawn()?;
        std::thread::sleep(std::time::Duration::from_micros(microseconds));
        child.kill()?;
        child.wait()?;
        prop_assert!(copy.is_original("file") || fs::read(copy.path("file"))? == fs::read(copy.path("fixed"))?);
        Ok(())
    };
    runner(40).run(&(0..40_000_u64), test).unwrap();
}
