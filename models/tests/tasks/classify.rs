//! Classifying, against Pillow with Transformers and timm.

use pteron_models::{Model, Picture};
use serde_json::json;

use crate::common::*;

fn odds(model: &mut Model, picture: &Picture) -> Vec<f32> {
    let mut classes = model.classify(picture, 99).unwrap();
    assert!(classes.is_sorted_by(|a, b| a.probability >= b.probability));
    classes.sort_by_key(|class| class.index);
    classes.iter().map(|class| class.probability).collect()
}

fn picture(ending: &str) -> Picture {
    Picture::open(fixture(&format!("picture.{ending}"))).unwrap()
}

#[test]
fn each_family_prepares_a_picture_in_its_own_way() {
    for case in expected("pictures").as_array().unwrap() {
        let files = Copy::of("pictures").without("preprocessor_config.json");
        let mut model = files.with(case["file"].as_str().unwrap(), &case["settings"]).open().unwrap();
        assert_near(&odds(&mut model, &picture("png")), &floats(&case["odds"]), 0.003);
    }
}

#[test]
fn the_other_formats_give_the_same_answer() {
    let (model, expected) = (&mut open("pictures"), floats(&expected("pictures")[0]["odds"]));
    // GIF has fewer colours.
    for (ending, tolerance) in [("webp", 0.003), ("bmp", 0.003), ("gif", 0.03)] {
        assert_near(&odds(model, &picture(ending)), &expected, tolerance);
    }
}

#[test]
fn transparency_is_white_and_any_proportions_will_do() {
    let strips = &expected("pictures")[2];
    let mut cropping =
        Copy::of("pictures").with("preprocessor_config.json", &strips["settings"]).open().unwrap();
    for model in [&mut open("pictures"), &mut cropping] {
        let white = odds(model, &Picture::from_pixels(&[255; 3], 1, 1).unwrap());
        assert_eq!(odds(model, &Picture::from_pixels(&[0; 4 * 5000], 1, 5000).unwrap()), white);
        assert_eq!(odds(model, &Picture::from_pixels(&[255; 5000], 5000, 1).unwrap()), white);
    }
}

#[test]
fn labels_come_from_a_list_or_the_configuration() {
    let best = |files: Copy| files.open().unwrap().classify(&picture("png"), 1).unwrap().remove(0).label;
    let timm =
        json!({ "label_names": ["n0", "n1", "n2", "n3", "n4", "n5"], "label_descriptions": { "n1": "one" } });
    assert_eq!(best(Copy::of("pictures")), "bee");
    assert_eq!(best(Copy::of("pictures").with("labels.txt", "\u{FEFF}a\r\nb\r\nc\r\nd\r\ne\r\nf\r\n")), "b");
    assert_eq!(best(Copy::of("pictures").with("config.json", timm)), "one");
    assert_eq!(best(Copy::of("pictures").without("config.json")), "1");
    assert_fails(Copy::of("pictures").with("labels.txt", "a\nb").open(), &["2 labels", "6 classes"]);
}

#[test]
fn a_configuration_that_cannot_be_followed_is_refused() {
    for (settings, cause) in [
        (json!({ "size": 224, "image_mean": 0.5, "image_std": 0.5 }), "takes 16x16"),
        (json!({ "size": 16 }), "`image_mean`"),
        (json!({ "size": 16, "image_mean": 0.5, "image_std": [1, 0, 1] }), "deviation is 0"),
        (json!({ "size": 16, "rescale_offset": true }), "`rescale_offset`"),
    ] {
        assert_fails(Copy::of("pictures").with("preprocessor_config.json", settings).open(), &[cause]);
    }
}

#[test]
fn a_bad_picture_is_refused() {
    assert_fails(Picture::from_bytes(&[]), &["empty"]);
    assert_fails(Picture::from_bytes(b"II*\0 not one"), &["save it as"]);
    assert_fails(Picture::from_pixels(&[0; 5], 2, 1), &["5 bytes are not 2x1"]);
    assert_fails(Picture::from_pixels(&[], 0, 1), &["empty"]);
    let mut huge = std::fs::read(fixture("picture.gif")).unwrap();
    huge[6..10].fill(0xFF);
    assert_fails(Picture::from_bytes(&huge), &["65535x65535 is too large"]);
    for ending in ["png", "webp", "bmp", "gif"] {
        let file = std::fs::read(fixture(&format!("picture.{ending}"))).unwrap();
        assert_fails(Picture::from_bytes(&file[..file.len() / 2]), &["cannot be read"]);
    }
}

#[test]
fn a_shorter_side_without_a_crop_keeps_the_whole_picture() {
    let settings = json!({ "size": { "shortest_edge": 800 }, "image_mean": 0.5, "image_std": 0.5 });
    let mut model = Copy::of("pictures").with("preprocessor_config.json", settings).open().unwrap();
    assert_eq!(odds(&mut model, &picture("png")), odds(&mut open("pictures"), &picture("png")));
}
