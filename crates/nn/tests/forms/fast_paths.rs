//! The shapes and calls for which a GPU has a way of its own.

use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::*;

/// Attention on its own, with its three inputs as parameters, so that each gradient is compared.
fn assert_attention_agrees(
    attention: Attention,
    [query_width, key_width]: [usize; 2],
    keys: &[usize],
    queries: &[usize],
    dropout: f64,
) {
    let mut layout = Layout::default();
    let query_shape = [queries.iter().sum(), query_width];
    let key_shape = [keys.iter().sum(), key_width];
    let query = layout.add("query", &query_shape, Init::Normal(1.0));
    let key = layout.add("key", &key_shape, Init::Normal(1.0));
    let value = layout.add("value", &key_shape, Init::Normal(1.0));
    let packing = Packing::new(keys.iter().copied()).with_query_lengths(queries.iter().copied());
    assert_forms_agree(&layout, sgd, |params| {
        let [query, key, value] =
            [query, key, value].map(|input| parameter(params, input).unwrap());
        let dropout = Dropout::new(dropout, Seed::new(4));
        let context = attention.forward(params, [&query, &key, &value], &packing, dropout)?;
        let labels =
            random(context.shape().elem_count()).iter().map(|x| f32::from(*x > 0.0)).collect();
        binary_cross_entropy(params, &context, labels)
    });
}

#[test]
fn flash_attention_on_packed_sequences_with_dropout() {
    let lengths = [1, 63, 130, 64, 17];
    assert_attention_agrees(Attention::new(2), [128, 128], &lengths, &lengths, 0.2);
    assert_attention_agrees(Attention::new(1), [128, 128], &[129, 33], &[5, 140], 0.2);
}

#[test]
fn flash_attention_with_a_causal_mask_and_shared_heads() {
    let grouped = Attention::new(4).with_key_value_heads(2).causal();
    assert_attention_agrees(grouped, [256, 128], &[133, 2], &[133, 2], 0.0);
    let grouped = Attention::new(2).with_key_value_heads(1).causal();
    assert_attention_agrees(grouped, [256, 128], &[261, 40], &[140, 7], 0.1);
}

#[test]
fn the_fused_interaction_at_its_limits() {
    for (tables, width) in [(26, 128), (31, 72), (32, 8)] {
        let mut layout = Layout::default();
        let dense = layout.add("dense", &[5, width], Init::Normal(0.2));
        let specs = (0..tables).map(|index| (format!("table{index}"), 3, Init::Normal(0.2)));
        let layer = DotInteraction::new(&mut layout, width, specs);
        let rows: Vec<_> = (0..5 * tables as u64).map(|i| Seed::new(i).below(3) as u32).collect();
        assert_forms_agree(&layout, sgd, |params| {
            let output = layer.forward(params, &parameter(params, dense)?, &rows)?;
            let labels = (0..5 * layer.outputs()).map(|i| f32::from(i % 3 == 0)).collect();
            binary_cross_entropy(params, &output, labels)
        });
    }
}

#[test]
fn preflight_finds_no_fault_in_the_fast_paths() {
    if let Some(gpu) = TESTED.gpu() {
        assert_eq!(disagreeing_fast_paths(gpu).unwrap(), []);
    }
}

#[test]
fn layers_with_one_input_in_any_order_and_of_any_shape() {
    let mut layout = Layout::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| Linear::new(&mut layout, name, [8, 6], INIT));
    let wide = Linear::new(&mut layout, "wide", [8, 12], INIT);
    let turned = Linear::new(&mut layout, "turned", [12, 8], INIT);
    assert_forms_agree(&layout, sgd, |params| {
        let x = random_matrix(params, 9, 8)?;
        let [of_c, of_a, of_b] = Linear::forward_each([c, a, b], params, &x)?;
        let [again, of_wide] = Linear::forward_each([c, wide], params, &x)?;
        let gated = gate(params, &of_a, &add(params, &of_b, &gate(params, &of_c, &again)?)?)?;
        mean(params, &gated)?.plus(mean(params, &turned.forward(params, &of_wide)?)?)
    });
}

#[test]
fn large_products_whose_sides_are_not_multiples_of_eight() {
    for [rows, inputs, outputs] in [[301, 13, 70], [64, 479, 16], [2100, 128, 1]] {
        let mut layout = Layout::default();
        let x = layout.add("x", &[rows, inputs], Init::Normal((inputs as f64).sqrt().recip()));
        let layer = Linear::new(&mut layout, "layer", [inputs, outputs], INIT);
        assert_forms_agree(&layout, sgd, |params| {
            let logits = layer.forward(params, &parameter(params, x)?)?;
            let labels = (0..rows * outputs).map(|i| f32::from(i % 3 == 0)).collect();
            binary_cross_entropy(params, &logits, labels)
        });
    }
}

#[test]
fn more_matrices_than_one_call_of_cublas_takes() {
    let Some(gpu) = TESTED.gpu() else { return };
    let values: Vec<_> = (0..71_680).map(|index| (index % 13) as f32).collect();
    let array = gpu.upload(&values).unwrap().to_real().unwrap();
    let squares = array.matrices(1, 1).times(array.matrices(1, 1)).unwrap();
    let expected: Vec<_> = values.iter().map(|value| value * value).collect();
    assert!(squares.to_f32().unwrap().read().unwrap() == expected);
}

/// Four windows that overlap each other and overhang a volume, with logits made of their voxels.
fn blended_windows(backend: &Backend, first_voxel: f32) -> Result<SlidingWindows> {
    let mut layout = Layout::default();
    let head = Pointwise::new(&mut layout, "head", [1, 3]);
    let mut params = params_of(&layout, backend);
    params.set("head.weight", &[0.0, 2.0, -2.0])?;
    params.set("head.bias", &[1.0, 0.0, 0.0])?;
    // No voxel is near the values ±0.5 at which the likeliest class changes.
    let mut voxels: Vec<_> = random(5 * 7 * 3).into_iter().map(f32::round).collect();
    voxels[0] = first_voxel;
    let weights = [vec![0.5, 1.0, 1.0, 0.5], vec![0.1, 0.4, 1.0, 0.7, 0.2], vec![1.0; 4]];
    let spec = WindowSpec { weights, padding: -2.0, classes: 3 };
    let mut windows = SlidingWindows::new(backend.stage(vec![voxels], (5, 7, 3))?, spec)?;
    for corner in [[-1, -1, 0], [2, 0, -1], [0, 3, 0], [1, 2, -1]] {
        let window = windows.cut(&params, corner)?;
        if corner == [-1, -1, 0] {
            assert_eq!(window.to_vec::<f32>()?[0], -2.0);
        }
        windows.blend(corner, &head.forward(&params, &window)?)?;
    }
    Ok(windows)
}

#[test]
fn windows_are_cut_blended_and_counted() -> Result<()> {
    let labels: Vec<_> = (0..105).map(|voxel| voxel % 3).collect();
    let [plain, tested] = both_backends();
    let expected = blended_windows(&plain, 1.0)?.into_logits()?;
    assert_close("the logits", &expected, &blended_windows(&tested, 1.0)?.into_logits()?);

    let overlaps = blended_windows(&tested, 1.0)?.overlaps(&labels)?;
    assert_eq!(overlaps, Overlap::count(&expected, &labels, 3)?);
    assert!(overlaps.iter().all(|overlap| overlap.both > 0.0));
    let spoilt = blended_windows(&tested, f32::NAN)?.overlaps(&labels)?;
    assert!(spoilt.iter().all(|overlap| overlap.dice().is_nan()));
    assert!(blended_windows(&tested, 1.0)?.overlaps(&[3; 105]).is_err());
    Ok(())
}

#[test]
fn discarded_gradients_leave_no_trace() -> Result<()> {
    let mut layout = Layout::default();
    let layer = Linear::new(&mut layout, "layer", [3, 2], INIT);
    let mut params = params_of(&layout, &TESTED);
    let before = numbers(params.get("layer.weight"));
    let output = layer.forward(&params, &random_matrix(&params, 4, 3)?)?;
    params.last_backward(mean(&params, &output)?)?;
    params.discard_gradients()?;
    sgd(&mut params);
    assert_eq!(numbers(params.get("layer.weight")), before);
    Ok(())
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn nccl_runs_every_collective_on_one_rank() -> Result<()> {
    let gpu = TESTED.gpu().expect("TRAINMARK_TEST_CUDA names a precision");
    gpu.connect(gpu.nccl_unique_id()?, 0, 1)?;
    let values = gpu.upload(&[1.0_f32, 2.0, 3.0])?;
    gpu.sum_over_ranks(&values)?;
    gpu.reduce_scatter(&values)?;
    gpu.start_sum(&values, None)?;
    gpu.start_sum(&values, Some(0))?;
    gpu.finish_sums()?;
    gpu.all_gather(&values.to_real()?)?;
    let received = gpu.zeros(3)?;
    gpu.exchange([(&values, &[3]), (&received, &[3])])?;
    let doubles = gpu.upload(&[0.1_f64])?;
    gpu.sum_doubles_over_ranks(&doubles)?;
    assert_eq!((received.read()?, doubles.read()?), (vec![1.0, 2.0, 3.0], vec![0.1]));
    gpu.disconnect();
    assert!(gpu.sum_over_ranks(&values).is_err());
    Ok(())
}
