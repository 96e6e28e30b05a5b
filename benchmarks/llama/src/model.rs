//! The decoder, from public primitives alone. Its tensors have Hugging Face's names and layouts.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::sync::{Mutex, PoisonError};

use trainmark_nn::ops::{
    Attention, Dropout, Epilogue, Linear, Lookup, Norm, Packing, Rotary, cross_entropy, defer,
    gate, recompute,
};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result};

use crate::config::LlamaConfig;
use crate::data::MicroBatch;

/// The standard deviation of the starting weights.
const INIT_DEVIATION: f64 = 0.02;

/// The positions whose logits are in memory together. A whole sequence's would take 4 GB.
pub const LOSS_PIECE_ROWS: usize = 1024;

/// Llama 3.1 keeps a rotary frequency that turns more than four times in this many positions,
/// scales one that turns less than once, and blends those between.
pub const UNSCALED_POSITIONS: f64 = 8192.0;
pub const SCALED_BELOW_TURNS: f64 = 1.0;
pub const UNSCALED_ABOVE_TURNS: f64 = 4.0;

/// The queries that attention takes at a time. A CPU wants one head's scores in its cache, and a
/// GPU wants large products.
pub fn attention_block(backend: &Backend) -> usize {
    if backend.gpu().is_some() { 1024 } else { 128 }
}

/// The rotary frequency of each pair of a head, in radians a position.
pub fn frequencies(base: f64, scaling: f64, head_width: usize) -> Vec<f64> {
    let mut frequencies = Rotary::frequencies(base, head_width);
    for frequency in &mut frequencies {
        let turns = UNSCALED_POSITIONS * *frequency / TAU;
        let kept = (turns - SCALED_BELOW_TURNS) / (UNSCALED_ABOVE_TURNS - SCALED_BELOW_TURNS);
        let kept = kept.clamp(0.0, 1.0);
        *frequency *= kept + (1.0 - kept) / scaling;
    }
    frequencies
}

/// Whether a backward pass will follow.
#[derive(Clone, Copy)]
pub enum Pass {
    Training,
    Evaluation,
}

/// Where the sequences of a micro-batch lie in its rows, and how each row is rotated.
#[derive(Clone)]
pub struct Positions {
    packing: Packing,
    rotary: Rotary,
}

/// One decoder layer: attention and a gated feed-forward block, each after a norm.
#[derive(Clone, Copy)]
pub struct Layer {
    attention_norm: Norm,
    query: Linear,
    key: Linear,
    value: Linear,
    attention: Attention,
    output: Linear,
    feed_forward_norm: Norm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    fn new(layout: &mut Layout, index: u32, config: &LlamaConfig, attention: Attention) -> Self {
        let width = config.width as usize;
        let key_width = config.key_width();
        let inner = config.feed_forward as usize;
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let norm =
            |layout: &mut Layout, part| Norm::rms(layout, &name(part), width, config.norm_epsilon);
        let linear = |layout: &mut Layout, part, sides, deviation| {
            Linear::without_bias(layout, &name(part), sides, Init::Normal(deviation))
        };
        // The ends of the branches start smaller, since all of them add to one sum.
        let end_deviation = INIT_DEVIATION / f64::from(2 * config.layers).sqrt();
        Self {
            attention_norm: norm(layout, "input_layernorm"),
            query: linear(layout, "self_attn.q_proj", [width, width], INIT_DEVIATION),
            key: linear(layout, "self_attn.k_proj", [width, key_width], INIT_DEVIATION),
            value: linear(layout, "self_attn.v_proj", [width, key_width], INIT_DEVIATION),
            attention,
            output: linear(layout, "self_attn.o_proj", [width, width], end_deviation),
            feed_forward_norm: norm(layout, "post_attention_layernorm"),
            gate: linear(layout, "mlp.gate_proj", [width, inner], INIT_DEVIATION),
            up: linear(layout, "mlp.up_proj", [width, inner], INIT_DEVIATION),
            down: linear(layout, "mlp.down_proj", [inner, width], end_deviation),
        }
    }

    /// From `[row, width]` to the same.
    pub fn forward(&self, params: &Params, x: &Activation, at: &Positions) -> Result<Activation> {
        self.add_feed_forward(params, &self.add_attention(params, x, at)?)
    }

    /// `x + attention(norm(x))`
    pub fn add_attention(
        &self,
        params: &Params,
        x: &Activation,
        at: &Positions,
    ) -> Result<Activation> {
        let normed = self.attention_norm.forward(params, x)?;
        let query = at.rotary.forward(params, &self.query.forward(params, &normed)?)?;
        let key = at.rotary.forward(params, &self.key.forward(params, &normed)?)?;
        let value = self.value.forward(params, &normed)?;
        let inputs = [&query, &key, &value];
        let context = self.attention.forward(params, inputs, &at.packing, Dropout::OFF)?;
        self.output.forward_with(params, &context, added_to(x))
    }

    /// `x + down(silu(gate(n)) · up(n))`, where `n = norm(x)`
    pub fn add_feed_forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let normed = self.feed_forward_norm.forward(params, x)?;
        let opening = self.gate.forward(params, &normed)?;
        let gated = gate(params, &opening, &self.up.forward(params, &normed)?)?;
        self.down.forward_with(params, &gated, added_to(x))
    }
}

fn added_to(skip: &Activation) -> Epilogue<'_> {
    Epilogue::Residual { skip, dropout: Dropout::OFF }
}

pub struct Model {
    pub embeddings: Lookup,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    pub head: Linear,
    frequencies: Vec<f64>,
    /// By the length of each sequence of a micro-batch. A run has only a few such shapes.
    known_positions: Mutex<HashMap<Vec<usize>, Positions>>,
    pub recomputes: bool,
    pub loss_piece_rows: usize,
}

impl Model {
    pub fn new(layout: &mut Layout, config: &LlamaConfig, backend: &Backend) -> Self {
        let width = config.width as usize;
        let vocabulary = config.vocabulary as usize;
        let init = Init::Normal(INIT_DEVIATION);
        let mut attention = Attention::new(config.heads as usize)
            .with_key_value_heads(config.key_value_heads as usize)
            .causal();
        // The probabilities of a short sequence are cheaper to keep than to compute again.
        if config.sequence_length as usize > attention_block(backend) {
            attention = attention.in_blocks(attention_block(backend));
        }

        let embeddings = Lookup::new(layout, "model.embed_tokens", [vocabulary, width], init);
        let layers =
            (0..config.layers).map(|index| Layer::new(layout, index, config, attention)).collect();
        let final_norm = Norm::rms(layout, "model.norm", width, config.norm_epsilon);
        let head = if config.tied_embeddings {
            Linear::tied_to(&embeddings)
        } else {
            Linear::without_bias(layout, "lm_head", [width, vocabulary], init)
        };
        Self {
            embeddings,
            layers,
            final_norm,
            head,
            frequencies: frequencies(
                config.rotary_base,
                config.rotary_scaling,
                config.head_width(),
            ),
            known_positions: Mutex::default(),
            recomputes: config.recompute,
            loss_piece_rows: LOSS_PIECE_ROWS,
        }
    }

    pub fn positions(&self, batch: &MicroBatch) -> Positions {
        let mut known = self.known_positions.lock().unwrap_or_else(PoisonError::into_inner);
        let lengths = vec![batch.length; batch.sequences()];
        let positions = known.entry(lengths).or_insert_with_key(|lengths| {
            let packing = Packing::new(lengths.iter().copied());
            Positions { rotary: Rotary::new(&self.frequencies, &packing), packing }
        });
        positions.clone()
    }

    pub fn embed(&self, params: &Params, batch: &MicroBatch) -> Result<Activation> {
        let rows = batch.inputs.iter().map(|&token| Some(token as usize)).collect();
        self.embeddings.forward(params, rows)
    }

    /// The cross-entropy of each next token, summed and divided by `divisor`.
    pub fn loss(
        &self,
        params: &Params,
        batch: &MicroBatch,
        divisor: f64,
        pass: Pass,
    ) -> Result<Objective> {
        let positions = self.positions(batch);
        let mut hidden = self.embed(params, batch)?;
        for &layer in &self.layers {
            hidden = match pass {
                Pass::Training if self.recomputes => {
                    let positions = positions.clone();
                    recompute(params, move |params| layer.forward(params, &hidden, &positions))?
                }
                Pass::Training => layer.forward(params, &hidden, &positions)?,
                Pass::Evaluation => layer.forward(params, &hidden, &positions)?.detach(),
            };
        }
        let hidden = self.final_norm.forward(params, &hidden)?;
        self.loss_in_pieces(params, &hidden, &batch.targets, divisor)
    }

    fn loss_in_pieces(
        &self,
        params: &Params,
        hidden: &Activation,
        targets: &[u32],
        divisor: f64,
    ) -> Result<Objective> {
        let head = self.head;
        let piece_rows = self.loss_piece_rows;
        if targets.len() <= piece_rows {
            return cross_entropy(params, &head.forward(params, hidden)?, targets, divisor);
        }
        let piece_from = |start: usize| {
            let rows = start..targets.len().min(start + piece_rows);
            let targets = targets[rows.clone()].to_vec();
            let rows: Vec<_> = rows.map(Some).collect();
            let hidden = hidden.clone();
            defer(params, move |params| {
                let logits = head.forward(params, &hidden.take_rows(&rows)?)?;
                cross_entropy(params, &logits, &targets, divisor)
            })
        };
        let mut objective = piece_from(0)?;
        for start in (piece_rows..targets.len()).step_by(piece_rows) {
            objective = objective.plus(piece_from(start)?)?;
        }
        Ok(objective)
    }
}
