//! Generating, against Transformers.

use pteron::{ErrorKind, Options, Program};
use pteron_models::generate::{LanguageModel, Message, Prompt, Settings, Stop};
use pteron_models::{Audio, Model, Picture, Request, Step};
use serde_json::{Value, json};

use crate::common::*;

#[track_caller]
fn assert_answers(model: &mut Model, prompt: impl Into<Prompt>, settings: &Settings, expected: &Value) {
    let mut first = None;
    let stream = model.generate(prompt, settings).unwrap();
    let text = stream.on_logits(|_, logits| _ = first.get_or_insert(logits.to_vec())).text().unwrap();
    assert_eq!(text, expected["text"]);
    assert_near(&first.unwrap(), &floats(&expected["logits"]), 2e-3);
}

fn long() -> String {
    "Far too long. ".repeat(20)
}

fn picture() -> Picture {
    Picture::open(fixture("picture.png")).unwrap()
}

#[test]
fn a_causal_model_continues_a_text_or_a_conversation() {
    let (model, expected) = (&mut open("chat"), expected("chat"));
    assert_answers(model, "Hello", &greedy(), &expected["hello"]);
    assert_answers(model, long(), &greedy(), &expected["long"]);
    assert_answers(model, "Hello", &greedy().chat(true), &expected["chat"]);
    assert_answers(model, &[Message::user("Hello")], &greedy(), &expected["chat"]);
    assert_answers(model, "<s>Hello", &greedy().add_special_tokens(false), &expected["hello"]);
    let penalised = model.generate(long(), &greedy().repetition_penalty(3.0)).unwrap().text().unwrap();
    assert_eq!(penalised, expected["penalised"]["text"]);
}

#[test]
fn tools_their_turns_and_variables_reach_the_template() {
    let (model, expected) = (&mut open("chat"), &expected("chat")["tools"]);
    let settings =
        Settings::from_json(&expected["settings"].to_string()).unwrap().temperature(0.0).max_tokens(12);
    assert_answers(
        model,
        Message::list_from_json(&expected["messages"].to_string()).unwrap(),
        &settings,
        expected,
    );

    let call = Message::assistant("").with("tool_calls", json!([{ "function": { "name": "now" } }]));
    let settings = greedy().tool(expected["settings"]["tools"][0].clone()).variable("mood", "calm");
    assert_answers(model, &[Message::user("Time?"), call, Message::tool("9:41")], &settings, expected);
}

#[test]
fn an_encoder_decoder_answers_each_text_afresh() {
    let (model, expected) = (&mut open("translator"), expected("translator"));
    for (prompt, name) in [("Hello", "hello"), ("Good night, all.", "other"), ("Hello", "hello")] {
        assert_answers(model, prompt, &greedy(), &expected[name]);
    }
    assert_fails(model.generate("a".repeat(40), &greedy()), &["too long", "holds 32 tokens"]);
}

#[test]
fn a_picture_goes_among_the_text() {
    let (model, expected) = (&mut open("vision"), &expected("vision")["what"]);
    let parts =
        json!([{ "role": "user", "content": [{ "type": "image" }, { "type": "text", "text": "What?" }] }]);
    let parts = Message::list_from_json(&parts.to_string()).unwrap();
    for prompt in [Prompt::from("What?"), parts.into(), "u:<image>What?;a:".into()] {
        let mut first = None;
        let stream = model.generate(prompt.image(picture()), &greedy()).unwrap();
        assert_eq!(
            stream.on_logits(|_, logits| _ = first.get_or_insert(logits.to_vec())).text().unwrap(),
            expected["text"]
        );
        // Pillow's fixed-point filter rounds a few pixels the other way.
        assert_near(&first.unwrap(), &floats(&expected["logits"]), 0.05);
    }
}

#[test]
fn a_model_without_a_placeholder_token_has_its_picture_between_pieces_of_text() {
    let mut model = Copy::of("vision").without("config.json").open().unwrap();
    let text = model.generate(Prompt::from("What?").image(picture()), &greedy()).unwrap().text().unwrap();
    assert_eq!(text, expected("vision")["what"]["text"]);
}

#[test]
fn another_picture_after_the_same_text_is_not_taken_from_the_cache() {
    let grey = Picture::from_pixels(&[128], 1, 1).unwrap();
    let ask = |model: &mut Model, second: &Picture| {
        let prompt = Prompt::from("See <image> and <image>!").image(picture()).image(second.clone());
        model.generate(prompt, &greedy()).unwrap().reply().unwrap()
    };
    let model = &mut open("vision");
    let (first, second) = (ask(model, &picture()), ask(model, &grey));
    assert_eq!((first.prompt_tokens, second.prompt_tokens), (19, 5));
    assert_ne!(first.text, second.text);
    assert_eq!(second.text, ask(&mut open("vision"), &grey).text);
}

#[test]
fn a_recording_goes_among_the_text() {
    let (model, audio) = (&mut open("hearing"), Audio::open(fixture("tones.flac")).unwrap());
    assert_answers(model, Prompt::from("What?").audio(audio), &greedy(), &expected("hearing")["what"]);
    let long = |seconds: usize| {
        Prompt::from("a").audio(Audio::from_samples(vec![0.0; 16_000 * seconds], 16_000, 1).unwrap())
    };
    assert_fails(model.generate(long(21), &greedy()), &["at most 20 seconds"]);
    assert_fails(
        model.generate(long(9), &greedy()).unwrap().text(),
        &["too long", "with its pictures or audio"],
    );
}

#[test]
fn media_that_do_not_fit_the_model_or_the_prompt_are_refused() {
    let with_picture = |text: &str| Prompt::from(text).image(picture());
    assert_fails(open("chat").generate(with_picture("a"), &greedy()), &["only text"]);
    assert_fails(open("hearing").generate(with_picture("a"), &greedy()), &["cannot see a picture"]);
    assert_fails(
        open("vision").generate(with_picture("<image><image>"), &greedy()),
        &["places for 2 pictures, but 1"],
    );
}

#[test]
fn a_stop_string_is_never_shown_even_in_part() {
    let model = &mut open("chat");
    assert_eq!(expected("chat")["hello"]["text"], "FJAJexJAJAJe");
    let mut pieces = |settings: Settings| -> Vec<String> {
        model.generate("Hello", &settings).unwrap().map(|piece| piece.unwrap().text).collect()
    };
    assert_eq!(pieces(greedy().stop("JAJA").stop("zz")), ["F", "JAJe", "x"]);
    assert_eq!(pieces(greedy().stop("AJe").stop("JAJe")), ["F"]);
    assert_eq!(pieces(greedy().stop("JAJA").max_tokens(3)), ["F", "JA"]);
    assert_eq!(model.generate("Hello", &greedy().stop("x")).unwrap().reply().unwrap().stop, Stop::StopString);
}

#[test]
fn a_hook_sees_the_tokens_and_changes_the_logits() {
    let model = &mut open("chat");
    let next_in_line =
        |tokens: &[u32], logits: &mut [f32]| logits[tokens[tokens.len() - 1] as usize + 1] = 1e3;
    assert_eq!(
        model.generate("a", &greedy().max_tokens(4)).unwrap().on_logits(next_in_line).text().unwrap(),
        "bcde"
    );
    let nothing =
        model.generate("a", &greedy()).unwrap().on_logits(|_, logits| logits.fill(f32::NEG_INFINITY));
    assert_fails(nothing.text(), &["every token is ruled out"]);
}

#[test]
fn a_common_prefix_is_computed_once() {
    let ask = |model: &mut Model, ending: &str| {
        model.generate(long() + ending, &greedy()).unwrap().reply().unwrap()
    };
    let model = &mut open("chat");
    assert_eq!(ask(model, "one").prompt_tokens, 284);
    for (ending, computed) in [("two", 3), ("two", 1), ("twin", 2)] {
        let reply = ask(model, ending);
        assert_eq!((reply.prompt_tokens, reply.text), (computed, ask(&mut open("chat"), ending).text));
    }
}

#[test]
fn a_recurrent_state_is_not_taken_for_a_cache() {
    let load = || {
        LanguageModel::load(&Program::open(fixture("recurrent.pte")).unwrap(), "forward", &Options::new())
            .unwrap()
    };
    let mut used = load();
    for ending in [7, 8, 9] {
        let tokens = [1, 2, 3, 4, 5, 6, ending];
        assert_eq!(used.logits(&tokens).unwrap(), load().logits(&tokens).unwrap());
    }
}

fn request(prompt: &str) -> Request {
    Request::Generate(prompt.into(), Box::new(greedy()))
}

#[test]
fn a_prompt_can_be_cancelled_between_its_chunks() {
    let mut model = open("chat");
    let mut job = model.start(request(&long())).unwrap();
    assert_eq!(model.step(&mut job).unwrap(), Step::Pending);
    model.canceller().cancel();
    assert_eq!(model.step(&mut job).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(job.reply().unwrap().prompt_tokens, 128);
    assert_fails(model.step(&mut job), &["cannot go on"]);
    let again = model.generate(long(), &greedy()).unwrap().reply().unwrap();
    assert_eq!(
        (again.prompt_tokens, Value::from(again.text)),
        (281 - 128, expected("chat")["long"]["text"].take())
    );
}

#[test]
fn jobs_that_take_turns_do_not_disturb_each_other() {
    let mut model = open("chat");
    let mut jobs = [request("Hello"), request(&long())].map(|request| model.start(request).unwrap());
    while jobs.iter_mut().map(|job| model.next(job).unwrap()).filter(|step| *step != Step::Done).count() > 0 {
    }
    for (job, name) in jobs.iter().zip(["hello", "long"]) {
        assert_eq!(job.format("text").unwrap(), expected("chat")[name]["text"]);
    }
}

#[test]
fn requests_differ_unless_they_have_a_seed() {
    let (model, hot) = (&mut open("chat"), greedy().temperature(3.0));
    let mut text = |settings: &Settings| model.generate("a", settings).unwrap().text().unwrap();
    assert_ne!(text(&hot), text(&hot));
    assert_eq!(text(&hot.clone().seed(7)), text(&hot.seed(7)));
}

#[test]
fn a_wrong_setting_or_message_is_named() {
    assert_fails(
        Settings::from_json(r#"{"top_k": 1, "max_new_tokens": 1}"#),
        &["max_new_tokens", "max_tokens"],
    );
    assert_fails(Settings::from_json(r#"{"stop": null, "top_k": -1}"#), &["`top_k`"]);
    assert_fails(Message::list_from_json(r#"[{"role": "user"}]"#), &["message 0", "content"]);
    assert_fails(open("chat").generate("a", &greedy().stop("")), &["stop strings"]);
    assert_fails(open("chat").generate("a", &greedy().min_p(2.0)), &["min-p"]);
}
