//! The forward and backward recursions of the transducer loss, over one utterance's lattice.
//!
//! The lattice has a row for each frame, and a column for each count of labels emitted so far. An
//! alignment leaves a cell downwards by emitting blank, or to the right by emitting the next label.
//! It starts in the first cell, and ends by leaving the last with a blank. See Graves, "Sequence
//! Transduction with Recurrent Neural Networks". All sums are of log-probabilities, in f64.

/// The log-probability of what cannot happen.
const NEVER: f64 = f64::NEG_INFINITY;

/// Turns log-probabilities into occupancies, and returns the negative log-likelihood.
///
/// `cells` is `[frame, column]`, with the log-probabilities of blank and of the next label. Each is
/// replaced by the probability that an alignment of the utterance takes that way.
pub fn occupancies(cells: &mut [[f32; 2]], columns: usize) -> f64 {
    let betas = Betas::new(cells, columns);
    let log_likelihood = betas.of_cells[0];

    // The log-probability of arriving in each cell of the row from above.
    let mut from_above = vec![NEVER; columns];
    from_above[0] = 0.0;
    for (frame, row) in cells.chunks_exact_mut(columns).enumerate() {
        let mut from_left = NEVER;
        for (column, cell) in row.iter_mut().enumerate() {
            let alpha = log_add(from_above[column], from_left);
            let [blank, label] = *cell;
            from_above[column] = alpha + f64::from(blank);
            from_left = alpha + f64::from(label);
            let to_end = betas.by_each_way(frame * columns + column, *cell);
            *cell = to_end.map(|to_end| probability(alpha + to_end - log_likelihood));
        }
    }
    -log_likelihood
}

/// The log-probability of getting from each cell to the end.
struct Betas {
    of_cells: Vec<f64>,
    columns: usize,
}

impl Betas {
    fn new(cells: &[[f32; 2]], columns: usize) -> Self {
        let mut betas = Self { of_cells: vec![0.0; cells.len()], columns };
        for (index, &cell) in cells.iter().enumerate().rev() {
            let [by_blank, by_label] = betas.by_each_way(index, cell);
            betas.of_cells[index] = log_add(by_blank, by_label);
        }
        betas
    }

    /// The log-probability of getting from a cell to the end by blank, and by the next label.
    fn by_each_way(&self, index: usize, [blank, label]: [f32; 2]) -> [f64; 2] {
        let below = match self.of_cells.get(index + self.columns) {
            Some(&beta) => beta,
            None if index + 1 == self.of_cells.len() => 0.0,
            None => NEVER,
        };
        let is_last_column = (index + 1).is_multiple_of(self.columns);
        let by_label =
            if is_last_column { NEVER } else { f64::from(label) + self.of_cells[index + 1] };
        [f64::from(blank) + below, by_label]
    }
}

/// ln(eᵃ + eᵇ)
fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == NEVER { high } else { high + (low - high).exp().ln_1p() }
}

/// Probabilities too small to matter become 0, since products of denormals are a hundred times slower.
fn probability(logarithm: f64) -> f32 {
    if logarithm < -25.0 { 0.0 } else { (logarithm as f32).exp() }
}

#[test]
fn two_frames_and_one_label_have_two_alignments() {
    let probabilities: [[f32; 2]; 4] = [[0.5, 0.25], [0.8, 0.1], [0.3, 0.6], [0.9, 0.1]];
    let mut cells = probabilities.map(|cell| cell.map(f32::ln));
    let label_first = 0.25 * 0.8 * 0.9;
    let blank_first = 0.5 * 0.6 * 0.9;
    let loss = occupancies(&mut cells, 2);
    assert!((loss + f64::ln(label_first + blank_first)).abs() < 1e-6);

    let expected = [[0.6, 0.4], [0.4, 0.0], [0.0, 0.6], [1.0, 0.0]];
    for (found, expected) in cells.as_flattened().iter().zip(expected.as_flattened()) {
        assert!((found - expected).abs() < 1e-6, "{cells:?}");
    }
}
