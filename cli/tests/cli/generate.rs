//! `pteron generate`, on a toy model that writes letters.

use serde_json::json;

use crate::shell::Shell;

/// The model's next token is 97 + sum((i + 1) * token[i]) % 26, and each token is the character of that number.
fn toy() -> Shell {
    let shell = Shell::with_model("tests/fixtures/toy_llm.start.pte");
    let vocabulary: serde_json::Map<_, _> =
        (0..=255u8).map(|id| (char::from(id).to_string(), id.into())).collect();
    let model = json!({ "type": "BPE", "vocab": vocabulary, "merges": [] });
    shell.write("tokenizer.json", json!({ "model": model, "decoder": { "type": "Fuse" } }).to_string());
    let template = "{% for message in messages %}{{ message.content }}{% endfor %}";
    shell.write("tokenizer_config.json", json!({ "chat_template": template }).to_string());
    shell
}

const GREEDY: &str = "generate m.pte --tokenizer . --temperature 0";

#[test]
fn the_continuation_alone_goes_to_stdout() {
    // 97 % 26 = 19, t; (97 + 2 * 116) % 26 = 17, r; (329 + 3 * 114) % 26 = 21, v.
    let done = toy().succeeds(&format!("{GREEDY} --prompt a --max-tokens 3"));
    assert_eq!(done.stdout, "trv\n");
    assert!(
        done.stderr.contains("generated: 3 tokens") && done.stderr.contains("tokens/s"),
        "{}",
        done.stderr
    );
    assert_eq!(
        toy().succeeds(&format!("{GREEDY} --chat --system a --prompt t --max-tokens 2")).stdout,
        "rv\n"
    );
}

#[test]
fn a_conversation_takes_a_turn_from_each_line() {
    let done = toy().pipe(b"a\r\n\nr\n/new\na\n/quit\na\n", &format!("{GREEDY} --chat --max-tokens 1"));
    assert_eq!((done.code, done.stdout.as_str()), (Some(0), "t\nv\nt\n"), "{}", done.stderr);
    let computed: Vec<&str> = done.stderr.lines().map(|line| &line[..9]).collect();
    assert_eq!(computed, ["prompt: 1", "prompt: 2", "prompt: 1"]);
}

#[test]
fn a_damaged_tokenizer_or_template_gets_only_a_message() {
    let shell = toy();
    let refuses = |options: &str, cause: &str| {
        let done = shell.pipe(&[], &format!("{GREEDY} --chat --prompt a {options}"));
        assert_eq!((done.code, done.stderr.lines().count()), (Some(1), 1), "{}", done.stderr);
        assert!(done.stderr.contains(cause), "{}", done.stderr);
    };
    shell.write("chat_template.jinja", "{% for m in messages %}{{ loop.cycle() }}{% endfor %}");
    refuses("", "the chat template is damaged");
    shell.write("chat_template.jinja", "a{{ ('a' * 2000000)[0] }}");
    refuses("--max-memory 1M", "--max-memory");
    shell.write("tokenizer.json", r#"{ "decoder": { "type": "Strip" }, "model": { "vocab": 1 } }"#);
    refuses("", "not a whole");
}

#[test]
fn a_line_that_cannot_fit_is_not_read_to_its_end() {
    let done = toy().pipe(&[b'a'; 70_000], &format!("{GREEDY} --chat"));
    assert!(done.code == Some(1) && done.stderr.contains("a line has over 69632 bytes"), "{}", done.stderr);
}

#[test]
fn limits_and_mismatches_get_a_clear_message() {
    let (shell, long) = (toy(), "b".repeat(64));
    shell.refuses(&format!("{GREEDY} --prompt {long}b"), &["too long", "65 tokens", "holds 64"]);
    assert!(
        shell.succeeds(&format!("{GREEDY} --prompt {long}")).stderr.contains("context of 64 tokens is full")
    );
    let done = shell.pipe(format!("a\n{long}\n").as_bytes(), &format!("{GREEDY} --chat --max-tokens 1"));
    assert!(done.code == Some(1) && done.stderr.contains("has filled the context"), "{}", done.stderr);
    shell.refuses(&format!("{GREEDY} --prompt="), &["the prompt is empty"]);
    shell.refuses("generate m.pte --tokenizer m.pte --prompt a", &["m.pte", "not a tokenizer.json"]);
    for usage in ["", "--prompt a --top-p 2", "--prompt a --temperature -1"] {
        assert_eq!(shell.pipe(&[], &format!("generate m.pte --tokenizer . {usage}")).code, Some(2));
    }
}
