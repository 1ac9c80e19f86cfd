//! Matches the words of a message however they are spaced, since a line can wrap anywhere.

const QUOTES: [char; 3] = ['\'', '"', '`'];

pub struct Cursor<'a> {
    text: &'a str,
    pub at: usize,
    /// Whether the text ended in the middle of something, so that the next line may go on with it.
    pub ran_out: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        Self { text, at, ran_out: false }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip_spaces(&mut self) {
        self.at = self.text.len() - self.rest().trim_start_matches(' ').len();
    }

    /// Steps over `phrase` if it comes next.
    pub fn eat(&mut self, phrase: &str) -> Option<()> {
        let mut found = self.rest().bytes().enumerate().filter(|(_, byte)| *byte != b' ');
        let mut length = 0;
        for wanted in phrase.bytes().filter(|byte| *byte != b' ') {
            match found.next() {
                Some((at, byte)) if byte == wanted => length = at + 1,
                Some(_) => return None,
                None => {
                    self.ran_out = true;
                    return None;
                }
            }
        }
        self.at += length;
        Some(())
    }

    /// Runs `read`, and steps back if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        read(self).or_else(|| {
            self.at = start;
            None
        })
    }

    /// The longest run of such bytes, which may be empty.
    pub fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        self.skip_spaces();
        let rest = self.rest();
        self.take(rest.bytes().position(|byte| !belongs(byte)).unwrap_or(rest.len()))
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.at += length;
        self.ran_out |= self.rest().trim_ascii_start().is_empty();
        taken
    }

    pub fn number(&mut self) -> Option<u64> {
        self.take_while(|byte| byte.is_ascii_digit()).parse().ok()
    }

    pub fn quote(&mut self) -> Option<()> {
        self.skip_spaces();
        self.ran_out |= self.rest().is_empty();
        self.at += self.rest().starts_with(QUOTES).then_some(1)?;
        Some(())
    }

    /// The text up to the closing quote, once the opening one has been read.
    pub fn quoted(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let mut quotes = memchr::memchr3_iter(b'\'', b'"', b'`', rest.as_bytes());
        while let Some(end) = quotes.next() {
            // LLVM's demangler puts quotes around these.
            if ["lambda", "unnamed"].iter().any(|word| rest[end + 1..].starts_with(word)) {
                quotes.next();
            } else {
                self.at += end + 1;
                return Some(&rest[..end]);
            }
        }
        self.ran_out = true;
        None
    }
}
