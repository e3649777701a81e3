//! Builds a program around one call, and runs it.

use std::sync::{Arc, LazyLock};

use pteron_builder::{Arg, MethodBuilder, Spec, Var};
use pteron_parallel::Parallel;
use pteron_runtime::{DType, Options, Program, Registry, Result};
use pteron_testing::allocator::allocated;

use crate::array::Array;

/// Calls an operator, and gives its results: `call!("aten::abs.out"(x) -> spec)`.
macro_rules! call {
    ($name:tt($($arg:expr),*) -> $($out:expr),+) => {
        crate::harness::call($name, &[$(&$arg),*], [$($out.clone()),+])
    };
}

/// Calls an operator, and compares its results with [`Array`]s, whose dtypes and dim orders the outs take.
macro_rules! check {
    ($name:tt($($arg:expr),*) == $($expected:expr),+) => {
        crate::harness::check($name, &[$(&$arg),*], [$(&$expected),+])
    };
}

pub trait Argument: std::fmt::Debug {
    fn arg<'m>(&self, m: &'m MethodBuilder) -> Arg<'m>;
}

macro_rules! plain_arguments {
    ($($rust:ty),*) => {$(
        impl Argument for $rust {
            fn arg<'m>(&self, _: &'m MethodBuilder) -> Arg<'m> {
                self.to_owned().into()
            }
        }
    )*};
}

plain_arguments!(
    (),
    bool,
    i32,
    i64,
    usize,
    f64,
    &'static str,
    DType,
    Vec<i64>,
    Vec<usize>,
    Vec<f64>,
    Vec<bool>
);

impl<const N: usize> Argument for [i64; N] {
    fn arg<'m>(&self, _: &'m MethodBuilder) -> Arg<'m> {
        (*self).into()
    }
}

impl Argument for Array {
    fn arg<'m>(&self, m: &'m MethodBuilder) -> Arg<'m> {
        self.constant(m).into()
    }
}

impl Argument for Vec<Option<Array>> {
    fn arg<'m>(&self, m: &'m MethodBuilder) -> Arg<'m> {
        self.iter().map(|item| item.as_ref().map(|array| array.constant(m))).collect::<Vec<_>>().into()
    }
}

impl<T: Argument> Argument for Option<T> {
    fn arg<'m>(&self, m: &'m MethodBuilder) -> Arg<'m> {
        self.as_ref().map(|value| value.arg(m)).into()
    }
}

pub fn options() -> Options {
    static REGISTRY: LazyLock<Arc<Registry>> = LazyLock::new(|| {
        let mut registry = Registry::new();
        registry.add_kernels(pteron_aten::kernels());
        registry.into()
    });
    Options::new(REGISTRY.clone())
}

/// Has work cut up as for three threads, and does the tasks backwards. It does not spin beside other tests.
struct Backwards;

#[allow(unsafe_code)]
// SAFETY: each task runs once, alone, with a worker number below three.
unsafe impl Parallel for Backwards {
    fn threads(&self) -> usize {
        3
    }

    fn run(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        (0..count).rev().for_each(|index| task(index, index % 3));
    }
}

/// Runs a method without inputs.
pub fn run(build: impl for<'m> FnOnce(&'m MethodBuilder) -> Vec<Var<'m>>) -> Result<Vec<Array>> {
    let m = MethodBuilder::new("forward");
    let program = Program::new(m.build(build(&m))?)?;
    let [alone, shared] = [false, true].map(|threaded| -> Result<Vec<Array>> {
        let mut options = options();
        if threaded {
            options.threads = Arc::new(Backwards);
        }
        let mut method = program.method("forward", &options)?;
        let results = method.run(&[])?.iter().map(|value| Ok(Array::of(&value.as_tensor()?))).collect();
        assert_eq!(allocated(|| method.run(&[]).is_ok()), (true, 0), "the second run fails or allocates");
        results
    });
    let bits = |results: &[Array]| {
        results.iter().flat_map(|x| x.values.iter().map(|x| x.to_bits())).collect::<Vec<_>>()
    };
    let (alone, shared) = (alone?, shared?);
    assert!(bits(&alone) == bits(&shared), "threads change the result");
    Ok(alone)
}

pub fn call<const N: usize>(name: &str, args: &[&dyn Argument], outs: [Spec; N]) -> Result<[Array; N]> {
    let results = run(|m| m.call_multi(name, args.iter().map(|arg| arg.arg(m)), outs).into())?;
    Ok(results.try_into().unwrap())
}

#[track_caller]
pub fn check<const N: usize>(name: &str, args: &[&dyn Argument], expected: [&Array; N]) {
    match call(name, args, expected.map(|array| array.spec.clone())) {
        Ok(results) => (0..N).for_each(|index| results[index].assert_close(expected[index], (name, args))),
        Err(error) => panic!("{error}, with {args:?}"),
    }
}
