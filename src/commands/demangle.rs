//! `custack demangle`

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::ExitCode;

use custack_model::names;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use super::error::{Error, Result};

/// A log repeats each symbol several times within a few lines.
const REMEMBERED_SYMBOLS: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Symbols, one to a line of output. Without any, standard input is copied with its symbols replaced
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print whole declarations, with all template arguments and parameters
    #[arg(long, visible_alias = "full")]
    full_names: bool,
    /// Print the qualified name alone, which names every instance in --depth, --alloca and --kernel
    #[arg(long, conflicts_with = "full_names")]
    template: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let spell = match args {
        Args { full_names: true, .. } => names::full,
        Args { template: true, .. } => names::qualified_name,
        _ => names::short,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    if args.names.is_empty() || args.names == ["-"] {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
        Filter { spell, recent: FxHashMap::default() }.copy(decoded, &mut out)?;
    } else {
        for name in &args.names {
            let unquoted = name.trim().trim_matches(['\'', '"', '‘', '’', '“', '”', '`']);
            writeln!(out, "{}", names::printable(&spell(unquoted)))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

struct Filter {
    spell: fn(&str) -> String,
    recent: FxHashMap<String, String>,
}

impl Filter {
    fn copy(&mut self, input: impl Read, out: &mut impl Write) -> Result<()> {
        let mut input = BufReader::with_capacity(64 << 10, input);
        let mut word = Vec::new();
        loop {
            // Flushed before each wait, so that a build's output shows as it comes.
            out.flush()?;
            let chunk = input.fill_buf().map_err(|error| Error::Message(format!("standard input: {error}")))?;
            if chunk.is_empty() {
                return Ok(self.write_word(&word, out)?);
            }
            for run in chunk.chunk_by(|a, b| is_symbol_byte(*a) == is_symbol_byte(*b)) {
                if is_symbol_byte(run[0]) && word.len() <= names::MAX_SYMBOL_BYTES {
                    word.extend_from_slice(run);
                } else {
                    self.write_word(&word, out)?;
                    word.clear();
                    out.write_all(run)?;
                }
            }
            let length = chunk.len();
            input.consume(length);
        }
    }

    fn write_word(&mut self, word: &[u8], out: &mut impl Write) -> io::Result<()> {
        let text = str::from_utf8(word).unwrap_or_default();
        // A colour code such as `ESC[1m` runs into the symbol after it.
        let colour = text.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['m', 'K']);
        let Some(symbol) = [Some(text), colour].into_iter().flatten().find(|text| names::is_mangled(text)) else {
            return out.write_all(word);
        };
        if !self.recent.contains_key(symbol) {
            if self.recent.len() == REMEMBERED_SYMBOLS {
                self.recent.clear();
            }

            self.recent.insert(symbol.into(), (self.spell)(symbol));
        }
        write!(out, "{}{}", &text[..text.len() - symbol.len()], self.recent[symbol])
    }
}

fn is_symbol_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}
