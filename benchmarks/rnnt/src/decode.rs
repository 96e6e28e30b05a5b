//! Greedy decoding of a batch, and the word error rate.

use trainmark_nn::ops::{Dropout, LstmState};
use trainmark_nn::{Activation, Error, Params, Result};

use crate::model::Model;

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
    let (encoded, count) = (model.from_encoder.forward(params, &encoded)?.detach(), features.len());
    if !encoded.is_finite()? {
        return Err(Error::Message("the encoder's output is not finite".to_owned()));
    }
    let take = |x: &Activation, rows: &[usize]| {
        x.take_rows(&Vec::from_iter(rows.iter().copied().map(Some)))
    };
    let zeros = |width| params.input(vec![0.0; count * width], (count, width));
    let mut states = model
        .prediction
        .iter()
        .map(|layer| Ok([zeros(layer.width())?, zeros(layer.width())?]))
        .collect::<Result<Vec<LstmState>>>()?;
    let (mut predicted, mut hypotheses, mut emitting) = (
        zeros(encoded.shape().dims()[1])?,
        vec![Hypothesis::default(); count],
        Vec::from_iter(0..count),
    );
    loop {
        if !emitting.is_empty() {
            let mut merged = Vec::from_iter(0..count);
            emitting
                .iter()
                .enumerate()
                .for_each(|(index, &utterance)| merged[utterance] = count + index);
            let merge = |old: &Activation, new: &Activation| take(&old.concat_rows(new)?, &merged);
            let last_labels = emitting
                .iter()
                .map(|&utterance| hypotheses[utterance].labels.last().map(|&label| label as usize));
            let mut x = model.embedding.forward(params, last_labels.collect())?.detach();
            for (layer, state) in model.prediction.iter().zip(&mut states) {
                let [hidden, cell] = layer.step(
                    params,
                    &x,
                    &[take(&state[0], &emitting)?, take(&state[1], &emitting)?],
                )?;
                *state = [merge(&state[0], &hidden)?, merge(&state[1], &cell)?];
                x = hidden;
            }
            predicted = merge(&predicted, &model.from_prediction.forward(params, &x)?)?;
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
        let best = model
            .joint
            .logits(params, &take(&encoded, &rows)?, &take(&predicted, &active)?)?
            .argmax()?;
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
