//! Writes a model's weights as safetensors.

use std::borrow::Cow;
use std::path::Path;

use safetensors::tensor::{Dtype, View};

use crate::layout::Spec;
use crate::{Error, Layout, Result, sharded};

/// `values_of` gives this rank's values of a parameter. It may lend them, since a copy of a large
/// model may not fit in memory.
pub(crate) fn write<'a>(
    layout: &'a Layout,
    path: &Path,
    values_of: impl Fn(&Spec) -> Result<Cow<'a, [f32]>>,
) -> Result<()> {
    let mut tensors = Vec::new();
    for spec in &layout.specs {
        let mut values = values_of(spec)?;
        if layout.is_split(spec) {
            values = Cow::Owned(sharded::gather_on_first_rank(&layout.ranks, &values, spec)?);
        }
        if layout.ranks.is_first() {
            tensors.push((&spec.name, SavedTensor { shape: &spec.shape, values }));
        }
    }
    if !layout.ranks.is_first() {
        return Ok(());
    }
    safetensors::serialize_to_file(tensors, None, path).map_err(|error| Error::Save(error.into()))
}

struct SavedTensor<'a> {
    shape: &'a [usize],
    values: Cow<'a, [f32]>,
}

impl View for SavedTensor<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(bytemuck::cast_slice(&self.values))
    }

    fn data_len(&self) -> usize {
        size_of_val(&*self.values)
    }
}
