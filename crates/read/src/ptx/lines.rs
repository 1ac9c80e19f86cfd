//! Source lines from `.loc` and `.file`. An address is an offset into the text.

use custack_model::{SourceLine, SourceMap};
use rustc_hash::FxHashMap;

use super::syntax::{Statements, number};

/// Levels of inlining that are followed, and the `.loc` lines that are searched for them.
const MAX_INLINING: usize = 64;
const MAX_SEARCH: usize = 4096;

/// File, line and column.
type Position = [u64; 3];

pub struct Lines<'a> {
    text: &'a [u8],
    files: FxHashMap<u64, String>,
    functions: Vec<usize>,
    /// Where the `.loc` directives are. They are parsed on demand.
    locations: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, files: FxHashMap::default(), functions: Vec::new(), locations: Vec::new() }
    }

    /// `.file 1 "path"`, or clang's `.file 1 "folder" "name"`.
    pub fn add_file(&mut self, tokens: &[&[u8]]) {
        let strings = tokens.iter().filter_map(|token| token.strip_prefix(b"\"")?.strip_suffix(b"\""));
        let parts: Vec<_> = strings.map(|part| String::from_utf8_lossy(part).replace(r"\\", r"\")).collect();
        let path = match &parts[..] {
            [folder, name] if !name.starts_with('/') => format!("{folder}/{name}"),
            [.., path] => path.clone(),
            [] => return,
        };
        self.files.extend(tokens.get(1).and_then(|index| number(index)).map(|index| (index, path)));
    }

    pub fn add_function(&mut self, at: usize) {
        self.functions.push(at);
    }

    pub fn add_location(&mut self, at: usize) {
        self.locations.push(at);
    }

    /// The position of a `.loc`, and the one that it was inlined at.
    fn parse(&self, at: usize) -> Option<(Position, Option<Position>)> {
        fn position<'a>(mut tokens: impl Iterator<Item = &'a [u8]>) -> Option<Position> {
            let mut next = || tokens.next().and_then(number);
            Some([next()?, next()?, next().unwrap_or(0)])
        }
        let tokens = Statements::new(self.text, at).next()?.tokens();
        let caller = position(tokens.clone().skip_while(|token| token != b"inlined_at").skip(1));
        Some((position(tokens.skip(1))?, caller))
    }

    /// The `.loc` directives that lead up to `address` in its function. For the function itself, that is its first.
    fn leading(&self, address: usize) -> &[usize] {
        let next = self.functions.partition_point(|&start| start <= address);
        let Some(&start) = self.functions[..next].last() else { return &[] };
        let rank = |offset: usize| self.locations.partition_point(|&at| at < offset);
        let own = &self.locations[rank(start)..rank(self.functions.get(next).copied().unwrap_or(usize::MAX))];
        &own[..own.partition_point(|&at| at < address).max(1).min(own.len())]
    }
}

impl SourceMap for Lines<'_> {
    fn locate(&self, address: u64) -> Vec<SourceLine> {
        let mut earlier = self.leading(address as usize).iter().rev().take(MAX_SEARCH).filter_map(|&at| self.parse(at));
        let mut chain = Vec::new();
        let mut link = earlier.find(|([_, line, _], _)| *line > 0);
        while let Some(([file, line, _], caller)) = link.filter(|_| chain.len() < MAX_INLINING) {
            chain.extend(self.files.get(&file).map(|file| SourceLine { file: file.clone(), line }));
            // A call that was itself inlined has a `.loc` of its own further up.
            link = caller.map(|caller| earlier.find(|(position, _)| *position == caller).unwrap_or((caller, None)));
        }
        chain
    }
}
