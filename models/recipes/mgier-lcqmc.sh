#!/usr/bin/env bash
# MGIER on LCQMC with the paper's settings. usage: mgier-lcqmc.sh CORPORA OUT [extra flags]
# CORPORA holds lcqmc/train.tsv.gz and lcqmc/dev.tsv.gz. Extra flags override the ones here.
set -euo pipefail
usage="usage: $0 CORPORA OUT [extra flags]"
corpora=${1:?$usage} out=${2:?$usage}
shift 2

exec jinyi train "$corpora/lcqmc/train.tsv.gz" --dev "$corpora/lcqmc/dev.tsv.gz" -o "$out" \
  --arch mgier --epochs 100 --patience 100 --batch-size 512 --set loss=equilibrium \
  --set lstm_dropout=0 --set bilstm_dropout=0.25 --set dense_dropout=0.5 "$@"
