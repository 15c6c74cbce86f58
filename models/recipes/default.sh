#!/usr/bin/env bash
# Builds the default model. usage: default.sh CORPORA BACKBONE WORK
# CORPORA holds NAME/train.tsv.gz and NAME/dev.tsv.gz. Finished steps in WORK are not repeated.
set -euo pipefail
corpora=$1 backbone=$2 work=$3
recipes=$(dirname "$0")
mkdir -p "$work"

[ -e "$work/train.tsv" ] ||
  gzip -dc "$corpora"/{lcqmc,bq,afqmc,atec,oppo,chip_sts}/train.tsv.gz >"$work/train.tsv"
# One half of the pooled dev sets chooses and calibrates. The other half is only measured.
gzip -dc "$corpora"/{lcqmc,bq,afqmc,oppo,chip_sts}/dev.tsv.gz |
  awk -v work="$work" '{ print > (work (NR % 2 ? "/dev.tsv" : "/held-out.tsv")) }'

[ -e "$work/lexicon" ] ||
  jinyi vectors corpus "$work/train.tsv" "$recipes"/support/*.tsv -o "$work/lexicon" \
    --user-dict "$recipes/user-dict.txt" --width 128 --min-count 3

# The backbone as a bundle: the head starts as its classifier, and a rate of 0 changes nothing.
[ -e "$work/start" ] ||
  jinyi train "$work/train.tsv" --dev "$work/dev.tsv" -o "$work/start" \
    --backbone "$backbone" --lexicon "$work/lexicon" --epochs 0.001 --learning-rate 0

# Hard labels alone would undo the backbone's distillation, so most of each label is its own score.
[ -e "$work/soft.tsv" ] || {
  jinyi score "$work/train.tsv" --model "$work/start" -o "$work/scored.tsv"
  awk -F '\t' -v OFS='\t' 'NR > 1 { print $1, $2, 0.3 * $3 + 0.7 * $4 }' \
    "$work/scored.tsv" >"$work/soft.tsv"
}
