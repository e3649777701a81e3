//! A method's signature and needs.

use alloc::string::String;
use alloc::vec::Vec;

use pteron_schema::flatbuffers::Vector;
use pteron_schema::pte;

use crate::load::{self, lookup};
use crate::plan::{Operand, Plan};
use crate::{Bytes, CompileSpec, Program, Result, TensorInfo, ValueInfo, bail, error, table};

/// A method's signature, and what it needs to run.
#[derive(Clone, Debug, Default)]
pub struct MethodMeta {
    pub(crate) name: String,
    pub(crate) inputs: Vec<ValueInfo>,
    outputs: Vec<ValueInfo>,
    arena_sizes: Vec<usize>,
    unplanned_bytes: u64,
    instruction_count: usize,
    pub(crate) operators: Vec<(String, usize)>,
    delegates: Vec<DelegateInfo>,
    external_keys: Vec<String>,
}

/// One lowered submodule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DelegateInfo {
    /// The id of the backend that runs it.
    pub backend: String,
    /// What the backend's ahead-of-time half wrote.
    pub processed: Bytes,
    /// The settings that it was lowered with.
    pub specs: Vec<CompileSpec>,
}

impl MethodMeta {
    /// The method's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The inputs. Nested Python arguments are flattened, depth first.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// The outputs, flattened likewise. Inputs that the model mutates come first.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// The bytes in each arena of the file's memory plan.
    pub fn arena_sizes(&self) -> &[usize] {
        &self.arena_sizes
    }

    /// The bytes that the method's tensors need: its arenas, and room for what the exporter left unplanned.
    /// Backends' packed weights and scratch memory come on top.
    pub fn bytes_needed(&self) -> u64 {
        self.arena_sizes.iter().fold(self.unplanned_bytes, |sum, &size| sum.saturating_add(size as u64))
    }

    /// The number of instructions in the file.
    pub fn instruction_count(&self) -> usize {
        self.instruction_count
    }

    /// Each operator's name, such as `aten::add.out`, with the number of instructions that call it.
    pub fn operators(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        self.operators.iter().map(|(name, calls)| (name.as_str(), *calls))
    }

    /// The lowered submodules.
    pub fn delegates(&self) -> &[DelegateInfo] {
        &self.delegates
    }

    /// The tensors that must come from a `.ptd` file. Delegates may ask for more.
    pub fn external_keys(&self) -> impl Iterator<Item = &str> + Clone {
        table::distinct(self.external_keys.iter().map(String::as_str).collect()).into_iter()
    }

    #[inline(never)]
    pub(crate) fn read(program: &Program, method: pte::Method) -> Result<Self> {
        let (values, operators) =
            (method.values().unwrap_or_default(), method.operators().unwrap_or_default());
        let entries = values.len() + operators.len() + method.delegates().unwrap_or_default().len();
        crate::ensure_room(entries.saturating_mul(load::BYTES_PER_ENTRY))?;
        let describe = |indices: Option<Vector<i32>>| -> Result<Vec<ValueInfo>> {
            // One long string could be named again and again.
            let mut text_left = program.file().bytes().len().saturating_mul(2);
            let mut one = |index| {
                let info = ValueInfo::read(lookup(values, index, "value")?)?;
                if let Some(ValueInfo::Text(text)) = &info {
                    let left = text_left.checked_sub(text.len());
                    text_left =
                        left.ok_or_else(|| error!(InvalidFile, "its signature is longer than the file"))?;
                }
                Ok::<_, crate::Error>(info)
            };
            let list = || error!(InvalidFile, "an input or output is a list, or of an unknown kind");
            table::collect(indices.unwrap_or_default().iter().map(|index| one(index)?.ok_or_else(list)))
        };
        let sizes = method.arena_sizes().unwrap_or_default().iter().skip(1).map(|size| {
            usize::try_from(size).map_err(|_| match size {
                ..0 => error!(InvalidFile, "an arena cannot have {size} bytes"),
                _ => error!(Limit, "an arena of {size} bytes needs a 64-bit target"),
            })
        });
        let operators = operators.iter().map(|operator| {
            let mut name = String::from(operator.name().unwrap_or_default());
            if let Some(overload) = operator.overload().filter(|overload| !overload.is_empty()) {
                name.reserve_exact(1 + overload.len());
                name += ".";
                name += overload;
            }
            Ok((name, 0))
        });
        let delegates = method.delegates().unwrap_or_default().iter().map(|d| DelegateInfo::read(program, d));
        let mut meta = Self {
            name: method.name().unwrap_or_default().into(),
            inputs: describe(method.inputs())?,
            outputs: describe(method.outputs())?,
            arena_sizes: table::collect(sizes)?,
            operators: table::collect(operators)?,
            delegates: table::collect(delegates)?,
            ..Self::default()
        };
        let views = meta.count_instructions(method)?;
        for (index, tensor) in values.iter().enumerate().filter_map(|(i, v)| Some((i, v.data_as_tensor()?))) {
            if let Some(key) = load::external_key(tensor) {
                meta.external_keys.push(key.into());
            } else if load::is_unplanned(tensor) && !views[index] {
                let bytes = TensorInfo::read(tensor)?.max_bytes();
                meta.unplanned_bytes = meta.unplanned_bytes.saturating_add(bytes as u64);
            }
        }
        Ok(meta)
    }

    /// Counts the calls of each operator, and returns for each value whether it is a view.
    fn count_instructions(&mut self, method: pte::Method) -> Result<Vec<bool>> {
        let mut views = alloc::vec![false; method.values().unwrap_or_default().len()];
        for chain in method.chains().unwrap_or_default() {
            let instructions = chain.instructions().unwrap_or_default();
            self.instruction_count += instructions.len();
            for call in instructions.iter().filter_map(|instruction| instruction.call_as_kernel_call()) {
                let index = call.operator_index();
                let Some((name, calls)) = self.operators.get_mut(index as usize) else {
                    bail!(InvalidFile, "there is no operator {index}");
                };
                *calls += 1;
                let out = call.args().unwrap_or_default().iter().nth(2).filter(|_| name == crate::prim::VIEW);
                if let Some(is_view) = out.and_then(|out| views.get_mut(out as usize)) {
                    *is_view = true;
                }
            }
        }
        Ok(views)
    }

    /// The name and signature of a plan that did not come from a file.
    pub(crate) fn of_plan(plan: &Plan) -> Self {
        let describe = |operand: &Operand| match operand {
            Operand::Tensor(slot) => ValueInfo::Tensor(plan.slots[*slot].info().clone()),
            Operand::Scalar(index) => plan.scalars[*index].map_or(ValueInfo::None, ValueInfo::Scalar),
            _ => ValueInfo::None,
        };
        let (inputs, outputs) = (plan.inputs.iter().map(describe), plan.outputs.iter().map(describe));
        Self {
            name: plan.name.clone(),
            inputs: inputs.collect(),
            outputs: outputs.collect(),
            ..Self::default()
        }
    }
}

impl DelegateInfo {
    fn read(program: &Program, delegate: pte::Delegate) -> Result<Self> {
        let backend =
            delegate.backend().ok_or_else(|| error!(InvalidFile, "a delegate has no backend id"))?;
        let processed = match delegate.payload().map(|payload| (payload.location(), payload.index())) {
            Some((0, index)) => {
                let payloads = program.root().inline_payloads().unwrap_or_default();
                program.inline(lookup(payloads, index, "delegate payload")?.bytes())
            }
            Some((1, index)) => program.segment(index)?,
            _ => bail!(InvalidFile, "a delegate has no payload"),
        };
        let specs = delegate.specs().unwrap_or_default().iter().map(|spec| CompileSpec {
            key: spec.key().unwrap_or_default().into(),
            value: program.inline(spec.value()),
        });
        Ok(Self { backend: backend.into(), processed, specs: table::collect(specs.map(Ok))? })
    }
}
