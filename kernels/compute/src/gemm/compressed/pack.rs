//! Turns rows of codes into panels.

use alloc::vec::Vec;

use super::{Code, Compressed, CompressedRow, Layout, stream, sweep};
use crate::buffer::{Buffer, OutOfMemory, whole_lines};
use crate::gemm::crossed::Balance;
use crate::gemm::panels::{Panels, Weights};
use crate::shape::volume;
use crate::simd::MAX_LANES;
use crate::tasks::{self, ELEMENT_WORK, Shared, share, task_count};
use crate::{Isa, Packing};

impl Layout {
    fn new(isa: Isa, source: &Compressed<'_>, [groups, outputs, depth]: [usize; 3]) -> Self {
        let Compressed { code, group, has_terms, palettes, palette_outputs, .. } = *source;
        let is_whole = group == depth || group.is_multiple_of(code.per_word());
        assert!(depth > 0 && depth.is_multiple_of(group) && is_whole, "the groups do not fit the weights");
        assert!(
            palettes.len().is_multiple_of(code.entries()) && palettes.len() <= 1 << 30,
            "the palettes do not fit their codes"
        );
        let header = 1 + usize::from(has_terms) + usize::from(code.entries() > 0);
        let group_rows = header + group.div_ceil(code.per_word());
        let starts_vectors = groups == 1 || palette_outputs == 0 || outputs.is_multiple_of(isa.lanes());
        Self {
            isa,
            code,
            group,
            depth,
            has_terms,
            shares_palettes: starts_vectors && palette_outputs.is_multiple_of(isa.lanes()),
            header,
            group_rows,
            rows: volume(&[depth / group, group_rows]),
            palettes_len: if code.entries() > 0 {
                palettes.len().max(code.entries()).next_power_of_two()
            } else {
                0
            },
            sweep,
            single_row: stream::single_row,
        }
    }

    /// Whether a product uses all of the depth, as one row's loop does.
    pub(crate) fn has_depth(&self, depth: usize) -> bool {
        self.depth == depth
    }

    /// The words that [`fill_column`](Self::fill_column) needs for itself.
    fn spare_len(&self) -> usize {
        self.depth.div_ceil(self.code.per_word()) + 3 * (self.depth / self.group)
    }

    /// Writes the words of one output, in the order of a panel's rows.
    fn fill_column(&self, source: &Compressed<'_>, output: usize, column: &mut [f32], spare: &mut [f32]) {
        let (groups, words) = (self.depth / self.group, self.group_rows - self.header);
        spare.fill(0.0);
        let (codes, rest) = spare.split_at_mut(groups * words);
        let (scales, rest) = rest.split_at_mut(groups);
        let (terms, palettes) = rest.split_at_mut(groups);
        // SAFETY: any bits are bytes, and whole numbers of a float's size.
        let (bytes, numbers) = unsafe { (codes.align_to_mut().1, palettes.align_to_mut().1) };
        (source.row)(output, CompressedRow { codes: bytes, scales, terms, palettes: numbers });
        for (index, rows) in column.chunks_exact_mut(self.group_rows).enumerate() {
            rows[0] = scales[index];
            if self.has_terms {
                rows[1] = terms[index];
            }
            if self.code.entries() > 0 {
                let position = palettes[index].to_bits().wrapping_mul(self.code.entries() as u32);
                rows[self.header - 1] = f32::from_bits(position);
            }
            rows[self.header..].copy_from_slice(&codes[index * words..][..words]);
        }
    }

    /// Puts the earlier halves of each vector of words before the later ones.
    fn sort_halves(&self, rows: &mut [f32], width: usize) {
        let lanes = self.isa.lanes();
        for group in rows.chunks_exact_mut(self.group_rows * width) {
            for words in group[self.header * width..].chunks_exact_mut(lanes) {
                let mut halves = [0u16; 2 * MAX_LANES];
                let (early, late) = halves.split_at_mut(lanes);
                for ((word, early), late) in words.iter().zip(early).zip(late) {
                    (*early, *late) = (word.to_bits() as u16, (word.to_bits() >> 16) as u16);
                }
                for (word, [low, high]) in words.iter_mut().zip(halves.as_chunks().0) {
                    *word = f32::from_bits(u32::from(*low) | u32::from(*high) << 16);
                }
            }
        }
    }
}

impl Weights {
    /// `sizes` are the groups of a convolution, the outputs of each, and the weights of an output.
    #[track_caller]
    pub(crate) fn compressed(
        isa: Isa,
        source: &Compressed<'_>,
        sizes @ [groups, outputs, depth]: [usize; 3],
        bias: Option<&[f32]>,
        Packing { threads, store }: Packing<'_>,
    ) -> Result<Self, OutOfMemory> {
        assert!(
            bias.is_none_or(|bias| bias.len() == groups * outputs),
            "the bias does not match the outputs"
        );
        let (layout, panels) = (Layout::new(isa, source, sizes), Panels::new(isa, outputs));
        let bias_len = whole_lines(panels.width());
        let group_len = whole_lines(volume(&[panels.width(), layout.rows]).saturating_add(bias_len));
        let len = volume(&[groups, group_len]);

        let each = volume(&[panels.get(0).width, layout.rows]).saturating_add(layout.spare_len());
        let (mut rooms, rooms_len) = (Vec::<f32>::new(), volume(&[each, threads.threads()]));
        rooms.try_reserve_exact(rooms_len).map_err(|_| OutOfMemory { bytes: rooms_len.saturating_mul(4) })?;
        let (rooms, count) = (Shared::new(rooms.as_mut_ptr()), groups * panels.count);
        let tasks = task_count(threads, volume(&[len, 4 * ELEMENT_WORK])).min(count);

        let buffer = Buffer::new(len.saturating_add(layout.palettes_len), store, &|start| {
            // SAFETY: the palettes are the end of the buffer.
            unsafe {
                start.add(len).write_bytes(0, layout.palettes_len);
                start.add(len).copy_from_nonoverlapping(source.palettes.as_ptr(), source.palettes.len());
            }
            let start = Shared::new(start);
            tasks::run(threads, true, tasks, &|task, worker| {
                // SAFETY: each worker has its own room, which is written before it is read.
                let room = unsafe {
                    rooms.get().add(worker * each).write_bytes(0, each);
                    core::slice::from_raw_parts_mut(rooms.get().add(worker * each), each)
                };
                let (spare, columns) = room.split_at_mut(layout.spare_len());
                for index in share(count, tasks, task) {
                    let (group, panel) = (index / panels.count, panels.get(index % panels.count));
                    let first = group * outputs + panel.first;
                    for (output, column) in
                        (first..first + panel.columns).zip(columns.chunks_exact_mut(layout.rows))
                    {
                        layout.fill_column(source, output, column, spare);
                    }
                    // SAFETY: the bias was checked, and each panel has its own part of the buffer.
                    unsafe {
                        let to = start.get().add(group * group_len);
                        to.add(panel.first).write_bytes(0, panel.width);
                        if let Some(bias) = bias {
                            to.add(panel.first)
                                .copy_from_nonoverlapping(bias[first..].as_ptr(), panel.columns);
                        }
                        let to = to.add(bias_len + panel.first * layout.rows);
                        panel.pack(isa, columns.as_ptr(), [1, layout.rows], layout.rows, to);
                        if source.code == Code::F16 {
                            layout.sort_halves(
                                core::slice::from_raw_parts_mut(to, layout.rows * panel.width),
                                panel.width,
                            );
                        }
                    }
                }
            });
        })?;
        let balance = Balance::new(&panels, [groups, depth])?;
        Ok(Self { panels, depth, buffer, bias_len, group_len, layout: Some((layout, len)), balance })
    }
}
