#!/usr/bin/env bash
# Trains the entity model on MSRA. usage: ner-msra.sh CORPORA BACKBONE OUT [flags of jinyi train]
# CORPORA holds msra/train.tsv.gz and msra/test.tsv.gz. Add --lexicon DIR for word knowledge.
set -euo pipefail
corpora=${1:?usage: ner-msra.sh CORPORA BACKBONE OUT [flags]} backbone=$2 out=${3%/}
shift 3
data=$out.data
mkdir -p "$data"

# MSRA has no dev set. Every 20th distinct sentence is held out, the same ones for every seed.
gzip -dc "$corpora/msra/train.tsv.gz" | awk -F '\t' -v data="$data" '
  !($1 in number) { number[$1] = ++count }
  { print > (data (number[$1] % 20 ? "/train.tsv" : "/dev.tsv")) }'

jinyi train "$data/train.tsv" --dev "$data/dev.tsv" -o "$out" --arch ner --backbone "$backbone" "$@"
jinyi evaluate "$corpora/msra/test.tsv.gz" --model "$out"
