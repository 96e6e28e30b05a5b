//! The fused form of each op against its plain form, on sizes that fit no vector or tile.

use rand::Rng;
use trainmark_nn::ops::*;
use trainmark_nn::*;

const INIT: [Init; 2] = [Init::Normal(0.3), Init::Uniform(0.5)];

fn numbers(tensor: Result<Tensor>) -> Vec<f64> {
    tensor.unwrap().to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

fn random(len: usize) -> Vec<f32> {
    let mut rng = Seed::new(len as u64).rng();
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Two backward passes and an update must leave both forms with the same numbers.
fn assert_forms_agree(layout: &Layout, loss: impl Fn(&Params) -> Result<Tensor>) {
    let [plain, fused] = [Backend::plain_cpu(DType::F64), Backend::Fused].map(|backend| {
        let mut params = Params::new(layout.clone(), &backend, Seed::new(1)).unwrap();
        let names: Vec<_> = params.names().map(str::to_owned).collect();
        let losses = [(); 2].map(|()| params.backward(&loss(&params).unwrap()).unwrap());
        let mut results = vec![("loss".to_owned(), losses.to_vec())];
        results.extend(
            names
                .iter()
                .map(|name| (format!("gradient of {name}"), numbers(params.gradient(name)))),
        );
        sgd_step(&mut params, 0.5).unwrap();
        results.extend(names.iter().map(|name| (name.clone(), numbers(params.get(name)))));
        results
    });
    for ((name, plain), (_, fused)) in plain.iter().zip(&fused) {
        let largest = plain.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
        assert!(largest > 0.0, "{name} is zero");
        assert!(
            plain.iter().zip(fused).all(|(a, b)| (a - b).abs() < 1e-4 * largest),
            "{name} differs"
        );
    }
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
        assert_forms_agree(&layout, |params| {
            let dense = bottom.forward(params, &params.input(random(batch * 5), (batch, 5))?)?;
            let logits = top.forward(params, &interaction.forward(params, &dense, &rows)?)?;
            binary_cross_entropy(params, &logits, (0..batch).map(|i| (i % 2) as f32).collect())
        });
    }
}

#[test]
fn a_parameter_without_a_gradient_is_an_error() {
    let mut layout = Layout::default();
    let used = Mlp::new(vec![Linear::new(&mut layout, "used", [2, 1], INIT)], LastActivation::None);
    layout.add("forgotten", &[3], INIT[0]);
    for backend in [Backend::plain_cpu(DType::F32), Backend::Fused] {
        let mut params = Params::new(layout.clone(), &backend, Seed::new(1)).unwrap();
        let loss = used
            .forward(&params, &params.input(random(2), (1, 2)).unwrap())
            .unwrap()
            .sum_all()
            .unwrap();
        assert!(
            params.backward(&loss).unwrap_err().to_string().contains("`forgotten` got no gradient")
        );
    }
}

#[test]
fn the_loss_of_a_confident_logit_is_finite() {
    for backend in [Backend::plain_cpu(DType::F32), Backend::Fused] {
        let params = Params::new(Layout::default(), &backend, Seed::new(1)).unwrap();
        let logits = params.input(vec![200.0, 200.0], 2).unwrap();
        assert_eq!(numbers(binary_cross_entropy(&params, &logits, vec![1.0, 0.0])), [100.0]);
    }
}
