# Builds what is packaged, with the pinned toolchain. Source this with $root set.
# shellcheck shell=bash

# The settings of the build that asked for this one are not for it.
unset "${!CMAKE_@}" PYTHONHOME PYTHONPATH
source "${root:?}/tools/setup/environment.sh"
source "$root/tools/setup/build.sh"

# build_package PYTHON-VERSION|"": sets $build. The flags are those of build/dev, whose objects
# ccache therefore lends.
build_package() {
  local options=(-DPLAIT_BUILD_PYTHON=OFF)
  ensure_environment build
  if [[ $1 ]]; then
    ensure_wheel_environment "$1"
    options=(-DPLAIT_FOR_WHEEL=ON "-DPython_EXECUTABLE=$environments/wheel-$1/bin/python")
  fi
  activate_environment
  discard_outdated_builds
  build=$root/build/package${1:+-$1}
  if [[ ! -f $build/build.ninja ]]; then
    cmake -S "$root" -B "$build" --preset dev --fresh --log-level=WARNING \
      -DPLAIT_BUILD_TESTS=OFF -DPLAIT_BUILD_BENCH=OFF "${options[@]}"
  fi
  build_targets all
}

# ensure_wheel_environment PYTHON-VERSION
ensure_wheel_environment() {
  local list=$environments/wheel-$1.yml
  sed "s/- python=.*/- python=$1/" "$root/tools/env/wheel.yml" >"$list"
  is_current "${list%.yml}" "$list" || create_environment "${list%.yml}" "$list"
}
