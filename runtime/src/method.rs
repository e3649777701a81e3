//! A loaded method: its inputs, runs and outputs.

use alloc::vec::Vec;
use core::fmt;

use crate::error::List;
use crate::execute::{Given, Interpreter, Loans, Outputs};
use crate::hosted::{HOSTED, IfHosted};
use crate::load::Budget;
use crate::mapped::MappedFiles;
use crate::plan::{Operand, Plan};
use crate::state::{Health, State};
use crate::watch::Watch;
use crate::{
    Canceller, Context, MethodMeta, Options, Result, Scalar, TensorMut, Tracer, Value, ValueInfo, bail,
    ensure,
};

/// One method of a program, with its own memory and state. Load one for each thread that runs it.
pub struct Method {
    pub(crate) interpreter: Interpreter,
    pub(crate) state: State,
    pub(crate) meta: MethodMeta,
    pub(crate) inputs: Vec<Operand>,
    /// Which inputs have been set since the last run, whose memory plan may have overwritten them.
    is_set: Vec<bool>,
    loans: IfHosted<Loans>,
    pub(crate) outputs: Vec<Operand>,
    results: Outputs,
    pub(crate) watch: Watch,
    /// Empty in a nested method, which lies in the files of the outer one.
    pub(crate) mapped: MappedFiles,
}

impl Method {
    #[inline(never)]
    pub(crate) fn link(
        mut plan: Plan,
        meta: MethodMeta,
        options: &Options,
        budget: &Budget,
        given: Given,
    ) -> Result<Self> {
        let (is_set, results) = (alloc::vec![false; plan.inputs.len()], Outputs::new(plan.outputs.len()));
        let loans = IfHosted::new(|| Loans::new(&plan));
        let mut interpreter = Interpreter::link(&mut plan, options, budget, given)?;
        let state = State::new(plan.state, plan.initial);
        state.initialise(&mut interpreter.memory);
        let (inputs, outputs, watch) = (plan.inputs, plan.outputs, Watch::new(options));
        let mapped = MappedFiles::default();
        Ok(Self { interpreter, state, meta, inputs, is_set, loans, outputs, results, watch, mapped })
    }

    /// The method's signature and needs.
    pub fn meta(&self) -> &MethodMeta {
        &self.meta
    }

    /// A handle with which another thread can stop a run.
    pub fn canceller(&self) -> Canceller {
        self.watch.canceller.clone()
    }

    /// Runs the method. The outputs are borrowed from it, and nothing is allocated after the first run.
    /// The exceptions are a branch that is taken for the first time, and an operator that needs a new plan or
    /// disproportionately more scratch memory for a new dynamic shape, as an FFT does. Large inputs are read where they lie,
    /// and that is fastest if they start on 64 bytes. A GPU's driver allocates as it likes.
    ///
    /// After an error the method can run again, unless the run had written state: that is then half updated, and
    /// runs are refused until a [`reset`](Self::reset) or a [`restore`](Self::restore).
    pub fn run(&mut self, inputs: &[Value]) -> Result<&[Value<'_>]> {
        self.run_with(inputs, None)
    }

    /// Like [`run`](Self::run), and tells `tracer` of each step.
    pub fn run_traced(
        &mut self,
        inputs: &[Value],
        tracer: &mut (dyn Tracer + 'static),
    ) -> Result<&[Value<'_>]> {
        self.run_with(inputs, Some(tracer))
    }

    #[inline]
    fn run_with(
        &mut self,
        inputs: &[Value],
        tracer: Option<&mut (dyn Tracer + 'static)>,
    ) -> Result<&[Value<'_>]> {
        /// Ends the loans however the run ends.
        struct Borrower<'a>(&'a mut Method);

        impl Drop for Borrower<'_> {
            fn drop(&mut self) {
                if let Some(loans) = self.0.loans.get_mut() {
                    loans.end(&mut self.0.interpreter.memory);
                    self.0.is_set.fill(false);
                }
            }
        }
        {
            let method = Borrower(self);
            method.0.check_count(inputs)?;
            for (index, value) in inputs.iter().enumerate() {
                let Method { loans, interpreter, meta, is_set, .. } = &mut *method.0;
                if let (true, Some(loans), Value::Tensor(tensor), Some(ValueInfo::Tensor(info))) =
                    (HOSTED, loans.get_mut(), value, meta.inputs.get(index))
                    && (tensor.dtype(), tensor.shape()) == (info.dtype, info.shape())
                {
                    #[allow(unsafe_code)]
                    // SAFETY: `inputs` outlasts `method`, which ends the loans.
                    if unsafe { loans.lend(&mut interpreter.memory, index, tensor) } {
                        is_set[index] = true;
                        continue;
                    }
                }
                method.0.set_input(index, *value)?;
            }
            method.0.execute_with(tracer)?;
        }
        Ok(self.results())
    }

    /// Checks one input and copies it in, for [`execute`](Self::execute). Any dim order is accepted.
    pub fn set_input(&mut self, index: usize, value: Value) -> Result<()> {
        let name = &self.meta.name;
        let (Some(operand), Some(expected)) = (self.inputs.get(index), self.meta.inputs.get(index)) else {
            bail!(InvalidInput, "`{name}` has no input {index}: it takes {}", self.inputs.len());
        };
        let memory = &mut self.interpreter.memory;
        let input = Input { index, method: name };
        match (operand, expected, value) {
            (Operand::Tensor(slot), ValueInfo::Tensor(info), Value::Tensor(tensor)) => {
                let dtype = tensor.dtype();
                ensure!(dtype == info.dtype, InvalidInput, "{input} is {dtype}, but must be {}", info.dtype);
                input.check_shape(tensor.shape(), info)?;
                memory.tensor_mut(*slot).copy_from(&tensor)?;
            }
            (Operand::Scalar(scalar), ValueInfo::None, Value::Scalar(int @ Scalar::Int(_))) => {
                memory.set_scalar(*scalar, Some(int));
            }
            (Operand::Scalar(scalar), ValueInfo::None, Value::None) => memory.set_scalar(*scalar, None),
            (_, ValueInfo::Scalar(stored), Value::Scalar(given)) if same_scalar(*stored, given) => {}
            (_, ValueInfo::Text(stored), Value::Text(given)) if stored == given => {}
            (_, ValueInfo::Scalar(_), Value::Scalar(_)) | (_, ValueInfo::Text(_), Value::Text(_)) => bail!(
                InvalidInput,
                "{input} is {value}, but the export fixed it at {expected}; export again to change it"
            ),
            _ => bail!(InvalidInput, "{input} is {value}, but must be {expected}"),
        }
        self.is_set[index] = true;
        Ok(())
    }

    /// The method's own memory for a tensor input of this shape, to fill in place of a copy by
    /// [`set_input`](Self::set_input). Write every element, in the tensor's dim order.
    pub fn input_mut(&mut self, index: usize, shape: &[usize]) -> Result<TensorMut<'_>> {
        let input = Input { index, method: &self.meta.name };
        let (Some(&Operand::Tensor(slot)), Some(ValueInfo::Tensor(info))) =
            (self.inputs.get(index), self.meta.inputs.get(index))
        else {
            bail!(InvalidInput, "{input} is not a tensor; it takes {}", List(self.meta.inputs.iter()));
        };
        input.check_shape(shape, info)?;
        let mut tensor = self.interpreter.memory.tensor_mut(slot);
        tensor.resize(shape)?;
        self.is_set[index] = true;
        Ok(tensor)
    }

    /// Whether `bytes` lie in the method's arenas, as only a caller from another language can arrange.
    #[doc(hidden)]
    pub fn owns(&self, bytes: &[u8]) -> bool {
        self.interpreter.memory.holds(bytes.as_ptr())
    }

    /// Runs the method on inputs given by [`set_input`](Self::set_input). Each run needs all of them set again.
    pub fn execute(&mut self) -> Result<&[Value<'_>]> {
        self.execute_with(None)?;
        Ok(self.results())
    }

    /// Like [`execute`](Self::execute), for a delegate that runs a nested method. The outer run's
    /// trace, limits, cancellation and random sequence follow it inside.
    pub fn execute_nested(&mut self, cx: &mut Context) -> Result<&[Value<'_>]> {
        // Programs that each call the next several times can take exponentially many steps without any jump.
        cx.watch.burn(self.interpreter.steps().len())?;
        self.take_inputs()?;
        // A loop may call it again, which must not hide what the first call wrote.
        if self.watch.runs.replace(cx.watch.runs.get()) != cx.watch.runs.get() {
            self.forget_writes();
        }
        let (own, outer) = (&mut self.interpreter.resources, cx.resources);
        own.seed = outer.seed;
        own.draws.set(outer.draws.get());
        let ran = self.interpreter.run(cx.watch, cx.tracer.as_deref_mut());
        outer.draws.set(self.interpreter.resources.draws.take());
        ran.map(|()| self.results())
    }

    fn check_count(&self, inputs: &[Value]) -> Result<()> {
        let (given, wanted) = (inputs.len(), self.inputs.len());
        let plural = if wanted == 1 { "" } else { "s" };
        ensure!(
            given == wanted,
            InvalidInput,
            "`{}` takes {wanted} input{plural} ({}), but was given {given}",
            self.meta.name,
            List(self.meta.inputs.iter())
        );
        Ok(())
    }

    fn take_inputs(&mut self) -> Result<()> {
        if let Some(index) = self.is_set.iter().position(|set| !set) {
            let input = Input { index, method: &self.meta.name };
            bail!(InvalidInput, "{input} is not set; every run needs all its inputs set again");
        }
        self.is_set.fill(false);
        Ok(())
    }

    fn execute_with(&mut self, tracer: Option<&mut (dyn Tracer + 'static)>) -> Result<()> {
        self.mapped.check()?;
        self.ensure_unspoiled()?;
        self.take_inputs()?;
        self.forget_writes();
        self.watch.start();
        // Set beforehand, so that it holds after a panic too.
        self.state.health = Health::Unfinished;
        let draws = self.interpreter.resources.draws.get();
        // A file that changed meanwhile may be the cause of the run's error, so it is reported first.
        let ran = self.interpreter.run(&self.watch, tracer);
        self.mapped.check()?;
        // Taking back the draws lets a method whose only state is its random sequence go on without a reset.
        ran.inspect_err(|_| self.interpreter.resources.draws.set(draws))
            .map_err(|cause| if HOSTED { self.explain(cause) } else { cause })?;
        self.state.health = Health::Sound;
        Ok(())
    }

    fn results(&mut self) -> &[Value<'_>] {
        let memory = &self.interpreter.memory;
        self.results.fill(self.outputs.iter().map(|operand| memory.value(operand)))
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Method({})", self.meta.name)
    }
}

/// Names an input in errors.
struct Input<'a> {
    index: usize,
    method: &'a str,
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "input {} of `{}`", self.index, self.method)
    }
}

impl Input<'_> {
    fn check_shape(&self, shape: &[usize], info: &crate::TensorInfo) -> Result<()> {
        let bounds = info.shape();
        ensure!(
            shape.len() == bounds.len(),
            InvalidInput,
            "{self} has shape {shape:?}, of rank {}, but must have rank {}, as in {bounds:?}",
            shape.len(),
            bounds.len()
        );
        for (axis, (&size, &bound)) in shape.iter().zip(bounds).enumerate() {
            let (fits, rule) =
                if info.dynamic { (size <= bound, "may be at most") } else { (size == bound, "must be") };
            ensure!(fits, InvalidInput, "{self} has shape {shape:?}, but axis {axis} {rule} {bound}");
        }
        Ok(())
    }
}

/// The exporter specialises on scalar inputs. Callers often hold f32, so floats need only round to the same one.
fn same_scalar(stored: Scalar, given: Scalar) -> bool {
    match (stored, given) {
        (Scalar::Double(a), Scalar::Double(b)) => {
            let (x, y) = (a as f32, b as f32);
            // Beyond f32's range, numbers that are far apart round alike. Firmware has no routines to compare f64.
            let rounds_alike = x == y && x != 0.0 && x.is_finite();
            let are_zeros = (a.to_bits() | b.to_bits()) << 1 == 0;
            rounds_alike || are_zeros || a.to_bits() == b.to_bits() || (x.is_nan() && y.is_nan())
        }
        (Scalar::Int(a), Scalar::Int(b)) => a == b,
        (Scalar::Bool(a), Scalar::Bool(b)) => a == b,
        _ => false,
    }
}
