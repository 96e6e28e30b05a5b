//! The fused form of each op against its plain form, on sizes that fit no vector or tile.
//! If `TRAINMARK_TEST_CUDA` names a precision, the form on the GPU takes the place of the fused one.

use std::sync::LazyLock;

use rand::Rng;
use trainmark_nn::ops::*;
use trainmark_nn::*;

const INIT: [Init; 2] = [Init::Normal(0.3), Init::Uniform(0.5)];

static TESTED: LazyLock<Backend> = LazyLock::new(|| match std::env::var("TRAINMARK_TEST_CUDA") {
    Ok(name) => Backend::Cuda(Gpu::open(|_| 0, Precision::named(&name).unwrap()).unwrap()),
    Err(_) => Backend::Fused,
});

/// In f32 every element must be close. With fewer bits some ReLU falls the other way, and a small
/// gradient is mostly rounding, so there the tensors are judged as one vector.
fn assert_close(expected: &[Named], found: &[Named]) {
    let pairs = || expected.iter().zip(found).flat_map(|(a, b)| a.1.iter().zip(&b.1));
    let squared_error = pairs().map(|(a, b)| (a - b).powi(2)).sum::<f64>();
    let error = (squared_error / pairs().map(|(a, _)| a * a).sum::<f64>()).sqrt();
    match TESTED.gpu().map(Gpu::precision).unwrap_or_default() {
        Precision::Tf32 => return assert!(error < 0.05, "{}, …: {error}", expected[0].0),
        Precision::Bf16 => return assert!(error < 0.2, "{}, …: {error}", expected[0].0),
        Precision::F32 => {}
    }
    for ((name, expected), (_, found)) in expected.iter().zip(found) {
        let largest = expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
        assert!(largest > 0.0, "{name} is zero");
        assert!(
            expected.iter().zip(found).all(|(a, b)| (a - b).abs() < 1e-4 * largest),
            "{name} differs"
        );
    }
}

type Named = (String, Vec<f64>);

fn numbers(tensor: Result<Tensor>) -> Vec<f64> {
    tensor.unwrap().to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

fn random(len: usize) -> Vec<f32> {
    let mut rng = Seed::new(len as u64).rng();
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// In a small volume, one ReLU that rounding tips over changes a tenth of the gradient. So the
/// channels of each instance norm are turned on and off as a whole.
fn keep_norms_clear_of_zero(params: &mut Params) {
    let names = params.names().filter(|name| name.ends_with(".1.bias")).map(str::to_owned);
    for name in Vec::from_iter(names) {
        let channels = params.get(&name).unwrap().elem_count();
        params.set(&name, &[4.0, 4.0, -4.0].repeat(channels)[..channels]).unwrap();
    }
}

/// Two backward passes and an update must leave both forms with the same numbers.
fn assert_forms_agree(
    layout: &Layout,
    update: fn(&mut Params),
    loss: impl Fn(&Params) -> Result<Objective>,
) {
    let [plain, fused] = [Backend::Plain(DType::F64), TESTED.clone()].map(|backend| {
        let mut params = Params::new(layout.clone(), &backend, Seed::new(1)).unwrap();
        if TESTED.gpu().is_some_and(|gpu| gpu.precision() != Precision::F32) {
            keep_norms_clear_of_zero(&mut params);
        }
        // A key's bias has no gradient but rounding noise.
        let names = Vec::from_iter(
            params.names().filter(|name| !name.ends_with("key.bias")).map(str::to_owned),
        );
        let losses =
            [(); 2].map(|()| params.backward(loss(&params).unwrap()).unwrap().value().unwrap());
        let gradients = Vec::from_iter(
            names
                .iter()
                .map(|name| (format!("gradient of {name}"), numbers(params.gradient(name)))),
        );
        update(&mut params);
        let weights = names.iter().map(|name| (name.clone(), numbers(params.get(name))));
        [vec![("loss".to_owned(), losses.to_vec())], gradients, weights.collect()]
    });
    plain.iter().zip(&fused).for_each(|(plain, fused)| assert_close(plain, fused));
}

#[test]
fn mlp_interaction_and_loss() {
    for (batch, width, tables) in [(1, 3, 1), (37, 19, 6), (301, 90, 9)] {
        let mut layout = Layout::default();
        let bottom =
            Mlp::new(vec![Linear::new(&mut layout, "a", [5, width], INIT)], LastActivation::Relu);
        let specs =
            (0..tables).map(|table| (format!("table{table}"), 2 + 7 * table, Init::Uniform(0.2)));
        let interaction = DotInteraction::new(&mut layout, width, specs);
        let top = [("b", [interaction.outputs(), 23]), ("c", [23, 1])]
            .map(|(name, size)| Linear::new(&mut layout, name, size, INIT));
        let top = Mlp::new(top.to_vec(), LastActivation::None);
        let rows: Vec<_> = (0..batch * tables)
            .map(|i| Seed::new(7).at(i as u64).below(2 + 7 * (i % tables)) as u32)
            .collect();
        assert_forms_agree(
            &layout,
            |params| sgd_step(params, 0.5).unwrap(),
            |params| {
                let dense =
                    bottom.forward(params, &params.input(random(batch * 5), (batch, 5))?)?;
                let logits = top.forward(params, &interaction.forward(params, &dense, &rows)?)?;
                binary_cross_entropy(params, &logits, (0..batch).map(|i| (i % 2) as f32).collect())
            },
        );
    }
}

#[test]
fn a_parameter_without_a_gradient_is_an_error() {
    let mut layout = Layout::default();
    let used = Mlp::new(vec![Linear::new(&mut layout, "used", [2, 1], INIT)], LastActivation::None);
    layout.add("forgotten", &[3], INIT[0]);
    for backend in [Backend::Plain(DType::F32), TESTED.clone()] {
        let mut params = Params::new(layout.clone(), &backend, Seed::new(1)).unwrap();
        let logit = used.forward(&params, &params.input(random(2), (1, 2)).unwrap()).unwrap();
        let loss = binary_cross_entropy(&params, &logit, vec![1.0]).unwrap();
        assert!(
            params
                .backward(loss)
                .err()
                .unwrap()
                .to_string()
                .contains("`forgotten` got no gradient")
        );
    }
}

#[test]
fn the_loss_of_a_confident_logit_is_finite() {
    for backend in [Backend::Plain(DType::F32), TESTED.clone()] {
        let mut params = Params::new(Layout::default(), &backend, Seed::new(1)).unwrap();
        let logits = params.input(vec![200.0, 200.0], 2).unwrap();
        let loss = binary_cross_entropy(&params, &logits, vec![1.0, 0.0]).unwrap();
        assert_eq!(params.backward(loss).unwrap().value().unwrap(), 100.0);
    }
}

#[test]
fn transformer_ops_with_dropout_and_lamb() {
    fn lamb(params: &mut Params) {
        let settings = LambSettings {
            betas: [0.8, 0.9],
            epsilon: 1e-2,
            weight_decay: 0.1,
            clip_norm: 0.5,
            clipping: Clipping::EachMicroBatch,
            is_exempt: |name| name.ends_with("bias"),
        };
        let mut lamb = Lamb::new(params, settings).unwrap();
        lamb.accumulate(params, 0.75).unwrap();
        lamb.step(params, 0.25, 0.3).unwrap();
        lamb.step(params, 1.0, 0.3).unwrap();
    }
    for (width, heads, lengths) in
        [(6, 3, &[1, 5][..]), (38, 2, &[19, 1, 70, 33]), (300, 5, &[130]), (32, 2, &[8, 21])]
    {
        let mut layout = Layout::default();
        let init = Init::TruncatedNormal((width as f64).sqrt().recip());
        let embeddings = Embeddings::new(&mut layout, "in", [41, 2, 130], width, init);
        let layer = EncoderLayer::new(
            &mut layout,
            "layer",
            EncoderShape { width, heads, feed_forward: 2 * width + 1 },
            init,
        );
        let words = Head::masked_words(&mut layout, "words", &embeddings, init);
        let [pooler, output] = [("pooler", width), ("pair", 2)]
            .map(|(name, size)| Linear::new(&mut layout, name, [width, size], [init; 2]));
        let mut tokens = Tokens::default();
        let firsts: Vec<_> = lengths
            .iter()
            .map(|&length| tokens.push((0..length).map(|i| (i * 7 % 41, i % 2))))
            .collect();
        let dropout = Dropout::new(0.2, Seed::new(5));
        assert_forms_agree(&layout, lamb, |params| {
            let x = layer.forward(
                params,
                &embeddings.forward(params, &tokens, dropout.at(0))?,
                &tokens,
                None,
                dropout.at(1),
            )?;
            let some = Vec::from_iter(
                (0..tokens.count()).filter(|row| firsts.contains(row) || row % 3 == 2),
            );
            let fewer = layer.forward(params, &x, &tokens, Some(&some), dropout.at(2))?;
            let pairs = Head::pooled(pooler, output).forward(
                params,
                &fewer,
                &Vec::from_iter(0..some.len()),
            )?;
            cross_entropy(params, &words.forward(params, &x, &[4, 2, 4])?, &[40, 0, 3], 3.0)?
                .plus(cross_entropy(params, &pairs, &vec![1; some.len()], some.len() as f64)?)
        });
    }
}

fn nesterov(params: &mut Params) {
    let mut optimiser = Nesterov::new(params, 0.9, 0.1).unwrap();
    (0..2).for_each(|_| optimiser.step(params, 0.3).unwrap());
}

/// Scores the class of each voxel of `x` against labels that follow no pattern.
fn segmentation_loss(params: &Params, head: &Pointwise, x: &Activation) -> Result<Objective> {
    let logits = head.forward(params, x)?;
    dice_and_cross_entropy(
        params,
        &logits,
        (0..logits.shape().elem_count() as u64 / 3)
            .map(|i| Seed::new(3).at(i).below(3) as u8)
            .collect(),
    )
}

#[test]
fn convolutions_with_both_strides_on_odd_sizes() {
    for ([samples, depth, height, width], [a, b, c]) in [
        ([1, 1, 3, 7], [1, 3, 5]),
        ([2, 5, 7, 9], [3, 17, 9]),
        ([1, 3, 5, 3], [2, 35, 67]),
        ([3, 11, 9, 13], [1, 2, 3]),
        // Whole vectors of channels take Winograd's way, with the squares stacked along each axis.
        ([2, 3, 7, 11], [16, 32, 16]),
        ([1, 7, 2, 13], [8, 24, 8]),
        ([1, 4, 3, 69], [16, 16, 3]),
        ([1, 70, 4, 4], [16, 16, 5]),
    ] {
        let mut layout = Layout::default();
        let (first, second) = (
            ConvBlock::new(&mut layout, "first", [a, b], 1),
            ConvBlock::new(&mut layout, "second", [b, c], 2),
        );
        let head = Pointwise::new(&mut layout, "head", [c, 3]);
        assert_forms_agree(&layout, nesterov, |params| {
            let x = params.input(
                random(samples * depth * height * width * a),
                (samples, depth, height, width, a),
            )?;
            segmentation_loss(params, &head, &second.forward(params, &first.forward(params, &x)?)?)
        });
    }
}

#[test]
fn transposed_convolution_with_a_skip() {
    for (samples, [fine, coarse]) in [(1, [3, 5]), (2, [19, 7]), (2, [16, 32])] {
        let mut layout = Layout::default();
        let (first, down) = (
            ConvBlock::new(&mut layout, "first", [1, fine], 1),
            ConvBlock::new(&mut layout, "down", [fine, coarse], 2),
        );
        let (up, head) = (
            UpBlock::new(&mut layout, "up", [coarse, fine]),
            Pointwise::new(&mut layout, "head", [fine, 3]),
        );
        assert_forms_agree(&layout, nesterov, |params| {
            let skip = first
                .forward(params, &params.input(random(samples * 120), (samples, 2, 6, 10, 1))?)?;
            segmentation_loss(
                params,
                &head,
                &up.forward(params, &down.forward(params, &skip)?, &skip)?,
            )
        });
    }
}

#[test]
fn lstm_and_transducer_in_blocks_with_dropout() {
    fn lamb(params: &mut Params) {
        let settings = LambSettings {
            betas: [0.8, 0.9],
            epsilon: 1e-2,
            weight_decay: 0.1,
            clip_norm: 0.5,
            clipping: Clipping::TheirMean,
            is_exempt: |_| false,
        };
        let mut lamb = Lamb::new(params, settings).unwrap();
        lamb.accumulate(params, 0.5).unwrap();
        lamb.step(params, 0.5, 0.3).unwrap();
    }
    for (width, block, lengths) in [
        (3, 1000, &[(2, 1)][..]),
        (29, 17, &[(1, 3), (9, 0), (7, 5), (2, 2), (9, 4)]),
        (61, 200, &[(11, 6); 7]),
        (16, 30, &[(3, 300), (40, 1)]),
    ] {
        let mut layout = Layout::default();
        let (encoder, predictor) = (
            Lstm::new(&mut layout, "a", 0, [5, width], 1.0),
            Lstm::new(&mut layout, "b", 0, [4, width], 1.0),
        );
        let (lookup, joint) = (
            Lookup::new(&mut layout, "table", [6, 4], INIT[0]),
            Joint::new(Linear::new(&mut layout, "out", [width, 7], INIT)).in_blocks_of(block),
        );
        let labels: Vec<Vec<_>> = lengths
            .iter()
            .map(|&(frames, count)| (0..count).map(|i| (i * i + frames) as u32 % 6).collect())
            .collect();
        let (frames, steps) = (
            Sequences::new(lengths.iter().map(|pair| pair.0)),
            Sequences::new(lengths.iter().map(|pair| pair.1 + 1)),
        );
        let dropout = Dropout::new(0.2, Seed::new(5));
        assert_forms_agree(&layout, lamb, |params| {
            let encoded = encoder.forward(
                params,
                &params.input(random(frames.rows() * 5), (frames.rows(), 5))?,
                &frames,
                dropout.at(0),
            )?;
            let embedded = lookup.forward(
                params,
                steps.map(|sequence, step| Some(labels[sequence][step.checked_sub(1)?] as usize)),
            )?;
            let predicted = predictor.forward(params, &embedded, &steps, dropout.at(1))?;
            joint.loss(params, (&encoded, &frames), (&predicted, &steps), &labels, dropout.at(2))
        });
    }
}

#[test]
fn a_long_sequence_needs_no_deep_stack() {
    let (mut layout, sequences) = (Layout::default(), Sequences::new([50_000]));
    let lstm = Lstm::new(&mut layout, "a", 0, [1, 2], 1.0);
    let mut params = Params::new(layout, &TESTED, Seed::new(1)).unwrap();
    let y = lstm
        .forward(
            &params,
            &params.input(random(50_000), (50_000, 1)).unwrap(),
            &sequences,
            Dropout::OFF,
        )
        .unwrap();
    let loss = binary_cross_entropy(&params, &y, vec![1.0; 100_000]).unwrap();
    assert!(params.backward(loss).unwrap().value().unwrap().is_finite());
}

#[test]
fn an_average_follows_its_source() {
    let mut layout = Layout::default();
    layout.add("x", &[1], Init::Constant(8.0));
    for backend in [Backend::Plain(DType::F32), TESTED.clone()] {
        let [mut average, mut source] =
            [(); 2].map(|()| Params::new(layout.clone(), &backend, Seed::new(1)).unwrap());
        source.set("x", &[4.0]).unwrap();
        average.update_ema(&source, 0.75).unwrap();
        assert_eq!(numbers(average.get("x")), [7.0]);
    }
}

#[test]
fn decoding_steps_agree_with_whole_sequences() {
    let (mut layout, sequences) = (Layout::default(), Sequences::new([2; 3]));
    let lstm = Lstm::new(&mut layout, "a", 0, [5, 11], 1.0);
    let output = Linear::new(&mut layout, "out", [11, 70], INIT);
    let [plain, tested] =
        [Backend::Plain(DType::F64), TESTED.clone()].map(|backend| -> Result<_> {
            let params = Params::new(layout.clone(), &backend, Seed::new(1))?;
            let x = params.input(random(30), (6, 5))?;
            let zeros = params.input(vec![0.0; 33], (3, 11))?;
            let first =
                lstm.step(&params, &x.take_rows(&[0, 1, 2].map(Some))?, &[zeros.clone(), zeros])?;
            let [second, _] = lstm.step(&params, &x.take_rows(&[3, 4, 5].map(Some))?, &first)?;
            let whole = lstm.forward(&params, &x, &sequences, Dropout::OFF)?;
            let named = |x: Activation| [("steps".to_owned(), x.to_vec().unwrap())];
            assert_close(&named(whole), &named(first[0].concat_rows(&second)?));
            let of_second = output.forward(&params, &second)?;
            Joint::new(output)
                .logits(&params, &first[0], &second)?
                .concat_rows(&of_second)
                .map(named)
        });
    assert_close(&plain.unwrap(), &tested.unwrap());
}

#[test]
fn argmax_takes_the_first_of_the_largest_and_a_nan_is_noticed() {
    let params = Params::new(Layout::default(), &TESTED, Seed::new(1)).unwrap();
    let mut values = random(3 * 70);
    [69, 70 + 40, 70 + 65, 140].into_iter().for_each(|index| values[index] = 2.0);
    let x = params.input(values, (3, 70)).unwrap();
    assert_eq!((x.argmax().unwrap(), x.is_finite().unwrap()), (vec![69, 40, 0], true));
    assert!(!params.input(vec![1.0, f32::NAN], 2).unwrap().is_finite().unwrap());
}
