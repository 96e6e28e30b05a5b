//! The encoder, prediction and joint networks, with the reference's names for their parameters.

use trainmark_nn::ops::{Dropout, Joint, Linear, Lookup, Lstm, Sequences};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result, Seed};

use crate::config::RnntConfig;
use crate::data::MicroBatch;

/// As the log names them.
pub const TENSORS: &[&str] =
    &["pre_rnn", "post_rnn", "pred_embed", "dec_rnn", "joint_enc", "joint_pred", "joint_net"];

pub struct Model {
    input_width: usize,
    pre: Vec<Lstm>,
    post: Vec<Lstm>,
    pub(crate) embedding: Lookup,
    pub(crate) prediction: Vec<Lstm>,
    pub(crate) from_encoder: Linear,
    pub(crate) from_prediction: Linear,
    pub(crate) joint: Joint,
    pub(crate) blank: u32,
}

/// Of the encoder, the prediction network and the joint.
pub type Dropouts = [Dropout; 3];

pub fn dropouts(config: &RnntConfig, seed: Seed) -> Dropouts {
    let rates = [config.encoder_dropout, config.prediction_dropout, config.joint_dropout];
    std::array::from_fn(|part| Dropout::new(rates[part], seed.at(part as u64)))
}

fn through(
    layers: &[Lstm],
    params: &Params,
    x: Activation,
    sequences: &Sequences,
    dropout: Dropout,
) -> Result<Activation> {
    layers
        .iter()
        .enumerate()
        .try_fold(x, |x, (index, layer)| layer.forward(params, &x, sequences, dropout.at(index)))
}

impl Model {
    pub fn new(layout: &mut Layout, config: &RnntConfig) -> Self {
        let [encoder, prediction, joint, classes] =
            [config.encoder_width, config.prediction_width, config.joint_width, config.classes]
                .map(|size| size as usize);
        let stack = |layout: &mut Layout, name: &str, layers: u32, inputs: usize, width: usize| {
            let layer = |index| {
                Lstm::new(
                    layout,
                    &format!("{name}.lstm"),
                    index,
                    [if index == 0 { inputs } else { width }, width],
                    config.init_scale,
                )
            };
            (0..layers).map(layer).collect()
        };
        let linear = |layout: &mut Layout, name, inputs: usize, outputs| {
            Linear::new(
                layout,
                name,
                [inputs, outputs],
                [Init::Uniform((inputs as f64).sqrt().recip()); 2],
            )
        };
        Self {
            input_width: config.input_width(),
            pre: stack(layout, "encoder.pre_rnn", config.pre_layers, config.input_width(), encoder),
            post: stack(layout, "encoder.post_rnn", config.post_layers, 2 * encoder, encoder),
            embedding: Lookup::new(
                layout,
                "prediction.embed",
                [classes - 1, prediction],
                Init::Normal(1.0),
            ),
            prediction: stack(
                layout,
                "prediction.dec_rnn",
                config.prediction_layers,
                prediction,
                prediction,
            ),
            from_prediction: linear(layout, "joint_pred", prediction, joint),
            from_encoder: linear(layout, "joint_enc", encoder, joint),
            joint: Joint::new(linear(layout, "joint_net.2", joint, classes)),
            blank: config.classes - 1,
        }
    }

    pub fn encode(
        &self,
        params: &Params,
        features: &[Vec<f32>],
        dropout: Dropout,
    ) -> Result<(Activation, Sequences)> {
        let (width, lengths) =
            (self.input_width, features.iter().map(|frames| frames.len() / self.input_width));
        // The reference pads the batch, so an odd last frame is joined with the output on one frame of padding.
        let longest = lengths.clone().max().unwrap_or(0);
        let (frames, pairs) = (
            Sequences::new(lengths.clone().map(|length| length.next_multiple_of(2).min(longest))),
            Sequences::new(lengths.map(|length| length.div_ceil(2))),
        );
        let mut x = vec![0.0; frames.rows() * width];
        for (utterance, features) in features.iter().enumerate() {
            frames
                .rows_of(utterance)
                .zip(features.chunks_exact(width))
                .for_each(|(row, frame)| x[row * width..][..width].copy_from_slice(frame));
        }
        let x = through(
            &self.pre,
            params,
            params.input(x, (frames.rows(), width))?,
            &frames,
            dropout.at(0),
        )?;
        let rows =
            pairs.map(|utterance, step| [0, 1].map(|half| frames.row(utterance, 2 * step + half)));
        let stacked =
            x.take_rows(rows.as_flattened())?.reshape((pairs.rows(), 2 * x.shape().dims()[1]))?;
        Ok((through(&self.post, params, stacked, &pairs, dropout.at(1))?, pairs))
    }

    pub fn predict(
        &self,
        params: &Params,
        labels: &[Vec<u32>],
        dropout: Dropout,
    ) -> Result<(Activation, Sequences)> {
        let steps = Sequences::new(labels.iter().map(|labels| labels.len() + 1));
        let embedded = self.embedding.forward(
            params,
            steps.map(|utterance, step| Some(labels[utterance][step.checked_sub(1)?] as usize)),
        )?;
        Ok((through(&self.prediction, params, embedded, &steps, dropout)?, steps))
    }

    pub fn loss(
        &self,
        params: &Params,
        batch: &MicroBatch,
        dropouts: Dropouts,
    ) -> Result<Objective> {
        let ((encoded, frames), (predicted, steps)) = (
            self.encode(params, &batch.features, dropouts[0])?,
            self.predict(params, &batch.labels, dropouts[1])?,
        );
        let (encoded, predicted) = (
            self.from_encoder.forward(params, &encoded)?,
            self.from_prediction.forward(params, &predicted)?,
        );
        self.joint.loss(
            params,
            (&encoded, &frames),
            (&predicted, &steps),
            &batch.labels,
            dropouts[2],
        )
    }
}

/// What one utterance with so many stacked frames and labels takes on its way forward and back.
pub fn bytes_per_utterance(
    config: &RnntConfig,
    [frames, labels]: [f64; 2],
    backend: &Backend,
) -> f64 {
    let layers = f64::from(config.pre_layers) + f64::from(config.post_layers) / 2.0;
    let recurrent = 8.0
        * (frames * (layers + 1.0) * f64::from(config.encoder_width)
            + labels * f64::from(config.prediction_layers) * f64::from(config.prediction_width));
    let cells = frames / 2.0 * (labels + 1.0);
    backend.activation_bytes()
        * if backend.is_plain() {
            5.0 * recurrent
                + 7.0 * cells * (f64::from(config.joint_width) + f64::from(config.classes))
        } else {
            recurrent + 8.0 * cells
        }
}
