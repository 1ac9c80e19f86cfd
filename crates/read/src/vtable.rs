//! Which slot of a vtable each of its words can be, under the Itanium C++ ABI.
//!
//! A vtable is a run of sub-tables, one for each base. Each has some offsets, the offset to the top of the object, a
//! type-information pointer, and then its functions, where an object's vtable pointer points. Nothing marks those
//! address points and a function can be null, so every place that could be one is taken as one.

const WORD_BYTES: i64 = 8;

/// A word of a vtable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// An offset, a null, or in whole-program code a function.
    Number(i64),
    /// The address of a function.
    Function,
    /// The address of anything else, which can only be type information.
    Data,
}

/// Whether the symbol is a vtable, or one that serves while a base is under construction.
pub fn is_vtable(symbol: &str) -> bool {
    let symbol = custack_model::names::strip_clone_prefix(symbol);
    symbol.starts_with("_ZTV") || symbol.starts_with("_ZTC")
}

/// The words of one vtable, with the places that its objects' pointers may point to.
pub struct Vtable {
    /// For each word, the address points that it may count from, as a range of `points`.
    reach: Vec<std::ops::Range<usize>>,
    points: Vec<usize>,
    /// The first word that can't be the offset of a virtual base.
    first_sure: usize,
}

impl Vtable {
    /// Lays out the words of the vtable `symbol`.
    pub fn new(symbol: &str, words: &[Word]) -> Self {
        // Only under construction can a base lie before the top of its object.
        let top_limit = if symbol.contains("_ZTC") { i64::MAX } else { 0 };
        let mut table = Self { reach: Vec::new(), points: Vec::new(), first_sure: 0 };
        let mut first_point = 0;
        let mut may_have_virtual_bases = false;
        // A base with no virtual function has its address point at the very end.
        for index in 0..=words.len() {
            if let [.., Word::Number(top), Word::Number(0) | Word::Data] = words[..index]
                && top <= top_limit
            {
                // With no virtual base, the primary sub-table starts the vtable and no other has an offset of 0.
                may_have_virtual_bases |= index > 2 && (top >= 0 || table.points.first() != Some(&2));
                table.points.push(index);
            }
            if matches!(words.get(index), Some(Word::Number(..0) | Word::Data)) {
                first_point = table.points.len();
            }
            table.reach.push(first_point..table.points.len());
        }
        if may_have_virtual_bases {
            table.first_sure = table.points.last().copied().unwrap_or(words.len());
        }
        table
    }

    /// The slots, in bytes, that the word at `offset` can be.
    pub fn slots(&self, offset: u64) -> impl Iterator<Item = i64> {
        let index = (offset / WORD_BYTES as u64) as usize;
        let points = self.reach.get(index).map_or(&[][..], |reach| &self.points[reach.clone()]);
        points.iter().map(move |point| (index - point) as i64 * WORD_BYTES)
    }

    /// Whether a positive number at `offset` must be a function, and can't be the offset of a virtual base.
    ///
    /// Such offsets stand only before an address point, and only in a vtable that does not start with two zeros.
    pub fn must_be_function(&self, offset: u64) -> bool {
        (offset / WORD_BYTES as u64) as usize >= self.first_sure && self.slots(offset).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Word::{Function, Number};
    use super::*;

    fn slots(table: &Vtable, word: u64) -> Vec<i64> {
        table.slots(word * 8).collect()
    }

    #[test]
    fn a_second_base_counts_its_slots_anew() {
        let words = [Number(0), Number(0), Function, Function, Number(-8), Number(0), Function];
        let table = Vtable::new("_ZTV1D", &words);
        assert_eq!([2, 3, 6].map(|word| slots(&table, word)), [[0], [8], [0]]);
        assert!(table.must_be_function(16));
    }

    #[test]
    fn a_leading_null_may_be_a_function_or_an_offset() {
        let table = Vtable::new("_ZTV1A", &[Number(0), Number(0), Number(0), Function]);
        assert_eq!(slots(&table, 3), [8, 0]);
    }

    #[test]
    fn the_offset_of_a_virtual_base_is_not_taken_for_a_function() {
        let words = [0, 0, 16, 0, 0, 24].map(Number);
        let table = Vtable::new("_ZTV1V", &words);
        assert!(!table.must_be_function(16));
        assert!(table.must_be_function(40));
    }

    #[test]
    fn nor_is_that_of_a_last_base_with_no_functions() {
        let table = Vtable::new("_ZTV6Stream", &[16, 0, 0, 8, -8, 0].map(Number));
        assert!(!table.must_be_function(24));
    }
}
