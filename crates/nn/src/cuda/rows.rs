//! Ops that move whole rows.

use trainmark_cuda::Threads::{Each, Stripes, Warps};
use trainmark_cuda::{Array, Gpu, Real};

use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::TableRows;
use crate::tape::Taped;

/// What the kernels take for a row of zeros.
const NO_ROW: u32 = u32::MAX;

/// The rows to take from a matrix of this width.
pub(super) struct Selection {
    rows: Array<u32>,
    width: usize,
}

impl Selection {
    pub fn new(gpu: &Gpu, rows: &[Option<usize>], width: usize) -> Result<Self> {
        let rows: Vec<_> = rows.iter().map(|row| row.map_or(NO_ROW, |row| row as u32)).collect();
        Ok(Self { rows: gpu.upload(&rows)?, width })
    }

    pub fn take(&self, matrix: &Array<Real>) -> Result<Array<Real>> {
        let rows = self.rows.len();
        let width = self.width;
        let taken = matrix.gpu().uninit(rows * width)?;
        matrix.gpu().launch(
            "take_rows",
            Stripes { rows, width },
            &[&taken, matrix, &self.rows, &rows, &width],
        )?;
        Ok(taken)
    }

    /// The backward pass of taking rows: adds each row of `dy` to the row that it came from.
    fn scatter_add(&self, matrix: &Array<f32>, dy: &Array<Real>) -> Result<()> {
        Ok(dy.gpu().launch(
            "add_to_rows",
            Each(dy.len()),
            &[matrix, dy, &self.rows, &self.rows.len(), &self.width],
        )?)
    }
}

pub(super) fn gather(cuda: &Cuda, tables: Vec<TableRows>) -> Result<Value> {
    let width = tables[0].lookup.width;
    let mut params = Vec::new();
    let mut selections = Vec::new();
    for table in &tables {
        params.push(table.lookup.table);
        selections.push(Selection::new(&cuda.gpu, &table.rows, width)?);
    }
    let mut sum = selections[0].take(&cuda.working(params[0]))?;
    for (selection, &table) in selections.iter().zip(&params).skip(1) {
        Cuda::add_gradient(&mut sum, selection.take(&cuda.working(table))?)?;
    }

    let sum = Value::constant(sum, (tables[0].rows.len(), width));
    Ok(sum.recorded(&[], &params.clone(), move |pass, dy| {
        for (selection, table) in selections.iter().zip(params) {
            if let Some(gradient) = pass.form.gradient_of(table) {
                selection.scatter_add(&gradient, &dy)?;
            }
        }
        Ok(())
    }))
}

pub(crate) fn take_rows(x: &Value, rows: &[Option<usize>]) -> Result<Value> {
    let selection = Selection::new(x.array.gpu(), rows, x.width())?;
    let input_len = x.array.len();
    let taken = Value::constant(selection.take(&x.array)?, (rows.len(), x.width()));
    Ok(taken.recorded(&[x], &[], move |pass, dy| {
        let dx = pass.form.gpu.zeros(input_len)?;
        selection.scatter_add(&dx, &dy)?;
        pass.add(0, dx.to_real()?)
    }))
}

pub(crate) fn concat_rows(top: &Value, bottom: &Value) -> Result<Value> {
    let top_len = top.array.len();
    let both = top.array.gpu().uninit::<Real>(top_len + bottom.array.len())?;
    both.slice(0..top_len).copy_from(&top.array)?;
    both.slice(top_len..both.len()).copy_from(&bottom.array)?;
    Ok(Value::constant(both, (top.rows() + bottom.rows(), top.width())))
}

pub(crate) fn argmax(x: &Value) -> Result<Vec<u32>> {
    let gpu = x.array.gpu();
    let rows = x.rows();
    let columns = gpu.uninit::<u32>(rows)?;
    gpu.launch("argmax", Warps(rows), &[&columns, &x.array, &rows, &x.width()])?;
    Ok(columns.read()?)
}
