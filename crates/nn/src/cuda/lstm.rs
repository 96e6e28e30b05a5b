//! An LSTM layer: a product and a kernel for each step. Its cells stay in f32.

use trainmark_cuda::Threads::Each;
use trainmark_cuda::{Array, Real};

use super::rows::Selection;
use super::{Function, Resident, Value};
use crate::Result;
use crate::ops::{Linear, Lstm, Sequences};

impl Resident {
    /// `gates` has the input's share, and is left activated. The earlier state is `None` at the first step.
    fn advance(
        &self,
        from_hidden: Linear,
        gates: &Array<Real>,
        earlier: Option<(Array<Real>, Array<f32>)>,
        (hidden, cell): (&Array<Real>, &Array<f32>),
    ) -> Result<()> {
        let (width, (old_hidden, old_cell)) = (from_hidden.inputs, earlier.unzip());
        if let Some(old_hidden) = old_hidden {
            gates.add_product(
                old_hidden.matrix(width),
                self.working(from_hidden.weight).matrix(width).transposed(),
            )?;
        }
        let (bias, rows) = (self.values(from_hidden.bias), cell.len() / width);
        Ok(self.gpu.launch(
            "lstm_cell",
            Each(cell.len()),
            &[gates, cell, hidden, &old_cell, &bias, &rows, &width],
        )?)
    }

    /// One step, outside any graph.
    pub fn lstm_step(
        &self,
        layer: Lstm,
        x: &Value,
        [hidden, cell]: [&Value; 2],
    ) -> Result<[Value; 2]> {
        let (gates, _) = self.apply(layer.from_input, &x.array, Function::Identity)?;
        let (new_hidden, new_cell) =
            (self.gpu.stale(cell.array.len())?, self.gpu.stale(cell.array.len())?);
        let earlier = (hidden.array.clone(), cell.array.to_f32()?);
        self.advance(layer.from_hidden, &gates, Some(earlier), (&new_hidden, &new_cell))?;
        Ok([new_hidden, new_cell.to_real()?].map(|array| Value::constant(array, &cell.shape)))
    }

    pub fn lstm(&self, layer: Lstm, x: &Value, sequences: &Sequences) -> Result<Value> {
        let (from_hidden, width, sequences) = (layer.from_hidden, layer.width(), sequences.clone());
        let input = self.dense(layer.from_input, x, Function::Identity)?;
        let (gates, shape) = (input.array.clone(), (sequences.rows(), width));
        let (hidden, cells) =
            (self.gpu.stale::<Real>(shape.0 * width)?, self.gpu.stale::<f32>(shape.0 * width)?);
        for (rows, earlier) in sequences.steps() {
            let state = |rows| (hidden.rows(&rows, width), cells.rows(&rows, width));
            let (gates, now) = (gates.rows(&rows, 4 * width), state(rows));
            self.advance(from_hidden, &gates, earlier.map(state), (&now.0, &now.1))?;
        }
        Ok(Value::derived(hidden.clone(), shape, &[&input], move |on, d_hidden| {
            let (d_cells, weights) = (
                on.gpu.zeros::<f32>(sequences.lengths().len() * width)?,
                on.working(from_hidden.weight),
            );
            for (rows, earlier) in sequences.steps().rev() {
                let (gates, dy, cell) = (
                    gates.rows(&rows, 4 * width),
                    d_hidden.rows(&rows, width),
                    cells.rows(&rows, width),
                );
                let old_cell = earlier.as_ref().map(|earlier| cells.rows(earlier, width));
                on.gpu.launch(
                    "lstm_cell_backward",
                    Each(cell.len()),
                    &[&gates, &d_cells, &dy, &cell, &old_cell, &rows.len(), &width],
                )?;
                if let Some(earlier) = earlier {
                    d_hidden
                        .rows(&earlier, width)
                        .add_product(gates.matrix(4 * width), weights.matrix(width))?;
                }
            }
            let earlier =
                sequences.map(|sequence, step| sequences.row(sequence, step.checked_sub(1)?));
            let started_from =
                Selection::new(&on.gpu, earlier.into_iter(), width)?.take(&hidden)?;
            on.add_gradients(from_hidden, &started_from, &gates, (Function::Identity, None))?;
            Ok(vec![gates])
        }))
    }
}
