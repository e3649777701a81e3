//! Pictures as inputs, and the digit classifier.

use image::codecs::jpeg::JpegEncoder;
use image::{
    DynamicImage, ExtendedColorType, GrayImage, ImageBuffer, ImageEncoder, Luma, RgbImage, RgbaImage,
};
use pteron_builder::{DType, Spec};
use serde_json::json;

use crate::shell::Shell;

fn save(shell: &Shell, name: &str, picture: impl Into<DynamicImage>) {
    picture.into().save(shell.path(name)).unwrap();
}

fn red_then_blue() -> RgbImage {
    RgbImage::from_raw(2, 1, vec![255, 0, 0, 0, 0, 255]).unwrap()
}

#[test]
fn channels_go_where_the_shape_has_them() {
    for (spec, options, expected) in [
        (Spec::f32([1, 3, 1, 2]), "--normalize unit", json!([[[[1.0, 0.0]], [[0.0, 0.0]], [[0.0, 1.0]]]])),
        (Spec::f32([3, 1, 2]), "--normalize 0.5,0.25", json!([[[2.0, -2.0]], [[-2.0, -2.0]], [[-2.0, 2.0]]])),
        (Spec::f32([3, 1, 2]), "--normalize raw", json!([[[255.0, 0.0]], [[0.0, 0.0]], [[0.0, 255.0]]])),
        (Spec::f32([1, 1, 2]), "--normalize unit", json!([[[0.299, 0.114]]])),
        (
            Spec::new(DType::U8, [2, 2, 3]),
            "",
            json!([[[255, 0, 0], [0, 0, 255]], [[255, 0, 0], [0, 0, 255]]]),
        ),
    ] {
        let shell = Shell::echo([spec]);
        save(&shell, "x.PNG", red_then_blue());
        assert_eq!(shell.data(&format!("-i x.PNG {options}")), expected);
    }
}

#[test]
fn grey_alpha_and_sixteen_bits_keep_their_meaning() {
    let shell = Shell::echo([Spec::f32([1, 3, 1, 1])]);
    let colours =
        |options: &str| [0, 1, 2].map(|channel| shell.data(options)[0][channel][0][0].as_f64().unwrap());
    save(&shell, "deep.png", ImageBuffer::from_pixel(1, 1, Luma([1000u16])));
    assert!(
        colours("-i deep.png --normalize unit").iter().all(|value| (value - 1000.0 / 65535.0).abs() < 1e-7)
    );
    save(&shell, "clear.png", RgbaImage::new(3, 3));
    assert_eq!(colours("-i clear.png --normalize unit"), [1.0; 3]);
    let normalized = colours("-i clear.png --normalize imagenet");
    assert!(
        normalized.iter().zip([2.2489, 2.4286, 2.64]).all(|(a, b)| (a - b).abs() < 1e-4),
        "{normalized:?}"
    );
}

#[test]
fn a_photo_is_turned_upright_and_must_be_whole() {
    // Stored with its left half white, and marked as needing a quarter turn clockwise.
    let stored = GrayImage::from_fn(32, 16, |x, _| Luma([if x < 16 { 255 } else { 0 }]));
    let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    encoder.write_image(&stored, 32, 16, ExtendedColorType::L8).unwrap();

    let shell = Shell::echo([Spec::f32([2, 2])]);
    shell.write("x.jpg", &jpeg);
    let data = shell.data("-i x.jpg");
    let is_light = |y: usize| [0, 1].map(|x| data[y][x].as_f64().unwrap() > 0.5);
    assert_eq!([is_light(0), is_light(1)], [[true, true], [false, false]]);
    shell.write("cut.jpg", &jpeg[..jpeg.len() - 8]);
    shell.refuses("run m.pte -i cut.jpg", &["cut.jpg", "truncated"]);
}

#[test]
fn colours_are_not_scaled_by_a_guess() {
    for channels in [1, 3, 4] {
        let shell = Shell::echo([Spec::f32([1, channels, 1, 2])]);
        save(&shell, "x.png", red_then_blue());
        shell.refuses("run m.pte -i x.png", &["--normalize", "unit", "imagenet", "0.5,0.5", "raw"]);
    }
}

#[test]
fn a_format_that_is_not_read_is_named_whatever_the_file_is_called() {
    let shell = Shell::echo([Spec::f32([1, 3, 2, 2])]);
    for (start, format) in [
        (&b"II*\0\x08\0\0\0"[..], "TIFF"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypavif\0\0\0\0mif1miaf", "AVIF"),
    ] {
        for name in ["x.jpg", "x"] {
            shell.write(name, start);
            shell.refuses(&format!("run m.pte -i {name}"), &[format, "convert it to PNG or JPEG"]);
        }
    }
    shell.write("x.pgm", "P2\n2 2\n3 4\n");
    shell.refuses("run m.pte -i x.pgm", &["Netpbm"]);
}

#[test]
fn a_picture_needs_a_model_that_takes_one() {
    let shell = Shell::echo([Spec::f32([1, 10])]);
    save(&shell, "x.png", red_then_blue());
    shell.refuses("run m.pte -i x.png", &["not the shape of one picture"]);
    shell.refuses("run m.pte -i ones --normalize imagenet", &["--normalize is for pictures"]);
    assert_eq!(shell.pipe(&[], "run m.pte -i x.png --normalize 0.5,0").code, Some(2));
}

#[test]
fn the_digit_classifier_reads_its_picture_on_either_paper() {
    let shell = Shell::with_model("models/digits/digits.pte");
    shell.copy("models/digits/labels.txt", "labels.txt");
    shell.copy("models/digits/seven.png", "light.png");
    let mut dark = image::open(shell.path("light.png")).unwrap();
    dark.invert();
    save(&shell, "dark.png", dark);
    for picture in ["light.png", "dark.png"] {
        let stdout = shell.succeeds(&format!("run m.pte --input {picture} --labels labels.txt")).stdout;
        let best = stdout.lines().nth(1).unwrap().trim();
        assert!(best.starts_with('9') && best.contains("seven"), "{stdout}");
    }
}
