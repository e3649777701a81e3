// Takes each element that a kernel has computed through the generated `chain`, and stores what comes out.

fn emit(i: u32, first: First) {
#if REPEATS
    // An axis of the kernel's result may have dropped to 1 where another operand's has not. The host has put such axes first.
    for (var turn = 0u; turn < p.repeats; turn++) {
        chain(i + turn * p.own_count, first);
    }
#else
    chain(i, first);
#end
}

// `i` counts the results in row-major order.
fn store(i: u32, value: Last) {
#if STOPS_AT_FAULT
    // State stays as it is after a bad index, as it does on the CPU.
    if faults[0] != 0u {
        return;
    }
#end
#if WINDOW
    out[p.window_offset + i / p.window_run * p.window_pitch + i % p.window_run] = value;
#else
    out[i] = value;
#end
}
