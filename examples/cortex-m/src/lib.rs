//! The board, QEMU's mps2-an386: its interrupts, and how firmware ends with an exit code for the debugger.
#![no_std]

// It has the critical section that the heap needs.
use cortex_m as _;
use semihosting::process::exit;

/// On a real chip, its own crate has this table.
#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [extern "C" fn() -> !; 32] = [unexpected; _];

extern "C" fn unexpected() -> ! {
    exit(102)
}

/// Exits with 0, or prints the error and exits with 1.
pub fn finish(result: pteron_runtime::Result<()>) -> ! {
    let Err(error) = result else { exit(0) };
    semihosting::println!("error: {error}");
    exit(1)
}

/// Looking at the `PanicInfo` would link every panic's message.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(101)
}

#[cortex_m_rt::exception(trampoline = false)]
unsafe fn HardFault() -> ! {
    unexpected()
}
