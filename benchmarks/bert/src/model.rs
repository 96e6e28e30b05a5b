//! The encoder and its two heads, with the names of Hugging Face's `BertForPreTraining`.

use trainmark_nn::ops::{
    Dropout, Embeddings, EncoderLayer, EncoderShape, Head, Linear, cross_entropy,
};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result};

use crate::config::BertConfig;
use crate::data::MicroBatch;

pub const SEGMENTS: usize = 2;
/// Added to the number of predictions that the masked-LM loss is divided by.
const LOSS_EPSILON: f64 = 1e-5;

pub struct Model {
    pub(crate) embeddings: Embeddings,
    pub(crate) layers: Vec<EncoderLayer>,
    pub(crate) words: Head,
    pub(crate) next_sentence: Head,
}

impl Model {
    pub fn new(layout: &mut Layout, config: &BertConfig) -> Self {
        let [width, heads, feed_forward, words, positions] =
            [config.width, config.heads, config.feed_forward, config.vocabulary, config.positions]
                .map(|size| size as usize);
        let (init, shape) = (
            Init::TruncatedNormal(config.init_deviation),
            EncoderShape { width, heads, feed_forward },
        );
        let embeddings =
            Embeddings::new(layout, "bert.embeddings", [words, SEGMENTS, positions], width, init);
        let layers = (0..config.layers)
            .map(|index| {
                EncoderLayer::new(layout, &format!("bert.encoder.layer.{index}"), shape, init)
            })
            .collect();
        let [pooler, output] =
            [("bert.pooler.dense", width), ("cls.seq_relationship", 2)].map(|(name, outputs)| {
                Linear::new(layout, name, [width, outputs], [init, Init::Constant(0.0)])
            });
        let words = Head::masked_words(layout, "cls.predictions", &embeddings, init);
        Self { embeddings, layers, words, next_sentence: Head::pooled(pooler, output) }
    }

    /// The last layer's output at the first and the masked positions, and the rows of each kind in it.
    /// The input of each layer passes through `tap`.
    fn encode(
        &self,
        params: &Params,
        batch: &MicroBatch,
        dropout: Dropout,
        tap: fn(&Activation) -> Activation,
    ) -> Result<(Activation, [Vec<usize>; 2])> {
        let kinds = [&batch.first_rows[..], &batch.masked_rows];
        let mut wanted = kinds.concat();
        wanted.sort_unstable();
        wanted.dedup();
        let mut x = self.embeddings.forward(params, &batch.tokens, dropout.at(0))?;
        for (number, layer) in (1..).zip(&self.layers) {
            let rows = (number == self.layers.len()).then_some(&wanted[..]);
            x = layer.forward(params, &tap(&x), &batch.tokens, rows, dropout.at(number))?;
        }
        let place = |&row: &usize| wanted.partition_point(|&other| other < row);
        Ok((x, kinds.map(|rows| rows.iter().map(place).collect())))
    }

    pub fn loss(&self, params: &Params, batch: &MicroBatch, dropout: Dropout) -> Result<Objective> {
        let (x, [first, masked]) = self.encode(params, batch, dropout, Activation::clone)?;
        let words = self.words.forward(params, &x, &masked)?;
        let pairs = self.next_sentence.forward(params, &x, &first)?;
        cross_entropy(
            params,
            &words,
            &batch.masked_words,
            batch.masked_words.len() as f64 + LOSS_EPSILON,
        )?
        .plus(cross_entropy(
            params,
            &pairs,
            &batch.pair_labels,
            batch.pair_labels.len() as f64,
        )?)
    }

    /// The likeliest word at each masked position.
    pub fn predict(&self, params: &Params, batch: &MicroBatch) -> Result<Vec<u32>> {
        // Detaching frees what each layer saved for a backward pass.
        let (x, [_, masked]) = self.encode(params, batch, Dropout::OFF, Activation::detach)?;
        self.words.forward(params, &x, &masked)?.argmax()
    }
}

/// What one example of this length takes while it passes through so many layers.
pub fn bytes_per_example(config: &BertConfig, length: f64, layers: u32, backend: &Backend) -> f64 {
    let [width, heads, feed_forward, words] =
        [config.width, config.heads, config.feed_forward, config.vocabulary].map(f64::from);
    let per_token =
        f64::from(layers + 2) * (8.0 * width + 2.0 * feed_forward + heads * length) + 0.6 * words;
    backend.activation_bytes() * length * per_token * if backend.is_plain() { 8.0 } else { 1.0 }
}
