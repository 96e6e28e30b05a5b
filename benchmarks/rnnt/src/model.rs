//! The encoder, prediction and joint networks, with the reference's names for their parameters.

use trainmark_nn::ops::{Dropout, Joint, Linear, Lookup, Lstm, Sequences};
use trainmark_nn::{Activation, Init, Layout, Objective, Params, Result, Seed};

use crate::config::RnntConfig;
use crate::data::{StagedBatch, StagedFeatures};

/// The names that the log must give in its `weights_initialization` records.
pub const LOGGED_TENSORS: &[&str] =
    &["pre_rnn", "post_rnn", "pred_embed", "dec_rnn", "joint_enc", "joint_pred", "joint_net"];

/// How many consecutive steps the encoder joins into one, between its two stacks of layers.
pub const TIME_REDUCTION: usize = 2;

/// The layers of the transducer. Their weights are in a [`Params`].
pub struct Model {
    /// The encoder's layers before the time reduction.
    pre_rnn: Vec<Lstm>,
    /// The encoder's layers after the time reduction.
    post_rnn: Vec<Lstm>,
    /// The prediction network's input: a row for each label but blank.
    pub embedding: Lookup,
    /// The prediction network's layers.
    pub prediction: Vec<Lstm>,
    /// Projects the encoder's output to the width of the joint.
    pub encoder_projection: Linear,
    /// Projects the prediction network's output to the width of the joint.
    pub prediction_projection: Linear,
    /// Turns a frame and a prediction into logits.
    pub joint: Joint,
    /// The label that means "go on to the next frame". It is the last class.
    pub blank: u32,
}

/// A batch of sequences of different lengths, packed into one matrix without padding.
pub struct Packed {
    /// `[row, width]`, with a row for each step of each sequence.
    pub values: Activation,
    /// Which row holds which step of which sequence.
    pub sequences: Sequences,
}

/// The dropout of each of the three networks.
#[derive(Clone, Copy)]
pub struct Dropouts {
    encoder: Dropout,
    prediction: Dropout,
    joint: Dropout,
}

impl Dropouts {
    /// No dropout anywhere.
    #[cfg(test)]
    pub const OFF: Self =
        Self { encoder: Dropout::OFF, prediction: Dropout::OFF, joint: Dropout::OFF };

    /// The configured rates, each with masks of its own.
    pub fn new(config: &RnntConfig, seed: Seed) -> Self {
        Self {
            encoder: Dropout::new(config.encoder_dropout, seed.at(0)),
            prediction: Dropout::new(config.prediction_dropout, seed.at(1)),
            joint: Dropout::new(config.joint_dropout, seed.at(2)),
        }
    }
}

impl Model {
    /// Adds the model's parameters to the layout.
    pub fn new(layout: &mut Layout, config: &RnntConfig) -> Self {
        let input_width = config.input_width();
        let encoder_width = config.encoder_width as usize;
        let prediction_width = config.prediction_width as usize;
        let joint_width = config.joint_width as usize;
        let classes = config.classes as usize;

        let pre_rnn = LstmStack {
            name: "encoder.pre_rnn.lstm",
            layers: config.pre_layers,
            input_width,
            width: encoder_width,
        };
        let post_rnn = LstmStack {
            name: "encoder.post_rnn.lstm",
            layers: config.post_layers,
            input_width: TIME_REDUCTION * encoder_width,
            width: encoder_width,
        };
        let prediction = LstmStack {
            name: "prediction.dec_rnn.lstm",
            layers: config.prediction_layers,
            input_width: prediction_width,
            width: prediction_width,
        };
        let embedding_shape = [classes - 1, prediction_width];
        Self {
            pre_rnn: pre_rnn.add_to(layout, config.init_scale),
            post_rnn: post_rnn.add_to(layout, config.init_scale),
            embedding: Lookup::new(layout, "prediction.embed", embedding_shape, Init::Normal(1.0)),
            prediction: prediction.add_to(layout, config.init_scale),
            prediction_projection: linear(layout, "joint_pred", prediction_width, joint_width),
            encoder_projection: linear(layout, "joint_enc", encoder_width, joint_width),
            joint: Joint::new(linear(layout, "joint_net.2", joint_width, classes)),
            blank: config.classes - 1,
        }
    }

    /// Runs the encoder on each utterance's stacked frames.
    pub fn encode(
        &self,
        params: &Params,
        features: StagedFeatures,
        dropout: Dropout,
    ) -> Result<Packed> {
        let StagedFeatures { values, sequences } = features;
        let input = Packed { values: params.staged_input(values)?, sequences };
        let full_rate = run_lstms(&self.pre_rnn, params, input, dropout.at(0))?;
        let reduced = reduce_time(&full_rate)?;
        run_lstms(&self.post_rnn, params, reduced, dropout.at(1))
    }

    /// Runs the prediction network on each utterance's labels. Its input is a row of zeros and
    /// then the labels, so it has one step more than there are labels.
    pub fn predict(
        &self,
        params: &Params,
        labels: &[Vec<u32>],
        dropout: Dropout,
    ) -> Result<Packed> {
        let sequences = Sequences::new(labels.iter().map(|labels| labels.len() + 1));
        let previous_labels = sequences.map(|utterance, step| match step {
            0 => None,
            _ => Some(labels[utterance][step - 1] as usize),
        });
        let values = self.embedding.forward(params, previous_labels)?;
        run_lstms(&self.prediction, params, Packed { values, sequences }, dropout)
    }

    /// The transducer loss: the mean over the utterances of the negative log-likelihood.
    pub fn loss(
        &self,
        params: &Params,
        batch: StagedBatch,
        dropouts: Dropouts,
    ) -> Result<Objective> {
        let encoder = self.encode(params, batch.features, dropouts.encoder)?;
        let prediction = self.predict(params, &batch.labels, dropouts.prediction)?;
        let encoded = self.encoder_projection.forward(params, &encoder.values)?;
        let predicted = self.prediction_projection.forward(params, &prediction.values)?;
        self.joint.loss(
            params,
            (&encoded, &encoder.sequences),
            (&predicted, &prediction.sequences),
            &batch.labels,
            dropouts.joint,
        )
    }
}

/// The name and sizes of a stack of LSTM layers.
struct LstmStack {
    name: &'static str,
    layers: u32,
    /// The width of the first layer's input.
    input_width: usize,
    /// The width of every layer's output.
    width: usize,
}

impl LstmStack {
    /// Adds the layers' parameters to the layout.
    fn add_to(&self, layout: &mut Layout, init_scale: f64) -> Vec<Lstm> {
        let mut layers = Vec::new();
        for index in 0..self.layers {
            let inputs = if index == 0 { self.input_width } else { self.width };
            layers.push(Lstm::new(layout, self.name, index, [inputs, self.width], init_scale));
        }
        layers
    }
}

/// A linear layer whose weight and bias start as PyTorch's do, within ±1/√inputs.
fn linear(layout: &mut Layout, name: &str, inputs: usize, outputs: usize) -> Linear {
    let init = Init::Uniform((inputs as f64).sqrt().recip());
    Linear::new(layout, name, [inputs, outputs], [init, init])
}

/// Runs a stack of LSTM layers, each with dropout masks of its own.
fn run_lstms(layers: &[Lstm], params: &Params, input: Packed, dropout: Dropout) -> Result<Packed> {
    let Packed { mut values, sequences } = input;
    for (index, layer) in layers.iter().enumerate() {
        values = layer.forward(params, &values, &sequences, dropout.at(index))?;
    }
    Ok(Packed { values, sequences })
}

/// Joins every [`TIME_REDUCTION`] steps into one wider step, with zeros past a sequence's end.
fn reduce_time(input: &Packed) -> Result<Packed> {
    let lengths = input.sequences.lengths().iter().map(|length| length.div_ceil(TIME_REDUCTION));
    let sequences = Sequences::new(lengths);
    let rows: Vec<[Option<usize>; TIME_REDUCTION]> = sequences.map(|utterance, step| {
        std::array::from_fn(|offset| input.sequences.row(utterance, TIME_REDUCTION * step + offset))
    });
    let width = TIME_REDUCTION * input.values.shape().dims()[1];
    let values = input.values.take_rows(rows.as_flattened())?.reshape((sequences.rows(), width))?;
    Ok(Packed { values, sequences })
}
