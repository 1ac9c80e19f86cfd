//! What each finding and each figure of the compiler means. The text is that of the manual's pages.
//!
//! A section's heading lists the names of its term, and its first paragraph is a summary.

/// A page of terms.
pub struct Page {
    /// What its terms are.
    pub title: &'static str,
    markdown: &'static str,
}

/// Every page.
pub const PAGES: [Page; 2] = [
    Page { title: "Findings", markdown: include_str!("../docs/findings.md") },
    Page { title: "Figures", markdown: include_str!("../docs/figures.md") },
];

/// One term.
#[derive(Clone, Copy)]
pub struct Term {
    heading: &'static str,
    /// Its section, without the heading.
    pub markdown: &'static str,
}

/// A part of a term's text.
pub enum Block {
    /// Prose, with the line breaks of the source.
    Paragraph(&'static str),
    /// The language of a code block, and its lines.
    Code(#[allow(dead_code, reason = "the tests run the examples by their language")] &'static str, &'static str),
}

impl Page {
    /// Its terms, in order.
    pub fn terms(&self) -> impl Iterator<Item = Term> + use<> {
        let sections = self.markdown.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'));
        sections.map(|(heading, markdown)| Term { heading, markdown: markdown.trim() })
    }
}

impl Term {
    /// The name that custack uses.
    pub fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// Every name that it goes by.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.heading.split(", ")
    }

    /// What it is, in one line.
    pub fn summary(self) -> String {
        self.markdown.split("\n\n").next().unwrap_or_default().replace('\n', " ")
    }

    /// Its text, in order.
    pub fn blocks(self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (index, part) in self.markdown.split("```").enumerate() {
            match part.split_once('\n') {
                Some((language, lines)) if index % 2 == 1 => blocks.push(Block::Code(language, lines)),
                _ => blocks
                    .extend(part.split("\n\n").map(str::trim).filter(|text| !text.is_empty()).map(Block::Paragraph)),
            }
        }
        blocks
    }
}

/// The terms of all pages.
pub fn terms() -> impl Iterator<Item = Term> {
    PAGES.iter().flat_map(Page::terms)
}

/// The terms that `text` names. It may be a name, or a piece of a message such as `68 bytes spill stores, 40 cmem[14]`.
pub fn find(text: &str) -> Vec<Term> {
    let asked = words(text);
    let mut found: Vec<Term> = Vec::new();
    let mut rest = &asked[..];
    while !rest.is_empty() {
        let named = terms().flat_map(|term| term.names().map(move |name| (words(name), term)));
        let longest = named.filter(|(name, _)| rest.starts_with(name)).max_by_key(|(name, _)| name.len());
        rest = &rest[longest.as_ref().map_or(1, |(name, _)| name.len())..];
        found.extend(longest.map(|(_, term)| term).filter(|term| found.iter().all(|old| old.heading != term.heading)));
    }
    found
}

/// Lower-case words and numbers, so that `cmem[3]`, `CONSTANT[3]` and `cmem3` are alike, and so are singular and plural.
fn words(text: &str) -> Vec<String> {
    let text = text.to_ascii_lowercase().replace("constant", "cmem").replace("analyzed", "analysed");
    let kind = |byte: &u8| (byte.is_ascii_alphabetic(), byte.is_ascii_digit());
    let runs = text.as_bytes().chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run[0].is_ascii_alphanumeric());
    runs.map(|run| String::from_utf8_lossy(run).trim_end_matches('s').to_owned()).collect()
}
