//! The shipped libraries of `tests/fixtures/corpus.toml`, downloaded on first use.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::stdout;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Library {
    #[serde(skip)]
    pub name: String,
    package: String,
    #[serde(default)]
    pip_flags: Vec<String>,
    member: PathBuf,
    /// The toolkit whose cuobjdump reads it. None reads a Windows file on Linux.
    pub cuobjdump: Option<String>,
    pub kernels: usize,
    #[serde(default)]
    pub stray_kernels: usize,
    #[serde(default)]
    pub stack_unknown: usize,
}

pub fn libraries() -> Vec<Library> {
    let table: BTreeMap<String, Library> = toml::from_str(include_str!("../../fixtures/corpus.toml")).unwrap();
    table.into_iter().map(|(name, library)| Library { name, ..library }).collect()
}

impl Library {
    fn folder(&self) -> PathBuf {
        let default = || std::env::home_dir().unwrap().join(".cache/custack-corpus");
        std::env::var_os("CUSTACK_CORPUS").map_or_else(default, PathBuf::from).join(&self.name)
    }

    pub fn wheel(&self) -> PathBuf {
        wheel_in(&self.folder()).unwrap_or_else(|| {
            eprintln!("downloading {}", self.package);
            let pip = ["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", &self.package];
            stdout(Command::new("python3").args(pip).args(&self.pip_flags).arg("--dest").arg(self.folder()));
            wheel_in(&self.folder()).unwrap()
        })
    }

    pub fn binary(&self) -> PathBuf {
        let path = self.folder().join(self.member.file_name().unwrap());
        if !path.exists() {
            let mut wheel = zip::ZipArchive::new(File::open(self.wheel()).unwrap()).unwrap();
            let mut partial = tempfile::NamedTempFile::new_in(self.folder()).unwrap();
            std::io::copy(&mut wheel.by_path(&self.member).unwrap(), &mut partial).unwrap();
            partial.persist(&path).unwrap();
        }
        path
    }
}

fn wheel_in(folder: &Path) -> Option<PathBuf> {
    let mut paths = fs::read_dir(folder).ok()?.map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|extension| extension == "whl"))
}
