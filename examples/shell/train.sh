#!/bin/sh -e
slope=$((10 + SEED % 90)) # Gradient descent takes this to 3.
trainmark emit run_start
for step in $(seq 100); do
  slope=$(awk -v w="$slope" 'BEGIN { print w - 0.2 * 2 * (w - 3) }')
  error=$(awk -v w="$slope" 'BEGIN { print (w - 3) ^ 2 }')
  trainmark emit eval_accuracy "$error" --meta steps="$step"
  awk -v e="$error" 'BEGIN { exit e > 0.0001 }' && exec trainmark emit run_stop --meta status=success
done
trainmark emit run_stop --meta status=aborted
