//! The blocks that are fused by hand.

use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::*;

#[test]
fn mlp_interaction_and_loss() {
    for (batch, width, tables) in [(1, 3, 1), (37, 19, 6), (301, 90, 9)] {
        let mut layout = Layout::default();
        let bottom = Linear::new(&mut layout, "bottom", [5, width], INIT);
        let bottom = Mlp::new(vec![bottom], LastActivation::Relu);
        let row_count = |table: usize| 2 + 7 * table;
        let specs = (0..tables).map(|i| (format!("table{i}"), row_count(i), Init::Uniform(0.2)));
        let interaction = DotInteraction::new(&mut layout, width, specs);
        let small = [Init::Normal((interaction.outputs() as f64).sqrt().recip()), INIT[1]];
        let hidden = Linear::new(&mut layout, "before_relu", [interaction.outputs(), 23], small);
        let output = Linear::new(&mut layout, "output", [23, 1], INIT);
        let top = Mlp::new(vec![hidden, output], LastActivation::None);

        let row = |i: usize| Seed::new(7).at(i as u64).below(row_count(i % tables)) as u32;
        let rows: Vec<_> = (0..batch * tables).map(row).collect();
        assert_forms_agree(&layout, sgd, |params| {
            let dense = bottom.forward(params, &random_matrix(params, batch, 5)?)?;
            let logits = top.forward(params, &interaction.forward(params, &dense, &rows)?)?;
            binary_cross_entropy(params, &logits, (0..batch).map(|i| (i % 2) as f32).collect())
        });
    }
}

fn conv_block(layout: &mut Layout, name: &str, channels: [usize; 2], stride: usize) -> ConvBlock {
    let [inputs, outputs] = channels;
    let mut unit = |number: u8, inputs: usize, stride: usize| {
        let conv_name = &format!("{name}.{number}");
        let norm_name = &format!("{name}.{number}.before_relu");
        let spec = ConvUnitSpec { conv_name, norm_name, inputs, outputs, stride, epsilon: 1e-5 };
        ConvUnit::new(layout, spec)
    };
    ConvBlock::of(unit(1, inputs, stride), unit(2, outputs, 1))
}

/// Scores the class of each voxel of `x` against labels that follow no pattern.
fn segmentation_loss(params: &Params, head: &Pointwise, x: &Activation) -> Result<Objective> {
    let logits = head.forward(params, x)?;
    let voxels = logits.shape().elem_count() as u64 / 3;
    let labels = (0..voxels).map(|voxel| Seed::new(3).at(voxel).below(3) as u8).collect();
    dice_and_cross_entropy(params, &logits, labels)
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
        let first = conv_block(&mut layout, "first", [a, b], 1);
        let second = conv_block(&mut layout, "second", [b, c], 2);
        let head = Pointwise::new(&mut layout, "head", [c, 3]);
        assert_forms_agree(&layout, nesterov, |params| {
            let values = random(samples * depth * height * width * a);
            let x = params.input(values, (samples, depth, height, width, a))?;
            segmentation_loss(params, &head, &second.forward(params, &first.forward(params, &x)?)?)
        });
    }
}

#[test]
fn transposed_convolution_with_a_skip_and_a_frozen_block() {
    for (samples, fine, coarse, down_name) in
        [(1, 3, 5, "down"), (2, 19, 7, "down"), (2, 16, 32, "down"), (2, 5, 4, "frozen")]
    {
        let mut layout = Layout::default();
        let first = conv_block(&mut layout, "first", [1, fine], 1);
        let declare_down = |layout: &mut Layout| conv_block(layout, down_name, [fine, coarse], 2);
        let down = match down_name {
            "frozen" => layout.frozen(declare_down),
            _ => declare_down(&mut layout),
        };
        let upsampling = Upsampling::new(&mut layout, "upsampling", [coarse, fine]);
        let up = UpBlock::of(upsampling, conv_block(&mut layout, "up", [2 * fine, fine], 1));
        let head = Pointwise::new(&mut layout, "head", [fine, 3]);
        assert_forms_agree(&layout, nesterov, |params| {
            let x = params.input(random(samples * 120), (samples, 2, 6, 10, 1))?;
            let skip = first.forward(params, &x)?;
            let y = up.forward(params, &down.forward(params, &skip)?, &skip)?;
            segmentation_loss(params, &head, &y)
        });
    }
}

#[test]
fn lstm_and_transducer_in_blocks_with_dropout() {
    for (width, block, lengths) in [
        (3, 1000, &[(2, 1)][..]),
        (29, 17, &[(1, 3), (9, 0), (7, 5), (2, 2), (9, 4)]),
        (61, 200, &[(11, 6); 7]),
        (16, 30, &[(3, 300), (40, 1)]),
    ] {
        let mut layout = Layout::default();
        let encoder = Lstm::new(&mut layout, "encoder", 0, [5, width], 1.0);
        let predictor = Lstm::new(&mut layout, "predictor", 0, [4, width], 1.0);
        let lookup = Lookup::new(&mut layout, "table", [6, 4], INIT[0]);
        let project = Linear::new(&mut layout, "before_relu", [width, width], INIT);
        let output = Linear::new(&mut layout, "output", [width, 7], INIT);
        let joint = Joint::new(output).in_blocks_of(block);

        let mut labels: Vec<Vec<u32>> = Vec::new();
        for &(frames, count) in lengths {
            labels.push((0..count).map(|i| (i * i + frames) as u32 % 6).collect());
        }
        let frames = Sequences::new(lengths.iter().map(|&(frames, _)| frames));
        let steps = Sequences::new(lengths.iter().map(|&(_, count)| count + 1));
        let previous_labels =
            steps.map(|sequence, step| Some(labels[sequence][step.checked_sub(1)?] as usize));
        let dropout = Dropout::new(0.2, Seed::new(5));
        let update = |params: &mut Params| lamb(params, Clipping::TheirMean);
        assert_forms_agree(&layout, update, |params| {
            let features = random_matrix(params, frames.rows(), 5)?;
            let encoded = encoder.forward(params, &features, &frames, dropout.at(0))?;
            let encoded = project.forward(params, &encoded)?;
            let embedded = lookup.forward(params, previous_labels.clone())?;
            let predicted = predictor.forward(params, &embedded, &steps, dropout.at(1))?;
            joint.loss(params, (&encoded, &frames), (&predicted, &steps), &labels, dropout.at(2))
        });
    }
}

#[test]
fn a_long_sequence_needs_no_deep_stack() {
    let mut layout = Layout::default();
    let lstm = Lstm::new(&mut layout, "lstm", 0, [1, 2], 1.0);
    let mut params = params_of(&layout, &TESTED);
    let x = random_matrix(&params, 50_000, 1).unwrap();
    let y = lstm.forward(&params, &x, &Sequences::new([50_000]), Dropout::OFF).unwrap();
    let loss = binary_cross_entropy(&params, &y, vec![1.0; 100_000]).unwrap();
    assert!(params.backward(loss).unwrap().value().unwrap().is_finite());
}

#[test]
fn decoding_steps_agree_with_whole_sequences() -> Result<()> {
    let mut layout = Layout::default();
    let lstm = Lstm::new(&mut layout, "lstm", 0, [5, 11], 1.0);
    let output = Linear::new(&mut layout, "output", [11, 70], INIT);
    let mut logits = Vec::new();
    for backend in both_backends() {
        let params = params_of(&layout, &backend);
        let x = random_matrix(&params, 6, 5)?;
        let zeros = params.input(vec![0.0; 33], (3, 11))?;
        let start = [zeros.clone(), zeros];
        let first = lstm.step(&params, &x.take_rows(&[0, 1, 2].map(Some))?, &start)?;
        let [second, _] = lstm.step(&params, &x.take_rows(&[3, 4, 5].map(Some))?, &first)?;
        let whole = lstm.forward(&params, &x, &Sequences::new([2; 3]), Dropout::OFF)?;
        assert_close("the steps", &whole.to_vec()?, &first[0].concat_rows(&second)?.to_vec()?);
        logits.push(Joint::new(output).logits(&params, &first[0], &second)?.to_vec()?);
    }
    assert_close("the logits", &logits[0], &logits[1]);
    Ok(())
}

#[test]
#[allow(deprecated)]
fn the_deprecated_bert_layers_still_train() {
    let mut layout = Layout::default();
    let init = Init::TruncatedNormal(0.25);
    let embeddings = Embeddings::new(&mut layout, "in", [41, 2, 30], 16, init);
    let shape = EncoderShape { width: 16, heads: 2, feed_forward: 33 };
    let layer = EncoderLayer::new(&mut layout, "layer", shape, init);
    let words = Head::masked_words(&mut layout, "words", &embeddings, init);
    let mut tokens = Tokens::default();
    tokens.push((0..21).map(|i| (i * 7 % 41, i % 2)));

    let mut params = params_of(&layout, &TESTED);
    let mut losses = Vec::new();
    for _ in 0..10 {
        let x = embeddings.forward(&params, &tokens, Dropout::OFF).unwrap();
        let x = layer.forward(&params, &x, &tokens, Some(&[0, 2, 9]), Dropout::OFF).unwrap();
        let logits = words.forward(&params, &x, &[1, 2]).unwrap();
        let loss = cross_entropy(&params, &logits, &[40, 3], 2.0).unwrap();
        losses.push(params.backward(loss).unwrap().value().unwrap());
        sgd_step(&mut params, 0.1).unwrap();
    }
    assert!(losses[9] < 0.5 * losses[0], "{losses:?}");
    assert!(params.get("layer.attention.output.LayerNorm.bias").is_ok());
}
