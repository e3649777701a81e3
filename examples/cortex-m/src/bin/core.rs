//! The core without operators, to measure it. It verifies and runs a program that is flashed separately, so the
//! compiler can leave out nothing that any file needs. `tests/fixtures/choice.pte` takes the inputs given here.
#![no_std]
#![no_main]

use core::hint::black_box;

use embedded_alloc::LlffHeap;
use pteron_runtime::{Options, Program, Registry, Result, Tensor, Value};
use semihosting::io::{Write, stdout};

/// The last 16 KiB of flash.
const PROGRAM: *const [u8] = core::ptr::slice_from_raw_parts(0x3_C000 as *const u8, 0x4000);

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut TABLES: [u8; 32_768] = [0; _];
    static mut ARENAS: [u8; 4096] = [0; _];
    // SAFETY: this runs once, before any allocation, and nothing else has `TABLES`.
    unsafe { HEAP.init(TABLES.as_mut_ptr() as usize, TABLES.len()) };
    pteron_cortex_m::finish(run(ARENAS))
}

fn run(arenas: &'static mut [u8]) -> Result<()> {
    // SAFETY: flash can always be read, and nothing writes it while the firmware runs.
    let program = Program::new(unsafe { &*PROGRAM })?;
    // Hidden, or the calls of kernels and backends could be left out too.
    let options = black_box(Options::new(Registry::empty()));
    let mut forward = program.method_in("forward", &options, arenas)?;
    let text = |bytes: &'static [u8]| Tensor::new(bytes, [4]).map(Value::Tensor);
    for condition in &[[true], [false]] {
        let inputs = [Tensor::new(condition, [])?.into(), text(b"yes\n")?, text(b"not\n")?];
        for output in forward.run(black_box(&inputs[..]))? {
            let bytes = output.as_tensor()?.bytes();
            _ = stdout().and_then(|mut console| console.write_all(bytes));
        }
    }
    Ok(())
}
