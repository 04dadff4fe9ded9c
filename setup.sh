#!/usr/bin/env bash
# Installs what is missing on Debian 12 and builds into build/. Then:
#
#   ./setup.sh run        runs and checks one kernel, on the GPU or the emulator
#   ./setup.sh test       runs every test that needs no GPU
#   ./setup.sh test-gpu   runs the tests on the GPU, then under compute-sanitizer
#   ./setup.sh wheel      packs a manylinux wheel, and the tools and runtime, into dist/
set -euo pipefail
cd "$(dirname "$0")"

packages=(ca-certificates clang-22 clang-format-22 clang-tidy-22 cmake g++ git
  libboost-context-dev libclang-rt-22-dev libdlpack-dev libgtest-dev libmlir-22-dev
  libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build python3-venv zlib1g-dev)
venv=$PWD/build/venv
sysroot=$PWD/build/sysroot/x86_64-conda-linux-gnu/sysroot

explain_packages() {
  cat >&2 <<END
This system's own packages lack: $*
The build needs LLVM and MLIR 22 with their static libraries, and CMake 3.25.
- On Ubuntu or another Debian, add the LLVM 22 repository from https://apt.llvm.org
  and run this again.
- Elsewhere, install what Debian calls
    ${packages[*]}
  so that the tools' names end in -22, and run this again.
- Or run './setup.sh wheel' in a Debian 12 container. What it makes runs here without LLVM.
END
  exit 1
}

install_packages() {
  local missing=() unknown=() sudo=() package tool
  if ! command -v apt-get >/dev/null; then
    for tool in clang-22 clang++-22 llvm-config-22 ld.lld-22 mlir-tblgen-22 cmake ninja python3; do
      command -v "$tool" >/dev/null || missing+=("$tool")
    done
    ((${#missing[@]} == 0)) || explain_packages "${missing[@]}"
    return 0
  fi
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "== installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  for package in "${missing[@]}"; do
    [[ $(apt-cache show "$package" 2>/dev/null) ]] || unknown+=("$package")
  done
  ((${#unknown[@]} == 0)) || explain_packages "${unknown[@]}"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

pip_install() {
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet "$@"
}

# The tools look for ptxas beside themselves first. sm_120 needs CUDA 12.8.
install_ptxas() {
  local search=$PWD/build/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  [[ $(PATH=$search "${SSM_PTXAS:-ptxas}" --help 2>/dev/null) != *sm_120* ]] || return 0
  echo "== installing ptxas"
  pip_install --no-deps --upgrade --target build/nvcc 'nvidia-cuda-nvcc==13.0.*'
  mkdir -p build/bin
  cp "$(find build/nvcc -type f -name ptxas)" build/bin/
}

# Once it is there, every build links against it, so tests run what is packed.
install_sysroot() {
  [[ ! -d $sysroot ]] || return 0
  if command -v micromamba >/dev/null; then
    echo "== installing glibc 2.28 to link against"
    micromamba create -q -y -p "$PWD/build/sysroot" -c conda-forge sysroot_linux-64=2.28
  else
    echo "== linking for glibc 2.34; with micromamba on PATH, this would reach 2.28"
  fi
}

# NDEBUG stays undefined, to keep the assertions in MLIR's headers.
build() {
  echo "== building"
  local link_against=
  [[ ! -d $sysroot ]] || link_against=$sysroot
  cmake -G Ninja -B build -Wno-dev --log-level=WARNING \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DSSM_SYSROOT="$link_against" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-O2 -DCMAKE_CXX_FLAGS_RELEASE=-O2
  cmake --build build "$@"
}

# PyTorch takes minutes to download, so that goes on during the build.
build_for_tests() {
  install_packages
  install_ptxas
  echo "== installing the Python tools"
  pip_install -r python/requirements-dev.txt &
  local download=$!
  build
  wait "$download"
  export PATH=$venv/bin:$PWD/build/bin:$PATH SSM_LIBRARY_DIR=$PWD/build/lib
  export SSM_CACHE_DIR=$PWD/build/variants
}

# Runs a suite, and goes on to the next if it fails.
failures=()
suite() {
  echo "== $*"
  "$@" || failures+=("$*")
}

case "$*" in
run)
  install_packages
  install_ptxas
  build --target ssm-opt ssm-compile ssm-run ssm_kernels
  suite build/bin/ssm-run kernels/selective_scan.mlir --check \
    --random b=2,t=200,c=64,n=16,g=1 --range A=-16:-1,dt=0.001:0.1
  ;;
test)
  build_for_tests
  suite build/bin/ssm-unit-tests --gtest_brief=1
  suite lit-22 --succinct --verbose --no-progress-bar build/test
  suite python -m pytest -q -n auto --maxprocesses 8
  suite python test/differential/fuzz.py --count 100
  suite test/python/oldest.sh
  ;;
test-gpu)
  build_for_tests
  suite build/bin/ssm-example-host
  suite build/bin/ssm-example-decode
  suite python -m pytest -q -n auto --maxprocesses 14 --device gpu
  suite python -m pytest -q --device gpu --alone -m alone
  suite python test/differential/fuzz.py --count 300 --device gpu
  suite test/execution/sanitize.sh
  ;;
wheel)
  install_packages
  install_ptxas
  install_sysroot
  pip_install 'auditwheel>=6.8' patchelf scikit-build-core wheel
  build --target ssm-package
  glibc=2_34
  [[ ! -d $sysroot ]] || glibc=2_28
  PATH=$venv/bin:$PATH suite cmake/package.sh "manylinux_${glibc}_x86_64"
  ;;
# For CI, so that its tests and its wheel share one link.
sysroot)
  install_sysroot
  ;;
*)
  sed -n '2,7s/^# \?//p' setup.sh >&2
  exit 2
  ;;
esac

if ((${#failures[@]})); then
  printf '== FAILED: %s\n' "${failures[@]}"
  exit 1
fi
echo "== passed"
