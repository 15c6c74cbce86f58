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
# On BQ's dev split that score is too low, so the odds of BQ's pairs are doubled.
for name in lcqmc bq afqmc atec oppo chip_sts; do
  [ -e "$work/$name.scored.tsv" ] ||
    jinyi score "$corpora/$name/train.tsv.gz" --model "$work/start" -o "$work/$name.scored.tsv"
  awk -F '\t' -v OFS='\t' -v name="$name" 'NR > 1 {
    print $1, $2, 0.3 * $3 + 0.7 * (name == "bq" ? 2 * $4 / (1 + $4) : $4)
  }' "$work/$name.scored.tsv"
done >"$work/soft.tsv"

[ -e "$work/default" ] ||
  jinyi train "$work/soft.tsv" "$recipes"/support/*.tsv --dev "$work/dev.tsv" -o "$work/default" \
    --from "$work/start" --no-rehearse --replay 250000 --contrast 120000 --faq-pairs 6 \
    --epochs 1 --batch-size 128 --learning-rate 2e-4 --set dropout=0 --blend 0.15
