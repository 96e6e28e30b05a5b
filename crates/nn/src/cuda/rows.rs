//! Ops that move rows or work element by element.

use trainmark_cuda::Threads::{Each, Packs, Stripes, Warps};
use trainmark_cuda::{Array, Gpu, Real};

use super::{Resident, Value};
use crate::ops::Dropout;
use crate::{Param, Result};

/// Rows to take from a matrix.
pub(super) struct Selection {
    rows: Array<u32>,
    width: usize,
}

impl Selection {
    pub fn new(gpu: &Gpu, rows: impl Iterator<Item = Option<usize>>, width: usize) -> Result<Self> {
        let rows = Vec::from_iter(rows.map(|row| row.map_or(u32::MAX, |row| row as u32)));
        Ok(Self { rows: gpu.upload(&rows)?, width })
    }

    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.width)
    }

    pub fn take(&self, x: &Array<Real>) -> Result<Array<Real>> {
        let (rows, width) = self.shape();
        let y = x.gpu().stale(rows * width)?;
        x.gpu().launch(
            "take_rows",
            Stripes { rows, width },
            &[&y, x, &self.rows, &rows, &width],
        )?;
        Ok(y)
    }

    fn add_back(&self, sums: &Array<f32>, dy: &Array<Real>) -> Result<()> {
        let (rows, width) = self.shape();
        Ok(dy.gpu().launch(
            "add_to_rows",
            Each(dy.len()),
            &[sums, dy, &self.rows, &rows, &width],
        )?)
    }
}

impl Resident {
    pub fn look_up(
        &self,
        table: Param,
        width: usize,
        rows: impl Iterator<Item = Option<usize>>,
    ) -> Result<Value> {
        let chosen = Selection::new(&self.gpu, rows, width)?;
        Ok(Value::derived(
            chosen.take(&self.working(table))?,
            chosen.shape(),
            &[],
            move |on, dy| chosen.add_back(&on.gradient_of(table), &dy).map(|()| Vec::new()),
        ))
    }
}

impl Value {
    pub fn take_rows(&self, rows: impl Iterator<Item = Option<usize>>) -> Result<Self> {
        let (chosen, len) =
            (Selection::new(self.array.gpu(), rows, self.rows_and_width().1)?, self.array.len());
        Ok(Self::derived(chosen.take(&self.array)?, chosen.shape(), &[self], move |on, dy| {
            let sums = on.gpu.zeros(len)?;
            chosen.add_back(&sums, &dy)?;
            Ok(vec![sums.to_real()?])
        }))
    }

    pub fn plus(&self, other: &Self) -> Result<Self> {
        let (gpu, len) = (self.array.gpu(), self.array.len());
        let sum = gpu.stale::<Real>(len)?;
        gpu.launch("add", Packs(len), &[&sum, &self.array, &other.array, &len])?;
        Ok(Self::derived(sum, &self.shape, &[self, other], move |on, dy| {
            let copy = on.gpu.stale(len)?;
            copy.copy_from(&dy)?;
            Ok(vec![dy, copy])
        }))
    }

    pub fn dropout(self, dropout: Dropout) -> Result<Self> {
        let (gpu, len, mask) = (self.array.gpu(), self.array.len(), dropout.gpu_mask());
        if mask.threshold == 0 {
            return Ok(self);
        }
        let y = gpu.stale::<Real>(len)?;
        gpu.launch("dropout", Packs(len), &[&y, &self.array, &len, &mask])?;
        Ok(Self::derived(y, &self.shape, &[&self], move |on, dy| {
            on.gpu.launch("dropout", Packs(len), &[&dy, &dy, &len, &mask])?;
            Ok(vec![dy])
        }))
    }

    pub fn followed_by(&self, other: &Self) -> Result<Array<Real>> {
        let both = self.array.gpu().stale(self.array.len() + other.array.len())?;
        both.slice(0..self.array.len()).copy_from(&self.array)?;
        both.slice(self.array.len()..both.len()).copy_from(&other.array)?;
        Ok(both)
    }

    pub fn argmax(&self) -> Result<Vec<u32>> {
        let (gpu, (rows, width)) = (self.array.gpu(), self.rows_and_width());
        let best = gpu.stale::<u32>(rows)?;
        gpu.launch("argmax", Warps(rows), &[&best, &self.array, &rows, &width])?;
        Ok(best.read()?)
    }
}
