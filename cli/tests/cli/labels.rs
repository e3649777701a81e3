//! Label files, as people save them.

use pteron_builder::Spec;

use crate::shell::Shell;

#[test]
fn each_class_gets_its_own_name() {
    let shell = Shell::echo([Spec::f32([1, 3])]);
    let utf16: Vec<u8> = "\u{FEFF}Käfer\r\nb\r\nc".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, text, first) in [
        ("l.txt", &utf16[..], "Käfer"),
        ("l.txt", b"2 fox\n1 dog\n0 cat\n", "cat"),
        ("l.csv", b"3,fox\n1,cat\n2,dog\n", "cat"),
        ("l.txt", b"{1: 'dog',\n 0: 'cat',\n 2: 'fox'}", "cat"),
        ("l.txt", b"fox\t2\ncat\t0\ndog\t1\n", "cat"),
        ("l.json", br#"[[2, "fox"], [0, "cat"], [1, "dog"]]"#, "cat"),
        ("l.txt", b"50 km/h\n20 km/h\n30 km/h\n", "50 km/h"),
        ("l.txt", b"2\n0\n1\n", "  2  "),
    ] {
        shell.write(name, text);
        let stdout = shell.succeeds(&format!("run m.pte -i 3,2,1 --top 1 --labels {name}")).stdout;
        assert!(stdout.contains(first), "{}: {stdout}", text.escape_ascii());
    }
}

#[test]
fn doubtful_files_are_refused() {
    let shell = Shell::echo([Spec::f32([1, 3])]);
    for (text, cause) in [
        (&b"ant\r\nK\xE4fer\r\nc\r\n"[..], "line 2 of l.txt is not UTF-8"),
        (b"a\0\n\0b\0\n\0c\0", "not UTF-8"),
        (b"3 fox\n1 dog\n0 cat\n", "\"1 dog\" comes after \"3 fox\""),
        (b"grade 2\ngrade 1\ngrade 3\n", "JSON list"),
    ] {
        shell.write("l.txt", text);
        shell.refuses("run m.pte --labels l.txt", &[cause]);
    }
}
