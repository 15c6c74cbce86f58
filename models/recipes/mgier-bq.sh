#!/usr/bin/env bash
# MGIER on BQ with the paper's settings. usage: mgier-bq.sh CORPORA OUT [extra flags]
# CORPORA holds bq/train.tsv.gz and bq/dev.tsv.gz. Extra flags override the ones here.
set -euo pipefail
usage="usage: $0 CORPORA OUT [extra flags]"
corpora=${1:?$usage} out=${2:?$usage}
shift 2

exec jinyi train "$corpora/bq/train.tsv.gz" --dev "$corpora/bq/dev.tsv.gz" -o "$out" \
  --arch mgier --epochs 100 --patience 100 --batch-size 512 --set loss=modified \
  --set lstm_dropout=0.4 --set bilstm_dropout=0.55 --set dense_dropout=0.3 "$@"
