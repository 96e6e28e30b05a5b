//! A flat buffer of weights, in f32 for the optimiser and in the precision of the activations.

use std::ops::Range;

use trainmark_cuda::{Array, Gpu, Precision, Real};

use crate::profile::{Op, timed};
use crate::shard::{Overlap, Shard};
use crate::{Ranks, Result};

/// The floats that the first rank is sent at a time, which stay well below MPI's limit of 2 GiB.
const MESSAGE_ELEMENTS: usize = 1 << 24;

pub(super) struct DenseWeights {
    /// The weights of this rank's shard.
    pub master: Array<f32>,
    /// All weights. Unless they are bf16, `master` is a view of them.
    pub working: Array<Real>,
    pub shard: Shard,
}

impl DenseWeights {
    pub fn zeros(gpu: &Gpu, shard: Shard) -> Result<Self> {
        let working = gpu.zeros::<Real>(shard.buffer_len)?;
        let master = if gpu.precision() == Precision::Bf16 {
            gpu.zeros(shard.len)?
        } else {
            working.to_f32()?.slice(shard.range())
        };
        Ok(Self { master, working, shard })
    }

    /// Must follow every change of the master weights, on all ranks.
    pub fn refresh(&self) -> Result<()> {
        self.working.slice(self.shard.range()).refresh(&self.master)?;
        if !self.shard.is_whole() {
            let gpu = self.working.gpu();
            timed(Op::communication("gather_weights"), || gpu.all_gather(&self.working))?;
        }
        Ok(())
    }

    /// Some weights in f32. If they are sharded, they have the precision of the activations.
    pub fn in_f32(&self, range: Range<usize>) -> Result<Array<f32>> {
        if self.shard.is_whole() {
            return Ok(self.master.slice(range));
        }
        Ok(self.working.slice(range).to_f32()?)
    }

    pub fn write(&self, range: Range<usize>, values: &[f32]) -> Result<()> {
        let exact = self.working.gpu().uninit(values.len())?;
        exact.write(values)?;
        if let Some(Overlap { in_buffer, in_shard }) = self.shard.overlap(range.clone()) {
            let own = exact.slice(in_buffer.start - range.start..in_buffer.end - range.start);
            self.master.slice(in_shard).copy_from(&own)?;
        }
        Ok(self.working.slice(range).copy_from(&exact.to_real()?)?)
    }

    /// Collects master weights from all shards. Every rank calls it, and only the first gets them.
    pub fn gather_on_first_rank(&self, ranks: &Ranks, range: Range<usize>) -> Result<Vec<f32>> {
        let mut gathered = Vec::new();
        for start in range.clone().step_by(MESSAGE_ELEMENTS) {
            let own = match self.shard.overlap(start..range.end.min(start + MESSAGE_ELEMENTS)) {
                Some(overlap) => self.master.slice(overlap.in_shard).read()?,
                None => Vec::new(),
            };
            let mut lengths = vec![0; ranks.count()];
            lengths[0] = own.len();
            gathered.extend(ranks.all_to_all(&own, &lengths)?);
        }
        Ok(gathered)
    }
}
