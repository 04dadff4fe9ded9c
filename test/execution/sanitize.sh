#!/usr/bin/env bash
# Runs every kernel and schedule under compute-sanitizer's memcheck and racecheck.
# Arguments go to pytest, as in: sanitize.sh -m 'not gradient'
set -uo pipefail
suite=(python3 -m pytest -q --tb=line --device gpu --no-guard-bands
       "$(dirname "$0")/test_sanitized.py" "$@")

# This fills the cache of variants on every core, so the slow runs compile nothing.
"${suite[@]}" -n auto --maxprocesses 14
status=$?

# Without PyTorch's pool each tensor is an allocation, whose bounds memcheck knows.
export PYTORCH_NO_CUDA_MEMORY_CACHING=1
logs=$(mktemp -d)
trap 'rm -r "$logs"' EXIT
declare -A jobs
for tool in memcheck racecheck; do
  # PyTorch's own kernels are in the namespace at::native.
  compute-sanitizer --tool $tool --error-exitcode 1 --print-limit 5 --show-backtrace no \
    --report-api-errors no --kernel-name-exclude kns=at6native "${suite[@]}" >"$logs/$tool" 2>&1 &
  jobs[$tool]=$!
done
for tool in memcheck racecheck; do
  wait "${jobs[$tool]}" || status=1
  echo "== $tool"
  cat "$logs/$tool"
done
exit $status
