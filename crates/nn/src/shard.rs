//! A rank's part of the trained weights, of which it alone has the optimiser's state.

use std::ops::Range;

/// A stretch of the flat buffer of trained weights. It may begin and end inside a parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    pub start: usize,
    pub len: usize,
    /// The length of the whole buffer. It is padded, so that all ranks' shards are equally long.
    pub buffer_len: usize,
}

/// The part of one parameter that lies in a shard.
pub(crate) struct Overlap {
    pub in_buffer: Range<usize>,
    pub in_shard: Range<usize>,
}

impl Shard {
    /// The shard of a rank that updates all weights itself.
    pub fn whole(len: usize) -> Self {
        Self { start: 0, len, buffer_len: len }
    }

    pub fn is_whole(self) -> bool {
        self.len == self.buffer_len
    }

    /// Its place in the buffer.
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// The part of a stretch of the buffer that lies in this shard, if any does.
    pub fn overlap(self, range: Range<usize>) -> Option<Overlap> {
        let start = range.start.max(self.start);
        let end = range.end.min(self.start + self.len);
        if start >= end {
            return None;
        }
        Some(Overlap { in_buffer: start..end, in_shard: start - self.start..end - self.start })
    }
}

#[test]
fn a_parameter_is_cut_at_the_edges_of_a_shard() {
    let shard = Shard { start: 16, len: 16, buffer_len: 48 };
    let Overlap { in_buffer, in_shard } = shard.overlap(20..40).unwrap();
    assert_eq!((in_buffer, in_shard), (20..32, 4..16));
    assert_eq!(shard.overlap(0..48).unwrap().in_shard, 0..16);
    assert!(shard.overlap(0..16).is_none() && shard.overlap(32..48).is_none());
}
