//! Text that is held to a schema, an expression or a grammar. The model's weights are random, so it gives no help.

use pteron_models::Model;
use pteron_models::generate::{Settings, Stop};
use serde_json::{Value, json};

use crate::common::*;

fn texts(model: &mut Model, settings: Settings) -> Vec<String> {
    let one =
        |seed| model.generate("Go", &settings.clone().temperature(2.0).seed(seed)).unwrap().reply().unwrap();
    (0..8).map(one).inspect(|reply| assert_eq!(reply.stop, Stop::Finished)).map(|reply| reply.text).collect()
}

#[test]
fn json_meets_its_schema_and_has_its_properties_in_order() {
    let schema = json!({
        "$defs": { "age": { "type": "integer", "minimum": 0, "maximum": 120 } },
        "type": "object",
        "properties": { "name": { "type": "string", "maxLength": 5 }, "age": { "$ref": "#/$defs/age" }, "pet": { "enum": ["cat", null] } },
        "required": ["name", "age", "pet"],
    });
    for text in texts(&mut open("chat"), Settings::new().json_schema(schema)) {
        let Value::Object(fields) = serde_json::from_str(&text).unwrap() else { panic!("{text}") };
        assert_eq!(fields.keys().collect::<Vec<_>>(), ["name", "age", "pet"]);
        assert!(
            fields["name"].as_str().unwrap().len() <= 5 && fields["age"].as_u64().unwrap() <= 120,
            "{text}"
        );
    }
}

#[test]
fn merged_schemas_keep_all_their_properties() {
    let part =
        |name: &str| json!({ "type": "object", "properties": { name: { "const": 1 } }, "required": [name] });
    let schema = json!({ "allOf": [part("a"), part("b")], "maxProperties": 2 });
    assert_eq!(texts(&mut open("chat"), Settings::new().json_schema(schema))[0], r#"{"a": 1, "b": 1}"#);
}

#[test]
fn text_follows_an_expression_or_a_grammar() {
    for name in ["chat", "translator"] {
        for text in texts(&mut open(name), Settings::new().regex(r"\d{2} [a-c]{1,3}")) {
            let (digits, letters) = text.split_once(' ').unwrap();
            assert!(
                digits.parse::<u8>().is_ok()
                    && !letters.is_empty()
                    && letters.trim_matches(['a', 'b', 'c']).is_empty(),
                "{text}"
            );
        }
    }
    let grammar = r#"start: "(" WORD ")"
        WORD: "yes" | "no""#;
    assert!(
        texts(&mut open("chat"), Settings::new().grammar(grammar))
            .iter()
            .all(|text| text == "(yes)" || text == "(no)")
    );
}

#[test]
fn a_part_that_would_repeat_for_ever_is_ended_and_the_rest_is_written() {
    let model = &mut open("chat");
    for (kind, urges) in [
        (json!({ "type": "integer" }), "1"),
        (json!({ "type": "string" }), "x"),
        (json!({ "type": "array", "items": { "const": "y" } }), ",\""),
    ] {
        let schema = json!({ "properties": { "a": kind, "b": { "const": 2 } }, "required": ["a", "b"], "type": "object" });
        let stream = model.generate("Go", &greedy().max_tokens(200).json_schema(schema)).unwrap();
        let urge = |_: &[u32], logits: &mut [f32]| {
            urges.bytes().for_each(|byte| logits[usize::from(byte) - 28] = 1e3)
        };
        let reply = stream.on_logits(urge).reply().unwrap();
        assert_eq!(
            (reply.loops_cut, &serde_json::from_str::<Value>(&reply.text).unwrap()["b"]),
            (1, &json!(2)),
            "{}",
            reply.text
        );
    }
    let zeros = json!({ "type": "array", "items": { "const": 0 }, "minItems": 40, "maxItems": 40 });
    let reply = model.generate("Go", &greedy().max_tokens(200).json_schema(zeros)).unwrap().reply().unwrap();
    assert_eq!(
        (reply.loops_cut, serde_json::from_str::<Value>(&reply.text).unwrap()),
        (0, json!(vec![0; 40]))
    );
}

#[test]
fn a_constraint_that_cannot_be_met_is_refused_with_the_cause() {
    let model = &mut open("chat");
    for (settings, cause) in [
        (greedy().json_schema(json!({ "type": "integer", "minimum": 2, "maximum": 1 })), "minimum"),
        (greedy().json_schema(json!({ "enum": [] })), "cannot be met"),
        (greedy().json_schema(json!({ "type": "text" })), "text"),
        (greedy().json_schema(json!({ "$ref": "#" })), "cannot be met"),
        (greedy().json_schema(json!({ "$ref": "other.json" })), "other.json"),
        (greedy().json_schema(json!({ "not": {} })), "not"),
        (greedy().json_schema("{"), "not valid JSON"),
        (greedy().json_schema("false"), "must be an object"),
        (greedy().regex("("), "the regular expression cannot be met"),
        (greedy().regex("é"), "cannot be met"),
        (greedy().grammar("start: missing"), "missing"),
        (greedy().grammar(&format!("start: {}", "(".repeat(100_000))), "the grammar cannot be met"),
        (greedy().regex("a").grammar("start: \"a\""), "only one"),
    ] {
        assert_fails(model.generate("Go", &settings), &[cause]);
    }
    assert_fails(
        model.generate("Go", &greedy().regex("a{13}")).unwrap().text(),
        &["cut after 12 tokens", "allow more"],
    );
    assert_eq!(model.generate("Go", &greedy().regex("a{12,}")).unwrap().text().unwrap().len(), 12);
}
