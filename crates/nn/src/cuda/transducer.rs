//! The joint network and its loss. All blocks but the last are computed again for the backward pass.

use std::ops::Range;

use trainmark_cuda::Threads::{Blocks, Stripes, Warps};
use trainmark_cuda::{Array, Mask, Real};

use super::{Function, Resident, Term, Value};
use crate::ops::{Dropout, Joint, Lattices, Linear};
use crate::{Loss, Result};

/// A GPU's blocks are so many times those of the CPU.
const BLOCK_FACTOR: usize = 16;

struct Cells {
    output: Linear,
    sides: [Array<Real>; 2],
    table: Array<u32>,
    mask: Mask,
}

impl Cells {
    /// The hidden layer and the logits.
    fn forward(&self, on: &Resident, block: &Range<usize>) -> Result<[Array<Real>; 2]> {
        let (rows, width, [encoded, predicted]) = (block.len(), self.output.inputs, &self.sides);
        let (hidden, cells) = (on.gpu.stale(rows * width)?, self.table.rows(block, 3));
        on.gpu.launch(
            "joint_hidden",
            Stripes { rows, width },
            &[&hidden, encoded, predicted, &cells, &block.start, &rows, &width, &self.mask],
        )?;
        let (logits, _) = on.apply(self.output, &hidden, Function::Identity)?;
        Ok([hidden, logits])
    }

    fn backward(
        &self,
        on: &Resident,
        block: &Range<usize>,
        [hidden, d_logits]: &[Array<Real>; 2],
        [d_encoded, d_predicted]: &[Array<f32>; 2],
    ) -> Result<()> {
        on.add_gradients(self.output, hidden, d_logits, (Function::Identity, None))?;
        let (d_hidden, cells) =
            (on.input_gradient(self.output, d_logits)?, self.table.rows(block, 3));
        let (rows, width) = (block.len(), self.output.inputs);
        Ok(on.gpu.launch(
            "joint_hidden_backward",
            Warps(rows),
            &[d_encoded, d_predicted, &d_hidden, hidden, &cells, &rows, &width, &self.mask],
        )?)
    }
}

impl Resident {
    /// Of pairs of rows, outside any graph.
    pub fn joint_logits(&self, output: Linear, sides: [&Value; 2]) -> Result<Value> {
        let (rows, _) = sides[0].rows_and_width();
        let table =
            self.gpu.upload(&Vec::from_iter((0..rows as u32).flat_map(|row| [row, row, 0])))?;
        let cells = Cells {
            output,
            sides: sides.map(|side| side.array.clone()),
            table,
            mask: Dropout::OFF.gpu_mask(),
        };
        let [_, logits] = cells.forward(self, &(0..rows))?;
        Ok(Value::constant(logits, (rows, output.outputs)))
    }

    pub fn transducer_loss(
        &self,
        joint: Joint,
        sides: [&Value; 2],
        lattices: &Lattices,
        dropout: Dropout,
    ) -> Result<Term> {
        let (gpu, count, width) = (&self.gpu, lattices.cells.len(), joint.output.outputs);
        let table =
            lattices.cells.iter().flat_map(|cell| [cell.encoded, cell.predicted, cell.next_label]);
        let utterances = lattices
            .utterances
            .iter()
            .flat_map(|(cells, columns)| [cells.start, cells.len() / columns, *columns]);
        let table = gpu.upload(&Vec::from_iter(table.map(|index| index as u32)))?;
        let utterances = gpu.upload(&Vec::from_iter(utterances.map(|index| index as u32)))?;
        let cells = Cells {
            output: joint.output,
            sides: sides.map(|side| side.array.clone()),
            table,
            mask: dropout.gpu_mask(),
        };
        let limit = BLOCK_FACTOR * joint.block_cells;
        let blocks =
            Vec::from_iter((0..count).step_by(limit).map(|start| start..count.min(start + limit)));
        let (steps, log_sums, mut last) =
            (gpu.stale::<f32>(2 * count)?, gpu.stale::<f32>(count)?, None);
        for block in &blocks {
            drop(last.take());
            let [_, logits] = &*last.insert(cells.forward(self, block)?);
            let (steps, log_sums, table) =
                (steps.rows(block, 2), log_sums.rows(block, 1), cells.table.rows(block, 3));
            gpu.launch(
                "joint_steps",
                Warps(block.len()),
                &[&steps, &log_sums, logits, &table, &block.len(), &width],
            )?;
        }
        let (total, scratch, batch) =
            (gpu.zeros::<f64>(1)?, gpu.stale::<f64>(2 * count)?, lattices.utterances.len());
        gpu.launch("lattice", Blocks(batch), &[&total, &steps, &scratch, &utterances])?;
        Ok(Term::new((batch as f64).recip(), Loss::awaited(&total)?, &sides, move |on, weight| {
            let sums = [on.gpu.zeros(cells.sides[0].len())?, on.gpu.zeros(cells.sides[1].len())?];
            for block in blocks.iter().rev() {
                let (layers, rows) =
                    (last.take().map_or_else(|| cells.forward(on, block), Ok)?, block.len());
                let (shares, log_sums, table) =
                    (steps.rows(block, 2), log_sums.rows(block, 1), cells.table.rows(block, 3));
                on.gpu.launch(
                    "joint_gradient",
                    Stripes { rows, width },
                    &[&layers[1], &log_sums, &shares, &table, &rows, &width, &weight],
                )?;
                cells.backward(on, block, &layers, &sums)?;
            }
            Ok(vec![sums[0].to_real()?, sums[1].to_real()?])
        }))
    }
}
