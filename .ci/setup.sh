# shellcheck shell=bash
# Sourced by benchmarks/run, tests/run and the CI steps: installs what is missing, and builds.
# It writes only to standard error, so that standard output is the caller's alone.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
local_build=$root/build/local
meson=meson
missing=()

say() { printf 'weir: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# want PACKAGE PROBE...: notes a Debian package for install_wanted, unless the probe succeeds.
want() {
  "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

install_wanted() {
  ((${#missing[@]})) || return 0
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  has apt-get || fail "please install these (by their Debian names): ${missing[*]}"
  if ((EUID != 0)); then
    has sudo || fail "please run this as root: apt-get install ${missing[*]}"
    as_root=(sudo "${as_root[@]}")
  fi
  say "installing what is missing: ${missing[*]}"
  # One unreachable source fails the update, though the packages may still be had.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "apt-get couldn't install: ${missing[*]}"
  missing=()
}

# python_tools NAME REQUIREMENT...: keeps these PyPI packages in a venv at build/NAME.
python_tools() {
  local venv=$root/build/$1
  shift
  [[ $(cat "$venv/wanted" 2>/dev/null) != "$venv $*" ]] || return 0
  want python3-venv python3 -c 'import ensurepip'
  install_wanted
  say "installing into $venv: $*"
  python3 -m venv --clear "$venv" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
  echo "$venv $*" >"$venv/wanted"
}

# The same search as the build's. Prints nothing without a toolkit.
find_nvcc() { command -v nvcc || command -v /usr/local/cuda/bin/nvcc || true; }

# compiles LANGUAGE COMPILER [FLAG...]
compiles() {
  printf '#include <stdio.h>\nint main(void) { return 0; }\n' | "${@:2}" -x "$1" - -o /dev/null
}

want_build_tools() {
  # shellcheck disable=SC2086 # CC may hold a launcher or flags
  want build-essential compiles c ${CC:-cc}
  [[ -z $(find_nvcc) ]] || want g++ compiles c++ g++
  want meson has "$meson"
  want ninja-build has ninja
}

has_python_headers() {
  python3 -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
}

can_build_python() {
  has_python_headers && python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'
}

want_test_tools() {
  want_build_tools
  want python3 has python3
  want pkg-config has pkg-config
  install_wanted # the probes below need these
  want python3-dev has_python_headers
  want libcriterion-dev pkg-config --exists criterion
  want libjansson-dev pkg-config --exists jansson
  want libopenblas0 python3 -c 'import ctypes; ctypes.CDLL("libopenblas.so.0")'
}

use_newest_meson() {
  python_tools meson 'meson==1.12.*'
  meson=$root/build/meson/bin/meson
}

# The compute capabilities of this machine's GPUs, or nothing.
local_gpus() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -u
}

# Compiling for every GPU takes several times as long. Where there is no GPU, or none that nvcc
# knows, the oldest architecture of current toolkits serves: newer GPUs can run its PTX.
local_architectures() {
  local nvcc gpus chosen=()
  nvcc=$(find_nvcc)
  gpus=$(local_gpus)
  if [[ -n $nvcc ]]; then
    for gpu in $gpus; do
      if grep -qx "sm_$gpu" <<<"$("$nvcc" --list-gpu-code)"; then chosen+=("$gpu"); fi
    done
  elif [[ -n $gpus ]]; then
    say "there is a GPU but no nvcc; install the CUDA Toolkit, 12.5 or later, to use it"
  fi
  (IFS=, && echo "${chosen[*]:-75}")
}

# configure DIR [OPTION...]: sets DIR up, afresh if the options or the tools have changed.
configure() {
  local dir=$1 recipe
  shift
  printf '1.0.1\n%s\n' "$("$meson" --version)" | sort -CV || use_newest_meson
  recipe="$dir $* $("$meson" --version) ${CC:-} $(find_nvcc)"
  recipe+=" $(pkg-config --modversion jansson 2>/dev/null || true)" # the GPT-2 example's library
  [[ $(cat "$dir/recipe" 2>/dev/null) != "$recipe" ]] || return 0
  rm -rf "$dir"
  "$meson" setup "$dir" "$root" "$@" >&2
  echo "$recipe" >"$dir/recipe"
}

# The build that benchmarks/run and tests/run share.
configure_local() {
  local tests=disabled python=disabled
  if pkg-config --exists criterion 2>/dev/null; then tests=enabled; fi
  if can_build_python; then python=enabled; fi
  configure "$local_build" -Dtests=$tests -Dpython=$python -Darchitectures="$(local_architectures)"
}

# build DIR [TARGET...]
build() { ninja -C "$@" >&2; }

# run_tests DIR [meson test's arguments]: also shows Criterion's closing lines, which Meson hides.
run_tests() {
  local status=0 log=$1/meson-logs/testlog.txt
  rm -f "$log"
  "$meson" test --print-errorlogs -C "$@" || status=$?
  if [[ -f $log ]]; then
    awk '/^test: / { name = $NF } /Synthesis: / { print name ": " $0 }' "$log"
  fi
  return $status
}

# Tests the command line and the output of a build's weir-bench.
check_bench() { python3 "$root/tests/bench/check_cli.py" "$1/benchmarks/weir-bench"; }

install_pytest() { python_tools pytest pytest 'numpy>=2.2.5' ml_dtypes safetensors matplotlib; }

# Sets pytest_python. The python3 on PATH comes first, since it is the one that has PyTorch, CuPy
# and JAX if any does.
choose_pytest() {
  can_build_python || fail "the Python package needs Python 3.10 or later, not $(python3 -V)"
  pytest_python=python3
  python3 -c 'import pytest, ml_dtypes, safetensors, numpy
assert numpy.lib.NumpyVersion(numpy.__version__) >= "2.2.5"' 2>/dev/null && return
  install_pytest
  pytest_python=$root/build/pytest/bin/python
}

# Tests a build's Python package, GPT-2 example and benchmark scripts, after choose_pytest.
check_python() {
  WEIR_GPT2=$1/examples/gpt2/gpt2 PYTHONPATH=$1/python \
    "$pytest_python" -m pytest -q "$root/tests/python" "$root/tests/bench"
}

# sources PATTERN...: the project's files that match, relative to the root and ended by NULs.
sources() { git -C "$root" ls-files -z --cached --others --exclude-standard -- "$@"; }
