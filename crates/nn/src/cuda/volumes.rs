//! The parts of a U-Net.

use trainmark_cuda::Threads::{Each, Stripes};
use trainmark_cuda::{Convolution, Real};

use super::{Resident, Value};
use crate::Result;
use crate::ops::{Unit, Upsampling};

impl Resident {
    pub fn conv_unit(&self, unit: Unit, x: &Value) -> Result<Value> {
        self.instance_norm(unit, &self.convolve(unit, x)?)
    }

    fn convolve(
        &self,
        Unit { weight, inputs, outputs, stride, .. }: Unit,
        x: &Value,
    ) -> Result<Value> {
        let (samples, depth, height, width, _) = x.shape.dims5()?;
        let shape = Convolution { samples, sides: [depth, height, width], inputs, outputs, stride };
        let (len, input, wants_input_gradient) =
            (weight.range().len(), x.array.clone(), x.origin.is_some());
        let filter = self.gpu.stale::<Real>(len)?;
        self.gpu.launch(
            "make_filter",
            Each(len),
            &[&filter, &self.values(weight), &len, &inputs],
        )?;
        let [depth, height, width] = shape.output_sides();
        Ok(Value::derived(
            shape.forward(&input, &filter)?,
            (samples, depth, height, width, outputs),
            &[x],
            move |on, dy| {
                let d_filter = shape.filter_gradient(&input, &dy)?;
                on.gpu.launch(
                    "add_filter_gradient",
                    Each(len),
                    &[&on.gradient_of(weight), &d_filter, &len, &inputs],
                )?;
                wants_input_gradient
                    .then(|| Ok(shape.input_gradient(&filter, &dy)?))
                    .into_iter()
                    .collect()
            },
        ))
    }

    /// With ReLU.
    fn instance_norm(&self, unit: Unit, input: &Value) -> Result<Value> {
        let (gpu, x, samples, channels) =
            (&self.gpu, input.array.clone(), input.shape.dims()[0], unit.outputs);
        let (len, pair) = (x.len() / samples, 2 * channels);
        let (voxels, each) = (len / channels, (0..samples).map(|sample| sample..sample + 1));
        let (stripes, [gain, offset]) = (
            Stripes { rows: voxels, width: channels },
            [unit.gain, unit.offset].map(|param| self.values(param)),
        );
        let (moments, statistics, y) = (
            gpu.zeros::<f64>(samples * pair)?,
            gpu.stale::<f32>(samples * pair)?,
            gpu.stale::<Real>(x.len())?,
        );
        for sample in each.clone() {
            let (x, moments, statistics) =
                (x.rows(&sample, len), moments.rows(&sample, pair), statistics.rows(&sample, pair));
            gpu.launch("instance_moments", stripes, &[&moments, &x, &voxels, &channels])?;
            gpu.launch(
                "instance_statistics",
                Each(channels),
                &[&statistics, &moments, &x, &voxels, &channels, &Unit::EPSILON],
            )?;
            gpu.launch(
                "instance_norm",
                stripes,
                &[&y.rows(&sample, len), &x, &statistics, &gain, &offset, &voxels, &channels],
            )?;
        }
        Ok(Value::derived(y, &input.shape, &[input], move |on, gradient| {
            let (sums, [d_gain, d_offset]) = (
                on.gpu.zeros::<f32>(samples * pair)?,
                [unit.gain, unit.offset].map(|param| on.gradient_of(param)),
            );
            for sample in each {
                let (x, dy) = (x.rows(&sample, len), gradient.rows(&sample, len));
                let (sums, statistics) = (sums.rows(&sample, pair), statistics.rows(&sample, pair));
                on.gpu.launch(
                    "instance_norm_sums",
                    stripes,
                    &[&sums, &dy, &x, &statistics, &gain, &offset, &voxels, &channels],
                )?;
                on.gpu.launch(
                    "instance_norm_backward",
                    stripes,
                    &[
                        &dy,
                        &d_gain,
                        &d_offset,
                        &sums,
                        &x,
                        &statistics,
                        &gain,
                        &offset,
                        &voxels,
                        &channels,
                    ],
                )?;
            }
            Ok(vec![gradient])
        }))
    }

    /// The result's channels are followed by those of the skip.
    pub fn upsample(&self, layer: Upsampling, x: &Value, skip: &Value) -> Result<Value> {
        let (Upsampling { weight, bias, inputs, outputs }, (_, _, height, width, _)) =
            (layer, x.shape.dims5()?);
        let (input, voxels, len) = (x.array.clone(), x.rows_and_width().0, skip.array.len());
        let products = input.matrix(inputs).times(self.working(weight).matrix(8 * outputs))?;
        let (joined, stripes) =
            (self.gpu.stale::<Real>(2 * len)?, Stripes { rows: voxels, width: 8 * outputs });
        self.gpu.launch(
            "upsample",
            stripes,
            &[
                &joined,
                &products,
                &skip.array,
                &self.values(bias),
                &voxels,
                &height,
                &width,
                &outputs,
            ],
        )?;
        Ok(Value::derived(joined, skip.shape_with_width(2 * outputs), &[x, skip], move |on, dy| {
            let (d_products, d_skip) = (on.gpu.stale::<Real>(len)?, on.gpu.stale::<Real>(len)?);
            on.gpu.launch(
                "upsample_backward",
                stripes,
                &[
                    &d_products,
                    &d_skip,
                    &on.gradient_of(bias),
                    &dy,
                    &voxels,
                    &height,
                    &width,
                    &outputs,
                ],
            )?;
            let d_products = d_products.matrix(8 * outputs);
            on.gradient_of(weight).add_product(input.matrix(inputs).transposed(), d_products)?;
            Ok(vec![d_products.times(on.working(weight).matrix(8 * outputs).transposed())?, d_skip])
        }))
    }
}
