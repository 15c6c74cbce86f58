#!/usr/bin/env bash
# The knowledge-enhanced BERT with its paper's settings, on one corpus.
# CORPUS holds train.tsv.gz and dev.tsv.gz. Add --lexicon DIR; extra flags override the ones here.
set -euo pipefail
usage="usage: $0 CORPUS BACKBONE OUT [extra flags]"
corpus=${1:?$usage} backbone=${2:?$usage} out=${3:?$usage}
shift 3

exec jinyi train "$corpus/train.tsv.gz" --dev "$corpus/dev.tsv.gz" -o "$out" \
  --backbone "$backbone" --epochs 15 --patience 5 --batch-size 64 --learning-rate 1e-5 \
  --set head=linear --set overlap=false --set retrieval=0 --set new_rate=1 "$@"
