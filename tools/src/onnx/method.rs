//! Imports a method into pteron's graph, and translates that node by node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pteron::{DType, ErrorKind, Registry, Result, bail, ensure, error};
use pteron_graph::{Argument, Node, Op, ValueId};
use pteron_import::regions::whole::{self, Whole};
use pteron_runtime::plan::{self, Access, NodeOrigin};

use super::call::{Call, Operand, Planned, Scalars};
use super::constant::Constant;
use super::delegate::{self, Contents};
use super::graph::{Graph, Wire};
use super::held::Held;
use super::native::{Input, Native};
use super::plan::{Named, decode};
use super::{proto, rules};
use crate::model::{Instruction, Method};
use crate::payload;

/// Delegates can be called and nested so that a small file stands for an enormous graph.
const MAX_TENSORS: usize = 2_000_000;
/// The most bytes of norms' weights and of scales that one import may copy.
const MAX_COPIED: usize = 256 << 20;

pub struct Translator<'g> {
    graph: &'g Graph,
    registry: Arc<Registry>,
    /// What could not be translated, with the first reason for each.
    pub refusals: BTreeMap<String, String>,
    pub depth: usize,
    work: usize,
    payload_bytes_left: usize,
}

/// One method's translation so far.
struct Frame<'g, 'm> {
    method: &'m Method,
    named: &'m Named<'m>,
    delegates: Vec<Contents>,
    source: &'m pteron_graph::Graph,
    /// For each of the source's values.
    held: Vec<Option<Held<'g>>>,
    scalars: Scalars<'g>,
}

impl<'g> Translator<'g> {
    pub fn new(graph: &'g Graph, method: &Method) -> Self {
        let (registry, refusals) = (Arc::new(pteron::standard_registry()), BTreeMap::new());
        let payload_bytes_left = delegate::payload_allowance(&method.delegates);
        Self { graph, registry, refusals, depth: 0, work: 0, payload_bytes_left }
    }

    /// Returns the outputs. They mean nothing if anything was refused.
    pub fn method(
        &mut self,
        method: &Method,
        inputs: &[Option<Wire<'g>>],
        named: &Named,
    ) -> Result<Vec<Option<Wire<'g>>>> {
        self.charge(method.values.len() + method.instructions.len())?;
        self.charge_payloads(method)?;
        let opened = method.delegates.iter().map(|delegate| delegate::open(delegate, named));
        let (delegates, opened) = opened.collect::<Result<_>>()?;
        let mut plan = decode(method, opened, named, &self.registry)?;
        let Whole { graph: source, outputs, obstacles } = whole::import(
            &mut plan,
            &self.registry,
            pteron_graph::Graph::with_allowance(MAX_COPIED),
            MAX_TENSORS,
        )?;
        self.charge(source.value_count())?;

        let (held, scalars) = (vec![None; source.value_count()], HashMap::new());
        let mut frame = Frame { method, named, delegates, source: &source, held, scalars };
        let mut tensors = source.inputs.iter();
        for (operand, &wire) in plan.inputs.iter().zip(inputs) {
            match (operand, wire) {
                (plan::Operand::Tensor(_), _) => {
                    let Some((&value, wire)) = tensors.next().zip(wire) else {
                        bail!("an input is no tensor")
                    };
                    frame.set(value, wire);
                }
                (plan::Operand::Scalar(scalar), Some(wire)) => _ = frame.scalars.insert(*scalar, wire),
                _ => {}
            }
        }
        for (instruction, why) in obstacles {
            let origin = NodeOrigin { instruction: instruction.unwrap_or(usize::MAX), node: None };
            self.tolerate::<()>(|| frame.name_of(origin), Err(error!("{why}")))?;
        }
        for node in &source.nodes {
            let translated = self.node(&mut frame, node);
            self.tolerate(|| frame.name_of(node.origin), translated)?;
            self.charge(0)?;
        }
        let output = |argument| {
            let wire = self.argument(&frame, argument, &source.outputs);
            Ok(self.tolerate(|| "an output".into(), wire)?.flatten())
        };
        outputs.iter().map(output).collect()
    }

    /// Notes a refusal, and goes on so that all are listed. Missing data and exhausted limits end the translation.
    fn tolerate<T>(&mut self, name: impl FnOnce() -> String, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Limit) => {
                self.refusals.entry(name()).or_insert_with(|| error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Stands for a result of something that was refused.
    fn placeholder(&self, dtype: DType) -> Result<Wire<'g>> {
        ensure!(!self.refusals.is_empty(), "it reads a value that is never set");
        Ok(self.graph.input(String::new(), dtype))
    }

    fn charge(&mut self, work: usize) -> Result<()> {
        self.work += work;
        ensure!(
            self.work.max(self.graph.len()) <= MAX_TENSORS,
            Limit,
            "the graph would be too large for ONNX"
        );
        Ok(())
    }

    /// A payload is read once for each delegate that has it, and again for each call.
    fn charge_payloads(&mut self, method: &Method) -> Result<()> {
        let called = method.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Delegate { delegate, .. } => method.delegates.get(*delegate),
            _ => None,
        });
        for delegate in method.delegates.iter().chain(called) {
            let left = self.payload_bytes_left.checked_sub(payload::identity(delegate).1);
            self.payload_bytes_left =
                left.ok_or_else(|| error!(Limit, "the graph would be too large for ONNX"))?;
        }
        Ok(())
    }

    fn node(&mut self, frame: &mut Frame<'g, '_>, node: &Node) -> Result<()> {
        let source = frame.source;
        node.outputs.iter().try_for_each(|&output| proto::type_code(source[output].dtype).map(drop))?;
        // A size of 0 means something else to `Reshape`, so tensors that are always empty never reach a rule.
        let is_empty = |&value: &ValueId| source[value].count() == 0;
        if !node.op.has_effects() && node.outputs.iter().all(is_empty) {
            return Ok(());
        }
        let takes_empties = match &node.op {
            Op::Call(call) => ["cat.out", whole::DELEGATE.name()].contains(&call.name()),
            op => matches!(op, Op::Concat(_)),
        };
        ensure!(takes_empties || !node.inputs.iter().any(is_empty), "it takes an empty tensor");
        match (&node.op, &node.outputs[..]) {
            (Op::Call(call), _) => self.call(frame, node, call),
            (_, &[output]) if is_compressed(source, node) => {
                self.charge(source[output].count() / 256)?;
                let floats = pteron_graph::passes::bind::evaluated(source, output);
                let floats = floats.ok_or_else(|| error!("opset 10 has no such quantisation"))?;
                frame.set(output, self.graph.intern(Constant::of(&floats)?));
                Ok(())
            }
            (_, &[output]) => {
                let input = |&id: &ValueId| Ok(Input { held: self.read(frame, id)?, value: &source[id], id });
                let inputs =
                    node.inputs.iter().filter(|id| !is_empty(id)).map(input).collect::<Result<_>>()?;
                let find = &|id| self.read(frame, id);
                let scalar = &|index| self.scalar(frame, index);
                let result =
                    Native { source, node, inputs, out: &source[output], find, scalar }.translate()?;
                frame.held[output.index()] = Some(result);
                Ok(())
            }
            _ => bail!("there is no rule for it"),
        }
    }

    fn call(&mut self, frame: &mut Frame<'g, '_>, node: &Node, call: &pteron_graph::Call) -> Result<()> {
        let results = match frame.method.instructions.get(node.origin.instruction) {
            Some(Instruction::Delegate { delegate, .. }) if call.name() == whole::DELEGATE.name() => {
                let contents = frame.delegates.get(*delegate).ok_or_else(|| error!("it does not exist"))?;
                let inputs = call.args.iter().take_while(|argument| !is_result(argument));
                let inputs = inputs.map(|argument| self.argument(frame, argument, &node.inputs));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                self.delegate(contents, &inputs, frame.named)?
            }
            _ => self.apply_rule(frame, node, call)?,
        };
        let (mut results, mut outputs) = (results.into_iter(), node.outputs.iter());
        for argument in call.args.iter().filter(|argument| is_result(argument)) {
            let count = match argument {
                Argument::Variable(plan::Arg { operand: plan::Operand::Scalar(scalar), .. }) => {
                    frame.scalars.extend(results.next().map(|result| (*scalar, result)));
                    0
                }
                Argument::Outputs(list) => list.len(),
                _ => 1,
            };
            for &output in outputs.by_ref().take(count) {
                let value = &frame.source[output];
                match results.next() {
                    Some(result) => frame.set(output, result),
                    None => ensure!(value.uses() == 0 || value.count() == 0, "a side result is used"),
                }
            }
        }
        Ok(())
    }

    fn apply_rule(
        &self,
        frame: &Frame<'g, '_>,
        node: &Node,
        call: &pteron_graph::Call,
    ) -> Result<Vec<Wire<'g>>> {
        let rule = rules::find(call.name()).ok_or_else(|| error!("there is no rule for it"))?;
        let operand = |&id: &ValueId| {
            let (wire, value) = (self.read(frame, id)?.materialized(), &frame.source[id]);
            Ok((value.count() > 0).then_some(Operand { wire, shape: &value.shape }))
        };
        let inputs = node.inputs.iter().map(operand).collect::<Result<_>>()?;
        let scalars = super::call::scalars_read(call).map(|index| Ok((index, self.scalar(frame, index)?)));
        let (scalars, out) = (scalars.collect::<Result<_>>()?, Planned { dtype: DType::I64, shape: &[] });
        let mut c = Call { graph: self.graph, args: &call.args, inputs, scalars, out };
        match node.outputs.first().map(|&first| &frame.source[first]) {
            Some(first) => c.out = Planned { dtype: first.dtype, shape: &first.shape },
            None => c.out.dtype = rules::scalar_type(call.name(), &c),
        }
        let results = rule(&c)?.into_iter().map(|result| self.graph.adopt(result));
        Ok(results
            .map(|result| if node.outputs.is_empty() { result.cast(c.out.dtype) } else { result })
            .collect())
    }

    /// A tensor or a number. `tensors` are those that the argument counts.
    fn argument(
        &self,
        frame: &Frame<'g, '_>,
        argument: &Argument,
        tensors: &[ValueId],
    ) -> Result<Option<Wire<'g>>> {
        Ok(match argument {
            Argument::Input(index) => Some(self.read(frame, tensors[*index])?.materialized()),
            Argument::Number(number) => Some(self.graph.scalar(*number, super::call::type_of(*number))),
            Argument::Variable(plan::Arg { operand: plan::Operand::Scalar(scalar), .. }) => {
                frame.scalars.get(scalar).copied()
            }
            _ => None,
        })
    }

    fn scalar(&self, frame: &Frame<'g, '_>, index: usize) -> Result<Wire<'g>> {
        frame.scalars.get(&index).copied().map_or_else(|| self.placeholder(DType::I64), Ok)
    }

    fn read(&self, frame: &Frame<'g, '_>, id: ValueId) -> Result<Held<'g>> {
        let value = &frame.source[id];
        let wire = match (&frame.held[id.index()], &value.constant) {
            (Some(held), _) => return Ok(held.clone()),
            (None, Some(constant)) => self.graph.intern(Constant::of(constant)?),
            (None, None) if value.count() == 0 => {
                self.graph.constant(value.dtype, &value.bounds(), Vec::new())
            }
            (None, None) => self.placeholder(value.dtype)?,
        };
        Ok(Held::plain(wire, value.rank()))
    }
}

impl<'g> Frame<'g, '_> {
    fn set(&mut self, id: ValueId, wire: Wire<'g>) {
        let value = &self.source[id];
        self.held[id.index()] = Some(Held::plain(wire.cast(value.dtype), value.rank()));
    }

    /// What a refusal calls a piece of the file's work.
    fn name_of(&self, origin: NodeOrigin) -> String {
        let name = match self.method.instructions.get(origin.instruction) {
            Some(Instruction::Kernel { operator, .. }) => operator,
            Some(Instruction::Delegate { delegate, .. }) => {
                let backend =
                    self.method.delegates.get(*delegate).map_or("a delegate", |delegate| &delegate.backend);
                if let (Some(Contents::Imported(kinds)), Some(node)) =
                    (self.delegates.get(*delegate), origin.node)
                {
                    return format!("{backend}'s {:.200}", kinds[node]);
                }
                backend
            }
            Some(_) => "control flow",
            None => "an output",
        };
        format!("{name:.200}")
    }
}

/// Whether it decodes weights in a way that opset 10 cannot. They are then written as floats.
fn is_compressed(source: &pteron_graph::Graph, node: &Node) -> bool {
    let (Op::Dequantize, [codes, parameters @ ..]) = (&node.op, &node.inputs[..]) else {
        return matches!(node.op, Op::Lookup);
    };
    let (codes, parameters) = (&source[*codes], Vec::from_iter(parameters.iter().map(|&id| &source[id])));
    let mut counts = parameters.iter().flat_map(|parameter| parameter.shape.iter().zip(&codes.shape));
    let has_fields =
        |value: &pteron_graph::Value| value.constant.as_deref().is_some_and(|constant| constant.has_fields());
    counts.any(|(count, size)| count.bound != 1 && count.bound != size.bound)
        || parameters.len() > 2
        || parameters.iter().skip(1).chain([&codes]).any(|value| value.dtype.is_float() || has_fields(value))
}

fn is_result(argument: &Argument) -> bool {
    match argument {
        Argument::Variable(variable) => variable.access != Access::Read,
        other => matches!(other, Argument::Output(_) | Argument::Outputs(_)),
    }
}
