//! No arguments make a kernel panic, overflow, hang or allocate much, or belie what it declares.
//!
//! Random arguments seldom pass a kernel's checks. So the search keeps each call that ends in a new way, first
//! finds one that succeeds, and then damages those. `PTERON_HOSTILE_ROUNDS` makes it go on for longer.

mod arguments;
mod properties;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pteron_builder::MethodBuilder;
use pteron_runtime::{
    Context, DimOrder, ErrorKind, Kernel, Method, Options, Program, Registry, Result, Tensor, TensorMut,
    element_count, ensure, kernel,
};
use pteron_testing::allocator::allocated;
use pteron_testing::rng::Rng;

use self::arguments::{Argument, Theme, wild_size};

const MOST_ELEMENTS: usize = 4096;
const MOST_BYTES: usize = 32 << 20;

#[derive(Clone, Debug)]
struct Call {
    theme: Theme,
    args: Vec<Argument>,
}

fn is_small(shape: &[usize]) -> bool {
    shape.iter().all(|&size| i32::try_from(size).is_ok())
        && element_count(shape).is_some_and(|count| count <= MOST_ELEMENTS)
}

impl Call {
    fn new(rng: &mut Rng, kernel: &Kernel) -> Self {
        let theme = Theme::new(rng, kernel.name());
        Self {
            args: kernel.signature().iter().map(|&param| theme.argument(rng, param, false)).collect(),
            theme,
        }
    }

    fn change(&mut self, rng: &mut Rng, kernel: &Kernel, wild: bool) {
        let position = rng.between(0, self.args.len() - 1);
        if wild && rng.chance(0.3) {
            // One axis of all tensors at once, so that they still fit one another.
            let (axis, from_end) = (rng.between(0, 3), rng.chance(0.5));
            let sizes = [false, true].map(|is_empty| wild_size(rng, is_empty));
            for spec in self.args.iter_mut().flat_map(Argument::specs).filter(|spec| axis < spec.shape.len())
            {
                let axis = if from_end { spec.shape.len() - 1 - axis } else { axis };
                spec.shape[axis] = 1;
                spec.shape[axis] = sizes[usize::from(spec.shape.contains(&0))];
            }
        } else if !(wild && rng.chance(0.7) && self.args[position].disturb(rng)) {
            let wild = wild && rng.chance(0.7);
            self.args[position] = self.theme.argument(rng, kernel.signature()[position], wild);
        }
    }

    fn load(&self, kernel: &Kernel) -> Result<Method> {
        let m = MethodBuilder::new("forward");
        let mut outs = Vec::new();
        m.call_raw(
            kernel.name(),
            self.args.iter().zip(kernel.signature()).map(|(arg, param)| arg.arg(&m, param, &mut outs)),
        );
        let mut registry = Registry::new();
        registry.add_kernel(*kernel);
        let mut options = Options::new(registry);
        options.limits.max_memory = MOST_BYTES as u64;
        Program::new(m.build(outs)?)?.method("forward", &options)
    }

    fn run(&self, kernel: &Kernel) -> Result<()> {
        let mut method = self.load(kernel)?;
        let (result, bytes) = allocated(|| method.run(&[]).map(drop));
        let refused = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Limit);
        assert!(bytes < MOST_BYTES && !refused, "it asks for too much memory: {result:?}");
        result
    }

    /// Runs, giving outs the shapes that the kernel asks for. The message of an error comes back without numbers.
    fn run_fitted(&mut self, kernel: &Kernel) -> Option<String> {
        for _ in 0..8 {
            let message = self.run(kernel).err()?.to_string();
            if self.fit(&message).is_none() {
                return Some(
                    message.replace(|c: char| !c.is_alphabetic(), "").replace("float", "").replace("int", ""),
                );
            }
        }
        Some(String::new())
    }

    fn fit(&mut self, message: &str) -> Option<()> {
        let (wanted, planned) =
            message.split_once("the result has shape [")?.1.split_once("], but the program planned ")?;
        let wanted: Vec<usize> = wanted.split(", ").filter_map(|size| size.parse().ok()).collect();
        let outs =
            self.args.iter_mut().filter(|arg| matches!(arg, Argument::Output(_) | Argument::Outputs(_)));
        let mut specs =
            outs.flat_map(Argument::specs).filter(|spec| format!("{:?}", spec.shape) == planned).peekable();
        specs.peek().filter(|_| is_small(&wanted))?;
        // Outs of one shape cannot be told apart, so the later ones get shapes that can.
        for (number, spec) in specs.enumerate() {
            spec.dim_order = if number == 0 && spec.shape.len() == wanted.len() {
                spec.dim_order
            } else {
                DimOrder::CONTIGUOUS
            };
            spec.shape = if number == 0 { wanted.clone() } else { vec![70 + number] };
        }
        Some(())
    }
}

/// Says what went wrong, if anything did.
fn search(kernel: &Kernel, seed: u64, rounds: usize) -> Option<String> {
    let rng = &mut Rng::new(seed);
    let (mut endings, mut promising, mut valid) = (HashSet::new(), Vec::<Call>::new(), Vec::<Call>::new());
    let mut left = rounds;
    for _ in 0..20_000 + rounds {
        let wild = !valid.is_empty() && rng.chance(0.9);
        let pool = if wild { &valid[..] } else { &promising[promising.len().saturating_sub(3)..] };
        let mut call = if !wild && (pool.is_empty() || rng.chance(0.3)) {
            Call::new(rng, kernel)
        } else {
            rng.pick(pool)
        };
        (0..rng.between(1, 3)).for_each(|_| call.change(rng, kernel, wild));
        if !call.args.iter_mut().flat_map(Argument::specs).all(|spec| is_small(&spec.shape)) {
            continue;
        }
        match catch_unwind(AssertUnwindSafe(|| call.run_fitted(kernel))) {
            Err(_) => return Some(format!("{kernel:?} fails on {:?}", call.args)),
            Ok(None) => valid.push(call),
            Ok(Some(ending)) => promising.extend(endings.insert(ending).then_some(call)),
        }
        left -= usize::from(!valid.is_empty());
        if left == 0 {
            break;
        }
    }
    if valid.is_empty() {
        return Some(format!("no valid call of {kernel:?} was found, so it is not tested"));
    }
    properties::fault(kernel, &valid).map(|fault| format!("{kernel:?} {fault}"))
}

#[test]
fn no_arguments_break_a_kernel() {
    let rounds = std::env::var("PTERON_HOSTILE_ROUNDS").map_or(100, |text| text.parse().unwrap());
    let seed = |kernel: &Kernel| {
        kernel.name().bytes().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
    };
    let faults: Vec<String> =
        pteron_aten::kernels().filter_map(|kernel| search(&kernel, seed(&kernel), rounds)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_search_finds_a_fault_behind_a_check() {
    fn careless(_: &mut Context, x: Tensor, factor: i64, mut out: TensorMut) -> Result<()> {
        ensure!(x.rank() == 2 && factor >= 0, "the arguments do not fit");
        out.resize(&[x.numel().checked_mul(factor as usize).expect("an overflow")])
    }
    let fault = search(&kernel!("test::careless.out", careless), 0, 2000).unwrap();
    assert!(fault.starts_with("test::careless.out fails on"), "{fault}");
}
