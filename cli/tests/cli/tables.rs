//! Inputs from CSV and other text.

use pteron_builder::Spec;
use serde_json::json;

use crate::shell::Shell;

#[test]
fn every_dialect_of_one_table_reads_the_same() {
    let shell = Shell::echo([Spec::f32([5, 2]).dynamic()]);
    let utf16 =
        "\u{FEFF}a\tb\r\n1.5\t-2\r\n1234.25\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let dialects = [
        "1.5,-2\n1234.25,4",
        "\u{FEFF}width,height\r\n1.5,-2\r\n\r\n1234.25,4\r\n",
        "1.5, -2,\r1234.25, 4,\r",
        "Report; March 2026\n\n\"a;b\";c\n1,5;\u{2212}2\n1.234,25;4\n",
        "sep=;\n1,5;-2\n1\u{A0}234,25;4\n",
        "\"1.5\",\"-2\"\n\"1,234.25\",\"4\"\n",
        "\"1,5\",-2\n\"1234,25\",4\n",
        "# from savetxt, 2 rows\n  1.5e+00 -2.0e+00\n  1.23425e+03   4.0e+00\n",
        "1,5 -2\n1234,25 4\n",
        "#ID,width\n1.5,-2\n# a remark\n1234.25,4\n\n\n",
        ",0,1\n0,1.5,-2\n1,1234.25,4\n",
        ",,\n,a,b\n,1.5,-2\n,1234.25,4\n",
    ];
    for bytes in dialects.map(Vec::from).into_iter().chain([utf16]) {
        shell.write("x.CSV", &bytes);
        assert_eq!(shell.data("-i x.CSV"), json!([[1.5, -2.0], [1234.25, 4.0]]), "{}", bytes.escape_ascii());
    }
}

#[test]
fn doubtful_tables_are_refused_with_the_cause() {
    let shell = Shell::echo([Spec::f32([5, 2]).dynamic()]);
    for (text, cause) in [
        ("1,2\n\n3,\n", "line 3 has no value in column 2"),
        ("1,2\n3,4,5\n", "line 1 has no value in column 3"),
        ("a,b,c\n1,,2\n3,,4\n", "line 2 has no value in column 2"),
        ("1,2\nTotal,2\n", "line 2: \"Total\" is not a number"),
        ("1O,2O\n3,4\n", "line 1: \"1O\" is not a number"),
        ("NA,NA\n3,4\n", "line 1: \"NA\" is not a number"),
        ("1,2\n#DIV/0!,4\n", "\"#DIV/0!\" is not a number"),
        ("1.234;2\n3;4\n", "1.234 is ambiguous"),
        ("1,234\t2\n3\t4\n", "1,234 is ambiguous"),
        ("1,5;2\n2.5;4\n", "line 1 has a decimal comma in 1,5, but line 2 a decimal point"),
        ("0,1\n0.5,0.25\n", "pandas' headings"),
        ("a,b\n", "no numbers"),
    ] {
        shell.write("x.csv", text);
        shell.refuses("run m.pte -i x.csv", &["x.csv", cause]);
    }
}

#[test]
fn no_row_or_column_vanishes() {
    let (pairs, column) =
        (Shell::echo([Spec::f32([9, 4]).dynamic()]), Shell::echo([Spec::f32([9]).dynamic()]));
    for (shell, text, cause) in [
        (&pairs, "1,2\n####,4\n5,6\n", "line 2: \"####\" is not"),
        (&pairs, "####,####\n3,4\n5,6\n", "line 1: \"####\" is not"),
        (&pairs, "a;b\n#NV;#NV\n3;4\n5;6\n", "line 2: \"#NV\" is not"),
        (&pairs, "1\t2\n3\t4\n#Н/Д\t6\n", "line 3: \"#Н/Д\" is not"),
        (&pairs, "Err:502,--\n3,4\n5,6\n", "line 1: \"Err:502\" is not"),
        (&pairs, "1,2\n,\n5,6\n", "line 2 is empty"),
        (&pairs, "1,2\n3,4\n,\n", "line 3 is empty"),
        (&pairs, "1,,2\n3,,4\n", "column 2 is empty"),
        (&pairs, "1\t2\t\n3\t4\t\n", "column 3 is empty"),
        (&pairs, "a,b,c\n1,2\n3,4\n", "column 3 is empty"),
        (&pairs, ",b,c\n0.5,1,2\n1.5,3,4\n", "heading of column 1 is empty"),
        (&pairs, "1,2\n3,4\n# a,\"b\n5,6\n", "line 3 opens a quote"),
        (&column, "x\n1.5\n\"\"\n2.5\n", "line 3 is empty"),
        (&column, "x\r\n\r\n1.5\r\n2.5\r\n", "line 2 is empty"),
        (&column, "1.5\n#N/B\n2.5\n", "line 2: \"#N/B\" is not"),
        (&column, "1,\n,2\n", "line 1 has no value"),
    ] {
        shell.write("x.csv", text);
        shell.refuses("run m.pte -i x.csv", &[cause]);
    }
}

#[test]
fn a_shape_settles_that_empty_rows_and_columns_are_not_data() {
    for (spec, input) in [(Spec::f32([2, 2]), "x.csv"), (Spec::f32([9, 4]).dynamic(), "x.csv@2x2")] {
        let shell = Shell::echo([spec]);
        shell.write("x.csv", "1,,2\n,,\n3,,4\n");
        assert_eq!(shell.data(&format!("-i {input}")), json!([[1.0, 2.0], [3.0, 4.0]]));
        assert!(
            shell
                .succeeds(&format!("run m.pte -i {input}"))
                .stderr
                .contains("line 2 is empty, and was skipped")
        );
    }
}

#[test]
fn rows_stay_rows() {
    let shell = Shell::echo([Spec::f32([1, 2, 3])]);
    shell.write("x.csv", "1,2,3\n4,5,6\n");
    assert_eq!(shell.data("-i x.csv"), json!([[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]));
    shell.write("x.csv", ",0,1,2\n,3,4,5\n");
    assert_eq!(shell.data("-i x.csv"), json!([[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]]));
    shell.write("x.csv", "1,4\n2,5\n3,6\n");
    shell.refuses("run m.pte -i x.csv", &["3 rows of 2 numbers", "[1, 2, 3]"]);
}

#[test]
fn one_column_may_have_decimal_commas() {
    let shell = Shell::echo([Spec::f32([1, 2])]);
    shell.write("x.csv", "value\n1,5\n2,25\n");
    assert_eq!(shell.data("-i x.csv"), json!([[1.5, 2.25]]));
    shell.write("x.csv", "a,b\n1,5\n2,25\n");
    shell.refuses("run m.pte -i x.csv", &["2 rows of 2 numbers"]);
}
