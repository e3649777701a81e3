//! Sizes and positions, which a run may have to compute.
//!
//! They are kept as sums of scalars, so that `(position + 1) - position` is known to be 1. Decoding one token then has
//! static shapes, wherever in the cache it is.

use pteron_graph::{Argument, Binary, Call, Compare, Dim, Extent, Math, Op, Reduction, Size};
use pteron_runtime::plan::{Arg, Operand};
use pteron_runtime::{DType, Result, Scalar, ensure, error};

use super::{Array, Builder, items};
use crate::scope::{PRIM, Range, UNBOUNDED, combine};

/// A sum of more scalars than this is refused. No exporter's sizes have more than a few.
const MAX_TERMS: usize = 32;
/// The most elements of an array that are read as sizes.
const MAX_ELEMENTS: usize = 64;
/// How far back their makers are followed.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Int {
    constant: i64,
    /// Scalars of the plan in order, each with a factor that is not 0.
    terms: Vec<(usize, i64)>,
}

impl From<i64> for Int {
    fn from(constant: i64) -> Self {
        Self { constant, terms: Vec::new() }
    }
}

impl From<usize> for Int {
    fn from(size: usize) -> Self {
        (size as i64).into()
    }
}

fn checked(number: Option<i64>) -> Result<i64> {
    number.ok_or_else(|| error!(InvalidFile, "its sizes overflow, or are divided by zero"))
}

impl Int {
    pub fn of_scalar(scalar: usize) -> Self {
        Self { constant: 0, terms: vec![(scalar, 1)] }
    }

    pub fn fixed(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The same, for what must be known at load.
    pub fn known(&self) -> Result<i64> {
        self.fixed().ok_or_else(|| error!(Unsupported, "one of its settings varies from run to run"))
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        let mut terms = self.terms.clone();
        for &(scalar, factor) in &other.terms {
            match terms.binary_search_by_key(&scalar, |term| term.0) {
                Ok(index) => terms[index].1 = checked(terms[index].1.checked_add(factor))?,
                Err(index) => terms.insert(index, (scalar, factor)),
            }
        }
        terms.retain(|term| term.1 != 0);
        ensure!(terms.len() <= MAX_TERMS, Limit, "a size is a sum of over {MAX_TERMS} others");
        Ok(Self { constant: checked(self.constant.checked_add(other.constant))?, terms })
    }

    pub fn plus(&self, number: i64) -> Result<Self> {
        self.add(&number.into())
    }

    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.add(&other.times(-1)?)
    }

    pub fn times(&self, factor: i64) -> Result<Self> {
        let term = |&(scalar, own): &(usize, i64)| Ok((scalar, checked(own.checked_mul(factor))?));
        let terms = self.terms.iter().filter(|_| factor != 0).map(term).collect::<Result<_>>()?;
        Ok(Self { constant: checked(self.constant.checked_mul(factor))?, terms })
    }

    /// Whether it varies, and by none of the scalars that `other` does.
    pub(super) fn cancels_in(&self, other: &Self) -> bool {
        let is_absent = |term: &(usize, i64)| other.terms.iter().all(|other| other.0 != term.0);
        !self.terms.is_empty() && self.terms.iter().all(is_absent)
    }
}

impl<'b> Builder<'b> {
    pub fn range(&self, int: &Int) -> Range {
        int.terms.iter().fold([int.constant; 2], |sum, &(scalar, factor)| {
            combine("add.Scalar", sum, combine("mul.Scalar", self.scope.range(scalar), [factor; 2]))
        })
    }

    /// Calls a kernel whose one result is a scalar.
    fn set_scalar(&self, name: &str, mut args: Vec<Argument>, inputs: &[Array], result: usize) -> Result<()> {
        self.spend(1)?;
        args.push(Argument::Variable(Arg::write(Operand::Scalar(result))));
        let call = Op::Call(Call { kernel: self.scope.kernel(name)?, args });
        self.graph.borrow_mut().append(call, inputs.iter().map(|input| input.id).collect(), Vec::new());
        Ok(())
    }

    /// What a prim operator, such as `mul.Scalar`, makes of integers. A bool counts as 0 or 1.
    pub fn prim(&self, name: &str, operands: &[&Int]) -> Result<Int> {
        let range =
            if let [a, b] = operands { combine(name, self.range(a), self.range(b)) } else { UNBOUNDED };
        let args = operands.iter().map(|int| self.argument(int)).collect::<Result<_>>()?;
        let result = self.scope.new_scalar(range);
        self.set_scalar(&format!("{PRIM}{name}"), args, &[], result).map(|()| Int::of_scalar(result))
    }

    /// Gives an integer to a scalar that the file has planned.
    pub(super) fn export_int(&self, int: &Int, scalar: usize) -> Result<()> {
        self.scope.set_range(scalar, self.range(int));
        let args = vec![self.argument(int)?, Argument::Number(Scalar::Int(0))];
        self.set_scalar(&format!("{PRIM}add.Scalar"), args, &[], scalar)
    }

    /// The scalar that holds an integer which varies.
    fn scalar(&self, int: &Int) -> Result<usize> {
        let Some((&(last, factor), earlier)) = int.terms.split_last() else {
            return Err(error!("it does not vary"));
        };
        if let Some(&known) = self.scalars.borrow().get(int) {
            return Ok(known);
        }
        let rest = Int { constant: int.constant, terms: earlier.into() };
        let made = match (rest.fixed(), factor) {
            (Some(0), 1) => return Ok(last),
            (Some(0), _) => self.prim("mul.Scalar", &[&Int::of_scalar(last), &factor.into()])?,
            _ => self.prim("add.Scalar", &[&Int { constant: 0, terms: vec![(last, factor)] }, &rest])?,
        };
        self.scalars.borrow_mut().insert(int.clone(), made.terms[0].0);
        Ok(made.terms[0].0)
    }

    pub(super) fn argument(&self, int: &Int) -> Result<Argument> {
        Ok(match int.fixed() {
            Some(number) => Argument::Number(Scalar::Int(number)),
            None => Argument::Variable(Arg::read(Operand::Scalar(self.scalar(int)?))),
        })
    }

    pub(super) fn list(&self, ints: &[Int]) -> Result<Argument> {
        if let Some(fixed) = ints.iter().map(Int::fixed).collect() {
            return Ok(Argument::Ints(fixed));
        }
        let size = |int: &Int| {
            int.fixed().map_or_else(|| self.scalar(int).map(Size::Scalar), |n| Ok(Size::Fixed(n)))
        };
        ints.iter().map(size).collect::<Result<_>>().map(Argument::Sizes)
    }

    /// The most that an integer can be, if anything bounds it.
    pub(super) fn bound(&self, int: &Int) -> Option<usize> {
        usize::try_from(self.range(int)[1].max(1)).ok().filter(|&bound| bound <= i32::MAX as usize)
    }

    /// An axis of this size. One that depends on data gets the call's longest, and a run that exceeds that fails.
    pub fn dim(&self, size: &Int) -> Result<Dim> {
        Ok(match size.fixed() {
            Some(size) => Dim::fixed(super::natural(size)?),
            None => Dim {
                bound: self.bound(size).unwrap_or(self.longest_axis),
                extent: Extent::Scalar(self.scalar(size)?),
            },
        })
    }

    pub fn dims(&self, sizes: &[Int]) -> Result<Vec<Dim>> {
        sizes.iter().map(|size| self.dim(size)).collect()
    }

    pub fn multiply(&self, a: &Int, b: &Int) -> Result<Int> {
        match (a.fixed(), b.fixed()) {
            (Some(factor), _) => b.times(factor),
            (_, Some(factor)) => a.times(factor),
            _ => self.prim("mul.Scalar", &[a, b]),
        }
    }

    pub fn product(&self, factors: &[Int]) -> Result<Int> {
        factors.iter().try_fold(1i64.into(), |all, factor| self.multiply(&all, factor))
    }

    /// What an element-wise operation makes of two integers.
    fn combine(&self, op: &Op, a: &Int, b: &Int) -> Result<Int> {
        match (op, a.fixed().zip(b.fixed())) {
            (Op::Binary(Binary::Add, _), _) => a.add(b),
            (Op::Binary(Binary::Sub, _), _) => a.sub(b),
            (Op::Binary(Binary::Mul, _), _) => self.multiply(a, b),
            (Op::Binary(Binary::Min, _), Some((a, b))) => Ok(a.min(b).into()),
            (Op::Binary(Binary::Max, _), Some((a, b))) => Ok(a.max(b).into()),
            (Op::Binary(Binary::Min, _), None) => self.prim("sym_min.Scalar", &[a, b]),
            (Op::Binary(Binary::Max, _), None) => self.prim("sym_max.Scalar", &[a, b]),
            (Op::Math(Math::FloorDiv), _) => self.floor_divide(a, b),
            _ => self.remainder(a, b),
        }
    }

    /// Rounds down, as Python does.
    pub fn floor_divide(&self, a: &Int, b: &Int) -> Result<Int> {
        match (a.fixed(), b.fixed()) {
            (Some(a), Some(b)) => {
                let quotient = checked(a.checked_div(b))?;
                Ok((quotient - i64::from(a % b != 0 && (a < 0) != (b < 0))).into())
            }
            (_, Some(divisor @ 1..)) if a.terms.iter().all(|term| term.1 % divisor == 0) => {
                let terms = a.terms.iter().map(|&(scalar, factor)| (scalar, factor / divisor)).collect();
                Ok(Int { constant: a.constant.div_euclid(divisor), terms })
            }
            _ => self.prim("floordiv.Scalar", &[a, b]),
        }
    }

    /// With the sign of the divisor.
    pub fn remainder(&self, a: &Int, b: &Int) -> Result<Int> {
        match a.fixed().zip(b.fixed()) {
            Some((_, divisor)) => a.sub(&self.floor_divide(a, b)?.times(divisor)?),
            None => self.prim("mod.Scalar", &[a, b]),
        }
    }

    /// An i64 with no axes.
    pub fn int(&'b self, int: &Int) -> Result<Array<'b>> {
        let array = match int.fixed() {
            Some(number) => self.number(Scalar::Int(number), DType::I64)?,
            None => self.call_one("scalar_tensor.out", &items![int], DType::I64, Vec::new())?,
        };
        self.known.borrow_mut().insert((array.id, None), vec![int.clone()]);
        Ok(array)
    }

    /// Python's `range`, in i64.
    pub fn arange(&'b self, start: &Int, end: &Int, step: &Int) -> Result<Array<'b>> {
        let span = end.sub(start)?;
        let len = match step.fixed() {
            Some(step) => self.floor_divide(&span.plus(step - step.signum())?, &step.into())?,
            None => Int::of_scalar(self.scope.new_scalar([0, self.range(&span)[1]])),
        };
        let dim = match len.fixed() {
            Some(..=0) => return self.numbers(&[], DType::I64, &[0]),
            Some(_) => self.dim(&len)?,
            None => Dim::unknown(self.bound(&len).unwrap_or(self.longest_axis)),
        };
        self.call_one("arange.start_out", &items![start, end, step], DType::I64, vec![dim])
    }
}

impl Array<'_> {
    pub fn size(self, axis: usize) -> Result<Int> {
        let (b, dim) = (self.b, self.dim(axis as i64)?);
        if dim.is_fixed() {
            return Ok(dim.bound.into());
        }
        if let Some(known) = b.known.borrow().get(&(self.id, Some(axis))) {
            return Ok(known[0].clone());
        }
        let result = b.scope.new_scalar([0, dim.bound as i64]);
        let args = vec![Argument::Input(0), Argument::Number(Scalar::Int(axis as i64))];
        b.set_scalar("sym_size.int", args, &[self], result)?;
        b.known.borrow_mut().insert((self.id, Some(axis)), vec![Int::of_scalar(result)]);
        Ok(Int::of_scalar(result))
    }

    pub fn sizes(self) -> Result<Vec<Int>> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    /// Its one element.
    pub fn item(self) -> Result<Int> {
        ensure!(self.count() == 1, InvalidFile, "a tensor of shape {:?} is no number", self.dims());
        Ok(self.ints()?.remove(0))
    }

    /// The elements of a small array, in order. Core ML computes shapes as such arrays, and following how they were
    /// made keeps what is known of each.
    pub fn ints(self) -> Result<Vec<Int>> {
        self.elements(0)
    }

    fn elements(self, depth: usize) -> Result<Vec<Int>> {
        let (b, count) = (self.b, self.count());
        b.spend(1 + count / 16)?;
        if let Some(constant) = self.source() {
            return Ok(constant.numbers()?.into_iter().map(|number| number.to_i64().into()).collect());
        }
        if let Some(known) = b.known.borrow().get(&(self.id, None)) {
            return Ok(known.clone());
        }
        let is_short = count <= MAX_ELEMENTS && (count == 1 || self.dims().iter().all(|dim| dim.is_fixed()));
        ensure!(is_short, Unsupported, "a tensor of shape {:?} is used as sizes", self.dims());
        let followed = if depth < MAX_DEPTH && !self.is_dynamic() { self.follow(depth + 1)? } else { None };
        let ints = match followed.filter(|ints| ints.len() == count) {
            Some(ints) => ints,
            None => {
                let read = |index: usize| {
                    let element =
                        if count == 1 { self } else { self.reshape_to(&[count])?.pick(0, &index.into())? };
                    let result = b.scope.new_scalar(UNBOUNDED);
                    b.set_scalar(
                        "_local_scalar_dense",
                        vec![Argument::Input(0)],
                        &[element.cast(DType::I64)?],
                        result,
                    )?;
                    Ok(Int::of_scalar(result))
                };
                (0..count).map(read).collect::<Result<_>>()?
            }
        };
        b.known.borrow_mut().insert((self.id, None), ints.clone());
        Ok(ints)
    }

    /// The elements, from those of its maker's operands.
    fn follow(self, depth: usize) -> Result<Option<Vec<Int>>> {
        let Some((op, inputs)) = self.maker() else { return Ok(None) };
        let is_plain = |x: &Self| {
            matches!(x.dtype(), DType::I64 | DType::Bool) && x.count() <= MAX_ELEMENTS && !x.is_dynamic()
        };
        let is_vector = inputs.first().is_some_and(|x| x.rank() == 1);
        let can_follow = match op {
            Op::Reshape(_) | Op::Concat(0) | Op::Math(Math::FloorDiv | Math::Remainder) => true,
            Op::Binary(function, None) => !matches!(function, Binary::Div | Binary::Prelu),
            Op::Slice(_) | Op::Select | Op::Compare(Compare::Eq) | Op::Reduce(Reduction::Product, _) => {
                is_vector
            }
            Op::Take(0) => is_vector && inputs[1].source().is_some(),
            _ => false,
        };
        if !can_follow
            || self.dtype() == DType::Bool && matches!(op, Op::Binary(..) | Op::Math(_))
            || !inputs.iter().all(is_plain)
        {
            return Ok(None);
        }
        let operands = inputs.iter().map(|input| input.elements(depth)).collect::<Result<Vec<_>>>()?;
        Ok(match (op, &operands[..]) {
            (Op::Slice(slice), [all]) => {
                let (start, len) = slice.resolve(all.len());
                Some(all.iter().skip(start).step_by(slice.step).take(len).cloned().collect())
            }
            (Op::Take(_), [all, indices]) => {
                indices.iter().map(|index| all.get(usize::try_from(index.fixed()?).ok()?).cloned()).collect()
            }
            (op @ (Op::Binary(..) | Op::Math(_)), [a, b]) if self.rank() <= 1 => {
                let pairs = a.iter().cycle().zip(b.iter().cycle()).take(self.count());
                Some(pairs.map(|(a, b)| self.b.combine(&op, a, b)).collect::<Result<_>>()?)
            }
            (Op::Reduce(..), [all]) => Some(vec![self.b.product(all)?]),
            // An expansion's sizes are compared with -1, which their ranges decide.
            (Op::Compare(_), [a, b]) if self.rank() == 1 => {
                let is_equal = |(a, b): (&Int, &Int)| match self.b.range(&a.sub(b).ok()?) {
                    [0, 0] => Some(1i64.into()),
                    [least, most] if least > 0 || most < 0 => Some(0i64.into()),
                    _ => None,
                };
                a.iter().zip(b.iter().cycle()).map(is_equal).collect()
            }
            (Op::Select, [holds, yes, no]) if self.rank() == 1 => {
                let choices = holds.iter().zip(yes.iter().cycle().zip(no.iter().cycle()));
                choices
                    .map(|(holds, (yes, no))| Some(if holds.fixed()? == 0 { no } else { yes }.clone()))
                    .collect()
            }
            (Op::Binary(..) | Op::Math(_) | Op::Compare(_) | Op::Select, _) => None,
            _ => Some(operands.concat()),
        })
    }
}
