//! The forward and backward recursions of the transducer loss, over one utterance's lattice.

fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

/// `cells` is `[frame, label + 1]`, with the log-probabilities of blank and of the next label. They
/// are replaced by the share of all alignments that takes each. Returns the negative log-likelihood.
pub fn occupancies(cells: &mut [[f32; 2]], columns: usize) -> f64 {
    let (count, never) = (cells.len(), f64::NEG_INFINITY);
    let mut to_end = vec![0.0; count];
    let onward = |cell: usize, [blank, label]: [f32; 2], to_end: &[f64]| {
        let below = to_end.get(cell + columns).copied().unwrap_or(if cell + 1 == count {
            0.0
        } else {
            never
        });
        [
            f64::from(blank) + below,
            if (cell + 1).is_multiple_of(columns) {
                never
            } else {
                f64::from(label) + to_end[cell + 1]
            },
        ]
    };
    for cell in (0..count).rev() {
        let [by_blank, by_label] = onward(cell, cells[cell], &to_end);
        to_end[cell] = log_add(by_blank, by_label);
    }
    let mut from_above = vec![never; columns];
    from_above[0] = 0.0;
    for (frame, row) in cells.chunks_exact_mut(columns).enumerate() {
        let mut from_left = never;
        for (column, steps) in row.iter_mut().enumerate() {
            let from_start = log_add(from_above[column], from_left);
            [from_above[column], from_left] = steps.map(|step| from_start + f64::from(step));
            *steps = onward(frame * columns + column, *steps, &to_end)
                .map(|rest| from_start + rest - to_end[0])
                .map(share);
        }
    }
    -to_end[0]
}

/// Shares too small to matter become 0, since products of denormals are a hundred times slower.
fn share(logarithm: f64) -> f32 {
    if logarithm < -25.0 { 0.0 } else { (logarithm as f32).exp() }
}
