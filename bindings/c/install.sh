#!/bin/sh
# Builds the C library, and installs it with its header, pkg-config file and CMake package.
#
#     bindings/c/install.sh PREFIX [TARGET]
#
# With a TARGET, such as aarch64-apple-ios, it builds only the static library, which takes no linker for that system.
# PTERON_PROFILE=release builds sooner, and gives a larger library. PTERON_FEATURES names which of the importers
# `vulkan`, `coreml` and `mlx` it has; by default that is all. With `tasks`, as in "default tasks", it can also do
# what pteron_tasks.h declares. `gpu` adds the GPU.
set -eu
case ${1:--} in -*)
    echo "usage: $0 PREFIX [TARGET], such as $0 ~/.local" >&2
    exit 2
esac
prefix=$1 target=${2:-} here=$(dirname "$0")
manifest=$here/Cargo.toml profile=${PTERON_PROFILE:-compact}
set -- --profile "$profile" --manifest-path "$manifest" --no-default-features --features "${PTERON_FEATURES-default}"

# Prints those of the codegen options with which a program builds and runs here, since LLVM's are not stable, and
# linkers and C libraries differ.
usable() {
    probe=$(mktemp -d)
    for option in "$@"; do
        if echo 'fn main() {}' | "${RUSTC:-rustc}" "-C$option" -o "$probe/probe" - && "$probe/probe"; then
            echo "-C$option"
        fi 2>/dev/null
    done
    rm -r "$probe"
}

if [ -n "$target" ]; then
    cargo rustc "$@" --crate-type staticlib --target "$target"
elif [ "$profile $(uname -sm)" = "compact Linux x86_64" ]; then
    # Frame pointers shorten the unwinding tables. The kernels force the inlining and unrolling that they depend on, so
    # LLVM may do less of both, above all in the link, where it optimises the whole program once more. Nor need it copy
    # blocks to save jumps. Loops stay aligned, and other functions need not be.
    everywhere='["-Cforce-frame-pointers=yes", "-Cllvm-args=-inline-threshold=50", "--cfg=pteron_compact"]'
    in_link=$(usable llvm-args=-inline-threshold=25 llvm-args=-inlinehint-threshold=25 llvm-args=-unroll-max-count=2 \
        llvm-args=-tail-dup-placement=false llvm-args=-tail-dup-size=1 llvm-args=-align-all-functions=2 \
        link-arg=-Wl,--icf=all link-arg=-Wl,-z,pack-relative-relocs)
    # shellcheck disable=SC2086
    cargo rustc "$@" --lib --config "target.'cfg(unix)'.rustflags = $everywhere" -- $in_link
else
    cargo build "$@"
fi
built=$(cargo metadata --no-deps --format-version 1 --manifest-path "$manifest" |
    sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/$target/$profile
[ "$profile" != dev ] || built=${built%dev}debug
version=$(cargo pkgid --manifest-path "$manifest" | sed 's/.*[#@]//')

mkdir -p "$prefix/include" "$prefix/lib/pkgconfig" "$prefix/lib/cmake/pteron"
install -m 644 "$here/include/pteron.h" "$prefix/include"
case ${PTERON_FEATURES-} in *tasks*) install -m 644 "$here/include/pteron_tasks.h" "$prefix/include" ;; esac
install -m 644 "$built/libpteron.a" "$prefix/lib"
for shared in "$built/libpteron.so" "$built/libpteron.dylib"; do
    if [ -z "$target" ] && [ -f "$shared" ]; then install -m 755 "$shared" "$prefix/lib"; fi
done
# Only in a folder of its own, since a shared one may have another library's.
case $target in *apple*) install -m 644 "$here/include/module.modulemap" "$prefix/include" ;; esac
sed "s/@VERSION@/$version/" "$here/pteron.pc.in" >"$prefix/lib/pkgconfig/pteron.pc"
install -m 644 "$here/cmake/pteronConfig.cmake" "$prefix/lib/cmake/pteron"
sed "s/@VERSION@/$version/" "$here/cmake/pteronConfigVersion.cmake.in" >"$prefix/lib/cmake/pteron/pteronConfigVersion.cmake"
echo "installed pteron $version in $prefix"
