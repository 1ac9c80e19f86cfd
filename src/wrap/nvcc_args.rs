//! Splits nvcc's command line into options and inputs, with its option files and environment spelled out.

use std::fs;

/// Option files may name each other this deep.
const MAX_NESTING: usize = 15;
/// The most bytes of option files for one command.
const MAX_BYTES: u64 = 64 << 20;

/// The options that take a value, each under all its names. The first is the one that [`NvccArgs`] knows it by.
const WITH_VALUE: &str = "\
    -o,--output-file -odir,--output-directory -optf,--options-file -x,--x -Werror,--Werror -keep-dir,--keep-dir \
    -rdc,--relocatable-device-code -arch,--gpu-architecture -code,--gpu-code -gencode,--generate-code \
    -Xptxas,--ptxas-options -Xnvlink,--nvlink-options -Xcompiler,--compiler-options -Xlinker,--linker-options \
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
    -tile-preview,--tile-preview";

/// What nvcc is told.
#[derive(Debug, Default)]
pub struct NvccArgs {
    /// The files to work on.
    pub inputs: Vec<String>,
    flags: Vec<String>,
    values: Vec<(&'static str, String)>,
    file_bytes: u64,
}

impl NvccArgs {
    /// Reads `arguments`, and the variables that nvcc puts around them. The error names an unreadable option file.
    pub fn read(arguments: Vec<String>, variable: impl Fn(&str) -> String) -> Result<Self, String> {
        let mut words = Self::default();
        words.take(
            [split(&variable("NVCC_PREPEND_FLAGS")), arguments, split(&variable("NVCC_APPEND_FLAGS"))].concat(),
            0,
        )?;
        Ok(words)
    }

    fn take(&mut self, words: Vec<String>, nesting: usize) -> Result<(), String> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (name, attached) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
            let Some(option) = option_with_value(name) else {
                if word.starts_with('-') && word != "-" { &mut self.flags } else { &mut self.inputs }.push(word);
                continue;
            };
            let value = attached.map(str::to_owned).or_else(|| words.next()).unwrap_or_default();
            match option {
                "-optf" => value.split(',').try_for_each(|path| self.take_file(path, nesting + 1))?,
                _ => self.values.push((option, value)),
            }
        }
        Ok(())
    }

    fn take_file(&mut self, path: &str, nesting: usize) -> Result<(), String> {
        let failed = |cause: &dyn std::fmt::Display| format!("cannot read the option file {path}: {cause}");
        let metadata = fs::metadata(path).map_err(|error| failed(&error))?;
        // What is read from a pipe would be lost to nvcc.
        if !metadata.is_file() {
            return Err(failed(&"it is not a regular file"));
        }
        // The floor keeps short files that name each other many times from taking long.
        self.file_bytes += metadata.len().max(4096);
        if nesting > MAX_NESTING || self.file_bytes > MAX_BYTES {
            return Err(failed(&"the option files are too large, or nested too deeply"));
        }
        let bytes = fs::read(path).map_err(|error| failed(&error))?;
        self.take(split(&String::from_utf8_lossy(&bytes)), nesting)
    }

    /// Whether one of these options without a value is given.
    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.as_str()))
    }

    /// The last value of an option.
    pub fn last(&self, option: &str) -> Option<&str> {
        self.values.iter().rfind(|(name, _)| *name == option).map(|(_, value)| value.as_str())
    }

    /// Every item of an option that takes a list.
    pub fn items(&self, option: &'static str) -> impl Iterator<Item = &str> {
        let values = self.values.iter().filter(move |(name, _)| *name == option);
        values.flat_map(|(_, value)| value.split([',', ' ', '"', '[', ']', '=']))
    }
}

fn option_with_value(name: &str) -> Option<&'static str> {
    let mut options = WITH_VALUE.split(' ').filter(|_| name.starts_with('-'));
    options.find(|names| names.split(',').any(|known| known == name))?.split(',').next()
}

/// Splits as nvcc does. Unlike a shell, it knows no single quotes and no comments.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if cfg!(unix) => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() && !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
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
        assert!(NvccArgs::read(vec![argument], |_| String::new()).unwrap_err().contains("nested too deeply"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_come_back_whole(
            words in prop::collection::vec("[a-z#' =é-]{1,8}", 0..6),
            gap in "( |\t|\r\n|\n){1,3}",
        ) {
            let text = words.iter().map(|word| format!("\"{word}\"{gap}")).collect::<String>();
            prop_assert_eq!(split(&text), words);
        }
    }
}
