//! Greedy decoding of a batch, and the word error rate.

use trainmark_nn::ops::{Dropout, LstmState};
use trainmark_nn::{Params, Result, Tensor};

use crate::model::{Model, project};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub per_frame: usize,
    /// Tested only on entering a frame, so the output can run a little past it.
    pub per_utterance: usize,
}

impl Limits {
    pub const REFERENCE: Self = Self { per_frame: 30, per_utterance: 300 };
}

#[derive(Clone, Default)]
struct Hypothesis {
    labels: Vec<u32>,
    frame: usize,
    emitted_in_frame: usize,
}

/// Each utterance moves through its frames at its own pace, and only those that emit run the prediction network.
pub fn greedy(
    model: &Model,
    params: &Params,
    features: &[Vec<f32>],
    limits: Limits,
) -> Result<Vec<Vec<u32>>> {
    let (encoded, frames) = model.encode(params, features, Dropout::OFF)?;
    let (encoded, count) =
        (project(model.from_encoder, params, &encoded)?.detach(), features.len());
    if !encoded.sum_all()?.to_dtype(trainmark_nn::DType::F64)?.to_scalar::<f64>()?.is_finite() {
        return Err(trainmark_nn::Error::msg("the encoder's output is not finite"));
    }
    let layers =
        model.prediction.iter().map(|layer| layer.frozen(params)).collect::<Result<Vec<_>>>()?;
    let (from_prediction, joint) =
        (model.from_prediction.frozen(params)?, model.joint.frozen(params)?);
    let take = |x: &Tensor, rows: &[usize]| {
        x.index_select(&Tensor::from_iter(rows.iter().map(|&row| row as u32), x.device())?, 0)
    };
    let zeros = |width| Tensor::zeros((count, width), encoded.dtype(), encoded.device());
    let mut states = model
        .prediction
        .iter()
        .map(|layer| Ok([zeros(layer.width())?, zeros(layer.width())?]))
        .collect::<Result<Vec<LstmState>>>()?;
    let (mut predicted, mut hypotheses, mut emitting) =
        (zeros(encoded.dim(1)?)?, vec![Hypothesis::default(); count], Vec::from_iter(0..count));
    loop {
        if !emitting.is_empty() {
            let mut merged = Vec::from_iter(0..count);
            emitting
                .iter()
                .enumerate()
                .for_each(|(index, &utterance)| merged[utterance] = count + index);
            let merge = |old: &Tensor, new: &Tensor| take(&Tensor::cat(&[old, new], 0)?, &merged);
            let last_labels = emitting
                .iter()
                .map(|&utterance| hypotheses[utterance].labels.last().map(|&label| label as usize));
            let mut x = model.embedding.forward(params, last_labels.collect())?.detach();
            for (layer, state) in layers.iter().zip(&mut states) {
                let [hidden, cell] =
                    layer(&x, &[take(&state[0], &emitting)?, take(&state[1], &emitting)?])?;
                *state = [merge(&state[0], &hidden)?, merge(&state[1], &cell)?];
                x = hidden;
            }
            predicted = merge(&predicted, &from_prediction(&x)?)?;
        }
        let goes_on = |hypothesis: &Hypothesis| {
            hypothesis.emitted_in_frame > 0 || hypothesis.labels.len() <= limits.per_utterance
        };
        let unfinished =
            hypotheses.iter().enumerate().filter(|(_, hypothesis)| goes_on(hypothesis));
        let (active, rows): (Vec<_>, Vec<_>) = unfinished
            .filter_map(|(utterance, hypothesis)| {
                Some((utterance, frames.row(utterance, hypothesis.frame)?))
            })
            .unzip();
        if active.is_empty() {
            return Ok(hypotheses.into_iter().map(|hypothesis| hypothesis.labels).collect());
        }
        let best: Vec<u32> =
            joint(&take(&encoded, &rows)?, &take(&predicted, &active)?)?.argmax(1)?.to_vec1()?;
        emitting.clear();
        for (utterance, label) in active.into_iter().zip(best) {
            let hypothesis = &mut hypotheses[utterance];
            if label != model.blank {
                hypothesis.labels.push(label);
                hypothesis.emitted_in_frame += 1;
                emitting.push(utterance);
            }
            if label == model.blank || hypothesis.emitted_in_frame == limits.per_frame {
                (hypothesis.frame, hypothesis.emitted_in_frame) = (hypothesis.frame + 1, 0);
            }
        }
    }
}

/// The edit distance in words, and the number of words in the reference.
pub fn word_errors(hypothesis: &str, reference: &str) -> [usize; 2] {
    let [hypothesis, reference] =
        [hypothesis, reference].map(|text| Vec::from_iter(text.split_whitespace()));
    [strsim::generic_levenshtein(&hypothesis, &reference), reference.len()]
}
