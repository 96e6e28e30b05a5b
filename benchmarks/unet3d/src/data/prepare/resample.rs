//! Resizes volumes as PyTorch's `interpolate` does, which the reference uses.

use rayon::prelude::*;

use crate::volume::Volume;

/// With the corners aligned.
pub fn trilinear(image: &Volume<f32>, sides: [usize; 3]) -> Volume<f32> {
    let [z, y, x] = [0, 1, 2].map(|axis| {
        let (last, step) = (
            image.sides[axis] - 1,
            (image.sides[axis] - 1) as f32 / (sides[axis] - 1).max(1) as f32,
        );
        let neighbours = |i: usize| {
            let (at, below) = (step * i as f32, ((step * i as f32) as usize).min(last));
            ([below, last.min(below + 1)], at - below as f32)
        };
        Vec::from_iter((0..sides[axis]).map(neighbours))
    });
    fn blend(([below, above], share): ([usize; 2], f32), value: impl Fn(usize) -> f32) -> f32 {
        (1.0 - share) * value(below) + share * value(above)
    }
    let mut values = vec![0.0; sides.iter().product()];
    values.par_chunks_mut(sides[2]).enumerate().for_each(|(line, values)| {
        for (value, &x) in values.iter_mut().zip(&x) {
            *value = blend(z[line / sides[1]], |z| {
                blend(y[line % sides[1]], |y| blend(x, |x| image.at([z, y, x])))
            });
        }
    });
    Volume { sides, values }
}

pub fn nearest(labels: &Volume<u8>, sides: [usize; 3]) -> Volume<u8> {
    labels.select(&[0, 1, 2].map(|axis| {
        let step = labels.sides[axis] as f32 / sides[axis] as f32;
        (0..sides[axis]).map(|i| ((step * i as f32) as usize).min(labels.sides[axis] - 1)).collect()
    }))
}
