//! A model's mistakes are errors that name their place, in every form.

use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::*;

#[track_caller]
fn assert_fails<T>(result: Result<T>, text: &str) {
    let message = result.err().expect("it must fail").to_string();
    assert!(message.contains(text), "{message}");
}

#[test]
fn a_parameter_without_a_gradient() -> Result<()> {
    let mut layout = Layout::default();
    let used = Linear::new(&mut layout, "used", [2, 1], INIT);
    layout.add("forgotten", &[3], INIT[0]);
    for backend in both_backends() {
        let mut params = params_of(&layout, &backend);
        let logit = used.forward(&params, &random_matrix(&params, 1, 2)?)?;
        let loss = binary_cross_entropy(&params, &logit, vec![1.0])?;
        assert_fails(params.backward(loss), "`forgotten` got no gradient");
    }
    Ok(())
}

#[test]
fn a_custom_op_that_drops_a_gradient() -> Result<()> {
    let mut layout = Layout::default();
    let layer = Linear::new(&mut layout, "layer", [2, 3], INIT);
    for backend in both_backends() {
        let params = params_of(&layout, &backend);
        let x = layer.forward(&params, &random_matrix(&params, 1, 2)?)?;
        let softmax = custom(&params, "softmax", [&x], |[x]| candle_nn::ops::softmax_last_dim(x));
        assert_fails(softmax, "`softmax` passes no gradient to its input 0");
    }
    Ok(())
}

#[test]
fn shapes_and_indices_that_do_not_fit() -> Result<()> {
    let mut layout = Layout::default();
    let layer = Linear::new(&mut layout, "layer", [2, 3], INIT);
    let norm = Norm::rms(&mut layout, "norm", 2, 1e-5);
    let table = Lookup::new(&mut layout, "table", [5, 2], INIT[0]);
    let params = params_of(&layout, &TESTED);
    let x = random_matrix(&params, 3, 4)?;
    let attend = |heads: usize, rows: usize| {
        Attention::new(heads).forward(&params, [&x; 3], &Packing::new([rows]), Dropout::OFF)
    };

    assert_fails(
        layer.forward(&params, &x),
        "`layer.weight` maps 2 to 3 columns, but was given [3, 4]",
    );
    assert_fails(norm.forward(&params, &x), "`norm.weight` has width 2, but was given [3, 4]");
    assert_fails(table.forward(&params, vec![Some(5)]), "a table of 5 rows has no row 5");
    assert_fails(attend(3, 3), "does not split into 3 heads");
    assert_fails(attend(2, 4), "expected 4 rows of queries");
    assert_fails(add(&params, &x, &x.reshape((4, 3))?), "add: [3, 4] and [4, 3] differ");
    assert_fails(cross_entropy(&params, &x, &[0, 4, 0], 1.0), "4 is not one of 4 classes");
    let product = custom(&params, "square", [&x], |[x]| x.matmul(x));
    assert_fails(product, "in the custom op `square`: shape mismatch");
    assert_fails(x.take_rows(&[Some(3)]), "has no row 3");
    Ok(())
}

#[test]
fn a_name_used_twice_and_an_activation_of_another_form() -> Result<()> {
    let mut layout = Layout::default();
    let layer = Linear::new(&mut layout, "layer", [2, 3], INIT);
    let [plain, tested] = both_backends().map(|backend| params_of(&layout, &backend));
    assert_fails(layer.forward(&tested, &random_matrix(&plain, 1, 2)?), "other parameters");

    layout.add("layer.bias", &[1], INIT[0]);
    assert_fails(Params::new(layout, &TESTED, Seed::new(1)), "two parameters named `layer.bias`");
    Ok(())
}
