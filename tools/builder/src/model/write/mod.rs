//! From a [`Program`] to a file.
//!
//! ExecuTorch refuses some absent lists and strings, so empty ones are written out.

use std::collections::HashMap;

use pteron_runtime::{Result, ensure};
use pteron_schema::flatbuffers::{FlatBufferBuilder, Vector, WIPOffset};
use pteron_schema::pte;

use super::segments::{CONSTANT_ALIGN, Pool, SEGMENT_ALIGN, assemble};
use super::{Allocation, Delegate, Instruction, Method, Pieces, Program};
use crate::table::table;

/// Segment 0 holds the constants and segment 1 the initial values. Payloads and named data follow.
const FIRST_BLOB: u32 = 2;
/// Well under the 2 GiB at which the flatbuffer builder would panic.
const MAX_FLATBUFFER: usize = 1 << 30;

/// Writes a table of our schema. The fields are evaluated first, so they may write tables of their own.
macro_rules! create {
    ($writer:ident, $table:ident, $args:ident { $($fields:tt)* }) => {{
        let args = pte::$args { $($fields)* };
        pte::$table::create(&mut $writer.fbb, &args)
    }};
}

/// Writes a vector with one table for each item.
macro_rules! each {
    ($writer:ident, $item:pat in $items:expr => $write:expr) => {{
        let mut offsets = Vec::new();
        for $item in $items {
            offsets.push($write);
            let fits = $writer.fbb.unfinished_data().len() < MAX_FLATBUFFER;
            ensure!(fits, Limit, "the program's instructions and values take over 1 GiB");
        }
        $writer.fbb.create_vector(&offsets)
    }};
}

// After the macros, which it uses.
mod values;

pub(super) fn program(program: &Program) -> Result<Pieces> {
    let mut w = Writer {
        fbb: FlatBufferBuilder::new(),
        constants: Pool::new(CONSTANT_ALIGN),
        initial: Pool::new(CONSTANT_ALIGN),
        blobs: Pool::new(SEGMENT_ALIGN),
    };
    let methods = each!(w, method in &program.methods => w.method(method)?);
    let named_data = each!(w, (key, bytes) in &program.named_data => {
        create!(w, NamedSegment, NamedSegmentArgs { key: w.text(key), segment: FIRST_BLOB + w.blobs.add(bytes) })
    });
    let initial_start = w.constants.len.next_multiple_of(SEGMENT_ALIGN);
    let blob_start = (initial_start + w.initial.len).next_multiple_of(SEGMENT_ALIGN);
    let blobs = w.blobs.parts.iter().map(|(offset, part)| (blob_start + offset, part.size()));
    let places = [(0, w.constants.len), (initial_start, w.initial.len)].into_iter().chain(blobs);
    let segments = each!(w, (offset, size) in places => create!(w, Segment, SegmentArgs { offset, size }));
    let [constants, initial] = [(0, &w.constants), (1, &w.initial)].map(|(segment, pool)| {
        create!(
            w,
            SegmentParts,
            SegmentPartsArgs { segment, offsets: Some(w.fbb.create_vector(&pool.offsets())) }
        )
    });
    let no_blobs = Some(w.fbb.create_vector::<WIPOffset<pte::Blob>>(&[]));
    let root = create!(
        w,
        Program,
        ProgramArgs {
            methods: Some(methods),
            inline_constants: no_blobs,
            inline_payloads: no_blobs,
            segments: Some(segments),
            constants: Some(constants),
            initial_values: Some(w.fbb.create_vector(&[initial])),
            named_data: Some(named_data),
        }
    );
    w.fbb.finish(root, Some("ET12"));
    Ok(assemble(
        w.fbb.finished_data(),
        &[(0, &w.constants), (initial_start, &w.initial), (blob_start, &w.blobs)],
    ))
}

struct Writer<'a> {
    fbb: FlatBufferBuilder<'a>,
    constants: Pool,
    initial: Pool,
    blobs: Pool,
}

impl<'a> Writer<'a> {
    fn method(&mut self, method: &'a Method) -> Result<WIPOffset<pte::Method<'a>>> {
        let (mut names, mut numbers) = (Vec::new(), HashMap::new());
        let mut number = |name: &'a str| {
            *numbers.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() as i32 - 1
            })
        };
        let instructions = each!(self, step in &method.instructions => self.instruction(step, &mut number)?);
        let none = self.fbb.create_vector::<i32>(&[]);
        let chain: WIPOffset<pte::Chain> =
            table(&mut self.fbb, [none.into(), none.into(), instructions.into()]);
        let operators = each!(self, name in names => {
            let (name, overload) = name.rsplit_once('.').filter(|parts| !parts.1.is_empty()).unwrap_or((name, ""));
            create!(self, Operator, OperatorArgs { name: self.text(name), overload: self.text(overload) })
        });
        let values = each!(self, value in &method.values => self.value(value)?);
        let delegates = each!(self, delegate in &method.delegates => self.delegate(delegate)?);
        let [inputs, outputs] = method.nesting.each_ref().map(|text| self.text(text));
        let args = pte::MethodArgs {
            name: self.text(&method.name),
            nesting: Some(create!(self, Nesting, NestingArgs { inputs, outputs })),
            values: Some(values),
            inputs: self.ints(&method.inputs)?,
            outputs: self.ints(&method.outputs)?,
            chains: Some(self.fbb.create_vector(&[chain])),
            operators: Some(operators),
            delegates: Some(delegates),
            arena_sizes: Some(self.fbb.create_vector_from_iter(method.arena_sizes.iter().map(|&n| n as i64))),
        };
        Ok(pte::Method::create(&mut self.fbb, &args))
    }

    fn allocation(&mut self, Allocation { arena, offset }: Allocation) -> WIPOffset<pte::Allocation<'a>> {
        let (offset_low, offset_high) = (offset as u32, (offset >> 32) as u32);
        create!(self, Allocation, AllocationArgs { arena, offset_low, offset_high })
    }

    fn instruction(
        &mut self,
        instruction: &'a Instruction,
        number: &mut impl FnMut(&'a str) -> i32,
    ) -> Result<WIPOffset<pte::Instruction<'a>>> {
        macro_rules! call {
            ($kind:ident, $($args:tt)*) => { (pte::Call::$kind, create!(self, $kind, $($args)*).as_union_value()) };
        }
        let (call_type, call) = match instruction {
            Instruction::Kernel { operator, args } => {
                call!(KernelCall, KernelCallArgs { operator_index: number(operator), args: self.ints(args)? })
            }
            Instruction::Delegate { delegate, args, scratch } => {
                let scratch = Some(each!(self, &(place, size) in scratch => {
                    create!(self, ScratchRange, ScratchRangeArgs { allocation: Some(self.allocation(place)), size })
                }));
                call!(
                    DelegateCall,
                    DelegateCallArgs { delegate: int(*delegate)?, args: self.ints(args)?, scratch }
                )
            }
            Instruction::Move { source, target } => {
                call!(MoveCall, MoveCallArgs { source: int(*source)?, target: int(*target)? })
            }
            Instruction::JumpFalse { condition, destination } => {
                let (condition, destination) = (int(*condition)?, int(*destination)?);
                call!(JumpFalseCall, JumpFalseCallArgs { condition, destination })
            }
            Instruction::Free { value } => call!(FreeCall, FreeCallArgs { value: int(*value)? }),
        };
        Ok(create!(self, Instruction, InstructionArgs { call_type, call: Some(call) }))
    }

    fn delegate(&mut self, delegate: &'a Delegate) -> Result<WIPOffset<pte::Delegate<'a>>> {
        let blob = match &delegate.pieces {
            Some(pieces) => Some(self.blobs.add_pieces(pieces)),
            None => delegate.processed.as_ref().map(|bytes| self.blobs.add(bytes)),
        };
        let payload = blob
            .map(|blob| create!(self, PayloadRef, PayloadRefArgs { location: 1, index: FIRST_BLOB + blob }));
        let specs = match &delegate.specs {
            Some(specs) => Some(each!(self, (key, value) in specs => {
                let value = Some(self.fbb.create_vector::<u8>(value));
                create!(self, CompileSpec, CompileSpecArgs { key: self.text(key), value })
            })),
            None => None,
        };
        Ok(create!(self, Delegate, DelegateArgs { backend: self.text(&delegate.backend), payload, specs }))
    }

    fn text(&mut self, text: &str) -> Option<WIPOffset<&'a str>> {
        Some(self.fbb.create_string(text))
    }

    fn ints(&mut self, items: &[usize]) -> Result<Option<WIPOffset<Vector<'a, i32>>>> {
        let items = items.iter().map(|&item| int(item)).collect::<Result<Vec<_>>>()?;
        Ok(Some(self.fbb.create_vector(&items)))
    }
}

fn int(value: usize) -> Result<i32> {
    let narrow = value as i32;
    ensure!(narrow as usize == value, InvalidInput, "a size or index of {value} does not fit in a .pte file");
    Ok(narrow)
}
