//! Takes one tile after another through a chain.
#![allow(unsafe_code)]

use core::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{cast_slice, cast_slice_mut};

use super::chain::{Chain, Link, MAX_OPERANDS, REGISTER, SPARE, Stage, TILE};
use super::lanes::{self, Element};
use super::tiling::{Tile, Tiling};
use super::{functions, integers, strips, unary};
use crate::Isa;

/// Each link has an entry, and may add two for its instruction's numbers.
const ENTRIES: usize = 3 * Chain::MAX_LINKS;

/// One worker's part of a run.
pub(super) struct Job<'a> {
    chain: &'a Chain,
    isa: Isa,
    tiling: &'a Tiling,
    operands: &'a [&'a [u8]],
    output: *mut u8,
    scratch: *mut f32,
    /// The offset and the length of what each operand's register holds, once its table has been made.
    held: [Option<[usize; 2]>; MAX_OPERANDS],
}

impl<'a> Job<'a> {
    pub fn new(
        chain: &'a Chain,
        isa: Isa,
        tiling: &'a Tiling,
        operands: &'a [&'a [u8]],
        output: *mut u8,
        scratch: *mut f32,
    ) -> Self {
        Self { chain, isa, tiling, operands, output, scratch, held: [None; _] }
    }

    /// # Safety
    /// The output must hold the results, and nothing else may use these tiles of it or the scratch.
    pub unsafe fn run(&mut self, tiles: core::ops::Range<usize>) {
        let Chain { values, numbers, .. } = self.chain;
        let mut table = [core::mem::MaybeUninit::<*mut u8>::uninit(); ENTRIES];
        let table = &mut table[..values.len() + numbers.len()];
        for (index, entry) in table.iter_mut().enumerate() {
            let number = values.get(index).map_or_else(|| Some(index - values.len()), |value| value.number);
            entry.write(match number {
                Some(number) => (&raw const numbers[number]).cast_mut().cast(),
                None => self.address(values[index].register),
            });
        }
        // SAFETY: each entry has been written; the rest is the caller's contract.
        tiles.for_each(|index| unsafe { self.compute(&self.tiling.tile(index), table.assume_init_mut()) });
    }

    fn address(&self, register: usize) -> *mut u8 {
        self.scratch.wrapping_add(register * REGISTER).cast()
    }

    /// # Safety
    /// Nothing else may use these bytes of the register meanwhile.
    unsafe fn register<'r>(&self, index: usize, bytes: usize) -> &'r mut [u8] {
        // SAFETY: no tile takes more than a register has.
        unsafe { from_raw_parts_mut(self.address(index), bytes) }
    }

    /// `table` says where each link has its part of the tile.
    unsafe fn compute(&mut self, tile: &Tile, table: &mut [*mut u8]) {
        let (chain, isa, len) = (self.chain, self.isa, tile.len);
        let (element, start) = (chain.element, self.output.wrapping_add(tile.start * chain.element.size()));
        let step = self.tiling.count * element.size();
        // For less than a group, only registers have the room that instructions need.
        let has_room = len >= strips::GROUP || chain.program.is_empty();
        // SAFETY: a link's value has the tile's elements in its lane, unless it is a number. No link has the register of
        // one that it reads, and each part of the output belongs to one link.
        unsafe {
            for (index, &link) in chain.results.iter().enumerate() {
                let is_direct = has_room && element == element.lane();
                table[link] = if is_direct {
                    start.add(index * step)
                } else {
                    self.address(chain.values[link].register)
                };
            }
            for (operand, &link) in chain.operands.iter().enumerate() {
                let value = chain.values[link];
                let y = self.register(value.register, len * value.element.lane().size());
                let in_place = self.load(operand, value.element, tile, y, has_room);
                table[link] = in_place.map_or(self.address(value.register), <*const u8>::cast_mut);
            }
            for stage in &chain.stages {
                match stage {
                    Stage::Instructions(range) => strips::run(isa, &chain.program[range.clone()], table, len),
                    &Stage::Alone(index, link) => self.alone(index, link, table, len),
                }
            }
            for (index, &link) in chain.results.iter().enumerate() {
                if table[link] != start.add(index * step) {
                    let result = from_raw_parts(table[link], len * element.lane().size());
                    lanes::narrow(
                        isa,
                        element,
                        result,
                        from_raw_parts_mut(start.add(index * step), len * element.size()),
                    );
                }
            }
        }
    }

    /// Computes a link that has no instruction, on the whole tile.
    unsafe fn alone(&self, index: usize, link: Link, table: &[*mut u8], len: usize) {
        let (values, isa) = (&self.chain.values, self.isa);
        let lane = |link: usize| values[link].element.lane();
        let bytes = |link: usize| if values[link].number.is_some() { 4 } else { len * lane(link).size() };
        // SAFETY: as in `compute`.
        let (y, of, spare) = unsafe {
            let of = |link: usize| from_raw_parts(table[link], bytes(link));
            (from_raw_parts_mut(table[index], bytes(index)), of, self.register(SPARE, 4 * len))
        };
        let (floats, longs) = (|link| cast_slice::<_, f32>(of(link)), |link| cast_slice::<_, i64>(of(link)));
        match link {
            Link::Float(number) => cast_slice_mut(y).fill(number),
            Link::Int(number) => cast_slice_mut(y).fill(number),
            Link::Long(number) => cast_slice_mut(y).fill(number),
            Link::Cast(to, x) => lanes::cast(isa, [lane(x), to], of(x), y, spare),
            Link::Unary(function, x) if lane(x) == Element::F32 => {
                unary::dense(isa, function, floats(x), cast_slice_mut(y))
            }
            Link::Math(function, a, b) if lane(a) == Element::F32 => {
                functions::apply(isa, function, floats(a), floats(b), cast_slice_mut(y))
            }
            Link::Unary(function, x) => integers::unary(function, longs(x), cast_slice_mut(y)),
            Link::Binary(function, a, b) => integers::binary(function, longs(a), longs(b), cast_slice_mut(y)),
            Link::Math(function, a, b) => {
                integers::math(isa, function, longs(a), longs(b), cast_slice_mut(y))
            }
            Link::Compare(relation, a, b) => {
                integers::compare(isa, relation, longs(a), longs(b), cast_slice_mut(y))
            }
            Link::Select(a, b, c) => integers::select(floats(a), longs(b), longs(c), cast_slice_mut(y)),
            Link::Operand(_) | Link::Choose(..) => unreachable!("it is never alone"),
        }
    }

    /// Where an operand's elements lie, if they can be read there. Otherwise it brings them into their lane in `y`.
    unsafe fn load(
        &mut self,
        operand: usize,
        element: Element,
        tile: &Tile,
        y: &mut [u8],
        has_room: bool,
    ) -> Option<*const u8> {
        let (runs, width, offset) = (self.tiling.runs[operand], element.size(), tile.offsets[operand]);
        let source = &self.operands[operand][offset * width..];
        if !runs.repeats && runs.len >= tile.len {
            let source = &source[..tile.len * width];
            if element == element.lane() && has_room {
                return Some(source.as_ptr());
            }
            lanes::widen(self.isa, element, source, y);
            self.held[operand] = self.held[operand].map(|_| [usize::MAX; 2]);
            return None;
        }
        // SAFETY: the operand's table and the spare register are apart from each other and from `y`.
        let (starts, spare) = unsafe {
            let starts = self.register(self.chain.registers + operand, TILE * size_of::<usize>());
            (cast_slice_mut(starts), self.register(SPARE, tile.len * width))
        };
        match self.held[operand] {
            Some([held, len]) if held == offset && len >= tile.len => return None,
            Some(_) => {}
            None => self.tiling.starts(operand, starts),
        }
        self.held[operand] = Some([offset, tile.len]);
        let target = if element == element.lane() { &mut *y } else { &mut *spare };
        match width {
            1 => runs.gather::<1>(source, starts, target),
            2 => runs.gather::<2>(source, starts, target),
            4 => runs.gather::<4>(source, starts, target),
            _ => runs.gather::<8>(source, starts, target),
        }
        if element != element.lane() {
            lanes::widen(self.isa, element, spare, y);
        }
        None
    }
}
