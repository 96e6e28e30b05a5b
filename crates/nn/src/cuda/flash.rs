//! Flash attention, which keeps no scores. It takes packed sequences as they are.

use std::ops::Range;

use trainmark_cuda::Threads::Blocks;
use trainmark_cuda::{Argument, Array, FastPath, Gpu, Precision, Real};

use super::weights::Value;
use crate::Result;
use crate::ops::AttentionCall;

/// The rows that one block takes, as in `flash.cu`.
const BLOCK_ROWS: usize = 128;

/// Whether there are kernels for this call, and they are to be used.
pub(super) fn suits(gpu: &Gpu, call: &AttentionCall) -> bool {
    gpu.precision() == Precision::Bf16
        && gpu.takes(FastPath::Attention)
        && matches!(call.head_width, 64 | 128)
}

/// The queries of all sequences, or their keys.
struct Side {
    /// The first row of each sequence, and then the number of rows.
    starts: Array<u32>,
    rows: usize,
    heads: usize,
    /// The blocks that the longest sequence needs for each head.
    tiles: usize,
}

impl Side {
    fn new(gpu: &Gpu, sequences: &[Range<usize>], heads: usize) -> Result<Self> {
        let mut starts = vec![0];
        starts.extend(sequences.iter().map(|rows| rows.end as u32));
        let longest = sequences.iter().map(Range::len).max().unwrap_or(0);
        Ok(Self {
            starts: gpu.upload(&starts)?,
            rows: starts[sequences.len()] as usize,
            heads,
            tiles: longest.div_ceil(BLOCK_ROWS),
        })
    }
}

/// What all three kernels are given.
struct Inputs {
    call: AttentionCall,
    query: Array<Real>,
    key: Array<Real>,
    value: Array<Real>,
    queries: Side,
    keys: Side,
}

impl Inputs {
    /// `own` are the kernel's first arguments, and its blocks are dealt the rows of `side`.
    fn launch(&self, kernel: &str, side: &Side, own: &[&dyn Argument]) -> Result<()> {
        let Self { call, query, key, value, queries, keys } = self;
        let sequences = call.packing.keys.len();
        let scale = call.scale();
        let mask = call.dropout.gpu_mask();
        let is_causal = u32::from(call.is_causal);
        #[rustfmt::skip]
        let shared: [&dyn Argument; 14] = [
            query, key, value, &queries.starts, &keys.starts, &queries.rows, &keys.rows, &sequences,
            &call.heads, &call.group, &side.tiles, &scale, &mask, &is_causal,
        ];
        let name = format!("{kernel}_{}", call.head_width);
        let blocks = Blocks(side.tiles * sequences * side.heads);
        Ok(query.gpu().launch(&name, blocks, &[own, &shared].concat())?)
    }
}

pub(super) fn attention(call: AttentionCall, values: [&Value; 3]) -> Result<Value> {
    let [query, key, value] = values.map(|input| input.array.clone());
    let gpu = query.gpu().clone();
    let queries = Side::new(&gpu, &call.packing.queries, call.heads)?;
    let keys = Side::new(&gpu, &call.packing.keys, call.heads / call.group)?;
    let context = gpu.uninit::<Real>(query.len())?;
    let log_sums = gpu.uninit::<f32>(queries.rows * call.heads)?;
    let inputs = Inputs { call, query, key, value, queries, keys };
    inputs.launch("flash_forward", &inputs.queries, &[&context, &log_sums])?;

    let output = Value::constant(context.clone(), &values[0].shape);
    Ok(output.recorded(&values, &[], move |pass, dy| {
        let d_query = gpu.uninit::<Real>(inputs.query.len())?;
        let d_key = gpu.uninit::<Real>(inputs.key.len())?;
        let d_value = gpu.uninit::<Real>(inputs.value.len())?;
        // The first kernel finds these for the second.
        let means = gpu.uninit::<f32>(log_sums.len())?;
        inputs.launch(
            "flash_query_gradient",
            &inputs.queries,
            &[&d_query, &means, &dy, &context, &log_sums],
        )?;
        inputs.launch(
            "flash_key_gradients",
            &inputs.keys,
            &[&d_key, &d_value, &dy, &means, &log_sums],
        )?;
        pass.add(0, d_query)?;
        pass.add(1, d_key)?;
        pass.add(2, d_value)
    }))
}
