//! Recognises a digit with an int8 model, and checks the result against a host's.
#![no_std]
#![no_main]

mod meters;
mod registry;

use pteron_runtime::{Options, Program, Result, Tensor, ensure};
use semihosting::println;

/// A weight that is not aligned would be copied to the heap.
#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("../../../model/digits.pte"));
static PICTURE: &Aligned<[u8]> = &Aligned(*include_bytes!("../../../model/seven.bin"));
/// From `pteron run digits.pte --input seven.bin --output logits.bin`.
static HOST_LOGITS: &[u8] = include_bytes!("../../../model/logits.bin");

#[global_allocator]
static HEAP: meters::Heap = meters::Heap::empty();

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` makes each of these a `&'static mut`.
    static mut TABLES: [u8; 16_384] = [0; _];
    static mut ARENAS: [u8; 5120] = [0; _];
    HEAP.init(TABLES);
    println!("arenas: {} bytes", ARENAS.len());
    let result = recognise(ARENAS);
    println!("heap: {} bytes at most", HEAP.peak());
    println!("stack: {} bytes at most", meters::stack_peak());
    pteron_cortex_m::finish(result)
}

#[inline(never)]
fn recognise(arenas: &'static mut [u8]) -> Result<()> {
    let program = Program::new(&MODEL.0)?;
    let mut forward = program.method_in("forward", &Options::new(registry::registry()), arenas)?;

    let pixels: &[f32] = bytemuck::cast_slice(&PICTURE.0);
    let outputs = forward.run(&[Tensor::new(pixels, [1, 1, 28, 28])?.into()])?;
    let logits: &[f32] = outputs[0].as_slice()?;

    let digit = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0);
    println!("digit: {digit}");
    ensure!(digit == 7, "the picture is of a 7");
    ensure!(bytemuck::cast_slice::<f32, u8>(logits) == HOST_LOGITS, "the logits are not the host's");
    println!("logits: the host's, bit for bit");
    Ok(())
}
