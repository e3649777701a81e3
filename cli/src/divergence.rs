//! Compares the values of an optimised run with those of a plain one, as a pair of tracers.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use pteron::{DType, DimOrder, Error, Event, Origin, Result, Tensor, Tracer, error};

use crate::array::Array;
use crate::not_finite::Firsts;
use crate::number::Number;

/// The default tolerance. It is far above what reordered f32 sums give, and far below a wrong formula.
const FINE: f64 = 1e-3;
/// The default once a run has met 8- or 16-bit numbers, where one rounding that falls the other way is large.
const COARSE: f64 = 0.05;

/// A value of the file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// The instructions that call the enclosing delegates, outermost first.
    delegates: Vec<usize>,
    value: usize,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "value {}", self.value)?;
        self.delegates.iter().rev().try_for_each(|at| write!(f, " in the delegate at instruction {at}"))
    }
}

/// The instructions of the steps that have started and not ended.
#[derive(Default)]
struct Scope(Vec<usize>);

impl Scope {
    /// Ends the step, and gives those of its outputs that the file has too.
    fn exit<'a>(&mut self, event: &Event<'a>) -> Vec<(Key, Tensor<'a>, DimOrder)> {
        self.0.pop();
        let known = |(tensor, origin): (Tensor<'a>, Option<Origin>)| {
            let Origin { value, inside, axes, .. } = origin?;
            Some((Key { delegates: self.0.iter().copied().chain(inside).collect(), value }, tensor, axes))
        };
        event.outputs().filter_map(known).collect()
    }
}

/// A copy of a tensor whose axis `i` is axis `axes[i]` of a value, with the axes in the value's order.
pub fn in_file_order(tensor: &Tensor, axes: DimOrder) -> Result<Array> {
    let (array, mut shape) = (Array::from_tensor(tensor)?, tensor.shape().to_vec());
    for (axis, &size) in axes.axes(tensor.rank()).zip(tensor.shape()) {
        *shape.get_mut(axis).ok_or_else(|| error!("a step names axis {axis} of {:?}", tensor.shape()))? =
            size;
    }
    Array::new(array.dtype, shape, array.bytes)?.stored_in(axes)
}

/// Keeps what the optimised run writes: it has fewer values than the plain one.
pub struct Recording {
    scope: Scope,
    /// Each write to a value, with the step that made it.
    writes: HashMap<Key, VecDeque<(String, Array)>>,
    /// The values that were kept when a device computed them. Their download is no second write.
    on_device: HashSet<Key>,
    /// How many more bytes may be kept.
    allowance: u64,
    pub error: Option<Error>,
}

impl Recording {
    pub fn new(allowance: u64) -> Self {
        Self {
            scope: Scope::default(),
            writes: HashMap::new(),
            on_device: HashSet::new(),
            allowance,
            error: None,
        }
    }

    fn keep(&mut self, key: Key, step: &str, tensor: &Tensor, axes: DimOrder) -> Result<()> {
        let left = self.allowance.checked_sub((tensor.bytes().len() + 256 + step.len()) as u64);
        self.allowance = left.ok_or_else(|| {
            error!(Limit, "the run's values do not fit in memory; use a smaller input, or raise --max-memory")
        })?;
        self.writes.entry(key).or_default().push_back((step.into(), in_file_order(tensor, axes)?));
        Ok(())
    }
}

impl Tracer for Recording {
    fn enter(&mut self, instruction: usize) {
        self.scope.0.push(instruction);
    }

    fn exit(&mut self, event: &Event) {
        for (key, tensor, axes) in self.scope.exit(event) {
            match event.device_work() {
                Some(work) if work.result.is_some() => _ = self.on_device.insert(key.clone()),
                Some(_) if self.on_device.remove(&key) => continue,
                _ => {}
            }
            if self.error.is_none() {
                self.error = self.keep(key, event.name(), &tensor, axes).err();
            }
        }
    }
}

/// One write that both runs made.
pub struct Compared {
    pub key: Key,
    pub steps: String,
    pub difference: Difference,
}

/// Follows the plain run, and compares its n-th write to each value with the optimised run's n-th.
pub struct Comparison {
    recording: Recording,
    tolerance: Option<f64>,
    is_coarse: bool,
    compared: Vec<Compared>,
    pub firsts: Firsts,
}

impl Comparison {
    pub fn new(recording: Recording, tolerance: Option<f64>) -> Self {
        Self { recording, tolerance, is_coarse: false, compared: Vec::new(), firsts: Firsts::default() }
    }

    pub fn tolerance(&self) -> f64 {
        self.tolerance.unwrap_or(if self.is_coarse { COARSE } else { FINE })
    }

    /// What was compared, in the file's order.
    pub fn finish(mut self) -> Result<Vec<Compared>> {
        // Where one run wrote a value more often than the other, their writes do not pair up.
        self.compared.retain(|one| self.recording.writes.get(&one.key).is_some_and(VecDeque::is_empty));
        self.recording.error.map_or(Ok(self.compared), Err)
    }

    fn compare(&mut self, key: Key, event: &Event, tensor: &Tensor, axes: DimOrder) -> Result<()> {
        let Some((step, optimised)) = self.recording.writes.get_mut(&key).and_then(VecDeque::pop_front)
        else {
            self.recording.writes.remove(&key);
            return Ok(());
        };
        let plain = in_file_order(tensor, axes)?;
        // Floats may be kept wider on one path. Any other change of type is a change of encoding.
        if plain.dtype == optimised.dtype || (plain.dtype.is_float() && optimised.dtype.is_float()) {
            let steps =
                format!("instruction {} ({}), optimised as {step}", event.instruction(), event.name());
            self.compared.push(Compared {
                key,
                steps,
                difference: Difference::of(&optimised, &plain, self.tolerance()),
            });
        }
        Ok(())
    }
}

impl Tracer for Comparison {
    fn enter(&mut self, instruction: usize) {
        self.recording.enter(instruction);
    }

    fn exit(&mut self, event: &Event) {
        let is_narrow =
            |tensor: Tensor| matches!(tensor.dtype(), DType::I8 | DType::U8 | DType::F16 | DType::BF16);
        self.is_coarse |= event.inputs().chain(event.outputs().map(|(tensor, _)| tensor)).any(is_narrow);
        // These round their inputs to 8 bits inside.
        self.is_coarse |= event.name().starts_with("dynamic_int");
        self.firsts.note(&self.recording.scope.0, event);
        for (key, tensor, axes) in self.recording.scope.exit(event) {
            if let Err(error) = self.compare(key, event, &tensor, axes) {
                self.recording.error.get_or_insert(error);
            }
        }
    }
}

/// How far apart two numbers are. Two NaNs are the same.
pub fn gap((a, b): (f64, f64)) -> f64 {
    match (a - b).abs() {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    }
}

/// A number with all the digits that its dtype has.
pub fn in_full(number: Number, dtype: DType) -> String {
    match number {
        Number::Float(x) if dtype != DType::F64 => (x as f32).to_string(),
        Number::Float(x) => x.to_string(),
        _ => number.to_string(),
    }
}

/// How far apart two results are.
pub struct Difference {
    /// The largest gap, as a share of the plain result's largest finite magnitude.
    pub size: f64,
    /// Where and how, if that is beyond the tolerance.
    pub excess: Option<String>,
}

impl Difference {
    pub fn of(optimised: &Array, plain: &Array, tolerance: f64) -> Self {
        if optimised.numbers().len() != plain.numbers().len() {
            let excess =
                format!("its shape is {:?}, but {:?} on the plain path", optimised.shape, plain.shape);
            return Self { size: f64::INFINITY, excess: Some(excess) };
        }
        let parts = |number: Number| {
            if let Number::Complex(re, im) = number { [re, im] } else { [number.real(), 0.0] }
        };
        let (mut worst, mut scale) = (None, f64::MIN_POSITIVE);
        let mut largest = 0.0;
        for (index, (a, b)) in optimised.numbers().zip(plain.numbers()).enumerate() {
            scale = parts(b).into_iter().filter(|x| x.is_finite()).fold(scale, |scale, x| scale.max(x.abs()));
            let gap = parts(a).into_iter().zip(parts(b)).map(gap).fold(0.0, f64::max);
            if gap > largest {
                (worst, largest) = (Some((index, a, b)), gap);
            }
        }
        // Bytes are quantised numbers, whose scale is their whole range. Other integers must be equal.
        let (size, allowed) = match plain.dtype {
            DType::I8 | DType::U8 => (largest / 128.0, tolerance),
            dtype if dtype.is_float() || dtype.is_complex() => (largest / scale, tolerance),
            _ => (largest / scale, 0.0),
        };
        let excess = worst.filter(|_| size > allowed).map(|(index, a, b)| {
            let [a, b] = [a, b].map(|number| in_full(number, plain.dtype));
            format!(
                "element {index} of {} {:?} is {a}, but {b} on the plain path (a difference of {size:.1e}, where \
                 {allowed:e} is allowed)",
                plain.dtype, plain.shape
            )
        });
        Self { size, excess }
    }
}
