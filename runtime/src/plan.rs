//! A decoded method, which optimisers may rewrite before it is linked.
//!
//! This module serves pteron's own crates and changes with them: it is not part of the stable API.
//!
//! Every tensor has one [`Place`] for good. Views are resolved and moves copy, so nothing is rebound while a
//! method runs, and aliasing can be checked once.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::hosted::IfHosted;
use crate::{
    Args, Buffer, Bytes, Context, DType, Delegate, DimOrder, Event, Kernel, Method, Options, Origin, Result,
    Scalar, TensorInfo, bail, element_count, ensure,
};

/// Rewrites methods as they are loaded.
pub trait Optimizer: Send + Sync {
    /// Adds what the plan needs before its state is looked for.
    fn prepare(&self, plan: &mut Plan) -> Result<()> {
        let _ = plan;
        Ok(())
    }

    /// Replaces steps by ones that give the same outputs and state. It is called whatever
    /// [`Options::optimize`] says, and must obey it.
    fn optimize(&self, plan: &mut Plan, options: &Options) -> Result<()>;
}

/// A step that an optimiser made.
pub trait Routine: Send {
    /// What profiles and errors call it.
    fn name(&self) -> &str;
    /// Does the step's work.
    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()>;
    /// Whether the last execution wrote its results, rather than finding that none was needed.
    fn has_run(&self) -> bool {
        true
    }
    /// The arithmetic operations that the execution in `event` stands for.
    fn flops(&self, event: &Event) -> u64;
    /// What the last execution gave to another processor, if that is how the step works.
    #[cfg(feature = "std")]
    fn device_work(&self) -> Option<&crate::DeviceWork> {
        None
    }
}

/// One method: its values, its memory and its steps.
#[derive(Default)]
pub struct Plan {
    pub name: String,
    pub regions: Vec<Region>,
    pub slots: Vec<Slot>,
    /// Each scalar's value at the start of a run. `None` is an input that may be None or a symbolic integer.
    pub scalars: Vec<Option<Scalar>>,
    /// Lists of indices into `scalars`.
    pub int_lists: Vec<Box<[usize]>>,
    pub steps: Vec<Step>,
    /// Each delegate that is called, with its backend's id.
    pub delegates: Vec<(String, Box<dyn Delegate>)>,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// What planned tensors hold after loading; the rest is zero.
    pub initial: Vec<(Place, Bytes)>,
    /// The bytes of the weights that an optimiser has packed or folded.
    pub weight_bytes: usize,
    /// The bytes that carry over from one run to the next. An optimiser is told them.
    pub state: Option<Vec<Place>>,
    /// Whether other methods may use some of that state too: see [`shared_place`](Self::shared_place).
    pub shares_state: bool,
}

/// A block of memory. The first regions are the file's arenas, under their own numbers.
#[derive(Clone)]
pub enum Region {
    /// This many writable bytes.
    Arena(usize),
    Constant(Bytes),
}

/// A range of bytes in a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub region: usize,
    pub offset: usize,
    pub len: usize,
}

impl Place {
    #[inline]
    pub fn end(&self) -> usize {
        self.offset.saturating_add(self.len)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.region == other.region && self.offset.max(other.offset) < self.end().min(other.end())
    }
}

/// A tensor: its type, its place and its present shape.
#[derive(Clone)]
pub struct Slot {
    info: TensorInfo,
    shape: Box<[usize]>,
    byte_len: usize,
    /// How many of the place's first bytes may have been written since the last reset or restore.
    pub(crate) reach: usize,
    /// Set by each write. Where the place holds state, each run starts by clearing it.
    pub(crate) is_written: bool,
    pub place: Place,
    pub origin: Option<Origin>,
}

impl Slot {
    /// A tensor whose shape starts at its bounds.
    pub fn new(info: TensorInfo, place: Place) -> Self {
        let (shape, byte_len) = (info.shape.clone().into(), info.max_bytes());
        Self { shape, byte_len, reach: 0, is_written: false, info, place, origin: None }
    }

    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.info.dtype
    }

    #[inline]
    pub fn order(&self) -> DimOrder {
        self.info.dim_order
    }

    #[inline]
    pub fn is_dynamic(&self) -> bool {
        self.info.dynamic
    }

    #[inline]
    pub fn bounds(&self) -> &[usize] {
        &self.info.shape
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.byte_len
    }

    /// Notes that bytes before `end` are about to be written.
    #[inline]
    pub(crate) fn note_write(&mut self, end: usize) {
        (self.reach, self.is_written) = (self.reach.max(end), true);
    }

    /// Takes the place from a tensor that nothing uses.
    pub(crate) fn retire(&mut self) {
        (self.place, self.byte_len) = (Place::default(), 0);
    }

    #[inline]
    pub(crate) fn resize(&mut self, shape: &[usize]) -> Result<()> {
        if self.shape.len() == shape.len() && self.shape.iter().zip(shape).all(|(a, b)| a == b) {
            return Ok(());
        }
        self.change_shape(shape)
    }

    /// Only a method's inputs are held to each axis's bound; any other tensor just has to fit its place.
    fn change_shape(&mut self, shape: &[usize]) -> Result<()> {
        let bounds = self.bounds();
        ensure!(
            self.is_dynamic() && shape.len() == bounds.len(),
            "the result has shape {shape:?}, but the program planned {bounds:?}"
        );
        match element_count(shape).and_then(|count| count.checked_mul(self.dtype().size())) {
            Some(len) if len <= self.place.len => self.byte_len = len,
            _ => bail!("the result has shape {shape:?}, but the program planned at most {bounds:?}"),
        }
        self.shape.copy_from_slice(shape);
        Ok(())
    }

    /// Empties a view whose bounds exceed what it looks at. Its view step will give it a shape.
    pub(crate) fn shrink_to_place(&mut self) -> Result<()> {
        if self.byte_len > self.place.len {
            let fixable = self.is_dynamic() && !self.shape.is_empty();
            ensure!(fixable, InvalidFile, "a tensor of shape {:?} is larger than its storage", self.shape);
            self.shape.fill(0);
            self.byte_len = 0;
        }
        Ok(())
    }
}

/// A value, as steps refer to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    None,
    /// An index into [`Plan::scalars`].
    Scalar(usize),
    Text(Arc<str>),
    /// An index into [`Plan::int_lists`].
    Ints(usize),
    Doubles(Arc<[f64]>),
    Bools(Arc<[bool]>),
    /// An index into [`Plan::slots`].
    Tensor(usize),
    Tensors(Arc<[Option<usize>]>),
}

impl Operand {
    /// The slots that the operand names.
    pub fn slots(&self) -> impl Iterator<Item = usize> + '_ {
        let (mut one, many) = match self {
            Self::Tensor(slot) => (Some(*slot), &[][..]),
            Self::Tensors(slots) => (None, &slots[..]),
            _ => (None, &[][..]),
        };
        let mut many = many.iter();
        core::iter::from_fn(move || one.take().or_else(|| many.find_map(|slot| *slot)))
    }

    /// The operand with each slot replaced.
    pub fn map_slots(&self, mut replace: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Tensor(slot) => Self::Tensor(replace(*slot)),
            Self::Tensors(slots) => Self::Tensors(slots.iter().map(|slot| slot.map(&mut replace)).collect()),
            other => other.clone(),
        }
    }

    /// What to call the operand in an error.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Scalar(_) => "a number",
            Self::Text(_) => "a string",
            Self::Ints(_) => "a list of integers",
            Self::Doubles(_) => "a list of floats",
            Self::Bools(_) => "a list of bools",
            Self::Tensor(_) => "a tensor",
            Self::Tensors(_) => "a list of tensors",
        }
    }
}

/// What a step does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Writes all of it, without reading.
    Write,
    /// Reads it, and writes some of it.
    Update,
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub operand: Operand,
    pub access: Access,
}

impl Arg {
    pub fn read(operand: Operand) -> Self {
        Self { operand, access: Access::Read }
    }

    pub fn write(operand: Operand) -> Self {
        Self { operand, access: Access::Write }
    }
}

pub enum Action {
    Kernel(Kernel),
    /// Calls this entry of [`Plan::delegates`].
    Delegate(usize),
    Routine(Box<dyn Routine>),
    /// (base, sizes, view): gives a shape to `view`, whose place is the base's. All three count as read.
    View,
    /// (source, target): copies a value. The two may overlap.
    Move,
    /// (condition): goes to this step unless the condition holds.
    JumpFalse(usize),
}

/// One piece of work in the file: an instruction, or a node in the payload of the delegate that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeOrigin {
    pub instruction: usize,
    /// The node's position in the payload.
    pub node: Option<usize>,
}

/// What a step that an optimiser made has to do with the file.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The work that it is mostly spent on, or was added for.
    pub main: NodeOrigin,
    /// All the work that it does. There is none in a step that only serves another, such as a conversion.
    pub covers: Vec<NodeOrigin>,
}

pub struct Step {
    pub action: Action,
    pub args: Vec<Arg>,
    /// The instruction of the file that this step does, or is part of.
    pub instruction: usize,
    lineage: IfHosted<Option<Box<Lineage>>>,
}

impl Step {
    /// A step that does this instruction.
    #[inline]
    pub fn new(action: Action, args: Vec<Arg>, instruction: usize) -> Self {
        Self { action, args, instruction, lineage: IfHosted::default() }
    }

    pub fn with_lineage(mut self, lineage: Lineage) -> Self {
        if let Some(own) = self.lineage.get_mut() {
            *own = Some(Box::new(lineage));
        }
        self
    }

    pub(crate) fn lineage(&self) -> Lineage {
        let main = NodeOrigin { instruction: self.instruction, node: None };
        let made = self.lineage.get().and_then(Option::as_deref).cloned();
        made.unwrap_or_else(|| Lineage { main, covers: [main].into() })
    }

    #[cfg(feature = "std")]
    pub(crate) fn device_work(&self) -> Option<&crate::DeviceWork> {
        if let Action::Routine(routine) = &self.action { routine.device_work() } else { None }
    }

    /// The slots that the step uses, with what it does to each.
    pub fn slots(&self) -> impl Iterator<Item = (usize, Access)> + '_ {
        self.args.iter().flat_map(|arg| arg.operand.slots().map(|slot| (slot, arg.access)))
    }

    /// What profiles and errors call the step.
    pub fn name<'a>(&'a self, delegates: &'a [(String, Box<dyn Delegate>)]) -> &'a str {
        match &self.action {
            Action::Kernel(kernel) => kernel.name(),
            Action::Delegate(index) => &delegates[*index].0,
            Action::Routine(routine) => routine.name(),
            Action::View => "view",
            Action::Move => "move",
            Action::JumpFalse(_) => "jump",
        }
    }
}

impl Plan {
    pub fn add_region(&mut self, region: Region) -> usize {
        self.regions.push(region);
        self.regions.len() - 1
    }

    pub fn add_slot(&mut self, slot: Slot) -> usize {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// A slot's place, if the other methods of its group may have the same.
    pub fn shared_place(&self, slot: usize) -> Option<Place> {
        Some(self.slots[slot].place)
            .filter(|place| self.shares_state && place.region == crate::state::SHARED_ARENA)
    }

    pub fn add_scalar(&mut self, value: Option<Scalar>) -> usize {
        self.scalars.push(value);
        self.scalars.len() - 1
    }

    pub fn add_int_list(&mut self, scalars: Box<[usize]>) -> Operand {
        self.int_lists.push(scalars);
        Operand::Ints(self.int_lists.len() - 1)
    }

    /// A place for a constant, which is read where it is unless it is misaligned.
    pub fn add_constant(&mut self, mut bytes: Bytes, dtype: DType) -> Result<Place> {
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(dtype.align()) {
            bytes = Bytes::new(Buffer::copy_of(&bytes)?);
        }
        let len = bytes.len();
        Ok(Place { region: self.add_region(Region::Constant(bytes)), offset: 0, len })
    }

    /// Lengthens an arena by `len` bytes, and returns them.
    pub fn extend_arena(&mut self, region: usize, len: usize) -> Place {
        let mut offset = 0;
        if let Region::Arena(size) = &mut self.regions[region] {
            offset = size.saturating_add(Buffer::ALIGN - 1) & !(Buffer::ALIGN - 1);
            *size = offset.saturating_add(len);
        }
        Place { region, offset, len }
    }

    /// For each scalar, whether a step or the caller can change it.
    pub fn variable_scalars(&self) -> Vec<bool> {
        let mut variable: Vec<bool> = self.scalars.iter().map(Option::is_none).collect();
        for step in &self.steps {
            for arg in &step.args {
                if let (Operand::Scalar(index), Access::Write | Access::Update) = (&arg.operand, arg.access) {
                    variable[*index] = true;
                }
            }
        }
        variable
    }

    /// Replaces the steps. `moved[i]` is the new position of old step `i`, for each that is jumped to; the end
    /// counts as a step.
    pub fn set_steps(&mut self, steps: Vec<Step>, moved: &[usize]) {
        self.steps = steps;
        for step in &mut self.steps {
            if let Action::JumpFalse(destination) = &mut step.action {
                *destination = moved[*destination];
            }
        }
    }

    /// Allocates the plan's memory and makes it runnable.
    pub fn link(self, options: &Options) -> Result<Method> {
        let meta = crate::MethodMeta::of_plan(&self);
        Method::link(self, meta, options, &crate::load::Budget::new(options, 0), None)
    }
}
