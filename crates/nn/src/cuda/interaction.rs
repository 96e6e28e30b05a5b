//! The dot products between a sample's vectors: in one kernel each way, or as a batched product.

use trainmark_cuda::Threads::{Each, Stripes, Warps};
use trainmark_cuda::{Array, FastPath, Precision, Real};

use super::tables::{Lookups, RowGradients, StagedRows};
use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::{CheckedRows, DotInteraction};

/// The most vectors of a sample that the fused kernels take.
const MAX_FUSED_VECTORS: usize = 32;

/// One batch, with all that its backward pass needs.
struct Interaction {
    dense: Array<Real>,
    lookups: Lookups,
    samples: usize,
    tables: usize,
    width: usize,
    outputs: usize,
}

/// Where the backward pass finds a sample's vectors.
enum Vectors {
    /// The fused kernels read the rows again, from the floats that hold them.
    InTables(Array<f32>),
    /// `[sample, slot, width]`
    Gathered(Array<Real>),
}

struct Gradients {
    /// `[sample, slot, width]`, in which only the tables' slots count.
    of_vectors: Array<Real>,
    of_dense: Array<Real>,
}

pub(super) fn dot_interaction(
    cuda: &Cuda,
    layer: &DotInteraction,
    dense: &Value,
    rows: CheckedRows,
) -> Result<Value> {
    let gpu = &cuda.gpu;
    let staged = match rows.staged {
        Some(staged) => staged,
        None => StagedRows::new(gpu, layer, &rows.rows)?,
    };
    let (lookups, floats) = Lookups::new(cuda, layer, staged)?;
    let batch = Interaction {
        dense: dense.array.clone(),
        lookups,
        samples: dense.rows(),
        tables: layer.tables.len(),
        width: layer.width,
        outputs: layer.outputs(),
    };
    let y = gpu.uninit::<Real>(batch.samples * batch.outputs)?;
    let is_fused = gpu.precision() == Precision::Bf16
        && gpu.takes(FastPath::Interaction)
        && layer.vectors() <= MAX_FUSED_VECTORS;
    let vectors =
        if is_fused { batch.forward_fused(&y, floats)? } else { batch.forward(&y, &floats)? };

    let trained_tables = if layer.is_frozen() { Vec::new() } else { layer.tables.clone() };
    let y = Value::constant(y, (batch.samples, batch.outputs));
    Ok(y.recorded(&[dense], &layer.tables, move |pass, dy| {
        let Gradients { of_vectors, of_dense } = match vectors {
            Vectors::InTables(floats) => batch.backward_fused(&dy, &floats)?,
            Vectors::Gathered(vectors) => batch.backward(&dy, &vectors)?,
        };
        if !trained_tables.is_empty() {
            let mut pending = pass.form.pending();
            for table in trained_tables {
                pending.reached.insert(table);
            }
            pending.sparse.push(RowGradients { lookups: batch.lookups, gradients: of_vectors });
        }
        pass.add(0, of_dense)
    }))
}

impl Interaction {
    fn forward_fused(&self, y: &Array<Real>, floats: Array<f32>) -> Result<Vectors> {
        let Self { dense, lookups, samples, tables, width, outputs } = self;
        y.gpu().launch(
            "interact",
            Warps(*samples),
            &[y, dense, &floats, &lookups.starts, &lookups.rows, samples, tables, width, outputs],
        )?;
        Ok(Vectors::InTables(floats))
    }

    fn backward_fused(&self, dy: &Array<Real>, floats: &Array<f32>) -> Result<Gradients> {
        let Self { dense, lookups, samples, tables, width, outputs } = self;
        let of_vectors = dy.gpu().uninit(samples * lookups.slots * width)?;
        let of_dense = dy.gpu().uninit(samples * width)?;
        #[rustfmt::skip]
        dy.gpu().launch("interact_backward", Warps(*samples), &[
            &of_vectors, &of_dense, dy, dense, floats, &lookups.starts, &lookups.rows, samples,
            tables, &lookups.slots, width, outputs,
        ])?;
        Ok(Gradients { of_vectors, of_dense })
    }

    fn forward(&self, y: &Array<Real>, floats: &Array<f32>) -> Result<Vectors> {
        let Self { dense, lookups, samples, tables, width, outputs } = self;
        let Lookups { starts, rows, slots, .. } = lookups;
        let vectors = y.gpu().uninit::<Real>(samples * slots * width)?;
        y.gpu().launch(
            "gather_vectors",
            Stripes { rows: samples * slots, width: *width },
            &[&vectors, dense, floats, starts, rows, samples, tables, slots, width],
        )?;
        let of_samples = vectors.matrices(*slots, *width);
        let products = of_samples.times(of_samples.transposed())?;
        y.gpu().launch(
            "take_pairs",
            Each(products.len()),
            &[y, dense, &products, samples, tables, slots, width, outputs],
        )?;
        Ok(Vectors::Gathered(vectors))
    }

    fn backward(&self, dy: &Array<Real>, vectors: &Array<Real>) -> Result<Gradients> {
        let Self { samples, tables, width, outputs, .. } = self;
        let slots = self.lookups.slots;
        let d_products = dy.gpu().uninit::<Real>(samples * slots * slots)?;
        dy.gpu().launch(
            "spread_pairs",
            Each(d_products.len()),
            &[&d_products, dy, samples, tables, &slots, width, outputs],
        )?;
        let of_vectors =
            d_products.matrices(slots, slots).times(vectors.matrices(slots, *width))?;
        let of_dense = dy.gpu().uninit::<Real>(samples * width)?;
        dy.gpu().launch(
            "dense_gradient",
            Each(of_dense.len()),
            &[&of_dense, dy, &of_vectors, samples, tables, &slots, width, outputs],
        )?;
        Ok(Gradients { of_vectors, of_dense })
    }
}
