//! BERT's layers, built from primitives.

use std::ops::Range;

use trainmark_nn::ops::{Attention, Dropout, Epilogue, Linear, Lookup, Norm, Packing};
use trainmark_nn::{Activation, Error, Init, Layout, Params, Result};

use crate::data::Tokens;

const NORM_EPSILON: f64 = 1e-12;
const ZERO: Init = Init::Constant(0.0);

fn layer_norm(layout: &mut Layout, owner: &str, width: usize) -> Norm {
    Norm::layer(layout, &format!("{owner}.LayerNorm"), width, NORM_EPSILON)
}

fn some_rows(x: &Activation, rows: &[usize]) -> Result<Activation> {
    let rows: Vec<_> = rows.iter().copied().map(Some).collect();
    x.take_rows(&rows)
}

/// BERT's input: word, segment and position embeddings, summed and normalised.
#[derive(Clone, Copy, Debug)]
pub struct Embeddings {
    words: Lookup,
    segments: Lookup,
    positions: Lookup,
    norm: Norm,
    width: usize,
}

impl Embeddings {
    /// Declares tables of so many words, segments and positions.
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [words, segments, positions]: [usize; 3],
        width: usize,
        init: Init,
    ) -> Self {
        let mut table = |kind: &str, count: usize| {
            Lookup::new(layout, &format!("{name}.{kind}_embeddings"), [count, width], init)
        };
        Self {
            words: table("word", words),
            segments: table("token_type", segments),
            positions: table("position", positions),
            norm: layer_norm(layout, name, width),
            width,
        }
    }

    /// Gives `[token, width]`.
    pub fn forward(
        &self,
        params: &Params,
        tokens: &Tokens,
        dropout: Dropout,
    ) -> Result<Activation> {
        let rows_of_tables = [
            (&self.words, tokens.words.clone()),
            (&self.segments, tokens.segments.clone()),
            (&self.positions, tokens.positions.clone()),
        ];
        let sum = Lookup::sum(params, rows_of_tables)?;
        dropout.forward(params, &self.norm.forward(params, &sum)?)
    }
}

/// The sizes of an [`EncoderLayer`].
#[derive(Clone, Copy, Debug)]
pub struct EncoderShape {
    /// Of the layer's input and output.
    pub width: usize,
    /// The attention heads, which must divide the width.
    pub heads: usize,
    /// The width of the feed-forward layer.
    pub feed_forward: usize,
}

/// `norm(skip + dropout(dense(x)))`
#[derive(Clone, Copy, Debug)]
struct Residual {
    dense: Linear,
    norm: Norm,
}

impl Residual {
    fn new(layout: &mut Layout, name: &str, [inputs, width]: [usize; 2], weights: Init) -> Self {
        let dense = Linear::new(layout, &format!("{name}.dense"), [inputs, width], [weights, ZERO]);
        Self { dense, norm: layer_norm(layout, name, width) }
    }

    fn forward(
        &self,
        params: &Params,
        x: &Activation,
        skip: &Activation,
        dropout: Dropout,
    ) -> Result<Activation> {
        let sum = self.dense.forward_with(params, x, Epilogue::Residual { skip, dropout })?;
        self.norm.forward(params, &sum)
    }
}

/// A transformer encoder layer with a norm after each residual, named as in Hugging Face's BERT.
#[derive(Clone, Copy, Debug)]
pub struct EncoderLayer {
    query: Linear,
    key: Linear,
    value: Linear,
    attention: Attention,
    after_attention: Residual,
    widen: Linear,
    after_feed_forward: Residual,
}

impl EncoderLayer {
    /// Declares the layer. Its biases start at zero.
    pub fn new(layout: &mut Layout, name: &str, shape: EncoderShape, weights: Init) -> Self {
        let EncoderShape { width, heads, feed_forward } = shape;
        let init = [weights, ZERO];
        let part = |part: &str| format!("{name}.{part}");
        Self {
            query: Linear::new(layout, &part("attention.self.query"), [width, width], init),
            key: Linear::new(layout, &part("attention.self.key"), [width, width], init),
            value: Linear::new(layout, &part("attention.self.value"), [width, width], init),
            attention: Attention::new(heads),
            after_attention: Residual::new(layout, &part("attention.output"), [width; 2], weights),
            widen: Linear::new(layout, &part("intermediate.dense"), [width, feed_forward], init),
            after_feed_forward: Residual::new(
                layout,
                &part("output"),
                [feed_forward, width],
                weights,
            ),
        }
    }

    /// Takes `[token, width]`, and gives all of its rows or only those that are wanted.
    ///
    /// The work on the other rows is saved. Wanted rows must ascend, with some in each sequence.
    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        tokens: &Tokens,
        wanted: Option<&[usize]>,
        dropout: Dropout,
    ) -> Result<Activation> {
        let mut packing = Packing::new(tokens.sequences().iter().map(Range::len));
        let mut asking = x.clone();
        if let Some(wanted) = wanted {
            if !wanted.is_sorted() {
                return Err(Error::Message("the wanted rows must ascend".to_owned()));
            }
            let wanted_before = |row: usize| wanted.partition_point(|&other| other < row);
            let count_in =
                |rows: &Range<usize>| wanted_before(rows.end) - wanted_before(rows.start);
            packing = packing.with_query_lengths(tokens.sequences().iter().map(count_in));
            asking = some_rows(x, wanted)?;
        }
        let [value, key, query] = if wanted.is_none() {
            Linear::forward_each([self.value, self.key, self.query], params, x)?
        } else {
            let [value, key] = Linear::forward_each([self.value, self.key], params, x)?;
            [value, key, self.query.forward(params, &asking)?]
        };
        let context =
            self.attention.forward(params, [&query, &key, &value], &packing, dropout.at(0))?;
        let attended = self.after_attention.forward(params, &context, &asking, dropout.at(1))?;
        let widened = self.widen.forward_with(params, &attended, Epilogue::Gelu)?;
        self.after_feed_forward.forward(params, &widened, &attended, dropout.at(2))
    }
}

/// A classifier on chosen rows of the encoder's output: dense, activation, dense.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    dense: Linear,
    /// With a norm the activation is GELU, and without one it is tanh.
    norm: Option<Norm>,
    output: Linear,
}

impl Head {
    /// Predicts words, with the word embeddings as its output weights.
    pub fn masked_words(
        layout: &mut Layout,
        name: &str,
        embeddings: &Embeddings,
        weights: Init,
    ) -> Self {
        let width = embeddings.width;
        let transform = format!("{name}.transform");
        Self {
            dense: Linear::new(layout, &format!("{transform}.dense"), [width; 2], [weights, ZERO]),
            norm: Some(layer_norm(layout, &transform, width)),
            output: Linear::tied_to(&embeddings.words).with_bias(layout, name, ZERO),
        }
    }

    /// Classifies a whole sequence from its first token.
    pub fn pooled(pooler: Linear, output: Linear) -> Self {
        Self { dense: pooler, norm: None, output }
    }

    /// The logits, `[row, class]`, for these rows of `x`.
    pub fn forward(&self, params: &Params, x: &Activation, rows: &[usize]) -> Result<Activation> {
        let chosen = some_rows(x, rows)?;
        let features = match self.norm {
            Some(norm) => {
                let hidden = self.dense.forward_with(params, &chosen, Epilogue::Gelu)?;
                norm.forward(params, &hidden)?
            }
            None => self.dense.forward_with(params, &chosen, Epilogue::Tanh)?,
        };
        self.output.forward(params, &features)
    }
}
