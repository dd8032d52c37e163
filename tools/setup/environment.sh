# Makes and activates the pinned conda-forge environment. Source this with $root set.
# shellcheck shell=bash

fail() {
  echo "error: $*" >&2
  exit 1
}

# Conda's packages write their own location, unquoted, into scripts and compiler settings.
is_plain_path() { [[ $1 =~ ^/[[:alnum:]/._+-]+$ ]]; }

environments=${PLAIT_ENV_DIR:-${root:?}/.env}
if [[ -z ${PLAIT_ENV_DIR-} ]] && ! is_plain_path "$environments"; then
  environments=${XDG_CACHE_HOME:-$HOME/.cache}/plait/env-$(cksum <<<"$root" | cut -d ' ' -f 1)
fi
is_plain_path "$environments" ||
  fail "the environment cannot live in '$environments': set PLAIT_ENV_DIR to an absolute path" \
    "without spaces or special characters"
prefix=$environments/main

# with_setup_lock COMMAND...
with_setup_lock() {
  mkdir -p "$environments" || fail "cannot write to '$environments': set PLAIT_ENV_DIR"
  (
    if ! flock --nonblock 9; then
      echo "plait: waiting for another set-up or build of this checkout"
      flock 9
    fi
    "$@" 9>&-
  ) 9>"$environments/lock"
}

# The packages that environment files list for conda, for pip, and to unpack. One a line.
conda_packages() { sed -sn '/^dependencies:/,$ s/^  - \([^:]*\)$/\1/p' "$@"; }
pip_packages() { sed -sn '/^  - pip:/,$ s/^      - //p' "$@"; }
unpacked_packages() { sed -sn '/^unpacked:/,/^dependencies:/ s/^  - //p' "$@"; }

# recipe PREFIX FILE...: all that decides what an environment holds.
recipe() {
  echo "$1"
  conda_packages "${@:2}"
  pip_packages "${@:2}"
  unpacked_packages "${@:2}"
}

# is_current PREFIX FILE...
is_current() { [[ -f $1/.recipe && $(<"$1/.recipe") == "$(recipe "$@")" ]]; }

# pip_install PREFIX ARGUMENT...
pip_install() {
  "$1/bin/python" -I -m pip install --quiet --only-binary :all: --no-compile \
    --root-user-action ignore --no-warn-script-location "${@:2}" ||
    fail "could not install the Python packages; run the command again to retry"
}

# create_environment PREFIX FILE...
# Starts from nothing, and writes the recipe last, so an interrupted set-up is simply done again.
# Packages cannot be installed in one place and moved, so the old environment steps aside instead,
# and comes back if the new one fails.
create_environment() (
  target=$1
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    fail "the pinned environment is for Linux on x86-64; see docs/contributing.md for plain CMake"
  echo "plait: installing tools and libraries into $target"
  if [[ -f $target/.recipe ]]; then
    rm -rf "$target.old"
    mv "$target" "$target.old"
  fi
  rm -rf "$target"
  trap 'keep_working_environment "$target"' EXIT
  mapfile -t packages < <(conda_packages "${@:2}")
  "$root/tools/setup/conda-create" "$target" "${packages[@]}" ||
    fail "could not install the conda-forge packages; run the command again to retry"
  mapfile -t packages < <(pip_packages "${@:2}")
  if ((${#packages[@]})); then pip_install "$target" "${packages[@]}"; fi
  for package in $(unpacked_packages "${@:2}"); do
    pip_install "$target" --no-deps --target "$target/share/plait/${package/==/-}" "$package"
  done
  recipe "$@" >"$target/.recipe"
)

# keep_working_environment PREFIX
keep_working_environment() {
  if [[ ! -f $1/.recipe && -f $1.old/.recipe ]]; then
    rm -rf "$1"
    mv "$1.old" "$1"
  fi
  rm -rf "$1.old"
}

has_test_tools() { is_current "$prefix" "$root"/tools/env/{build,python,test}.yml; }
has_python() { has_test_tools || is_current "$prefix" "$root"/tools/env/{build,python}.yml; }

# ensure_environment build|python|test
ensure_environment() {
  if has_test_tools; then return; fi
  if [[ $1 == test ]]; then
    create_environment "$prefix" "$root"/tools/env/{build,python,test}.yml
  elif has_python; then
    return
  elif [[ $1 == python ]]; then
    create_environment "$prefix" "$root"/tools/env/{build,python}.yml
  elif ! is_current "$prefix" "$root/tools/env/build.yml"; then
    create_environment "$prefix" "$root/tools/env/build.yml"
  fi
}

# ensure_side_environment export|clients|faster-whisper|llama-cpp|ray
ensure_side_environment() {
  is_current "$environments/$1" "$root/tools/env/$1.yml" ||
    create_environment "$environments/$1" "$root/tools/env/$1.yml"
}

activate_environment() {
  # These would bring in another environment's headers and modules.
  unset CFLAGS CXXFLAGS CPPFLAGS PYTHONHOME PYTHONPATH
  export PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1
  export CC=x86_64-conda-linux-gnu-clang CXX=x86_64-conda-linux-gnu-clang++
  export CONDA_PREFIX=$prefix CMAKE_PREFIX_PATH=$prefix
  export LDFLAGS="-Wl,-rpath,$prefix/lib -L$prefix/lib"
  # Checkouts share compiled objects.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_PCH_EXTSUM=1
}
