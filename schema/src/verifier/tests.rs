//! The verifier gives the same verdict as the one that flatc writes. `PTERON_MUTANTS` makes the search longer.

extern crate std;

use alloc::vec::Vec;

use fastrand::Rng;
use flatbuffers::{
    FlatBufferBuilder, InvalidFlatbuffer, UnionWIPOffset, Verifiable, VerifierOptions, WIPOffset,
};

use super::*;
use crate::{bpte, ptd, pte, xnn};

fn stock<T: Verifiable>(buffer: &[u8]) -> Result<(), Fault> {
    let options = VerifierOptions {
        max_depth: 16,
        max_tables: buffer.len() / 2,
        max_apparent_size: buffer.len() * 16,
        ignore_missing_null_terminator: false,
    };
    let verifier = &mut flatbuffers::Verifier::new(&options, buffer);
    flatbuffers::ForwardsUOffset::<T>::run_verifier(verifier, 0).map_err(|error| match error {
        InvalidFlatbuffer::RangeOutOfBounds { .. } | InvalidFlatbuffer::SignedOffsetOutOfBounds { .. } => {
            Fault::Outside
        }
        InvalidFlatbuffer::Utf8Error { .. } | InvalidFlatbuffer::MissingNullTerminator { .. } => Fault::Text,
        _ => Fault::Inconsistent,
    })
}

/// Writes a table with most of its fields. Unread slots, and one past the last, hold what is no valid offset.
fn write(builder: &mut FlatBufferBuilder, rng: &mut Rng, fields: Fields) -> WIPOffset<UnionWIPOffset> {
    let (mut numbers, mut offsets) = (Vec::new(), Vec::new());
    for (index, &field) in fields.iter().chain([&Field::Unread]).enumerate() {
        let (slot, count) = (4 + 2 * index as u16, rng.usize(0..3));
        match field {
            _ if rng.u8(0..8) == 0 => {}
            Field::Unread if index > 0 && matches!(fields[index - 1], Field::Union(_)) => {}
            Field::Unread => numbers.push((slot, 1, 0xFF)),
            Field::Number(width) => numbers.push((slot, width, rng.u8(..))),
            Field::Numbers(8) => offsets.push((slot, builder.create_vector(&[7u64; 2][..count]).value())),
            Field::Numbers(4) => offsets.push((slot, builder.create_vector(&[7u32; 2][..count]).value())),
            Field::Numbers(_) | Field::Blob => {
                offsets.push((slot, builder.create_vector(&[7u8; 2][..count]).value()))
            }
            Field::Text => offsets.push((slot, builder.create_string(["", "name", "né"][count]).value())),
            Field::Table(fields) => offsets.push((slot, write(builder, rng, fields).value())),
            Field::Tables(fields) => {
                let tables: Vec<_> = (0..count).map(|_| write(builder, rng, fields)).collect();
                offsets.push((slot, builder.create_vector(&tables).value()));
            }
            Field::Union(members) => {
                let member = rng.usize(..members.len());
                numbers.push((slot, 1, member as u8 + 1));
                offsets.push((slot + 2, write(builder, rng, members[member]).value()));
            }
        }
    }
    let start = builder.start_table();
    for (slot, width, value) in numbers {
        match width {
            1 => builder.push_slot_always(slot, value),
            2 => builder.push_slot_always(slot, u16::from(value)),
            4 => builder.push_slot_always(slot, u32::from(value)),
            _ => builder.push_slot_always(slot, u64::from(value)),
        }
    }
    for (slot, offset) in offsets {
        builder.push_slot_always(slot, WIPOffset::<UnionWIPOffset>::new(offset));
    }
    builder.end_table(start).as_union_value()
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let position = rng.usize(..bytes.len());
    match rng.u8(0..8) {
        0 => bytes.truncate(position + 1),
        1 => bytes[position] = 0,
        2 => bytes[position] = rng.u8(..),
        3 => bytes[position..].iter_mut().take(4).for_each(|byte| *byte = 0xFF),
        4 | 5 => bytes[position] ^= 1 << rng.u8(0..8),
        _ => {
            bytes[position] =
                bytes[position].wrapping_add_signed([-8, -4, -2, -1, 1, 2, 4, 8][rng.usize(..8)])
        }
    }
}

fn agrees_on_mutants<T: Root + Verifiable>() {
    let rounds = std::env::var("PTERON_MUTANTS").map_or(20_000, |text| text.parse().unwrap());
    let (rng, mut verdicts) = (&mut Rng::with_seed(0), Vec::new());
    for _ in 0..rounds / 50 + 100 {
        let mut builder = FlatBufferBuilder::new();
        let table = write(&mut builder, rng, T::FIELDS);
        builder.finish_minimal(table);
        let valid = builder.finished_data();
        assert_eq!((verify(valid, T::FIELDS), stock::<T>(valid)), (Ok(()), Ok(())), "{valid:?}");
        for _ in 0..50 {
            let mut mutant = valid.to_vec();
            (0..rng.usize(1..4)).for_each(|_| mutate(rng, &mut mutant));
            let verdict = verify(&mutant[..], T::FIELDS);
            let copy = &mut alloc::vec![0; mutant.len()];
            assert_eq!(verify(super::copier::Copier::new(&mutant, copy), T::FIELDS), verdict);
            assert_eq!(verdict, stock::<T>(&mutant), "{mutant:?}");
            verdicts.extend((!verdicts.contains(&verdict)).then_some(verdict));
        }
    }
    assert_eq!(verdicts.len(), 4, "only {verdicts:?} were met");
}

#[test]
fn damaged_files_get_the_stock_verdict() {
    agrees_on_mutants::<pte::Program>();
    agrees_on_mutants::<ptd::Data>();
    agrees_on_mutants::<ptd::OldData>();
    agrees_on_mutants::<bpte::Bundle>();
    agrees_on_mutants::<xnn::Graph>();
}

/// A program that names one method `count` times, which names one operator `count` times.
fn shared_tables(count: usize, name: &str) -> Vec<u8> {
    let b = &mut FlatBufferBuilder::new();
    let name = Some(b.create_string(name));
    let operator = pte::Operator::create(b, &pte::OperatorArgs { name, overload: None });
    let operators = Some(b.create_vector(&alloc::vec![operator; count]));
    let method = pte::Method::create(b, &pte::MethodArgs { operators, ..Default::default() });
    let methods = Some(b.create_vector(&alloc::vec![method; count]));
    let program = pte::Program::create(b, &pte::ProgramArgs { methods, ..Default::default() });
    b.finish_minimal(program);
    b.finished_data().to_vec()
}

#[test]
fn sharing_is_refused_from_the_same_size_on() {
    for name in ["", &"long".repeat(100)] {
        let verdicts = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1000].map(|count| {
            let file = shared_tables(count, name);
            let verdict = verify(&file[..], pte::Program::FIELDS);
            assert_eq!(verdict, stock::<pte::Program>(&file), "{count} times {name:?}");
            verdict
        });
        assert_eq!((verdicts[1], verdicts[10]), (Ok(()), Err(Fault::Inconsistent)));
    }
}

#[test]
fn a_copy_has_the_tables_but_not_the_weights_between_them() {
    let (mut builder, weights) = (FlatBufferBuilder::new(), alloc::vec![7u8; 100_000]);
    let blobs = [(); 3].map(|()| {
        let bytes = Some(builder.create_vector(&weights));
        pte::Blob::create(&mut builder, &pte::BlobArgs { bytes })
    });
    let long_name = "n".repeat(20_000);
    let name = Some(builder.create_string(&long_name));
    let method = pte::Method::create(&mut builder, &pte::MethodArgs { name, ..Default::default() });
    let (methods, inline_constants) =
        (Some(builder.create_vector(&[method])), Some(builder.create_vector(&blobs)));
    let root = pte::Program::create(
        &mut builder,
        &pte::ProgramArgs { methods, inline_constants, ..Default::default() },
    );
    builder.finish_minimal(root);

    let file = builder.finished_data();
    let copy = &mut alloc::vec![0; file.len()];
    super::check(file, Some(copy), pte::Program::FIELDS).unwrap();
    assert!(copy.iter().filter(|&&byte| byte == 7).count() < 6 * 4096);
    let program = super::root::<pte::Program>(copy).unwrap();
    assert_eq!(program.methods().unwrap().get(0).name(), Some(&*long_name));
    assert!(
        program.inline_constants().unwrap().iter().all(|blob| blob.bytes().unwrap().len() == weights.len())
    );
}
