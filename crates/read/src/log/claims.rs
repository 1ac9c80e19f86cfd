//! Pairs lines of figures, which name no function, with the functions that wait for them.

use custack_model::log::{Figures, Record};

/// So many unbroken blocks after a function that still waits show that its line was lost.
const MIN_UNBROKEN_BLOCKS: usize = 3;

/// The functions that wait for one kind of line.
#[derive(Default)]
pub struct Claims {
    /// Indices of records.
    waiting: Vec<usize>,
    /// Functions that were given up on, whose lines may yet come.
    owed: usize,
    /// Each line so far, and the function named just before it, if that one was waiting.
    answers: Vec<(Figures, Option<usize>)>,
}

impl Claims {
    pub fn waiting(&self) -> &[usize] {
        &self.waiting
    }

    pub fn is_settled(&self) -> bool {
        self.waiting.is_empty() && self.owed == 0
    }

    pub fn wait(&mut self, record: usize) {
        self.waiting.push(record);
    }

    /// Takes a line. Once all who wait have had theirs, returns how many lines can't be attributed.
    pub fn answer(&mut self, figures: Figures, last_named: Option<usize>, records: &mut [Record]) -> usize {
        let is_unanswered = |record: &usize| self.answers.last().is_none_or(|(_, last)| *last != Some(*record));
        let neighbour = last_named.filter(|record| self.waiting.last() == Some(record)).filter(is_unanswered);
        self.answers.push((figures, neighbour));
        if self.answers.len() < self.waiting.len() + self.owed {
            return 0;
        }
        // Whose line is whose doesn't matter if all say the same.
        let figures = &self.answers[0].0;
        let is_clear = !self.waiting.is_empty() && self.answers.iter().all(|(other, _)| other == figures);
        for &record in self.waiting.iter().filter(|_| is_clear) {
            records[record].figures.fill(figures);
        }
        self.clear(is_clear, 0)
    }

    /// Stops waiting, and returns how many lines can't be attributed.
    pub fn give_up(&mut self, records: &mut [Record]) -> usize {
        let is_clear = self.answers.len() >= MIN_UNBROKEN_BLOCKS && self.answers.iter().all(|(_, of)| of.is_some());
        for (figures, record) in self.answers.iter().filter(|_| is_clear) {
            if let Some(record) = record {
                records[*record].figures.fill(figures);
            }
        }
        let is_lost = is_clear || self.answers.is_empty();
        self.clear(is_clear, if is_lost { 0 } else { self.waiting.len() + self.owed - self.answers.len() })
    }

    fn clear(&mut self, is_attributed: bool, owed: usize) -> usize {
        let unattributed = if is_attributed { 0 } else { self.answers.len() };
        self.waiting.clear();
        self.answers.clear();
        self.owed = owed;
        unattributed
    }
}
