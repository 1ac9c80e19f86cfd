//! Where CUPTI may be. The injected library tries each candidate in turn, since only the driver knows which will do.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The loader finds these by itself, starting with one that the program has loaded already.
const NAMES: [&str; 3] = ["libcupti.so.13", "libcupti.so.12", "libcupti.so"];

/// Under the root of a toolkit, of a conda environment or of a Python installation. `*` ends a name.
const FOLDERS: [&str; 6] = [
    "extras/CUPTI/lib64",
    "lib64",
    "lib",
    "targets/*/lib",
    "lib/python*/site-packages/nvidia/cu*/lib",
    "lib/python*/dist-packages/nvidia/cu*/lib",
];

/// The libraries to try for `program`, the likeliest first.
pub fn candidates(program: &Path) -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let programs = [Some(program.to_owned()), env::current_exe().ok()].into_iter().flatten();
    let bin_folders = programs
        .filter_map(|path| Some(path.parent()?.to_owned()))
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>());
    let roots = (variables.iter().filter_map(env::var_os).map(PathBuf::from))
        .chain(bin_folders.filter_map(|folder| Some(folder.parent()?.to_owned())))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(["usr/local/cuda*", "opt/cuda*"].iter().flat_map(|pattern| expand(Path::new("/"), pattern)));
    NAMES.iter().map(PathBuf::from).chain(libraries_under(roots)).collect()
}

/// What to do when no candidate could be used. `errors` has a line for each.
pub fn explain_failure(errors: &str) -> String {
    if errors.contains("MULTIPLE_SUBSCRIBERS") {
        return "CUPTI serves one tool at a time: run the program without its profiler, debugger or sanitizer".into();
    }
    let telling: Vec<_> = errors.lines().filter(|line| !NAMES.iter().any(|name| is_absent(line, name))).collect();
    let cause = if telling.is_empty() { "none was found".into() } else { telling.join("; ") };
    format!(
        "measuring needs NVIDIA's CUPTI library ({cause}): install it with `pip install nvidia-cuda-cupti` for a \
         CUDA 13 driver or `pip install nvidia-cuda-cupti-cu12` for CUDA 12, or name its file with --cupti"
    )
}

fn is_absent(error: &str, name: &str) -> bool {
    error.strip_prefix(name).is_some_and(|rest| rest.starts_with(": cannot open"))
}

fn libraries_under(roots: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut libraries = Vec::new();
    for root in roots {
        let found = FOLDERS.iter().flat_map(|folder| expand(&root, &format!("{folder}/libcupti.so*")));
        for library in found.filter_map(|path| path.canonicalize().ok()) {
            if !libraries.contains(&library) {
                libraries.push(library);
            }
        }
    }
    libraries
}

/// The paths under `root` that match, higher versions first.
fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |folders, part| {
        let Some(prefix) = part.strip_suffix('*') else {
            return folders.iter().map(|folder| folder.join(part)).collect();
        };
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let matching = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
        paths.sort_by(|a, b| b.cmp(a));
        paths
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_libraries_that_were_there_and_would_not_do() {
        let absent = "libcupti.so.13: cannot open shared object file: No such file or directory";
        assert!(explain_failure(absent).contains("(none was found): install it with `pip install nvidia-cuda-cupti`"));
        let unfit = "libcupti.so.12: CUPTI_ERROR_NOT_INITIALIZED";
        assert!(explain_failure(&format!("{absent}\n{unfit}")).contains(&format!("({unfit})")));
        assert!(explain_failure("libcupti.so: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED").contains("profiler"));
    }

    #[test]
    fn toolkits_and_wheels_are_searched_and_each_file_is_tried_once() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let expected = [
            "extras/CUPTI/lib64/libcupti.so.2025.3.1",
            "lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
            "lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
        ]
        .map(|path| root.join(path));
        for path in expected.iter().chain([&root.join("lib/libcupti_static.a")]) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        std::os::unix::fs::symlink(&expected[0], expected[0].with_file_name("libcupti.so")).unwrap();
        assert_eq!(libraries_under([root.clone(), root.join("missing"), root].into_iter()), expected);
    }
}
