#!/usr/bin/env bash
# The runs behind docs/benchmarks.md. It resumes where it stopped.
#   benchmarks/accuracy.sh DATA_FOLDER DETECTORS SUITE...
# The suite `cases` takes one preset for DETECTORS.
set -euo pipefail
data=$1 detectors=$2
shift 2
out=${OUT:-bench-results}
caps=(--max-train 10000 --max-test 5000)
ten=("$data"/odds/{annthyroid,breastw,cardio,ionosphere,letter,mammography,pendigits,pima,satellite,thyroid}.parquet)

bench() {
    mkdir -p "$out/$suite" "$out/embeddings"
    ln -sfn ../embeddings "$out/$suite/embeddings"
    anollm bench "$@" --detectors "$detectors" --seeds "${SEEDS:-3}" --out "$out/$suite" --reuse-embeddings
}

for suite in "$@"; do
    case $suite in
        odds) bench "$data/odds" "${caps[@]}" ;;
        cards) bench "$data/cards/planted.parquet" --train "$data/cards/history.parquet" --by fault --metric auc_pr ;;
        mixed) bench "$data"/mixed/{lymphography,seismic,vehicle_insurance,fraud_ecommerce,fake_jobs}.parquet "${caps[@]}" ;;
        newsgroups) bench "$data/newsgroups" "${caps[@]}" ;;
        text) bench "$data"/text/{sms_spam,20ng,agnews}.parquet "${caps[@]}" ;;
        dirty) bench "${ten[@]}" "${caps[@]}" --contamination 0.05 ;;
        labels) bench "$data/text" "${caps[@]}" --labels 20 ;;
        cases) python "$data/../cases.py" "$detectors" ;;
        *) echo "Unknown suite: $suite" >&2 && exit 1 ;;
    esac
done
