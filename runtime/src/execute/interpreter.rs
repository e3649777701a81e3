//! Links a plan, and takes its steps.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;
use core::cell::Cell;
use core::mem::take;

use super::memory::IntList;
use super::{Args, Given, Memory, aliasing, arenas};
use crate::context::{Headroom, Resources};
use crate::load::Budget;
use crate::plan::{Action, Operand, Plan, Region, Step};
use crate::watch::Watch;
use crate::{Context, DType, Delegate, Event, Options, Result, Scalar, Tracer, Value, bail, table};

struct LinkedStep {
    step: Step,
    /// The step's int lists whose items can change.
    variable_lists: Vec<usize>,
    cache: Option<Box<dyn Any + Send>>,
}

pub(crate) struct Interpreter {
    pub name: String,
    pub memory: Memory,
    pub delegates: Vec<(String, Box<dyn Delegate>)>,
    /// For each delegate, whether it has been called in the last run.
    pub is_called: Vec<bool>,
    pub resources: Resources,
    steps: Vec<LinkedStep>,
    has_run: bool,
    /// The scalars that steps write, with the values that each run starts from. A loop resets its counter only
    /// when it ends, so a failed run would otherwise spoil the next.
    start_values: Vec<(usize, Option<Scalar>)>,
}

impl Interpreter {
    /// Takes the plan's steps and values, and allocates its memory.
    #[inline(never)]
    pub fn link(plan: &mut Plan, options: &Options, budget: &Budget, given: Given) -> Result<Self> {
        // This comes first, since the arena that it adds counts too. Nothing is allocated until all are known to fit.
        aliasing::separate(plan)?;
        budget.memory.take(plan.weight_bytes)?;
        for region in &plan.regions {
            if let Region::Arena(len) = region {
                budget.memory.take(*len)?;
            }
        }
        let variable = plan.variable_scalars();
        let constant_int = |&scalar: &usize| match plan.scalars[scalar] {
            Some(whole @ (Scalar::Int(_) | Scalar::Bool(_))) if !variable[scalar] => Some(whole.to_i64()),
            _ => None,
        };
        let varies = |list: usize| plan.int_lists[list].iter().any(|scalar| constant_int(scalar).is_none());
        let varies = table::collect((0..plan.int_lists.len()).map(|list| Ok(varies(list))))?;
        let int_lists = take(&mut plan.int_lists).into_iter().map(|scalars| {
            // The zeros are never read: a step refreshes the lists that hold them before it starts.
            Ok(IntList { items: scalars.iter().map(|s| constant_int(s).unwrap_or(0)).collect(), scalars })
        });
        let memory = Memory {
            int_lists: table::collect(int_lists)?,
            regions: arenas::allocate(take(&mut plan.regions), given, &plan.name)?,
            slots: take(&mut plan.slots),
            scalars: table::collect(plan.scalars.iter().map(|&value| Ok(Cell::new(value))))?,
        };
        let steps = take(&mut plan.steps).into_iter().map(|step| {
            let mut variable_lists = Vec::new();
            for arg in &step.args {
                match arg.operand {
                    Operand::Ints(list) if varies[list] => variable_lists.push(list),
                    _ => {}
                }
            }
            Ok(LinkedStep { variable_lists, step, cache: None })
        });
        let mut start_values = Vec::new();
        for (index, &value) in plan.scalars.iter().enumerate() {
            if variable[index] && value.is_some() {
                start_values.push((index, value));
            }
        }
        Ok(Self {
            name: take(&mut plan.name),
            memory,
            is_called: alloc::vec![false; plan.delegates.len()],
            delegates: take(&mut plan.delegates),
            resources: Resources::new(options, budget.memory.clone()),
            steps: table::collect(steps)?,
            has_run: false,
            start_values,
        })
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = &Step> {
        self.steps.iter().map(|linked| &linked.step)
    }

    pub fn run(&mut self, watch: &Watch, mut tracer: Option<&mut (dyn Tracer + 'static)>) -> Result<()> {
        for &(index, value) in &self.start_values {
            self.memory.set_scalar(index, value);
        }
        let mut position = 0;
        while position < self.steps.len() {
            if let Some(tracer) = &mut tracer {
                tracer.enter(self.steps[position].step.instruction);
            }
            let next = match self.take_step(position, watch, tracer.as_deref_mut()) {
                Ok(next) => next,
                Err(error) => return Err(self.locate(error, position)),
            };
            if let Some(tracer) = &mut tracer {
                let step = &self.steps[position].step;
                tracer.exit(&Event { step, name: step.name(&self.delegates), memory: &self.memory });
            }
            // Only a jump back lets a step run twice, so straight code of any length needs no fuel.
            if next <= position {
                watch.burn(position + 1 - next).map_err(|error| self.locate(error, position))?;
            }
            position = next;
        }
        self.has_run = true;
        self.resources.headroom.take();
        Ok(())
    }

    #[cold]
    fn locate(&self, error: crate::Error, position: usize) -> crate::Error {
        let step = &self.steps[position].step;
        let name = step.name(&self.delegates);
        let culprit = (step.instruction, name);
        #[cfg(feature = "std")]
        let culprit = step.device_work().and_then(|work| work.culprit).unwrap_or(culprit);
        error.in_instruction(culprit.0, format_args!("({}) of `{}`", culprit.1, self.name))
    }

    /// Takes one step, and returns the position of the next.
    #[inline]
    fn take_step(
        &mut self,
        position: usize,
        watch: &Watch,
        tracer: Option<&mut (dyn Tracer + 'static)>,
    ) -> Result<usize> {
        watch.check()?;
        let LinkedStep { step: Step { action, args, .. }, variable_lists, cache } = &mut self.steps[position];
        let memory = &mut self.memory;
        for &list in &*variable_lists {
            memory.refresh(list)?;
        }
        // The first run sizes scratch memory for the bounds, so that a larger input later allocates nothing.
        if !self.has_run {
            let is_kernel = matches!(action, Action::Kernel(_));
            self.resources.headroom.set(if is_kernel { memory.headroom(args) } else { Headroom::default() });
        }
        let cx = &mut Context { resources: &self.resources, watch, cache, tracer };
        #[allow(unsafe_code)]
        // SAFETY: `link` separated these steps and made this memory for them, and neither has changed since.
        let borrow = |memory| unsafe { Args::new(memory, args) };
        match action {
            Action::Kernel(kernel) => kernel.run(cx, &mut borrow(memory))?,
            Action::Delegate(index) => {
                // Set beforehand: a call that fails may have changed the delegate's state all the same.
                self.is_called[*index] = true;
                self.delegates[*index].1.execute(cx, &mut borrow(memory))?;
            }
            Action::Routine(routine) => {
                #[cfg(feature = "std")]
                if let Some(work) = routine.device_work() {
                    self.is_called[work.delegate] = true;
                }
                routine.execute(cx, &mut borrow(memory))?;
            }
            Action::View => match (&args[0].operand, &args[1].operand, &args[2].operand) {
                (Operand::Tensor(base), Operand::Ints(sizes), Operand::Tensor(view)) => {
                    memory.view(*base, *sizes, *view)?;
                }
                _ => bail!("a view takes a tensor, its sizes and a tensor"),
            },
            Action::Move => match (&args[0].operand, &args[1].operand) {
                (Operand::Tensor(source), Operand::Tensor(target)) => memory.copy(*source, *target)?,
                (Operand::Scalar(source), Operand::Scalar(target)) => {
                    memory.set_scalar(*target, memory.scalars[*source].get());
                }
                _ => bail!("only tensors and numbers can be moved"),
            },
            Action::JumpFalse(destination) => {
                if !holds(memory.value(&args[0].operand))? {
                    return Ok(*destination);
                }
            }
        }
        Ok(position + 1)
    }
}

fn holds(condition: Value) -> Result<bool> {
    match condition {
        Value::Scalar(Scalar::Bool(value)) => Ok(value),
        Value::Tensor(tensor) if tensor.dtype() == DType::Bool => Ok(!tensor.bytes().contains(&0)),
        _ => bail!("the condition is {condition}, not a bool"),
    }
}
