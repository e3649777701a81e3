//! Mapped files that someone changes while they are in use.
#![cfg(unix)]

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use pteron::{Context, ErrorKind, Options, Program, Result, Tensor, TensorMut, kernel};
use pteron_builder::model::Delegate;
use pteron_builder::{MethodBuilder, Spec, args};
use pteron_testing::allocator::allocations;
use tempfile::TempDir;

use crate::common::{Example, assert_fails, both_paths, bytes, lowered, path, run, vector};

const CHANGED: &str = "changed while it was in use";

fn saved(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

/// Adds `by` to each of 2 numbers, with weights of many pages.
fn adding(by: f32) -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    let sums = m.input(Spec::f32([2])) + m.constant(&vec![by; 1 << 15], [1 << 14, 2]);
    m.build([sums.amax(&[0], false)]).unwrap()
}

fn write_over(path: &Path) {
    let other: Vec<u8> = fs::read(path).unwrap().iter().map(|byte| !byte).collect();
    fs::write(path, other).unwrap();
}

const CHANGES: [fn(&Path); 3] = [
    write_over,
    |path| fs::write(path, "").unwrap(),
    // As `cp -p` does between files of one date.
    |path| {
        let time = fs::metadata(path).unwrap().modified().unwrap();
        write_over(path);
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    },
];

#[test]
fn a_changed_model_fails_runs_and_loads_but_keeps_its_structure() {
    let nested = lowered(Delegate::new("ExecutorBackend", adding(1.0)), 1, &[2]);
    for file in [adding(1.0), nested] {
        for (change, options) in CHANGES.iter().flat_map(|change| both_paths().map(|path| (change, path))) {
            let (_folder, path) = saved(&file);
            let program = Program::open(&path).unwrap();
            let mut method = program.method_with("forward", &options).unwrap();
            assert_eq!(run(&mut method, &[vector(&[1.0f32, 2.0])]), [2.0, 3.0]);
            change(&path);
            assert_fails(method.run(&[vector(&[1.0f32, 2.0])]), ErrorKind::Io, CHANGED);
            assert_fails(method.reset(), ErrorKind::Io, CHANGED);
            assert_fails(program.method("forward"), ErrorKind::Io, CHANGED);
            assert_eq!(Vec::from_iter(program.method_names()), ["forward"]);
            assert_eq!(program.meta("forward").unwrap().inputs()[0].to_string(), "float32 [2]");
        }
    }
}

#[test]
fn renaming_unlinking_and_chmod_are_harmless_and_runs_allocate_nothing() {
    let (folder, path) = saved(&adding(1.0));
    let (program, other) = (Program::open(&path).unwrap(), folder.path().join("other"));
    let mut method = program.method("forward").unwrap();
    let harmless: [&dyn Fn() -> std::io::Result<()>; 5] = [
        &|| fs::set_permissions(&path, PermissionsExt::from_mode(0o400)),
        &|| fs::rename(&path, &other),
        &|| fs::hard_link(&other, &path),
        &|| fs::remove_file(&other),
        &|| fs::write(&other, adding(5.0)).and_then(|()| fs::rename(&other, &path)),
    ];
    run(&mut method, &[vector(&[0.0f32; 2])]);
    for step in harmless {
        step().unwrap();
        let before = allocations();
        assert_eq!(method.run(&[vector(&[1.0f32, 2.0])]).unwrap()[0].as_slice::<f32>().unwrap(), [2.0, 3.0]);
        assert_eq!(allocations(), before);
        assert_eq!(run(&mut program.method("forward").unwrap(), &[vector(&[0.0f32; 2])]), [1.0; 2]);
    }
}

#[test]
fn a_change_during_a_run_is_noticed() {
    fn scribble(_: &mut Context, _: Tensor, path: &str, _: TensorMut) -> Result<()> {
        File::options().write(true).open(path).unwrap().write_all_at(b"other", 0).unwrap();
        Ok(())
    }
    let (_folder, path) = saved(b"");
    let m = MethodBuilder::new("forward");
    let y =
        m.call("test::scribble.out", args![m.input(Spec::f32([1])), path.to_str().unwrap()], Spec::f32([1]));
    fs::write(&path, m.build([y]).unwrap()).unwrap();
    let mut registry = pteron::standard_registry();
    registry.add_kernel(kernel!("test::scribble.out", scribble));
    let options = Options::new().registry(registry);
    let mut method = Program::open(&path).unwrap().method_with("forward", &options).unwrap();
    assert_fails(method.run(&[vector(&[1.0f32])]), ErrorKind::Io, CHANGED);
}

#[test]
fn data_files_and_parts_of_open_files_are_watched() {
    let data = fs::read(path("external.ptd")).unwrap();
    for (change, offset) in CHANGES.iter().flat_map(|change| [(change, 0), (change, 5001)]) {
        let (_folder, path) = saved(&[&vec![0; offset], &data[..]].concat());
        let program = Program::from_bytes(bytes("external")).unwrap();
        let program = match offset {
            0 => program.with_data(&path),
            _ => pteron::foreign::map_range(&File::open(&path).unwrap(), offset as u64, None)
                .and_then(|part| program.with_data_bytes(part)),
        };
        let program = program.unwrap();
        let (example, mut method) = (Example::of(&program), program.method("forward").unwrap());
        example.check(&mut method);
        change(&path);
        assert_fails(method.run(&example.inputs()), ErrorKind::Io, CHANGED);
        assert_fails(program.method("forward"), ErrorKind::Io, CHANGED);
    }
}

#[test]
fn a_changed_weight_cache_fails_only_the_methods_that_map_it() {
    for change in CHANGES {
        let ((_folder, cache), program) =
            (saved(b""), Program::from_bytes(bytes("residual.xnnpack")).unwrap());
        let (example, options) = (Example::of(&program), Options::new().weight_cache(&cache));
        let load = || program.method_with("forward", &options).unwrap();
        let (mut writer, mut reader, mut without) = (load(), load(), program.method("forward").unwrap());
        example.check(&mut reader);
        change(&cache);
        assert_fails(reader.run(&example.inputs()), ErrorKind::Io, CHANGED);
        [&mut writer, &mut without, &mut load()].into_iter().for_each(|method| example.check(method));
    }
}
