//! Tokenizers and templates that are damaged, or would take too much.

use pteron::Limits;
use pteron_models::generate::{Message, Tokenizer};
use serde_json::json;

use crate::toys::*;

#[test]
fn other_files_are_refused_with_the_cause() {
    assert_fails(open(&[]), "no tokenizer.json");
    for (bytes, cause) in [
        (&b""[..], "not a tokenizer.json"),
        (b"{\"model_max_length\": 8}", "not a whole Hugging Face tokenizer.json"),
        (b"{\"decoder\": {\"type\": ", "not a whole Hugging Face tokenizer.json"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"YQ== 0\nYg==", "line 2"),
        (b"YQ== 0\nYg== 2", "gaps"),
        (b"YQ== 0\nYg== 1", "not Llama 3's"),
        (&sentencepiece(BPE, &[], &field(2, &[0xF0, 0xFF, 0xFF, 0xFF])), "character map"),
        (&sentencepiece(BPE, &[], &[])[..999], "truncated"),
    ] {
        assert_fails(open(&[("tokenizer.model", bytes)]), cause);
    }
}

#[test]
fn a_malformed_or_explosive_step_is_an_error() {
    let doubling = json!({ "type": "Replace", "pattern": { "String": "a" }, "content": "aa" });
    let nested =
        (0..9).fold(json!({ "type": "Fuse" }), |inner, _| json!({ "type": "Sequence", "decoders": [inner] }));
    let start = json!([{ "SpecialToken": { "id": "<s>", "type_id": 0 } }]);
    let repeats =
        json!({ "type": "Replace", "pattern": { "Regex": r"(?=a)\p{L}{99}".repeat(99) }, "content": "" });
    for (part, step, cause) in [
        ("normalizer", json!({ "type": "Precompiled", "precompiled_charsmap": "////fw==" }), "character map"),
        ("normalizer", json!({ "type": "Precompiled", "precompiled_charsmap": null }), "character map"),
        ("normalizer", json!({ "type": "Precompiled", "precompiled_charsmap": "AAAAAA==" }), "malformed"),
        ("normalizer", json!({ "type": "Sequence", "normalizers": vec![&doubling; 40] }), "times longer"),
        ("normalizer", repeats, "regular expressions"),
        ("decoder", json!({ "type": "Sequence", "decoders": vec![&doubling; 40] }), "times longer"),
        ("decoder", nested, "nests"),
        ("pre_tokenizer", json!({ "type": "FixedLength", "length": 0 }), "malformed"),
        ("model", json!({ "type": "Unigram", "vocab": [["a".repeat(99_999), 0]] }), "a token of over"),
        (
            "post_processor",
            json!({ "type": "TemplateProcessing", "single": start, "pair": [], "special_tokens": {} }),
            "malformed",
        ),
    ] {
        let mut file = bytes_json(&["<s>"]);
        file[part] = step;
        assert_fails(
            open(&[("tokenizer.json", file.to_string().as_bytes())]).and_then(|it| it.encode("a")),
            cause,
        );
    }
}

#[test]
fn a_template_cannot_take_unbounded_stack_memory_or_time() {
    let looping = |body: &str| {
        format!("{{% set ns = namespace(x='a' * 99) %}}{{% for i in range(9999) %}}{body}{{% endfor %}}")
    };
    for (template, cause) in [
        ("\n{{ raise_exception('no system role') }}".into(), "at line 2: no system role"),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(50_000)), "words in one tag"),
        (format!("{{{{ {}1 }}}}", "not ".repeat(1990)), "recursion"),
        (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(9999)), "`elif`s"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion"),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(50) }}".into(), "its limit"),
        (looping("{% set ns.x = ns.x ~ ns.x %}"), "more text"),
        (looping("{% set ns.x %}{{ ns.x }}{{ ns.x }}{% endset %}"), "more text"),
        (looping(&"x".repeat(9999)), "more text"),
        (looping("{% set ns.x = [ns.x] %}"), "nested more than"),
        (looping("{% set ns.x = ns %}"), "used as data"),
        (looping("{{ loop.cycle() }}"), "damaged"),
        (looping("{% set x %}{% break %}{% endset %}"), "not supported"),
    ] {
        assert_fails(with_template(&template).chat_prompt(&[]), cause);
    }
    for huge in [
        "'a' * N",
        "[1] * N",
        "'a' | center(N)",
        "'a\nb' | indent(N)",
        "[1] | tojson(indent=N)",
        "'%Ns' % 1",
        "'{:}>N}'.format(1)",
        "[1] | batch(N, 0)",
        "('a' * 9999).replace('', 'a' * 9999)",
        "('a' * 9999) | join('a' * 9999)",
    ] {
        let template = format!("{{{{ {} }}}}", huge.replace('N', "99999999999"));
        assert_fails(with_template(&template).chat_prompt(&[]), "more text");
    }
}

#[test]
fn loading_encoding_and_rendering_keep_to_the_memory_limit() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tokenizer.json"), bytes_json(&["<s>"]).to_string()).unwrap();
    std::fs::write(folder.path().join("chat_template.jinja"), "{{ 'a' * 2000000 }}").unwrap();
    let open = |max_memory| {
        let mut limits = Limits::default();
        limits.max_memory = max_memory;
        Tokenizer::open_with(folder.path(), &limits)
    };
    assert_fails(open(10_000), "raise --max-memory");
    let tokenizer = open(1 << 20).unwrap();
    assert_fails(tokenizer.encode(&"a".repeat(10_000)), "raise --max-memory");
    assert_fails(tokenizer.chat_prompt(&[Message::user("hi")]), "--max-memory");
}
