# What the Arm steps share: the cross toolchain, the emulator and the runner. Sourced after lib.sh.

need_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
use_cross_rust
ARM=aarch64-unknown-linux-gnu
ARM_PTERON=$CARGO_TARGET_DIR/$ARM/release/pteron
# An emulated CPU for each level of the kernels. Pointer authentication would only slow the emulator down.
I8MM_CPU=max,pauth=off
DOTPROD_CPU=cortex-a76
NEON_CPU=cortex-a53

unset PTERON_ISA RUSTFLAGS
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
# These symbols say which kernel a function holds, for kernels/arm_loops.py.
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-C symbol-mangling-version=v0"

cargo build --locked --release --target $ARM -p pteron-cli --no-default-features --features vulkan,coreml,mlx

# Runs the corpus's checker on the given CPU.
check_corpus_on() {
    echo "-- $1"
    check_corpus "qemu-aarch64 -cpu $1 '$ARM_PTERON'" "${@:2}"
}

# Runs the named packages' unit tests. They try every level that the CPU has, and this one has all.
test_on_arm() {
    QEMU_CPU=$I8MM_CPU cargo test --locked --release --target $ARM --lib "${@/#/--package=}"
}
