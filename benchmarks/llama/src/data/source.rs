//! Where a run's sequences come from: two sets of files, or a generator.

use std::sync::Arc;

use trainmark_harness::Refusal;
use trainmark_nn::{Ranks, Seed};

use super::index::Prefix;
use super::loader::BATCHES_AHEAD;
use super::order::OrderSizes;
use super::samples::{Choice, Samples};
use super::survey::Survey;
use super::token_set::TokenSet;
use crate::config::LlamaConfig;

/// The size of a set of files.
#[derive(PartialEq, Eq)]
struct Size {
    documents: usize,
    tokens: u64,
}

const OFFICIAL_TRAIN: Size = Size { documents: 45_608_611, tokens: 20_994_193_570 };
const OFFICIAL_EVAL: Size = Size { documents: 91_205, tokens: 41_642_091 };

/// What is needed to read a run's sequences. Clones share the order.
#[derive(Clone)]
pub struct Source {
    pub(super) config: LlamaConfig,
    pub(super) seed: Seed,
    /// `None` if the tokens are generated.
    pub(super) sets: Option<Arc<Sets>>,
}

pub(super) struct Sets {
    pub train: Samples,
    pub eval: Samples,
    /// How many of the evaluation samples, from the first, are scored.
    pub scored: u64,
}

impl Source {
    /// Reads the indices of the files. Without any, tokens are generated.
    pub(crate) fn new(
        config: &LlamaConfig,
        survey: Option<&Survey>,
        seed: Seed,
    ) -> Result<Self, Refusal> {
        let sets = match survey {
            Some(survey) => Some(Arc::new(Sets::open(config, survey, seed)?)),
            None => None,
        };
        Ok(Self { config: config.clone(), seed, sets })
    }

    /// Makes the order of the samples, which takes minutes for the official set.
    pub(crate) fn shuffle(&self) {
        if let Some(sets) = &self.sets {
            rayon::join(|| sets.train.arrange(), || sets.eval.arrange());
        }
    }

    /// The sequences in one pass over the training set.
    pub(crate) fn train_samples(&self) -> u64 {
        match &self.sets {
            Some(sets) => samples_in(&sets.train.set, &self.config),
            None => requested_train_samples(&self.config),
        }
    }

    /// The size of an evaluation as the log states it, before it is rounded up to whole batches.
    pub(crate) fn eval_samples(&self) -> u64 {
        let wanted = self.config.eval_samples.into();
        self.sets.as_ref().map_or(wanted, |sets| sets.scored.min(wanted))
    }

    /// The host's memory for the orders and for the batches that are read ahead.
    pub(crate) fn bytes(&self, ranks: &Ranks) -> f64 {
        let sequences = (BATCHES_AHEAD + 2) * ranks.share(self.config.batch_size as usize).len();
        let tokens = sequences as f64 * f64::from(self.config.sequence_length);
        let orders = self.sets.as_ref().map_or(0.0, |sets| sets.train.bytes() + sets.eval.bytes());
        // A token is held as an input and as a target.
        orders + 2.0 * size_of::<u32>() as f64 * tokens
    }

    /// How the files differ from the official ones.
    pub(crate) fn irregularities(&self) -> Vec<String> {
        let Some(sets) = &self.sets else { return Vec::new() };
        let mut found = Vec::new();
        for (name, set, official) in [
            ("training", &sets.train.set, OFFICIAL_TRAIN),
            ("evaluation", &sets.eval.set, OFFICIAL_EVAL),
        ] {
            let own = Size { documents: set.documents(), tokens: set.tokens() };
            if own != official {
                found.push(format!(
                    "the {name} set has {} tokens in {} documents, and the official one {} in {}",
                    own.tokens, own.documents, official.tokens, official.documents
                ));
            }
        }
        found
    }
}

impl Sets {
    fn open(config: &LlamaConfig, survey: &Survey, seed: Seed) -> Result<Self, Refusal> {
        let length = config.sequence_length.into();
        let shuffled = |set: &TokenSet, requested| Choice::Shuffled {
            extent: OrderSizes::new(set.documents(), set.tokens(), length, requested),
            // NumPy's generator takes 32 bits.
            seed: seed.bits() as u32,
        };
        let train = open_set(&survey.train, "training", config)?;
        let train_choice = shuffled(&train, requested_train_samples(config));

        let eval = open_set(&survey.eval, "evaluation", config)?;
        let wanted = u64::from(config.eval_samples);
        let stride = u64::from(config.eval_stride);
        let scored = if stride == 0 {
            wanted.next_multiple_of(config.batch_size.into())
        } else {
            wanted.min(samples_in(&eval, config).div_ceil(stride))
        };
        let eval_choice = if stride == 0 {
            // Megatron makes an order for all evaluations together, and each scores its beginning.
            let evaluations =
                u64::from(config.training_steps) / config.steps_between_evaluations() + 1;
            shuffled(&eval, evaluations * scored)
        } else {
            Choice::Strided { samples: scored, stride }
        };
        Ok(Self {
            train: Samples::new(train, length, train_choice),
            eval: Samples::new(eval, length, eval_choice),
            scored,
        })
    }
}

fn open_set(prefixes: &[Prefix], name: &str, config: &LlamaConfig) -> Result<TokenSet, Refusal> {
    let set = TokenSet::open(prefixes)?;
    if samples_in(&set, config) == 0 {
        let cause = format!(
            "the {name} set has {} tokens, and one sequence needs {}",
            set.tokens(),
            config.sequence_length + 1
        );
        return Err(Refusal::bad_data(cause, "use more text, or a smaller `sequence_length`"));
    }
    Ok(set)
}

fn samples_in(set: &TokenSet, config: &LlamaConfig) -> u64 {
    set.tokens().saturating_sub(1) / u64::from(config.sequence_length)
}

fn requested_train_samples(config: &LlamaConfig) -> u64 {
    u64::from(config.training_steps) * u64::from(config.batch_size)
}
