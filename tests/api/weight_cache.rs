//! The file of packed weights.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pteron::{Options, Program};
use pteron_builder::xnnpack::Datatype;
use pteron_builder::{ConvOptions, MethodBuilder, Spec, model};
use pteron_testing::allocator::allocated;
use tempfile::TempDir;

use crate::quantised::payloads::{SHAPE, dynamic_layers, static_layer};
use crate::quantised::{numbers, trace};

fn folder() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.cache");
    (folder, path)
}

fn float_method(name: &str, seed: u64) -> model::Method {
    let m = MethodBuilder::new(name);
    let constant = |shape: &[usize]| m.constant(&numbers(seed, shape.iter().product()), shape);
    let x = m.input(Spec::f32(SHAPE)).view([1, 5, 8, 8]).conv(
        constant(&[6, 5, 3, 3]),
        Some(constant(&[6])),
        Default::default(),
    );
    let x = x.conv(constant(&[6, 1, 3, 3]), None, ConvOptions { groups: 6, ..Default::default() });
    m.finish([x.view([6, 16]).linear(constant(&[9, 16]), None)]).unwrap()
}

fn floats(seed: u64) -> Vec<u8> {
    model::Program::new(vec![float_method("forward", seed), float_method("other", seed + 1)])
        .to_bytes()
        .unwrap()
}

/// Whether `load` replaces the file.
fn rewrites(path: &Path, load: impl FnOnce()) -> bool {
    _ = File::options().write(true).open(path).map(|file| file.set_modified(SystemTime::UNIX_EPOCH).unwrap());
    load();
    fs::metadata(path).unwrap().modified().unwrap() != SystemTime::UNIX_EPOCH
}

/// Checks that the cache does not change the result, and says whether it was written.
#[track_caller]
fn run(file: &[u8], path: &Path) -> bool {
    let expected = trace(file, &SHAPE, &Options::new());
    rewrites(path, || assert_eq!(trace(file, &SHAPE, &Options::new().weight_cache(path)), expected))
}

#[test]
fn it_is_written_once_for_each_model() {
    let (folder, path) = folder();
    // Neighbours have the same size, and differ only in their weights or in one parameter.
    let files = [1, 7].map(floats).into_iter();
    let files = files.chain([9, 10].map(|zero| static_layer(Datatype::PerChannelInt8, 0.01, zero)));
    for file in files.chain([1, 7].map(|seed| dynamic_layers(Datatype::PerGroupInt4, true, seed))) {
        assert!(run(&file, &path) && !run(&file, &path));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    // Nothing is left of the earlier models.
    assert!(fs::metadata(path).unwrap().len() < 6000);
}

#[test]
fn methods_share_a_file() {
    let ((_folder, path), program) = (folder(), Program::from_bytes(floats(1)).unwrap());
    let load = |name| {
        rewrites(&path, || drop(program.method_with(name, &Options::new().weight_cache(&path)).unwrap()))
    };
    assert_eq!(["forward", "other", "forward", "other"].map(load), [true, true, false, false]);
}

#[test]
fn a_method_outlives_the_file_that_it_maps() {
    let ((_folder, path), input) = (folder(), numbers(0, 5 * 64));
    assert!(run(&floats(1), &path));
    let options = Options::new().weight_cache(&path);
    let mut method = Program::from_bytes(floats(1)).unwrap().method_with("forward", &options).unwrap();
    // Not every system lets a mapped file be replaced, and then the cache is simply not saved.
    trace(&floats(7), &SHAPE, &options);
    let got = crate::common::run(&mut method, &[pteron::Tensor::new(&input, SHAPE).unwrap().into()]);
    assert_eq!(got, trace(&floats(1), &SHAPE, &Options::new()).0);
}

#[test]
fn damage_is_repaired() {
    let ((_folder, path), file) = (folder(), dynamic_layers(Datatype::PerGroupInt4, true, 1));
    run(&file, &path);
    let sound = fs::read(&path).unwrap();
    // The magic, the build, the count, a key, a checksum, an offset, a length, the weights and the trailer.
    let places = [0, 20, 32, 39, 40, 60, 80, 87, 88, 95, 128, sound.len() / 2, sound.len() - 1];
    let flipped = places.map(|at| [&sound[..at], &[sound[at] ^ 0x40], &sound[at + 1..]].concat());
    let cut = [0, 7, 30, 100, sound.len() - 1].map(|len| sound[..len].to_vec());
    for damaged in flipped.into_iter().chain(cut).chain([vec![0; sound.len()]]) {
        fs::write(&path, damaged).unwrap();
        assert!(run(&file, &path) && fs::read(&path).unwrap() == sound);
    }
}

#[test]
fn another_file_is_never_replaced() {
    let ((_folder, path), file) = (folder(), floats(1));
    fs::write(&path, &file).unwrap();
    assert!(!run(&file, &path) && fs::read(&path).unwrap() == file);
}

#[test]
fn no_path_stops_a_load_or_the_sharing_of_weights() {
    const WEIGHT_BYTES: usize = 1 << 20;
    let m = MethodBuilder::new("forward");
    let y = m.input(Spec::f32([4, 512])).linear(m.constant(&numbers(3, WEIGHT_BYTES / 4), [512, 512]), None);
    let ((folder, path), program) = (folder(), Program::from_bytes(m.build([y]).unwrap()).unwrap());
    let foreign = folder.path().join("notes");
    fs::write(&foreign, "notes").unwrap();
    let load = |path: &Path| {
        allocated(|| program.method_with("forward", &Options::new().threads(1).weight_cache(path)).unwrap())
    };
    let (_kept, unshared) = load(&foreign);
    for path in [folder.path(), &path.join("below"), &foreign, &foreign.join("below"), Path::new("")] {
        assert!(load(path).1 + WEIGHT_BYTES <= unshared, "{path:?}");
    }
    // As if the disk had been full.
    let (_kept, unshared) = load(&path);
    fs::remove_file(&path).unwrap();
    assert!(load(&path).1 + WEIGHT_BYTES / 2 <= unshared);
    assert_eq!(fs::read(foreign).unwrap(), b"notes");
}
