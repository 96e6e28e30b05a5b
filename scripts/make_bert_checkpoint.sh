#!/bin/sh
# Makes the BERT mini preset's checkpoint: the first 320 updates from the constructed start.
# Usage: make_bert_checkpoint.sh NEW_FILE. The run ends in `aborted` by design, so its file is what is checked.
set -eu
[ ! -e "$1" ] || { echo "$1 exists already" >&2; exit 2; }
"${TRAINMARK:-trainmark}" run bert --seed 1 --threads 1 --max-steps 320 --save "$1" \
    --set checkpoint=constructed --set init_deviation=0.08 --set learning_rate=0.012 \
    --set warmup_steps=200 --set training_steps=1200 --set eval_every_samples=10240 || [ -s "$1" ]
