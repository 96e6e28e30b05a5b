//! The primitives, in the layers that they are meant for.

use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::*;

const WORDS: usize = 41;

fn words(count: usize) -> Vec<Option<usize>> {
    (0..count).map(|i| Some(i * 7 % WORDS)).collect()
}

fn next_word_loss(params: &Params, logits: &Activation) -> Result<Objective> {
    let rows = logits.shape().dims()[0];
    let labels: Vec<_> = (0..rows).map(|i| (i * i % WORDS) as u32).collect();
    cross_entropy(params, logits, &labels, rows as f64)
}

#[test]
fn an_encoder_layer_with_dropout_and_fewer_queries_than_keys() {
    for (width, heads, lengths) in
        [(6, 3, &[1, 5][..]), (38, 2, &[19, 1, 70, 33]), (300, 5, &[130]), (32, 2, &[8, 21])]
    {
        let mut layout = Layout::default();
        let init = [Init::TruncatedNormal((width as f64).sqrt().recip()); 2];
        let table = Lookup::new(&mut layout, "words", [WORDS, width], Init::Normal(0.3));
        let positions = Lookup::new(&mut layout, "positions", [130, width], Init::Normal(0.3));
        let first_norm = Norm::layer(&mut layout, "first_norm", width, 1e-12);
        let query = Linear::new(&mut layout, "query", [width, width], init);
        // A bias of the keys would have no gradient but rounding noise.
        let key = Linear::without_bias(&mut layout, "key", [width, width], init[0]);
        let value = Linear::new(&mut layout, "value", [width, width], init);
        let mix = Linear::new(&mut layout, "mix", [width, width], init);
        let second_norm = Norm::layer(&mut layout, "second_norm", width, 1e-12);
        let widen = Linear::new(&mut layout, "widen", [width, 2 * width + 1], init);
        let narrow = Linear::new(&mut layout, "narrow", [2 * width + 1, width], init);
        let output = Linear::tied_to(&table).with_bias(&mut layout, "output", init[1]);

        let all = Packing::new(lengths.iter().copied());
        let packing = all.with_query_lengths(lengths.iter().map(|length| length.div_ceil(2)));
        let sequences = all.sequences().iter().cloned();
        let asking_rows: Vec<_> = sequences.flat_map(|rows| rows.step_by(2)).map(Some).collect();
        let position_rows: Vec<_> = lengths.iter().flat_map(|&len| 0..len).map(Some).collect();
        let dropout = Dropout::new(0.2, Seed::new(5));
        let update = |params: &mut Params| lamb(params, Clipping::EachMicroBatch);
        assert_forms_agree(&layout, update, |params| {
            let rows = [(&table, words(position_rows.len())), (&positions, position_rows.clone())];
            let x = first_norm.forward(params, &Lookup::sum(params, rows)?)?;
            let x = dropout.at(0).forward(params, &x)?;
            let asking = x.take_rows(&asking_rows)?;
            let queries = query.forward(params, &asking)?;
            let keys = key.forward(params, &x)?;
            let values = value.forward(params, &x)?;
            let inputs = [&queries, &keys, &values];
            let context = Attention::new(heads).forward(params, inputs, &packing, dropout.at(1))?;
            let residual = Epilogue::Residual { skip: &asking, dropout: dropout.at(2) };
            let y = second_norm.forward(params, &mix.forward_with(params, &context, residual)?)?;
            let y = widen.forward_with(params, &y, Epilogue::Gelu)?;
            let y = narrow.forward_with(params, &y, Epilogue::Tanh)?;
            next_word_loss(params, &output.forward(params, &y)?)
        });
    }
}

/// A pre-norm layer in the manner of Llama's.
#[derive(Clone, Copy)]
struct DecoderLayer {
    attention: Attention,
    head_width: usize,
    first_norm: Norm,
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    second_norm: Norm,
    to_gate: Linear,
    up: Linear,
    down: Linear,
}

impl DecoderLayer {
    fn new(layout: &mut Layout, name: &str, [heads, groups, head_width]: [usize; 3]) -> Self {
        let width = heads * head_width;
        let init = Init::Normal((width as f64).sqrt().recip());
        let mut linear = |part: &str, inputs: usize, outputs: usize| {
            Linear::without_bias(layout, &format!("{name}.{part}"), [inputs, outputs], init)
        };
        Self {
            attention: Attention::new(heads).with_key_value_heads(groups).causal(),
            head_width,
            query: linear("query", width, width),
            key: linear("key", width, groups * head_width),
            value: linear("value", width, groups * head_width),
            mix: linear("mix", width, width),
            to_gate: linear("gate", width, width + 3),
            up: linear("up", width, width + 3),
            down: linear("down", width + 3, width),
            first_norm: Norm::rms(layout, &format!("{name}.first_norm"), width, 1e-5),
            second_norm: Norm::rms(layout, &format!("{name}.second_norm"), width, 1e-5),
        }
    }

    fn forward(&self, params: &Params, x: &Activation, packing: &Packing) -> Result<Activation> {
        let rotary = Rotary::new(&Rotary::frequencies(100.0, self.head_width), packing);
        let normed = self.first_norm.forward(params, x)?;
        let query = rotary.forward(params, &self.query.forward(params, &normed)?)?;
        let key = rotary.forward(params, &self.key.forward(params, &normed)?)?;
        let value = self.value.forward(params, &normed)?;
        let dropout = Dropout::new(0.1, Seed::new(2));
        let context = self.attention.forward(params, [&query, &key, &value], packing, dropout)?;
        let residual = Epilogue::Residual { skip: x, dropout: Dropout::OFF };
        let x = self.mix.forward_with(params, &context, residual)?;

        let normed = self.second_norm.forward(params, &x)?;
        let opening = self.to_gate.forward(params, &normed)?;
        let gated = gate(params, &opening, &self.up.forward(params, &normed)?)?;
        add(params, &x, &self.down.forward(params, &gated)?)
    }
}

#[test]
fn decoder_layers_that_are_trained_frozen_and_recomputed() {
    for (sizes, lengths) in
        [([2, 1, 4], &[1, 5][..]), ([6, 2, 10], &[19, 70, 3]), ([3, 3, 16], &[40])]
    {
        let mut layout = Layout::default();
        let width = sizes[0] * sizes[2];
        let table = Lookup::new(&mut layout, "words", [WORDS, width], Init::Normal(0.5));
        let first = DecoderLayer::new(&mut layout, "first", sizes);
        let frozen = layout.frozen(|layout| DecoderLayer::new(layout, "frozen", sizes));
        let last = DecoderLayer::new(&mut layout, "last", sizes);
        let output = Linear::without_bias(&mut layout, "output", [width, WORDS], Init::Normal(0.1));
        assert_forms_agree(&layout, adamw, |params| {
            let packing = Packing::new(lengths.iter().copied());
            let x = table.forward(params, words(lengths.iter().sum()))?;
            let x = frozen.forward(params, &first.forward(params, &x, &packing)?, &packing)?;
            let x = recompute(params, move |params| last.forward(params, &x, &packing))?;
            next_word_loss(params, &output.forward(params, &x)?)
        });
    }
}

#[test]
fn attention_in_blocks_with_a_loss_in_deferred_pieces() {
    let causal = Attention::new(4).with_key_value_heads(2).causal();
    let open = Attention::new(4).with_key_value_heads(2);
    for (attention, queries) in [(causal, [19, 16, 1]), (causal, [10, 3, 1]), (open, [25, 9, 2])] {
        let mut layout = Layout::default();
        let tables = [("query", 24), ("key", 12), ("value", 12)]
            .map(|(name, width)| Lookup::new(&mut layout, name, [WORDS, width], Init::Normal(1.0)));
        let output = Linear::without_bias(&mut layout, "output", [24, WORDS], Init::Normal(0.3));
        assert_forms_agree(&layout, adamw, |params| {
            let packing = Packing::new([19, 16, 1]).with_query_lengths(queries);
            let rows = queries.iter().sum();
            let query = tables[0].forward(params, words(rows))?;
            let key = tables[1].forward(params, words(36))?;
            let value = tables[2].forward(params, words(36))?;
            let inputs = [&query, &key, &value];
            let x = attention.in_blocks(8).forward(params, inputs, &packing, Dropout::OFF)?;
            let piece = |rows: std::ops::Range<usize>| {
                let x = x.clone();
                defer(params, move |params| {
                    let x = x.take_rows(&rows.map(Some).collect::<Vec<_>>())?;
                    next_word_loss(params, &output.forward(params, &x)?)
                })
            };
            piece(0..5)?.times(0.25)?.plus(piece(5..rows)?)?.plus(mean(params, &x)?)?.times(2.0)
        });
    }
}

#[test]
fn causal_attention_averages_the_values_so_far() -> Result<()> {
    for backend in both_backends() {
        let params = params_of(&Layout::default(), &backend);
        // Equal scores, with two query heads on one head of keys and values.
        let query = params.input(vec![0.0; 8], (4, 2))?;
        let value = params.input(vec![2.0, 4.0, 9.0, 7.0], (4, 1))?;
        let attention = Attention::new(2).with_key_value_heads(1).causal();
        let packing = Packing::new([3, 1]);
        let y = attention.forward(&params, [&query, &value, &value], &packing, Dropout::OFF)?;
        assert_close("the context", &[2.0, 2.0, 3.0, 3.0, 5.0, 5.0, 7.0, 7.0], &y.to_vec()?);
    }
    Ok(())
}

#[test]
fn rotary_turns_each_half_of_a_head_with_the_other() -> Result<()> {
    for backend in both_backends() {
        let params = params_of(&Layout::default(), &backend);
        let x = params.input([1.0, 2.0, 3.0, 4.0].repeat(3), (3, 4))?;
        // At position 1 the pair (1, 3) makes a quarter turn, and the pair (2, 4) half a turn.
        let frequencies = [std::f64::consts::FRAC_PI_2, std::f64::consts::PI];
        let y = Rotary::new(&frequencies, &Packing::new([2, 1])).forward(&params, &x)?;
        let expected = [[1.0, 2.0, 3.0, 4.0], [-3.0, -2.0, 1.0, -4.0], [1.0, 2.0, 3.0, 4.0]];
        assert_close("the rotated heads", expected.as_flattened(), &y.to_vec()?);
    }
    Ok(())
}

#[test]
fn rms_norm_does_not_centre() -> Result<()> {
    let mut layout = Layout::default();
    let norm = Norm::rms(&mut layout, "norm", 2, 0.0);
    for backend in both_backends() {
        let params = params_of(&layout, &backend);
        let y = norm.forward(&params, &params.input(vec![1.0, 7.0], (1, 2))?)?;
        assert_close("the normalised row", &[0.2, 1.4], &y.to_vec()?);
    }
    Ok(())
}

#[test]
fn a_custom_op_and_a_custom_loss_between_primitives() {
    let mut layout = Layout::default();
    let first = Linear::new(&mut layout, "first", [5, 19], INIT);
    let frequency = layout.add("frequency", &[19], Init::Uniform(2.0));
    let phase = layout.frozen(|layout| layout.add("frozen_phase", &[19], Init::Uniform(2.0)));
    let second = Linear::new(&mut layout, "second", [19, 3], INIT);
    assert_forms_agree(&layout, sgd, |params| {
        let x = first.forward(params, &random_matrix(params, 37, 5)?)?;
        let frequency = parameter(params, frequency)?;
        let phase = parameter(params, phase)?;
        let wave = custom(params, "wave", [&x, &frequency, &phase], |[x, frequency, phase]| {
            x.broadcast_mul(frequency)?.broadcast_add(phase)?.sin()
        })?;
        let y = second.forward(params, &add(params, &wave, &x)?)?;
        let targets = random_matrix(params, 37, 3)?;
        let errors = custom(params, "error", [&y, &targets], |[y, targets]| (y - targets)?.sqr())?;
        mean(params, &errors)?.times(0.5)?.plus(mean(params, &wave)?)
    });
}

#[test]
fn recomputation_runs_its_part_again_in_the_backward_pass() -> Result<()> {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    let mut layout = Layout::default();
    let layer = Linear::new(&mut layout, "layer", [2, 2], INIT);
    let mut params = params_of(&layout, &TESTED);
    let x = random_matrix(&params, 3, 2)?;
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let y = recompute(&params, move |params| {
        counted.fetch_add(1, Ordering::Relaxed);
        layer.forward(params, &x)
    })?;
    assert_eq!(runs.load(Ordering::Relaxed), 1);
    params.backward(mean(&params, &y)?)?;
    assert_eq!(runs.load(Ordering::Relaxed), 2);
    Ok(())
}

#[test]
fn the_loss_of_a_confident_logit_is_finite() -> Result<()> {
    for backend in both_backends() {
        let mut params = params_of(&Layout::default(), &backend);
        let logits = params.input(vec![200.0, 200.0], 2)?;
        let loss = binary_cross_entropy(&params, &logits, vec![1.0, 0.0])?;
        assert_eq!(params.backward(loss)?.value()?, 100.0);
    }
    Ok(())
}

#[test]
fn argmax_takes_the_first_of_the_largest_and_a_nan_is_noticed() -> Result<()> {
    let params = params_of(&Layout::default(), &TESTED);
    let mut values = random(3 * 70);
    for index in [69, 70 + 40, 70 + 65, 140] {
        values[index] = 2.0;
    }
    let x = params.input(values, (3, 70))?;
    assert_eq!(x.argmax()?, [69, 40, 0]);
    assert!(x.is_finite()?);
    assert!(!params.input(vec![1.0, f32::NAN], 2)?.is_finite()?);
    Ok(())
}
