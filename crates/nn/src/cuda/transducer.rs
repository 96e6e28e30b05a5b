//! The joint network and its loss, in blocks of cells.
//!
//! The backward pass computes a block again unless it was kept. The last always is, and all are if
//! they take a small part of the memory.

use std::ops::Range;

use trainmark_cuda::Threads::{Blocks, Stripes, Warps};
use trainmark_cuda::{Array, Gpu, Mask, Real};

use super::linear;
use super::weights::{Cuda, Term, Value};
use crate::ops::{Dropout, Joint, JointInput, Linear};
use crate::{Loss, Result};

/// A GPU's blocks are so many times those of the CPU.
const BLOCK_FACTOR: usize = 16;
/// All blocks are kept if the GPU has at least so many times their memory.
const MEMORY_PER_KEPT_BYTE: usize = 32;
/// A cell's row of `encoded`, its row of `predicted`, and its next label.
const CELL_FIELDS: usize = 3;

/// The joint network on the cells of one batch.
struct Cells {
    output: Linear,
    encoded: Array<Real>,
    predicted: Array<Real>,
    table: Array<u32>,
    mask: Mask,
}

/// The activations of one block.
struct Block {
    hidden: Array<Real>,
    logits: Array<Real>,
}

/// What the lattice kernel reads and writes, for each cell.
struct Steps {
    /// The log-probabilities of blank and of the next label, and afterwards their posteriors.
    pairs: Array<f32>,
    /// The softmax's normaliser.
    log_sums: Array<f32>,
}

impl Cells {
    fn forward(&self, cuda: &Cuda, cells: &Range<usize>) -> Result<Block> {
        let rows = cells.len();
        let width = self.output.inputs;
        let table = self.table.rows(cells, CELL_FIELDS);
        let hidden = cuda.gpu.uninit(rows * width)?;
        #[rustfmt::skip]
        cuda.gpu.launch("joint_hidden", Stripes { rows, width }, &[
            &hidden, &self.encoded, &self.predicted, &table, &cells.start, &rows, &width, &self.mask,
        ])?;
        Ok(Block { logits: linear::output(cuda, self.output, &hidden)?, hidden })
    }

    fn fill_steps(&self, cells: &Range<usize>, block: &Block, steps: &Steps) -> Result<()> {
        let pairs = steps.pairs.rows(cells, 2);
        let log_sums = steps.log_sums.rows(cells, 1);
        let table = self.table.rows(cells, CELL_FIELDS);
        Ok(table.gpu().launch(
            "joint_steps",
            Warps(cells.len()),
            &[&pairs, &log_sums, &block.logits, &table, &cells.len(), &self.output.outputs],
        )?)
    }

    /// Turns a block's logits into their gradient, in place.
    fn differentiate_logits(
        &self,
        cells: &Range<usize>,
        block: &Block,
        steps: &Steps,
        weight: f64,
    ) -> Result<()> {
        let rows = cells.len();
        let width = self.output.outputs;
        let posteriors = steps.pairs.rows(cells, 2);
        let log_sums = steps.log_sums.rows(cells, 1);
        let table = self.table.rows(cells, CELL_FIELDS);
        Ok(table.gpu().launch(
            "joint_gradient",
            Stripes { rows, width },
            &[&block.logits, &log_sums, &posteriors, &table, &rows, &width, &weight],
        )?)
    }

    /// The block's logits have become their gradient.
    fn backward(
        &self,
        cuda: &Cuda,
        cells: &Range<usize>,
        block: &Block,
        d_encoded: &Array<f32>,
        d_predicted: &Array<f32>,
    ) -> Result<()> {
        linear::add_parameter_gradients(cuda, self.output, &block.hidden, &block.logits)?;
        let d_hidden = linear::input_gradient(cuda, self.output, &block.logits)?;
        let rows = cells.len();
        let width = self.output.inputs;
        let table = self.table.rows(cells, CELL_FIELDS);
        Ok(cuda.gpu.launch(
            "joint_hidden_backward",
            Warps(rows),
            &[d_encoded, d_predicted, &d_hidden, &block.hidden, &table, &rows, &width, &self.mask],
        )?)
    }
}

pub(super) fn logits(
    cuda: &Cuda,
    joint: Joint,
    encoded: &Value,
    predicted: &Value,
) -> Result<Value> {
    let rows = encoded.rows();
    let table: Vec<_> = (0..rows as u32).flat_map(|row| [row, row, 0]).collect();
    let cells = Cells {
        output: joint.output,
        encoded: encoded.array.clone(),
        predicted: predicted.array.clone(),
        table: cuda.gpu.upload(&table)?,
        mask: Dropout::OFF.gpu_mask(),
    };
    Ok(Value::constant(cells.forward(cuda, &(0..rows))?.logits, (rows, joint.output.outputs)))
}

pub(super) fn loss(cuda: &Cuda, joint: Joint, input: &JointInput) -> Result<Term> {
    let gpu = &cuda.gpu;
    let encoded = input.encoded.cuda()?;
    let predicted = input.predicted.cuda()?;
    let lattices = upload_lattices(gpu, input)?;
    let cells = Cells {
        output: joint.output,
        encoded: encoded.array.clone(),
        predicted: predicted.array.clone(),
        table: list_cells(joint, input, &lattices)?,
        mask: input.dropout.gpu_mask(),
    };

    let count = input.cell_count();
    let block_len = BLOCK_FACTOR * joint.block_cells;
    let ranges: Vec<_> =
        (0..count).step_by(block_len).map(|start| start..count.min(start + block_len)).collect();
    let steps = Steps { pairs: gpu.uninit(2 * count)?, log_sums: gpu.uninit(count)? };
    let cell_bytes =
        (joint.output.inputs + joint.output.outputs) * gpu.precision().activation_bytes();
    let keeps_all = (MEMORY_PER_KEPT_BYTE * count * cell_bytes) as u64 <= gpu.total_bytes();
    let mut kept_blocks = Vec::new();
    for range in &ranges {
        if !keeps_all {
            kept_blocks.clear();
        }
        let block = cells.forward(cuda, range)?;
        cells.fill_steps(range, &block, &steps)?;
        kept_blocks.push(block);
    }
    let total = sum_over_paths(input, &lattices, &steps)?;

    Ok(Term::new(Loss::on_gpu(&total)?, &[encoded, predicted], move |pass, weight| {
        let cuda = pass.form;
        let d_encoded = cuda.gpu.zeros(cells.encoded.len())?;
        let d_predicted = cuda.gpu.zeros(cells.predicted.len())?;
        for range in ranges.iter().rev() {
            let block = match kept_blocks.pop() {
                Some(block) => block,
                None => cells.forward(cuda, range)?,
            };
            cells.differentiate_logits(range, &block, &steps, weight)?;
            cells.backward(cuda, range, &block, &d_encoded, &d_predicted)?;
        }
        pass.add(0, d_encoded.to_real()?)?;
        pass.add(1, d_predicted.to_real()?)
    }))
}

fn upload_numbers(gpu: &Gpu, numbers: &[usize]) -> Result<Array<u32>> {
    let numbers: Vec<_> = numbers.iter().map(|&number| number as u32).collect();
    Ok(gpu.upload(&numbers)?)
}

/// The first cell, the frames and the columns of each utterance.
fn upload_lattices(gpu: &Gpu, input: &JointInput) -> Result<Array<u32>> {
    let mut lattices = Vec::new();
    for lattice in &input.lattices {
        lattices.extend([lattice.cells.start, lattice.frames(), lattice.columns]);
    }
    upload_numbers(gpu, &lattices)
}

/// Makes the table of cells on the GPU. The host would take milliseconds over half a million.
fn list_cells(joint: Joint, input: &JointInput, lattices: &Array<u32>) -> Result<Array<u32>> {
    let gpu = lattices.gpu();
    let mut sources = Vec::new();
    let mut labels = Vec::new();
    for (utterance, own_labels) in input.labels.iter().enumerate() {
        sources.extend([input.frames.place(utterance), input.steps.place(utterance), labels.len()]);
        labels.extend_from_slice(own_labels);
    }
    let sources = upload_numbers(gpu, &sources)?;
    let frame_starts = upload_numbers(gpu, input.frames.starts())?;
    let step_starts = upload_numbers(gpu, input.steps.starts())?;
    let labels = gpu.upload(&labels)?;

    let utterances = input.lattices.len();
    let count = input.cell_count();
    let blank = joint.blank() as u32;
    let table = gpu.uninit(CELL_FIELDS * count)?;
    #[rustfmt::skip]
    gpu.launch("list_cells", Blocks(utterances), &[
        &table, lattices, &sources, &frame_starts, &step_starts, &labels, &utterances, &count, &blank,
    ])?;
    Ok(table)
}

/// Returns the batch's negative log-likelihood, and turns the steps into their posteriors.
fn sum_over_paths(input: &JointInput, lattices: &Array<u32>, steps: &Steps) -> Result<Array<f64>> {
    let gpu = lattices.gpu();
    let utterances = input.lattices.len();
    let cells = input.cell_count();
    let total = gpu.zeros(1)?;
    let scratch = gpu.uninit::<f64>(2 * cells)?;
    gpu.launch(
        "lattice",
        Blocks(utterances),
        &[&total, &steps.pairs, &scratch, lattices, &utterances, &cells],
    )?;
    Ok(total)
}
