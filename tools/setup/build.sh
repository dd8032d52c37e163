# Keeps build/dev in step with the environment. Source this after environment.sh.
# shellcheck shell=bash

build=${root:?}/build/dev

discard_outdated_builds() {
  local toolchain
  toolchain=$root$'\n'$(recipe "${prefix:?}" "$root/tools/env/build.yml")
  if [[ ! -f $root/build/.toolchain || $(<"$root/build/.toolchain") != "$toolchain" ]]; then
    # Packages keep the dates of their files, so Ninja would not see that they have changed.
    rm -rf "$root"/build/{dev,asan,asan-core,tsan,tsan-core,fuzz,package,package-*}
    mkdir -p "$root/build"
    echo "$toolchain" >"$root/build/.toolchain"
  fi
}

# The command line and the tests share one tree and one set of flags, so nothing is compiled twice.
# The tests' targets appear once their libraries are installed.
ensure_configured() {
  local tests=OFF python=OFF
  discard_outdated_builds
  if has_test_tools; then tests=ON; fi
  if has_python; then python=ON; fi
  if [[ -f $build/build.ninja && $build/.configured -nt $prefix/.recipe ]]; then return; fi
  cmake -S "$root" --preset dev --fresh --log-level=WARNING \
    -DPLAIT_BUILD_TESTS=$tests -DPLAIT_BUILD_BENCH=$tests -DPLAIT_BUILD_PYTHON=$python
  touch "$build/.configured"
}

# Turns Ninja's line for each file into one for each tenth. The compilers' messages pass through.
show_progress() {
  local line shown=-1
  while IFS= read -r line; do
    if [[ ! $line =~ ^built\ ([0-9]+)/([0-9]+) ]]; then
      [[ $line == "ninja: Entering"* ]] || echo "$line"
    elif ((10 * BASH_REMATCH[1] / BASH_REMATCH[2] > shown)); then
      shown=$((10 * BASH_REMATCH[1] / BASH_REMATCH[2]))
      echo "plait: building, $((10 * shown))% after $SECONDS s"
    fi
  done
}

# build_targets TARGET...: silent when there is nothing to do. The caller sets pipefail.
build_targets() {
  if [[ $(ninja -C "$build" -n "$@" 2>&1) == *"no work to do"* ]]; then return; fi
  NINJA_STATUS='built %f/%t ' ninja -C "$build" -j "$(nproc)" "$@" | show_progress
}
