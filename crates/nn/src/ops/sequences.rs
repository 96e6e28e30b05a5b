//! Sequences of uneven lengths for a recurrent layer, as the rows of one matrix.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

/// Which row holds each step of each sequence, with no padding, as in PyTorch's `PackedSequence`.
///
/// The rows go step by step. Within a step they go from the longest sequence to the shortest that
/// has not yet ended.
#[derive(Clone, Debug)]
pub struct Sequences {
    lengths: Arc<[usize]>,
    /// Each sequence's place within a step. The longest has place 0.
    places: Arc<[usize]>,
    /// The first row of each step, and then the number of rows.
    starts: Arc<[usize]>,
}

/// The rows of one time step.
pub(crate) struct Step {
    pub rows: Range<usize>,
    /// The rows of the same sequences one step earlier. The first step has none.
    pub previous_rows: Option<Range<usize>>,
}

impl Sequences {
    /// Sequences of these lengths.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let lengths: Arc<[usize]> = lengths.into_iter().collect();
        let mut longest_first: Vec<_> = (0..lengths.len()).collect();
        longest_first.sort_by_key(|&sequence| Reverse(lengths[sequence]));
        let mut places = vec![0; lengths.len()];
        for (place, &sequence) in longest_first.iter().enumerate() {
            places[sequence] = place;
        }
        let mut starts = vec![0];
        for step in 0..lengths.iter().copied().max().unwrap_or(0) {
            let running = longest_first.partition_point(|&sequence| lengths[sequence] > step);
            starts.push(starts[step] + running);
        }
        Self { lengths, places: places.into(), starts: starts.into() }
    }

    /// The length of each sequence.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The number of rows, which is the sum of the lengths.
    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The row of one step of one sequence. It is `None` past the sequence's end.
    pub fn row(&self, sequence: usize, step: usize) -> Option<usize> {
        (step < self.lengths[sequence]).then(|| self.starts[step] + self.places[sequence])
    }

    /// The rows of one sequence, step by step.
    pub fn rows_of(&self, sequence: usize) -> impl Iterator<Item = usize> + Clone {
        self.starts[..self.lengths[sequence]].iter().map(move |start| start + self.places[sequence])
    }

    /// Makes a value for each row, from its sequence and its step.
    pub fn map<T: Clone + Default>(&self, value: impl Fn(usize, usize) -> T) -> Vec<T> {
        let mut values = vec![T::default(); self.rows()];
        for sequence in 0..self.lengths.len() {
            for (step, row) in self.rows_of(sequence).enumerate() {
                values[row] = value(sequence, step);
            }
        }
        values
    }

    /// The first row of each step, and then the number of rows.
    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// A sequence's place within each step.
    pub(crate) fn place(&self, sequence: usize) -> usize {
        self.places[sequence]
    }

    pub(crate) fn steps(&self) -> impl DoubleEndedIterator<Item = Step> {
        (0..self.starts.len() - 1).map(|step| {
            let rows = self.starts[step]..self.starts[step + 1];
            let previous_start = step.checked_sub(1).map(|previous| self.starts[previous]);
            Step { previous_rows: previous_start.map(|start| start..start + rows.len()), rows }
        })
    }
}
