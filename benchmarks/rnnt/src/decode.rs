//! Greedy decoding of a batch of utterances.

use trainmark_nn::ops::{Dropout, LstmState};
use trainmark_nn::{Activation, Error, Params, Result};

use crate::data::StagedFeatures;
use crate::model::Model;

/// How many labels the decoder may emit, so that an untrained model comes to an end.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most labels for one frame of the encoder's output.
    pub per_frame: usize,
    /// The most labels for an utterance. As in the reference, this is tested only on entering a
    /// frame, so the output can run a little past it.
    pub per_utterance: usize,
}

impl Limits {
    /// The limits of the reference implementation.
    pub const REFERENCE: Self = Self { per_frame: 30, per_utterance: 300 };
}

/// The labels emitted so far for one utterance, and how far through its frames the decoder is.
#[derive(Clone, Default)]
struct Hypothesis {
    labels: Vec<u32>,
    frame: usize,
    emitted_in_frame: usize,
}

impl Hypothesis {
    /// Whether it has entered a frame with more labels than an utterance may have.
    fn is_too_long(&self, limits: Limits) -> bool {
        self.emitted_in_frame == 0 && self.labels.len() > limits.per_utterance
    }

    /// Appends a label, and moves on to the next frame if this one may emit no more.
    fn emit(&mut self, label: u32, limits: Limits) {
        self.labels.push(label);
        self.emitted_in_frame += 1;
        if self.emitted_in_frame == limits.per_frame {
            self.next_frame();
        }
    }

    fn next_frame(&mut self) {
        self.frame += 1;
        self.emitted_in_frame = 0;
    }
}

/// The state of the prediction network, with one row for each utterance.
struct Predictor {
    /// The hidden state and cell of each layer.
    states: Vec<LstmState>,
    /// The latest output, projected for the joint: `[utterance, joint width]`.
    output: Activation,
}

impl Predictor {
    /// A state of zeros.
    fn new(model: &Model, params: &Params, utterances: usize, joint_width: usize) -> Result<Self> {
        let zeros = |width| params.input(vec![0.0; utterances * width], (utterances, width));
        let mut states = Vec::new();
        for layer in &model.prediction {
            states.push([zeros(layer.width())?, zeros(layer.width())?]);
        }
        Ok(Self { states, output: zeros(joint_width)? })
    }

    /// Feeds each of these utterances its last label, or zeros if it has none yet. The other
    /// utterances keep their state.
    fn step(
        &mut self,
        model: &Model,
        params: &Params,
        utterances: &[usize],
        hypotheses: &[Hypothesis],
    ) -> Result<()> {
        let last_labels = utterances
            .iter()
            .map(|&utterance| hypotheses[utterance].labels.last().map(|&label| label as usize))
            .collect();
        let mut x = model.embedding.forward(params, last_labels)?.detach();
        for (layer, [hidden, cell]) in model.prediction.iter().zip(&mut self.states) {
            let state = [gather_rows(hidden, utterances)?, gather_rows(cell, utterances)?];
            let [new_hidden, new_cell] = layer.step(params, &x, &state)?;
            *hidden = scatter_rows(hidden, utterances, &new_hidden)?;
            *cell = scatter_rows(cell, utterances, &new_cell)?;
            x = new_hidden;
        }
        let projected = model.prediction_projection.step(params, &x)?;
        self.output = scatter_rows(&self.output, utterances, &projected)?;
        Ok(())
    }
}

/// These rows of a matrix.
fn gather_rows(matrix: &Activation, rows: &[usize]) -> Result<Activation> {
    let rows: Vec<Option<usize>> = rows.iter().copied().map(Some).collect();
    matrix.take_rows(&rows)
}

/// A copy of a matrix in which these rows are replaced by the rows of `new`, in order.
fn scatter_rows(matrix: &Activation, rows: &[usize], new: &Activation) -> Result<Activation> {
    let row_count = matrix.shape().dims()[0];
    let mut sources: Vec<usize> = (0..row_count).collect();
    for (index, &row) in rows.iter().enumerate() {
        sources[row] = row_count + index;
    }
    gather_rows(&matrix.concat_rows(new)?, &sources)
}

/// The search for the likeliest label passes over a NaN, and would go on to give a plausible error rate.
fn require_finite(output: &Activation, network: &str) -> Result<()> {
    if output.is_finite()? {
        return Ok(());
    }
    Err(Error::Message(format!("the {network}'s output is not finite")))
}

/// The labels of each utterance, found by always taking the likeliest next label.
///
/// Each utterance moves through its frames at its own pace. In each round, the prediction network
/// runs only for the utterances that have just emitted a label.
pub fn greedy(
    model: &Model,
    params: &Params,
    features: StagedFeatures,
    limits: Limits,
) -> Result<Vec<Vec<u32>>> {
    let utterances = features.sequences.lengths().len();
    let encoder = model.encode(params, features, Dropout::OFF)?;
    let encoded = model.encoder_projection.forward(params, &encoder.values)?.detach();
    require_finite(&encoded, "encoder")?;
    let joint_width = encoded.shape().dims()[1];
    let mut predictor = Predictor::new(model, params, utterances, joint_width)?;
    let mut hypotheses = vec![Hypothesis::default(); utterances];
    // Every utterance needs a first prediction.
    let mut to_predict: Vec<usize> = (0..utterances).collect();

    loop {
        if !to_predict.is_empty() {
            predictor.step(model, params, &to_predict, &hypotheses)?;
            to_predict.clear();
        }

        let mut unfinished = Vec::new();
        let mut frame_rows = Vec::new();
        for (utterance, hypothesis) in hypotheses.iter().enumerate() {
            if !hypothesis.is_too_long(limits)
                && let Some(row) = encoder.sequences.row(utterance, hypothesis.frame)
            {
                unfinished.push(utterance);
                frame_rows.push(row);
            }
        }
        if unfinished.is_empty() {
            // A NaN stays in an LSTM's state, so one look at the end finds that of any step.
            require_finite(&predictor.output, "prediction network")?;
            return Ok(hypotheses.into_iter().map(|hypothesis| hypothesis.labels).collect());
        }

        let frames = gather_rows(&encoded, &frame_rows)?;
        let predictions = gather_rows(&predictor.output, &unfinished)?;
        let logits = model.joint.logits(params, &frames, &predictions)?;
        require_finite(&logits, "joint network")?;
        for (utterance, label) in unfinished.into_iter().zip(logits.argmax()?) {
            if label == model.blank {
                hypotheses[utterance].next_frame();
            } else {
                hypotheses[utterance].emit(label, limits);
                to_predict.push(utterance);
            }
        }
    }
}
