//! The encoder and its two heads, with the names of Hugging Face's `BertForPreTraining`.

use trainmark_nn::ops::{
    Dropout, Embeddings, EncoderLayer, EncoderShape, Head, Linear, cross_entropy,
};
use trainmark_nn::{Backend, Init, Layout, Objective, Params, Result};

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

    pub fn loss(&self, params: &Params, batch: &MicroBatch, dropout: Dropout) -> Result<Objective> {
        let mut x = self.embeddings.forward(params, &batch.tokens, dropout.at(0))?;
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.forward(params, &x, &batch.tokens, dropout.at(1 + index))?;
        }
        let words = self.words.forward(params, &x, &batch.masked_rows)?;
        let pairs = self.next_sentence.forward(params, &x, &batch.first_rows)?;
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
        let mut x = self.embeddings.forward(params, &batch.tokens, Dropout::OFF)?.detach();
        for layer in &self.layers {
            x = layer.forward(params, &x, &batch.tokens, Dropout::OFF)?.detach();
        }
        self.words.forward(params, &x, &batch.masked_rows)?.argmax()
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
