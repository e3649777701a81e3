//! A backend that compiles its payload at load, and reads a compile spec.

use alloc::boxed::Box;
use alloc::vec::Vec;

use pteron_runtime::{
    Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Result, Tensor, TensorMut, bail,
    ensure, error,
};

/// The largest value that the format allows in the first compile spec.
const MAX_SPEC: u8 = 4;

/// `BackendWithCompilerDemo`, whose payload lists operators as text.
///
/// Operands have fixed positions: `[x, out]` for a sine, and `[a, b, c, out]` for `a @ b + c`. The sine is the
/// first two terms of its series, as in ExecuTorch.
#[derive(Clone, Copy, Debug)]
pub struct CompilerBackend;

impl Backend for CompilerBackend {
    fn id(&self) -> &str {
        "BackendWithCompilerDemo"
    }

    fn init(
        &self,
        _: &mut InitContext,
        processed: Bytes,
        specs: &[CompileSpec],
    ) -> Result<Box<dyn Delegate>> {
        if let Some(CompileSpec { key, value, .. }) = specs.first() {
            let fits = matches!(&**value, [0..=MAX_SPEC, rest @ ..] if rest.iter().all(|&byte| byte == 0));
            ensure!(fits, Unsupported, "compile spec \"{key}\" must be a number up to {MAX_SPEC}");
        }
        let text = str::from_utf8(&processed).map_err(|_| error!(InvalidFile, "the payload is not text"))?;
        compile(text).map(|compiled| Box::new(compiled) as _)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Sin,
    MatMul,
    Add,
}

struct Compiled(Vec<Operator>);

/// Reads `2version:0#op:demo::aten.mm.default, numel:4, dtype:torch.float32<debug_handle>1#op:...#`.
fn compile(text: &str) -> Result<Compiled> {
    let mut records = text.split_terminator('#');
    let Some((count, version)) = records.next().and_then(|header| header.split_once("version:")) else {
        bail!(InvalidFile, "the payload has no version");
    };
    ensure!(version == "0", Unsupported, "the payload has version {version}, but only 0 is known");
    let operators = records.map(parse_operator).collect::<Result<Vec<_>>>()?;
    let found = operators.len();
    ensure!(
        count.parse() == Ok(found),
        InvalidFile,
        "the payload announces {count} operators, but has {found}"
    );
    let sines = operators.iter().filter(|&&operator| operator == Operator::Sin).count();
    ensure!(
        (sines == 1 && found == 1) || (sines == 0 && operators.first() == Some(&Operator::MatMul)),
        Unsupported,
        "the payload must be one sine, or start with a matrix product"
    );
    Ok(Compiled(operators))
}

fn parse_operator(record: &str) -> Result<Operator> {
    let field = |key| {
        let value = record.split([',', '<']).find_map(|field| field.trim().strip_prefix(key));
        value.ok_or_else(|| error!(InvalidFile, "an operator in the payload has no {key}"))
    };
    let dtype = field("dtype:")?;
    ensure!(dtype == "torch.float32", Unsupported, "{dtype} is not supported; export with float32");
    match field("op:demo::")? {
        "aten.sin.default" => Ok(Operator::Sin),
        "aten.mm.default" => Ok(Operator::MatMul),
        "aten.add.Tensor" => Ok(Operator::Add),
        other => bail!(Unsupported, "{other} is not one of sin, mm and add"),
    }
}

impl Delegate for Compiled {
    fn input_count(&self) -> usize {
        if self.0 == [Operator::Sin] { 1 } else { 3 }
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let mut out = args.output(self.input_count())?;
        self.0.iter().try_for_each(|operator| match operator {
            Operator::Sin => update(args.tensor(0)?, &mut out, |_, x| x - x * x * x / 6.0),
            Operator::MatMul => multiply(args.tensor(0)?, args.tensor(1)?, &mut out),
            Operator::Add => {
                let addend = args.tensor(2)?;
                ensure!(addend.shape() == out.shape(), "the addend must have shape {:?}", out.shape());
                update(addend, &mut out, |sum, x| sum + x)
            }
        })
    }
}

fn update(x: Tensor, out: &mut TensorMut, function: impl Fn(f32, f32) -> f32) -> Result<()> {
    out.resize(x.shape())?;
    for (y, &x) in out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
        *y = function(*y, x);
    }
    Ok(())
}

fn multiply(a: Tensor, b: Tensor, out: &mut TensorMut) -> Result<()> {
    ensure!(a.shape() == [2, 2] && b.shape() == [2, 2], "only 2 x 2 matrices can be multiplied");
    out.resize(&[2, 2])?;
    let (a, b) = (a.as_slice::<f32>()?, b.as_slice::<f32>()?);
    for (index, product) in out.as_mut_slice::<f32>()?.iter_mut().enumerate() {
        let (row, column) = (index / 2, index % 2);
        *product = a[2 * row] * b[column] + a[2 * row + 1] * b[2 + column];
    }
    Ok(())
}
