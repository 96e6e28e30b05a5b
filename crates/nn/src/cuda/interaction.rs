//! The dot products between a sample's vectors, as one batched product.

use trainmark_cuda::Real;
use trainmark_cuda::Threads::{Each, Stripes};

use super::tables::{Lookups, RowGradients};
use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::DotInteraction;

pub(super) fn dot_interaction(
    cuda: &Cuda,
    layer: &DotInteraction,
    dense: &Value,
    rows: &[u32],
) -> Result<Value> {
    let gpu = &cuda.gpu;
    let (lookups, floats) = Lookups::new(cuda, layer, rows)?;
    let samples = dense.rows();
    let width = layer.width;
    let tables = layer.tables.len();
    let slots = lookups.slots;

    let vectors = gpu.uninit::<Real>(samples * slots * width)?;
    #[rustfmt::skip]
    gpu.launch("gather_vectors", Stripes { rows: samples * slots, width }, &[
        &vectors, &dense.array, &floats, &lookups.starts, &lookups.rows, &samples, &tables, &slots,
        &width,
    ])?;
    let of_samples = vectors.matrices(slots, width);
    let products = of_samples.times(of_samples.transposed())?;
    let product_count = products.len();
    let y = gpu.uninit::<Real>(samples * layer.outputs())?;
    gpu.launch(
        "take_pairs",
        Each(product_count),
        &[&y, &dense.array, &products, &samples, &tables, &slots, &width],
    )?;

    let trained_tables = if layer.is_frozen() { Vec::new() } else { layer.tables.clone() };
    let y = Value::constant(y, (samples, layer.outputs()));
    Ok(y.recorded(&[dense], &layer.tables, move |pass, dy| {
        let gpu = &pass.form.gpu;
        let d_products = gpu.uninit::<Real>(product_count)?;
        gpu.launch(
            "spread_pairs",
            Each(product_count),
            &[&d_products, &dy, &samples, &tables, &slots, &width],
        )?;
        let gradients = d_products.matrices(slots, slots).times(vectors.matrices(slots, width))?;
        let d_dense = gpu.uninit::<Real>(samples * width)?;
        gpu.launch(
            "dense_gradient",
            Each(d_dense.len()),
            &[&d_dense, &dy, &gradients, &samples, &tables, &slots, &width],
        )?;
        if !trained_tables.is_empty() {
            let mut pending = pass.form.pending();
            for table in trained_tables {
                pending.reached.insert(table);
            }
            pending.sparse.push(RowGradients { lookups, gradients });
        }
        pass.add(0, d_dense)
    }))
}
