//! `generate`, `transcribe`, `embed` and `classify` on folders.

use serde_json::{Value, json};

use crate::shell::Shell;

const FIXTURES: &str = "tests/fixtures/tasks";

/// A scratch folder with copies of these fixtures.
fn with(names: &[&str]) -> Shell {
    fn copy(shell: &Shell, name: &str) {
        let Ok(entries) = std::fs::read_dir(format!("{}/../{FIXTURES}/{name}", env!("CARGO_MANIFEST_DIR")))
        else {
            return shell.copy(&format!("{FIXTURES}/{name}"), name);
        };
        std::fs::create_dir(shell.path(name)).unwrap();
        entries.for_each(|entry| copy(shell, &format!("{name}/{}", entry.unwrap().file_name().display())));
    }
    let shell = Shell::new();
    names.iter().for_each(|name| copy(&shell, name));
    shell
}

fn expected() -> Value {
    serde_json::from_slice(&with(&["expected.json"]).read("expected.json")).unwrap()
}

#[test]
fn generate_takes_a_folder_and_its_prompt_from_anywhere() {
    let (shell, expected) = (with(&["chat", "vision", "picture.png"]), expected());
    let text = |arguments: &str| {
        shell.json(&format!("generate {arguments} --temperature 0 --max-tokens 12"))["text"].take()
    };
    shell.write("prompt.txt", "\u{FEFF}Hello\r\n");
    shell.write("turns.json", expected["chat"]["tools"]["messages"].to_string());
    shell.write("tools.json", expected["chat"]["tools"]["settings"]["tools"].to_string());
    assert_eq!(text("chat --prompt Hello"), expected["chat"]["hello"]["text"]);
    assert_eq!(text("chat/model.pte --prompt-file prompt.txt --chat"), expected["chat"]["chat"]["text"]);
    assert_eq!(text("chat/model.pte --tokenizer chat --prompt Hello --stop zz --stop ex"), "FJAJ");
    assert_eq!(
        text("chat --messages turns.json --tools tools.json --variable mood=calm"),
        expected["chat"]["tools"]["text"]
    );
    assert_eq!(text("vision --prompt What? --image picture.png"), expected["vision"]["what"]["text"]);
    let both = shell.json("generate chat --prompt ab --prompt-file prompt.txt --max-tokens 1");
    assert_eq!((&both["prompt_tokens"], &both["stop"]), (&json!(10), &json!("max_tokens")));
}

#[test]
fn generate_keeps_to_a_schema_or_says_why_not() {
    let shell = with(&["chat"]);
    shell.write("s.json", r#"{"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}"#);
    let done = shell.succeeds("generate chat --prompt a --json-schema s.json");
    assert_eq!(serde_json::from_str::<Vec<bool>>(&done.stdout).unwrap().len(), 2);
    shell.refuses(
        "generate chat --prompt a --json-schema s.json --max-tokens 3 --json",
        &["cut after 3 tokens"],
    );
    shell.write("s.json", r#"{"type": "string", "minLength": 2, "maxLength": 1}"#);
    shell.refuses("generate chat --prompt a --json-schema s.json", &["cannot be met", "minLength"]);
}

#[test]
fn transcribe_writes_each_format() {
    let shell = with(&["speech", "tones.mp3", "tones.flac"]);
    assert_eq!(shell.succeeds("transcribe speech tones.mp3 --language en").stdout, "low high mid\n");
    assert_eq!(
        shell.pipe(&shell.read("tones.mp3"), "transcribe speech - --language de").stdout,
        "tief hoch mittel\n"
    );
    let json = shell.json("transcribe speech tones.flac --timestamps");
    assert_eq!(
        (&json["language"], &json["segments"][1]),
        (&json!("en"), &json!({ "start": 1.02, "end": 1.4, "text": " high" }))
    );
    shell.succeeds("transcribe speech tones.flac -o out.SRT");
    assert!(shell.read("out.SRT").starts_with(b"1\n00:00:00,200 --> 00:00:00,620\nlow\n\n2\n"));
    assert!(
        shell
            .succeeds("transcribe speech tones.flac --format vtt")
            .stdout
            .starts_with("WEBVTT\n\n00:00:00.200 -->")
    );
}

#[test]
fn transcribe_takes_bare_samples_as_they_come() {
    let sample =
        |at: i32| if (2000..5000).contains(&at) { (9000.0 * (at as f32 * 0.8).sin()) as i16 } else { 0 };
    let (shell, bytes) =
        (with(&["speech"]), Vec::from_iter((0..8000).flat_map(|at| sample(at).to_le_bytes())));
    assert_eq!(shell.pipe(&bytes, "transcribe speech - --live 8000").stdout, "mid\n");
    let silent = shell.pipe(&[0; 999], "transcribe speech - --live 8000");
    assert_eq!((silent.code, &*silent.stdout, &*silent.stderr), (Some(0), "", "note: no speech was heard\n"));
}

#[test]
fn embed_gives_a_row_for_each_text_and_line() {
    let (shell, expected) = (with(&["sentences"]), expected());
    shell.write("lines.txt", "\r\na text that is cut short\r\n \r\n\r\n");
    let done = shell.succeeds("embed sentences a~cat --file lines.txt --json -o out.npy");
    assert!(done.stderr.contains("1 long text") && done.stderr.contains("line 1"), "{}", done.stderr);
    let vectors: Vec<Vec<f32>> = serde_json::from_str(&done.stdout).unwrap();
    for (row, case) in expected["sentences"].as_array().unwrap().iter().enumerate() {
        assert!((f64::from(vectors[row][5]) - case["vector"][5].as_f64().unwrap()).abs() < 1e-4);
    }
    let saved = shell.read("out.npy");
    assert!(
        saved.ends_with(&crate::shell::floats(&vectors.concat()))
            && String::from_utf8_lossy(&saved).contains("(3, 16")
    );
}

#[test]
fn classify_and_run_follow_the_configuration() {
    let shell = with(&["pictures", "picture.webp"]);
    let classes = shell.json("classify pictures picture.webp");
    assert_eq!(
        (classes.as_array().unwrap().len(), &classes[0]["class"], &classes[0]["label"]),
        (5, &json!(1), &json!("bee"))
    );
    let best = format!("{:.1}%  bee", 100.0 * classes[0]["probability"].as_f64().unwrap());
    for command in
        ["classify pictures picture.webp --top 1", "run pictures/model.pte -i picture.webp --top 1"]
    {
        assert!(
            shell.succeeds(command).stdout.lines().last().unwrap().trim().starts_with(&best),
            "{command}"
        );
    }
    assert!(
        !shell.succeeds("run pictures/model.pte -i picture.webp --normalize unit").stdout.contains("bee")
    );
}

#[test]
fn a_mistake_gets_one_message_and_costs_no_file() {
    let shell = with(&["speech", "pictures", "sentences", "tones.wav", "picture.png"]);
    shell.write("empty.wav", "");
    shell.refuses("generate speech --prompt a", &["pteron transcribe"]);
    shell.refuses("transcribe pictures tones.wav", &["pteron classify"]);
    shell.refuses("transcribe speech empty.wav", &["empty.wav is empty"]);
    shell.refuses("transcribe speech picture.png", &["picture.png cannot be read as audio"]);
    shell.refuses("classify pictures tones.wav", &["tones.wav", "PNG"]);
    shell.refuses("run pictures/model.pte -i tones.wav", &["pteron transcribe"]);
    shell.refuses("embed sentences a -o out.csv", &[".npy"]);
    shell.refuses("classify . picture.png", &["no .pte file"]);
    for read in ["tones.wav", "speech/tokenizer.json", "speech/model.pte"] {
        shell.refuses(&format!("transcribe speech tones.wav -o {read}"), &["would replace"]);
    }
    shell.refuses("run pictures/model.pte -i picture.png -o pictures/config.json", &["would replace"]);
}

#[test]
#[cfg(feature = "gpu")]
#[ignore = "it needs an adapter"]
fn the_tasks_run_on_a_gpu() {
    let (shell, expected) = (with(&["chat", "vision", "speech", "picture.png", "tones.mp3"]), expected());
    let on_gpu = format!("--device {} --placement all", crate::devices::device());
    let text = |arguments: &str| {
        shell.json(&format!("generate {arguments} --temperature 0 --max-tokens 12 {on_gpu}"))["text"].take()
    };
    assert_eq!(text("chat --prompt Hello"), expected["chat"]["hello"]["text"]);
    assert_eq!(text("vision --prompt What? --image picture.png"), expected["vision"]["what"]["text"]);
    assert_eq!(
        shell.succeeds(&format!("transcribe speech tones.mp3 --language en {on_gpu}")).stdout,
        "low high mid\n"
    );
    shell.refuses("generate chat --prompt Hello --device gpu:no~such~adapter", &["adapter"]);
}
