//! Splits a compiler's command line into options and inputs, with its option files spelled out.
//!
//! The grammar is nvcc's, widened to what GCC, clang and the scripts that imitate them take.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, io};

use custack_model::names::printable;

/// Option files may name each other this deep.
const MAX_NESTING: usize = 15;
/// The most bytes of option files for one command.
const MAX_BYTES: u64 = 64 << 20;

/// The options that take a value, each under all its names. The first is the one that [`CompilerArgs`] knows it by.
const WITH_VALUE: &str = "\
    -o,--output-file,--output -odir,--output-directory -optf,--options-file -x,--x -Werror,--Werror -keep-dir,--keep-dir \
    -rdc,--relocatable-device-code -arch,--gpu-architecture,--arch -code,--gpu-code -gencode,--generate-code \
    -Xptxas,--ptxas-options,-Xcuda-ptxas -Xnvlink,--nvlink-options -Xcompiler,--compiler-options -Xlinker,--linker-options \
    -Xarchive,--archive-options -Xnvprune,--nvprune-options -Xtileiras,--tileiras-options -Xcudafe -Xcicc -Xfatbin \
    -include,--pre-include -l,--library -D,--define-macro -U,--undefine-macro -I,--include-path \
    -isystem,--system-include -L,--library-path -MF,--dependency-output -MT,--dependency-target-name \
    -ccbin,--compiler-bindir -arbin,--archiver-binary -cudart,--cudart -cudadevrt,--cudadevrt \
    -ldir,--libdevice-directory -target-dir,--target-directory -opt-info,--optimization-info -O,--optimize \
    -Ofc,--Ofast-compile -dopt,--dopt -ftemplate-backtrace-limit,--ftemplate-backtrace-limit \
    -ftemplate-depth,--ftemplate-depth -std,--std -stdlib,--stdlib -m,--machine -apply-controls,--apply-controls \
    -static-global-template-stub,--static-global-template-stub -t,--threads -fmax-errors,--fmax-errors \
    -device-entity-has-hidden-visibility,--device-entity-has-hidden-visibility -split-compile,--split-compile \
    -split-compile-extended,--split-compile-extended -fdevice-time-trace,--fdevice-time-trace -time,--time \
    -fdevice-time-trace-granularity,--fdevice-time-trace-granularity -run-args,--run-args -e,--entries \
    -idp,--input-drive-prefix -ddp,--dependency-drive-prefix -dp,--drive-prefix -maxrregcount,--maxrregcount \
    -ftz,--ftz -prec-div,--prec-div -prec-sqrt,--prec-sqrt -fmad,--fmad -default-stream,--default-stream \
    -diag-error,--diag-error -diag-suppress,--diag-suppress -diag-warn,--diag-warn -hls,--host-linker-script \
    -brief-diag,--brief-diagnostics -jtd,--jump-table-density -device-stack-protector,--device-stack-protector \
    -compress-mode,--compress-mode -frandom-seed,--frandom-seed -fdevice-sanitize,--fdevice-sanitize \
    -tile-preview,--tile-preview --cuda-path -Xclang";

/// An option file that can't be read.
#[derive(Debug, thiserror::Error)]
#[error("the option file {} can't be read: {cause}", printable(&path.to_string_lossy()))]
pub struct OptionFileError {
    path: PathBuf,
    cause: io::Error,
}

/// What a compiler, or one of its tools, is told.
#[derive(Debug, Default)]
pub struct CompilerArgs {
    /// The files to work on.
    pub inputs: Vec<PathBuf>,
    /// The first option file that could not be read. The rest of the command is read without it.
    pub error: Option<OptionFileError>,
    flags: Vec<Vec<u8>>,
    values: Vec<(&'static str, Vec<u8>)>,
    file_bytes: u64,
}

impl CompilerArgs {
    /// Reads `words`.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Self {
        let mut args = Self::default();
        args.take(words.into_iter().collect(), 0);
        args
    }

    fn take(&mut self, words: Vec<OsString>, nesting: usize) {
        let mut words = words.into_iter().map(OsString::into_encoded_bytes).peekable();
        while let Some(word) = words.next() {
            let mut halves = word.splitn(2, |&byte| byte == b'=');
            let Some(option) = option_with_value(halves.next().unwrap_or_default()) else {
                match &word[..] {
                    [b'@', file @ ..] if path(file).exists() => self.take_file(path(file), b"\"'", nesting + 1),
                    [b'-', _, ..] => self.flags.push(word),
                    _ => self.inputs.push(path(&word)),
                }
                continue;
            };
            let attached = halves.next().map(<[u8]>::to_vec);
            let value = attached.or_else(|| words.next_if(|next| is_value_of(option, next))).unwrap_or_default();
            if option != "-optf" {
                self.values.push((option, value));
                continue;
            }
            for file in value.split(|&byte| byte == b',') {
                self.take_file(path(file), NVCC_QUOTES, nesting + 1);
            }
        }
    }

    fn take_file(&mut self, path: PathBuf, quotes: &[u8], nesting: usize) {
        match self.read_file(&path, nesting) {
            Ok(text) => self.take(split(&text, quotes), nesting),
            Err(cause) => drop(self.error.get_or_insert(OptionFileError { path, cause })),
        }
    }

    fn read_file(&mut self, path: &Path, nesting: usize) -> io::Result<Vec<u8>> {
        let metadata = fs::metadata(path)?;
        // What is read from a pipe would be lost to the compiler.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // The floor keeps short files that name each other many times from taking long.
        self.file_bytes += metadata.len().max(4096);
        if nesting > MAX_NESTING || self.file_bytes > MAX_BYTES {
            return Err(io::Error::other("the option files are too large, or nested too deeply"));
        }
        fs::read(path)
    }

    /// Whether one of these options without a value is given. Spaces separate them.
    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|flag| is_among(flag, names))
    }

    /// Whether one of the options `on` is given, and none of `off` after it.
    pub fn is_on(&self, on: &str, off: &str) -> bool {
        self.flags.iter().rev().take_while(|flag| !is_among(flag, off)).any(|flag| is_among(flag, on))
    }

    /// The rest of each option that starts with `prefix`, as in `-lm`.
    pub fn attached<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        self.flags.iter().filter_map(|flag| flag.strip_prefix(prefix.as_bytes())).map(path)
    }

    /// Every value of an option that names a file.
    pub fn paths(&self, option: &'static str) -> impl Iterator<Item = PathBuf> {
        self.values(option).map(path)
    }

    /// The last value of an option.
    pub fn last(&self, option: &'static str) -> Option<&[u8]> {
        self.values(option).last()
    }

    /// Every item of an option that takes a list.
    pub fn items(&self, option: &'static str) -> impl Iterator<Item = &[u8]> {
        self.values(option).flat_map(|value| value.split(|byte| b", \"[]=".contains(byte)))
    }

    /// What `option` and the text of an environment variable hand on to a tool such as ptxas.
    pub fn for_tool(&self, option: &'static str, variable: &OsStr) -> Self {
        let pieces = self.values(option).flat_map(|value| value.split(|&byte| byte == b','));
        Self::read(pieces.chain([variable.as_encoded_bytes()]).flat_map(|piece| split(piece, NVCC_QUOTES)))
    }

    fn values(&self, option: &'static str) -> impl Iterator<Item = &[u8]> {
        self.values.iter().filter(move |(name, _)| *name == option).map(|(_, value)| &value[..])
    }
}

fn is_among(flag: &[u8], names: &str) -> bool {
    names.split(' ').any(|name| name.as_bytes() == flag)
}

/// The name that [`CompilerArgs`] knows an option by, if it takes a value.
pub fn option_with_value(name: &[u8]) -> Option<&'static str> {
    let mut options = WITH_VALUE.split(' ').filter(|_| name.starts_with(b"-"));
    options.find(|names| names.split(',').any(|known| known.as_bytes() == name))?.split(',').next()
}

/// To GCC and ptxas, options such as `-O` and `-Werror` are whole without a value.
fn is_value_of(option: &str, next: &[u8]) -> bool {
    match option {
        "-Werror" | "-O" if next.contains(&b'.') => false,
        _ => option.starts_with("-X") || option == "-run-args" || !matches!(next, [b'-', _, ..]),
    }
}

/// The path that `bytes` spell.
pub fn path(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Unlike a shell or GCC, nvcc knows no single quotes.
pub const NVCC_QUOTES: &[u8] = b"\"";

/// Splits an option file or variable into words. It has no comments.
pub fn split(text: &[u8], quotes: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut open_quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\\', _) if cfg!(unix) => word.extend(bytes.next()),
            (_, Some(quote)) if byte == quote => open_quote = None,
            (_, None) if quotes.contains(&byte) => open_quote = Some(byte),
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.iter().filter(|word| !word.is_empty()).map(|word| path(word).into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_option_file_that_names_itself_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let argument = format!("-optf={0},{0}", file.path().display());
        fs::write(&file, &argument).unwrap();
        assert!(CompilerArgs::read([argument.into()]).error.unwrap().to_string().contains("nested too deeply"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_come_back_whole(
            words in prop::collection::vec("[a-z#' =é-]{1,8}", 0..6),
            gap in "( |\t|\r\n|\n){1,3}",
        ) {
            let text = words.iter().map(|word| format!("\"{word}\"{gap}")).collect::<String>();
            prop_assert_eq!(split(text.as_bytes(), NVCC_QUOTES), words.iter().map(OsString::from).collect::<Vec<_>>());
        }
    }
}
