//! Whatever a file holds, each tool gives a result or an error. `PTERON_MUTANTS` sets how many files are tried.

use pteron_tools::bundled::Bundle;
use pteron_tools::draw::Drawing;
use pteron_tools::model::{Instruction, Program, Value};
use pteron_tools::verify::{Dialects, verify};
use pteron_tools::{lower, onnx, split};

use crate::{fixture, tangled};

/// Returns whether the program could be drawn, which takes a consistent structure.
fn use_every_tool(file: Vec<u8>) -> bool {
    _ = Bundle::read(file.clone(), "mutant");
    verify(file.clone(), Dialects::default().find("functional").unwrap());
    let Ok(program) = Program::read(file) else { return false };
    _ = program.to_bytes();
    _ = onnx::translate(&program, "forward", &[]);
    _ = split::split_at(&program, "forward", &[2, 4]).and_then(|split| split.files().and(split.top_level()));
    for id in ["backend_demo", "ExecutorBackend"] {
        _ = lower::lower(&program, lower::built_in(id).unwrap(), &[])
            .and_then(|lowered| lowered.program.to_bytes());
    }
    Drawing::new(&program, "forward").map(|drawing| (drawing.to_html(), drawing.to_dot())).is_ok()
}

/// Changes one argument, number or shape, and leaves the flatbuffer valid.
fn edit(program: &mut Program, random: &mut fastrand::Rng) {
    let method = &mut program.methods[0];
    let (count, at) = (method.values.len(), random.usize(..method.instructions.len()));
    let number = random.choice([0, 1, 2, 3, -1, -5, 1 << 15, i32::MAX.into(), i64::MAX, i64::MIN]).unwrap();
    match (&mut method.instructions[at], &mut method.values[random.usize(..count)], random.u8(..4)) {
        (Instruction::Kernel { args, .. } | Instruction::Delegate { args, .. }, _, 0) if !args.is_empty() => {
            *random.choice(args).unwrap() = random.usize(..count);
        }
        (Instruction::Kernel { args, .. }, _, 1) if random.bool() => _ = args.pop(),
        (_, Value::Int(int), _) => *int = number,
        (_, Value::Tensor(tensor), 1) => _ = (tensor.shape.pop(), tensor.dim_order.pop()),
        (_, Value::Tensor(tensor), 2) => {
            tensor.shape.iter_mut().take(1).for_each(|size| *size = number as i32 as usize)
        }
        (_, Value::Tensor(tensor), _) => tensor.allocation = None,
        (_, Value::IntList(items) | Value::TensorList(items), _) => _ = items.pop(),
        _ => method.outputs.push(random.usize(..count)),
    }
}

#[test]
fn no_file_makes_a_tool_panic() {
    let names = [
        "cond.pte",
        "map.pte",
        "residual.portable.pte",
        "residual.xnnpack.pte",
        "rows.xnnpack.pte",
        "toy_llm.uncached.pte",
        "cases.bpte",
    ];
    let files = Vec::from_iter(names.map(fixture).into_iter().chain([tangled().to_bytes().unwrap()]));
    let (count, mut drawn) = (std::env::var("PTERON_MUTANTS").map_or(500, |count| count.parse().unwrap()), 0);
    for seed in 0..count {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = random.choice(&files).unwrap().clone();
        if let Some(mut program) = Program::read(file.clone()).ok().filter(|_| random.bool()) {
            (0..random.usize(1..4)).for_each(|_| edit(&mut program, &mut random));
            file = program.to_bytes().unwrap();
        } else {
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..file.len());
                file[at] = random.choice([0, 1, 0x7F, 0xFF, file[at] ^ 4, file[at].wrapping_add(1)]).unwrap();
            }
        }
        drawn += u64::from(use_every_tool(file));
    }
    assert!(drawn > count / 4 && drawn < count, "{drawn}");
}
