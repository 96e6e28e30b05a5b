//! The encoder and its two heads, with the names of Hugging Face's `BertForPreTraining`.

use trainmark_nn::ops::{Dropout, Linear, cross_entropy};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result};

use crate::config::BertConfig;
use crate::data::MicroBatch;
use crate::layers::{Embeddings, EncoderLayer, EncoderShape, Head};

pub const SEGMENTS: usize = 2;
/// Added to the number of predictions that the masked-LM loss is divided by.
const LOSS_EPSILON: f64 = 1e-5;

pub struct Model {
    pub(crate) embeddings: Embeddings,
    pub(crate) layers: Vec<EncoderLayer>,
    pub(crate) words: Head,
    pub(crate) next_sentence: Head,
}

/// The last layer's output. It has only the rows that the heads read.
struct Encoded {
    hidden: Activation,
    /// Those of each example's first token.
    first_rows: Vec<usize>,
    /// Those of the masked tokens.
    masked_rows: Vec<usize>,
}

impl Model {
    pub fn new(layout: &mut Layout, config: &BertConfig) -> Self {
        let width = config.width as usize;
        let init = Init::TruncatedNormal(config.init_deviation);
        let table_sizes = [config.vocabulary as usize, SEGMENTS, config.positions as usize];
        let embeddings = Embeddings::new(layout, "bert.embeddings", table_sizes, width, init);

        let shape = EncoderShape {
            width,
            heads: config.heads as usize,
            feed_forward: config.feed_forward as usize,
        };
        let mut layers = Vec::new();
        for index in 0..config.layers {
            let name = format!("bert.encoder.layer.{index}");
            layers.push(EncoderLayer::new(layout, &name, shape, init));
        }

        let dense_init = [init, Init::Constant(0.0)];
        let pooler = Linear::new(layout, "bert.pooler.dense", [width, width], dense_init);
        let is_next = Linear::new(layout, "cls.seq_relationship", [width, 2], dense_init);
        let words = Head::masked_words(layout, "cls.predictions", &embeddings, init);
        Self { embeddings, layers, words, next_sentence: Head::pooled(pooler, is_next) }
    }

    /// The input of each layer passes through `between_layers`.
    fn encode(
        &self,
        params: &Params,
        batch: &MicroBatch,
        dropout: Dropout,
        between_layers: fn(&Activation) -> Activation,
    ) -> Result<Encoded> {
        let mut wanted = [&batch.first_rows[..], &batch.masked_rows].concat();
        wanted.sort_unstable();
        wanted.dedup();

        let mut hidden = self.embeddings.forward(params, &batch.tokens, dropout.at(0))?;
        for (index, layer) in self.layers.iter().enumerate() {
            let is_last = index + 1 == self.layers.len();
            let rows = if is_last { Some(&wanted[..]) } else { None };
            let input = between_layers(&hidden);
            hidden = layer.forward(params, &input, &batch.tokens, rows, dropout.at(index + 1))?;
        }
        let place_among_wanted = |&row: &usize| wanted.partition_point(|&other| other < row);
        Ok(Encoded {
            hidden,
            first_rows: batch.first_rows.iter().map(place_among_wanted).collect(),
            masked_rows: batch.masked_rows.iter().map(place_among_wanted).collect(),
        })
    }

    /// The masked-LM loss plus the next-sentence loss.
    pub fn loss(&self, params: &Params, batch: &MicroBatch, dropout: Dropout) -> Result<Objective> {
        let encoded = self.encode(params, batch, dropout, Activation::clone)?;
        let words = self.words.forward(params, &encoded.hidden, &encoded.masked_rows)?;
        let pairs = self.next_sentence.forward(params, &encoded.hidden, &encoded.first_rows)?;
        let predictions = batch.masked_words.len() as f64 + LOSS_EPSILON;
        let examples = batch.pair_labels.len() as f64;
        let word_loss = cross_entropy(params, &words, &batch.masked_words, predictions)?;
        let pair_loss = cross_entropy(params, &pairs, &batch.pair_labels, examples)?;
        word_loss.plus(pair_loss)
    }

    /// The likeliest word at each masked position.
    pub fn predict(&self, params: &Params, batch: &MicroBatch) -> Result<Vec<u32>> {
        // Detaching frees what each layer saved for a backward pass.
        let encoded = self.encode(params, batch, Dropout::OFF, Activation::detach)?;
        self.words.forward(params, &encoded.hidden, &encoded.masked_rows)?.argmax()
    }
}

/// What one example of this length takes while it passes through so many layers.
pub fn bytes_per_example(config: &BertConfig, length: f64, layers: u32, backend: &Backend) -> f64 {
    let width = f64::from(config.width);
    let probabilities = f64::from(config.heads) * length;
    let per_layer = 8.0 * width + 2.0 * f64::from(config.feed_forward) + probabilities;
    // The gradients in flight take about two layers more. Only masked tokens have logits.
    let per_token = f64::from(layers + 2) * per_layer + 0.6 * f64::from(config.vocabulary);
    // candle keeps every intermediate result, and its gradient.
    let copies = if backend.is_plain() { 8.0 } else { 1.0 };
    backend.activation_bytes() * length * per_token * copies
}
