# What the steps share: where things are built, and how their tools are installed. Sourced at the repository's root.
set -euo pipefail

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
# Nothing is built twice here, so incremental state would only cost time and disk.
export CARGO_INCREMENTAL=0
TARGET=$CARGO_TARGET_DIR
TOOLS=${PTERON_CI_TOOLS:-$TARGET/ci-tools}
VENV=$TOOLS/venv
# The conformance corpus is not part of the repository.
CORPUS=$PWD/../shared
# The oldest Rust that is supported. The other targets are built with it, which also checks that it suffices.
OLDEST_RUST=1.93.1
OTHER_TARGETS=(aarch64-unknown-linux-gnu aarch64-linux-android aarch64-apple-ios wasm32-unknown-unknown)

# Runs the named scripts of .ci/steps in order.
run_steps() {
    for step in "$@"; do
        echo "== $step (at ${SECONDS}s)"
        bash ".ci/steps/$step" </dev/null
    done
    echo "== passed in ${SECONDS}s"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    local missing=() package
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs .ci/requirements.txt in $VENV.
need_python_tools() {
    [ -x "$VENV/bin/pip" ] || python3 -m venv "$VENV"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check --requirement .ci/requirements.txt
}

# Makes `cargo` the oldest Rust, with its source and with std for the other targets. It builds in $TARGET/cross.
use_cross_rust() {
    local prefix=$TOOLS/rust-cross target packages=("rust=$OLDEST_RUST" "rust-src=$OLDEST_RUST")
    export CARGO_TARGET_DIR=$TARGET/cross
    if ! command -v micromamba >/dev/null; then
        rustup toolchain install $OLDEST_RUST --profile minimal --component rust-src,clippy \
            "${OTHER_TARGETS[@]/#/--target=}"
        export RUSTUP_TOOLCHAIN=$OLDEST_RUST
        return
    fi
    for target in "${OTHER_TARGETS[@]}"; do packages+=("rust-std-$target=$OLDEST_RUST"); done
    [ -d "$prefix/lib/rustlib/aarch64-apple-ios" ] ||
        micromamba create --yes --prefix "$prefix" --channel conda-forge "${packages[@]}" >/dev/null
    export PATH=$prefix/bin:$PATH
}

have_corpus() {
    [ -f "$CORPUS/conformance.py" ] && return
    echo "skipped: there is no conformance corpus beside the repository"
    return 1
}

# Runs the corpus's checker with the given runner binary and arguments.
check_corpus() {
    "$VENV/bin/python" "$CORPUS/conformance.py" --pteron "$@" </dev/null
}
