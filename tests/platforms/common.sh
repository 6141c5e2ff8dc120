# shellcheck shell=bash
# What the platform checks share. Each sources this at the top of the checkout.
shopt -s inherit_errexit

checkout=$PWD
host_builds=$(realpath -m "${CARGO_TARGET_DIR:-target}")
cross_builds=$host_builds/platforms
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Installs groups of tools, and sets `tools` to the directory that has one folder for each.
install_tools() {
  tools=$(tests/platforms/install-tools "$@")
}

# cross_build CARGO SUBCOMMAND ARGUMENT...: builds with the pinned Rust and C compilers, and fails on a warning.
cross_build() {
  PATH=$tools/rust/bin:$tools/zig/bin:$tools/mingw/usr/bin:$PATH CARGO_TARGET_DIR=$cross_builds \
    CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 CARGO_TERM_COLOR=never \
    CARGO_ZIGBUILD_CACHE_DIR=$cross_builds/zig ZIG_GLOBAL_CACHE_DIR=$cross_builds/zig \
    "$1" "$2" --locked "${@:3}" 2>&1 | tee "$scratch/build.log"
  # Only a warning about the code names a place in it. Another says that Xcode is missing.
  if grep -E '^ +--> ' "$scratch/build.log"; then fail "the build has warnings"; fi
}

# Does the same for a target whose standard library conda-forge lacks, so that cargo has to build that too.
cross_build_with_std() {
  RUSTC_BOOTSTRAP=1 cross_build "$1" "$2" -Zbuild-std "${@:3}"
}

# offline GROUP [NAME=VALUE...] COMMAND...: runs a command with no network, and with the libraries of a group of tools.
offline() {
  local libraries=$tools/$1/usr/lib/x86_64-linux-gnu:$tools/$1/lib/x86_64-linux-gnu
  "$checkout/tests/interop/offline" LD_LIBRARY_PATH="$libraries" "${@:2}"
}

# Builds paraph for this machine, and sets `paraph` to its path.
build_for_this_machine() {
  cargo build --locked --bin paraph
  # shellcheck disable=SC2034 # The checks read it.
  paraph=$host_builds/debug/paraph
}
