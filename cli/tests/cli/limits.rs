//! `--max-memory` holds for the whole command.

use pteron_builder::{DType, Spec};

use crate::shell::Shell;

#[test]
fn an_input_past_the_limit_is_refused_before_it_is_made() {
    let shell = Shell::echo([Spec::f32([60_000_000])]);
    shell.refuses("bench m.pte --max-memory 16M", &["input 0", "--max-memory"]);
    let shell = Shell::echo([Spec::new(DType::U8, [1 << 20]).dynamic()]);
    std::fs::File::create(shell.path("x.bin")).unwrap().set_len(1 << 30).unwrap();
    shell.write("x.csv", "1\n".repeat(1 << 19));
    for arguments in ["run m.pte -i x.bin", "run m.pte -i x.csv", "run m.pte --labels x.bin"] {
        shell.refuses(&format!("{arguments} --max-memory 16M"), &["x.", "--max-memory"]);
    }
}

#[test]
fn every_command_takes_the_limits() {
    let shell = Shell::echo([Spec::f32([1 << 20])]);
    for command in ["inspect m.pte --timeout 1h", "--timeout 1h ops m.pte", "--timeout=1h --model_path m.pte"]
    {
        shell.succeeds(&format!("{command} --max-memory 1G"));
    }
    shell.refuses("--model_path m.pte --max-memory 1M", &["max_memory"]);
}
