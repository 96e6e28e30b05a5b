//! Sequences of uneven lengths as the rows of one matrix, with no padding.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

/// The rows go step by step. Within a step they go from the longest sequence to the shortest that still runs.
#[derive(Clone, Debug)]
pub struct Sequences {
    lengths: Arc<[usize]>,
    ranks: Arc<[usize]>,
    /// Of each step, and of the end.
    starts: Arc<[usize]>,
}

impl Sequences {
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let lengths: Arc<[usize]> = lengths.into_iter().collect();
        let (mut order, mut ranks, mut starts) =
            (Vec::from_iter(0..lengths.len()), vec![0; lengths.len()], vec![0]);
        order.sort_by_key(|&sequence| Reverse(lengths[sequence]));
        order.iter().enumerate().for_each(|(rank, &sequence)| ranks[sequence] = rank);
        for step in 0..order.first().map_or(0, |&longest| lengths[longest]) {
            starts.push(starts[step] + order.partition_point(|&sequence| lengths[sequence] > step));
        }
        Self { lengths, ranks: ranks.into(), starts: starts.into() }
    }

    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// `None` past the sequence's end.
    pub fn row(&self, sequence: usize, step: usize) -> Option<usize> {
        (step < self.lengths[sequence]).then(|| self.starts[step] + self.ranks[sequence])
    }

    /// The rows of one sequence.
    pub fn rows_of(&self, sequence: usize) -> impl Iterator<Item = usize> + Clone {
        self.starts[..self.lengths[sequence]].iter().map(move |start| start + self.ranks[sequence])
    }

    /// A value for each row, from its sequence and step.
    pub fn map<T: Clone + Default>(&self, value: impl Fn(usize, usize) -> T) -> Vec<T> {
        let mut values = vec![T::default(); self.rows()];
        for sequence in 0..self.lengths.len() {
            self.rows_of(sequence)
                .enumerate()
                .for_each(|(step, row)| values[row] = value(sequence, step));
        }
        values
    }

    /// The rows of each step, and those of the same sequences a step earlier.
    pub(crate) fn steps(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Range<usize>, Option<Range<usize>>)> {
        self.starts.windows(2).enumerate().map(|(step, ends)| {
            let earlier = step.checked_sub(1).map(|earlier| self.starts[earlier]);
            (ends[0]..ends[1], earlier.map(|start| start..start + ends[1] - ends[0]))
        })
    }
}
