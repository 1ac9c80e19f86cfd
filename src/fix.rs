//! Takes the edits of a fix to their files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use custack_analysis::Settings;
use custack_model::names::printable;
use custack_read::patch::{self, Edit, Patch};
use custack_report::Options;

/// A file that could not be fixed, and is as it was.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", printable(&path.to_string_lossy()))]
pub struct FixError {
    path: PathBuf,
    cause: patch::Error,
}

/// How to analyse for a fix: every copy of the code, and not only what the named GPU runs.
pub fn options(settings: Settings) -> Options {
    Options { settings: Settings { keeps_copies: true, only_for_gpu: false, ..settings }, ..Options::default() }
}

/// The files that a fix changes. Room has been found in all of them before the first is written.
pub struct Patches<'e>(Vec<(PathBuf, Patch<'e>)>);

impl<'e> Patches<'e> {
    /// Each file that `edits` name, to be replaced.
    pub fn in_place(edits: &'e [Edit]) -> Result<Self, FixError> {
        let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for edit in edits {
            by_file.entry(&*edit.image.input).or_default().push(edit);
        }
        let patches = by_file.into_iter().map(|(name, edits)| {
            let path = path_named(name);
            Ok((path.clone(), plan(&path, &edits)?))
        });
        patches.collect::<Result<_, _>>().map(Self)
    }

    /// A copy of `input` at `output`, with `edits` if there are any.
    pub fn into_copy(edits: &'e [Edit], input: &Path, output: &Path) -> Result<Self, FixError> {
        Ok(Self(vec![(output.into(), plan(input, &Vec::from_iter(edits))?)]))
    }

    /// Whether a file has another name, which the analysis passes over and which keeps the old contents.
    pub fn splits_hard_links(&self) -> bool {
        self.0.iter().any(|(_, patch)| patch.has_other_links())
    }

    /// Writes the files of a batch before it replaces the first, so that a full disk or a closed folder changes none.
    pub fn write(&self) -> Result<(), FixError> {
        /// Each file of a batch is held open.
        const BATCH: usize = 100;
        for batch in self.0.chunks(BATCH) {
            let stage = |(path, patch): &(PathBuf, Patch)| {
                patch.stage(path).map_err(|cause| {
                    let is_of_input = matches!(cause, patch::Error::Input(_));
                    FixError { path: if is_of_input { patch.source() } else { path }.into(), cause }
                })
            };
            let staged: Vec<_> = batch.iter().map(stage).collect::<Result<_, _>>()?;
            for ((path, _), file) in batch.iter().zip(staged) {
                file.commit().map_err(|cause| FixError { path: path.clone(), cause })?;
            }
        }
        Ok(())
    }
}

fn plan<'e>(path: &Path, edits: &[&'e Edit]) -> Result<Patch<'e>, FixError> {
    Patch::plan(path, edits).map_err(|cause| FixError { path: path.into(), cause })
}

/// The path that a report shows as `name`, in which bytes that are not UTF-8 have been replaced.
fn path_named(name: &str) -> PathBuf {
    if !name.contains(char::REPLACEMENT_CHARACTER) {
        return name.into();
    }
    Path::new(name).iter().fold(PathBuf::new(), |folder, shown| {
        let entries = Path::new(".").join(&folder).read_dir().into_iter().flatten().flatten();
        let names: Vec<_> =
            entries.map(|entry| entry.file_name()).filter(|it| *it.to_string_lossy() == *shown).collect();
        folder.join(if let [only] = &names[..] { only } else { shown })
    })
}
