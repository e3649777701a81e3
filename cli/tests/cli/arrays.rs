//! Inputs from array files, literals and keywords.

use pteron_builder::{Arg, DType, DimOrder, MethodBuilder, Spec};
use serde_json::json;

use crate::shell::{Shell, floats, npy};

const SIX: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

#[test]
fn every_form_of_one_matrix_reads_the_same() {
    let shell = Shell::echo([Spec::f32([2, 3])]);
    let big_endian: Vec<u8> = SIX.iter().flat_map(|x| x.to_be_bytes()).collect();
    let doubles: Vec<u8> = SIX.iter().flat_map(|&x| f64::from(x).to_le_bytes()).collect();
    let files = [
        ("v1.npy", npy(1, "<f4", false, "(2, 3)", &floats(&SIX))),
        ("V2.NPY", npy(2, "<f4", false, "(2L, 3L)", &floats(&SIX))),
        ("big.npy", npy(3, ">f4", false, "(2, 3)", &big_endian)),
        ("fortran.npy", npy(1, "<f4", true, "(2, 3)", &floats(&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]))),
        ("0=odd@2", npy(1, "<f8", false, "(2, 3)", &doubles)),
        ("raw.BIN", floats(&SIX)),
        ("lists.json", b"\xEF\xBB\xBF[[1, 2.0, 3],\r\n [4, 5, 6e0]]".into()),
        ("object.json", br#"{"shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}"#.into()),
        ("printed.txt", b"[[1. 2. 3.]\n [4. 5. 6.]]\n".into()),
    ];
    let expected = json!([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    for (name, bytes) in files {
        shell.write(name, bytes);
        assert_eq!(shell.data(&format!("--input {name}")), expected, "{name}");
    }
    for typed in ["[[1,2,3],[4,5,6]]", "0=1,2,3,4,5,6", "1~2~3~4~5~6", "[1,2,3,4,5,6]@2x3"] {
        assert_eq!(shell.data(&format!("--input {typed}")), expected, "{typed}");
    }
    let piped = shell.pipe(&shell.read("v1.npy"), "run m.pte --input -");
    assert_eq!(piped.stdout, "output 0: float32 [2, 3]\n  [1.0, 2.0, 3.0]\n  [4.0, 5.0, 6.0]\n");
}

#[test]
fn numpy_defaults_convert_with_a_note_unless_a_value_would_change() {
    let shell = Shell::echo([Spec::new(DType::I32, [1])]);
    shell.write("small.npy", npy(1, "<i8", false, "(1,)", &(-7i64).to_le_bytes()));
    assert_eq!(shell.data("-i small.npy"), json!([-7]));
    assert!(shell.succeeds("run m.pte -i small.npy").stderr.contains("converted from int64 to int32"));
    shell.write("large.npy", npy(1, "<i8", false, "(1,)", &(1i64 << 31).to_le_bytes()));
    shell.refuses("run m.pte -i large.npy", &["2147483648 cannot be held in int32"]);
    shell.refuses("run m.pte -i 1.5", &["1.5 cannot be held in int32"]);

    let shell = Shell::echo([Spec::f32([1])]);
    shell.refuses("run m.pte -i 16777217", &["16777217 cannot be held in float32"]);
    shell.refuses("run m.pte -i 1e39", &["1e39 cannot be held in float32"]);
    assert_eq!(shell.data("-i -0.1"), json!([-0.1]));
    assert_eq!(shell.data("-i [-Infinity]"), json!(["-inf"]));
}

#[test]
fn damaged_arrays_are_refused() {
    let shell = Shell::echo([Spec::f32([2, 3])]);
    let whole = npy(1, "<f4", false, "(2, 3)", &floats(&SIX));
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "truncated"),
        (whole[..20].to_vec(), "truncated"),
        (npy(1, "|O", false, "(2, 3)", &[]), "not plain numbers"),
        (npy(1, "<f4", false, "(4611686018427387904, 4)", &[]), "0 bytes of data"),
        (npy(1, "<f4", false, "(-2, 3)", &[]), "header is damaged"),
        (b"1,2,3".to_vec(), "not a .npy file"),
        (Vec::new(), "empty"),
    ] {
        shell.write("x.npy", bytes);
        shell.refuses("run m.pte -i x.npy", &["x.npy", cause]);
    }
    shell.write("short.bin", floats(&SIX[..5]));
    shell.refuses("run m.pte -i short.bin", &["20 raw bytes", "float32 [2, 3]"]);
    shell.refuses("run m.pte -i [[1,2,3],[4,5]]", &["ragged"]);
    shell.refuses("run m.pte -i [[1,2,3],", &["closing ]"]);
    shell.refuses("run m.pte -i [1,5~2,5]", &["commas and spaces"]);
    shell.refuses(&format!("run m.pte -i {}", "[".repeat(50_000)), &["nested"]);
    shell.refuses("run m.pte -i absent.npy", &["absent.npy does not exist"]);
}

#[test]
fn inputs_go_by_position_or_number() {
    let shell = Shell::echo([Spec::f32([1]), Spec::f32([1])]);
    assert_eq!(shell.data("-i 3 -i 4"), json!([3.0]));
    assert_eq!(shell.data("-i 1=3 -i 0=4"), json!([4.0]));
    assert_eq!(shell.data("-i 3 -i 0=4"), json!([4.0]));
    shell.refuses("run m.pte -i 0=3 -i 0=4", &["input 0 is given twice"]);
    shell.refuses("run m.pte -i 2=3", &["no input 2"]);

    shell.write("numbered.json", r#"{"arr_1": [6], "arr_0": [5]}"#);
    assert_eq!(shell.data("-i numbered.json"), json!([5.0]));
    shell.write("named.json", r#"{"mask": [6], "ids": [5]}"#);
    shell.refuses("run m.pte -i named.json", &["several arrays (ids, mask)", "named.json:ids"]);
    assert_eq!(shell.data("-i named.json:mask -i named.json:ids"), json!([6.0]));
    shell.refuses("run m.pte -i named.json:x -i 1", &["no array \"x\"", "ids, mask"]);
}

#[test]
fn what_the_export_fixed_may_be_left_out_but_not_changed() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let (number, _, x) = (m.fixed_input(3i64), m.fixed_input("mean"), m.input(Spec::f32([1])));
    shell.write("m.pte", m.build([Arg::from(x), number.into()]).unwrap());
    assert_eq!(shell.data("-i 5"), json!([5.0]));
    assert_eq!(shell.json("run m.pte -i 3 -i mean -i 5")["out.0.1"], 3);
    shell.refuses("run m.pte -i 4 -i mean -i 5", &["input 0", "fixed it at 3"]);
    shell.refuses("run m.pte -i 3 -i sum -i 5", &["input 1", "fixed it at \"mean\""]);
}

#[test]
fn keywords_fill_the_shape() {
    let shell = Shell::echo([Spec::f32([2, 2]).dynamic()]);
    assert_eq!(shell.data(""), json!([[1.0, 1.0], [1.0, 1.0]]));
    assert_eq!(shell.data("-i zeros@1x2"), json!([[0.0, 0.0]]));
    assert_eq!(shell.data("-i random"), shell.data("-i random"));
    assert_ne!(shell.data("-i random"), shell.data("-i random --seed 1"));
    shell.refuses("run m.pte -i ones@99999999x99999999", &["does not fit float32 up to [2, 2]"]);
}

#[test]
fn a_dynamic_shape_is_inferred_only_where_it_is_certain() {
    assert_eq!(Shell::echo([Spec::new(DType::I64, [1, 8]).dynamic()]).data("-i 5,6,7"), json!([[5, 6, 7]]));
    let shell = Shell::echo([Spec::f32([4, 3]).dynamic()]);
    shell.write("x.bin", floats(&SIX));
    shell.refuses("run m.pte -i x.bin", &["leaves the shape open", "@"]);
    assert_eq!(shell.data("-i x.bin@3x2"), json!([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]));
    shell.write("pair.bin", floats(&SIX[..2]));
    shell.refuses("run m.pte -i pair.bin", &["leaves the shape open"]);
}

#[test]
fn files_are_row_major_whatever_the_dim_order() {
    let shell = Shell::echo([Spec::f32([1, 2, 1, 3]).with_dim_order(DimOrder::CHANNELS_LAST)]);
    shell.write("x.bin", floats(&SIX));
    assert_eq!(shell.data("-i x.bin -o y.bin"), json!([[[[1.0, 2.0, 3.0]], [[4.0, 5.0, 6.0]]]]));
    assert_eq!(shell.read("y.bin"), floats(&SIX));
}

#[cfg(feature = "npz")]
#[test]
fn compressed_archives_are_read() {
    use std::io::Write;
    let shell = Shell::echo([Spec::f32([1]), Spec::f32([1])]);
    let mut archive = zip::ZipWriter::new(std::fs::File::create(shell.path("x.npz")).unwrap());
    for (name, value) in [("arr_1.npy", 8.0), ("arr_0.npy", 9.0)] {
        let deflated =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
        archive.start_file(name, deflated).unwrap();
        archive.write_all(&npy(1, "<f4", false, "(1,)", &floats(&[value]))).unwrap();
    }
    archive.finish().unwrap();
    assert_eq!(shell.data("-i x.npz"), json!([9.0]));
    shell.write("cut.npz", &shell.read("x.npz")[..100]);
    shell.refuses("run m.pte -i cut.npz", &["not a whole .npz"]);
}

#[test]
fn json_is_read_as_python_writes_it_wherever_the_list_is() {
    let shell = Shell::echo([Spec::f32([4]).dynamic()]);
    for text in [
        r#"{"mask": [NaN, -Infinity, 1]}"#,
        r#"{"a\"}": {"data": [NaN, -Infinity, 1]}}"#,
        r#"{"name": "x, ]", "shape": [3], "data": ["NaN", -Infinity, 1], "more": {"a": [null]}}"#,
    ] {
        shell.write("x.json", text);
        assert_eq!(shell.data("-i x.json"), json!(["NaN", "-inf", 1.0]), "{text}");
    }
    for (text, cause) in [
        (r#"["1,5", "2,5"]"#, "expected a number"),
        (r#"{"x": [1], "x": [2]}"#, "\"x\" twice"),
        (r#"{"x": [1, null]}"#, "expected a number at \"null"),
        ("{\"x\": [1]}\n{\"x\": [2]}", "follows the end"),
        (r#"{"x": [1]"#, "ends before"),
    ] {
        shell.write("x.json", text);
        shell.refuses("run m.pte -i x.json", &[cause]);
    }
}
