#!/usr/bin/env bash
# Fuzzes the parsers under ASan and UBSan: run.sh [SECONDS EACH] [TARGET]...
# It needs the build/ that setup.sh configures.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
seconds=${1:-60} targets=("${@:2}")
((${#targets[@]})) || targets=(bundle kernel safetensors tuning words)
cmake --build "$root/build" --target ssm-compile ssm-run "${targets[@]/#/fuzz-}"
export PATH=$root/build/bin:$PATH
mkdir -p "$root"/build/fuzz/{bundle,kernel,safetensors,tuning,words}
cd "$root/build/fuzz"

# Seeds. A ptxas that writes one byte keeps the bundles small.
cat >ptxas <<'END'
#!/bin/sh
for word; do [ "$previous" != -o ] || echo >"$word"; previous=$word; done
END
chmod +x ptxas
inputs=$root/test/Tools/Inputs
SSM_PTXAS=./ptxas ssm-compile "$inputs/scale.mlir" --arch sm_80 -o bundle/scale
SSM_PTXAS=./ptxas ssm-compile "$root/kernels/chunk_decay.mlir" --arch sm_90a -o bundle/decay
cp "$root"/kernels/*.mlir "$root"/examples/*.mlir "$inputs"/*.mlir kernel/
ssm-run "$root/kernels/chunk_decay.mlir" --random b=1,h=1,t=2 -D chunk=2 \
  --device interpreter -o safetensors/decay
schedule='parallel tile.c=32 threads=c:8+t:32 warps=8 chunk=64 stages=3 fill=90'
echo "$schedule" >tuning/words
echo '{"version": 1, "schedules": [{"kernel": "k", "variant": "x=f32", "arch": "sm_80",' \
  "\"schedule\": \"$schedule\"}]}" >tuning/file
echo 'x=bf16 x.contiguous=t z=f16 z.broadcast=t+n slots=i64 y=none n=4' >words/buffers
echo 'flag=true count=-7 gain=1e-3 shift=0.5' >words/numbers

# LLVM's libraries are not instrumented, so they would not undo the poisoning
# that their headers do.
export ASAN_OPTIONS=allow_user_poisoning=0
for target in "${targets[@]}"; do
  "fuzz-$target" -max_total_time="$seconds" -timeout=20 -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 -artifact_prefix="$target-" "$target"
done
