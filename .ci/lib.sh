# What the steps share: where things are built, and how their tools are installed. Sourced at the repository's root.
set -euo pipefail

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
export PYTHONDONTWRITEBYTECODE=1
# Nothing is built twice here or debugged, so incremental state and line tables would only cost time and disk.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
TARGET=$CARGO_TARGET_DIR
# Compiling is most of the time. So .ci/run optimises only the arithmetic kernels, and runs the command and the bindings
# from the tests' own build, with its overflow checks. .ci/release sets `release`, and so runs what users get.
export PTERON_PROFILE=${PTERON_PROFILE:-dev}
BUILT=$TARGET/${PTERON_PROFILE/#dev/debug}
TOOLS=${PTERON_CI_TOOLS:-$TARGET/ci-tools}
VENV=$TOOLS/venv
PEERS=$TOOLS/peers
# The conformance corpus is not part of the repository.
CORPUS=$PWD/../shared
# The oldest Rust that is supported. The other targets are built with it, which also checks that it suffices.
OLDEST_RUST=1.93.1
OTHER_TARGETS=(aarch64-unknown-linux-gnu aarch64-linux-android aarch64-apple-ios wasm32-unknown-unknown
    x86_64-pc-windows-msvc aarch64-apple-darwin)

# Runs the named scripts of .ci/steps in order.
run_steps() {
    for step in "$@"; do
        echo "== $step (at ${SECONDS}s)"
        bash ".ci/steps/$step" </dev/null
    done
}

# Runs each argument's steps in order, beside the other arguments', so that no core idles while one downloads, links or
# tests. A step's output is printed whole when it ends.
run_side_by_side() {
    local lane lanes=() failed=0
    for steps in "$@"; do
        for step in $steps; do
            output=$(bash ".ci/steps/$step" </dev/null 2>&1) && outcome=passed || outcome=FAILED
            exclusively print printf '== %s\n%s\n== %s %s (at %ss)\n' "$step" "$output" "$step" $outcome $SECONDS
            [ $outcome = passed ]
        done &
        lanes+=($!)
    done
    for lane in "${lanes[@]}"; do wait "$lane" || failed=1; done
    return $failed
}

# Runs a command while no other step holds the named lock.
exclusively() {
    mkdir -p "$TOOLS"
    { flock 9 && "${@:2}"; } 9>"$TOOLS/$1.lock"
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
    exclusively apt as_root apt-get update -qq
    exclusively apt as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs .ci/requirements.txt in $VENV.
need_python_tools() {
    exclusively venv install_python_packages .ci/requirements.txt "$VENV"
}

# Installs .ci/peers.txt in $PEERS.
need_peers() {
    exclusively peers install_python_packages .ci/peers.txt "$PEERS"
}

install_python_packages() {
    cmp --silent "$1" "$2/installed.txt" && return
    python3 -m venv "$2" &&
        "$2/bin/pip" install --quiet --disable-pip-version-check --requirement "$1" &&
        cp "$1" "$2/installed.txt"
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
    [ -d "$prefix/lib/rustlib/${OTHER_TARGETS[-1]}" ] ||
        micromamba create --yes --prefix "$prefix" --channel conda-forge "${packages[@]}" >/dev/null
    export PATH=$prefix/bin:$PATH
}

# Makes Mesa's lavapipe the only adapter. Debian's is too old: it ends long loops early.
use_lavapipe() {
    local driver=$TOOLS/mesa/share/vulkan/icd.d/lvp_icd.$(uname -m).json
    need_packages libvulkan1
    [ -f "$driver" ] || micromamba create --yes --prefix "$TOOLS/mesa" --channel conda-forge mesa-lavapipe >/dev/null
    export VK_ICD_FILENAMES=$driver XDG_RUNTIME_DIR=$TOOLS MESA_SHADER_CACHE_DIR=$TOOLS/shaders PTERON_TEST_GPU=llvmpipe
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

# Prints the folder of the unpacked cases, and fails if there is no corpus.
corpus_cases() {
    [ -f "$CORPUS/conformance.py" ] || { echo "error: this step needs the conformance corpus in $CORPUS" >&2 && return 1; }
    need_python_tools >&2
    check_corpus none --list-needs "$@" | sed -n '1s/.* cases in //p' | grep .
}

# Runs the checker on what optimisers get wrong, what stopped real models, and the other delegates' payloads.
check_hard_cases() {
    check_corpus "$@" --corpus "$CORPUS/extended"
}

# Runs the checker with these arguments on the language models' operators, and on a part of each delegate's payloads.
check_gpu_sample() {
    check_corpus "$BUILT/pteron" --args="$1" '^(llm/|xnnpack/.*\.(dyn8|8da4w)$|seeds/emformer)'
    check_hard_cases "$BUILT/pteron" --args="$1" '^(vulkan|coreml|mlx)/.*(q|16)$'
}
