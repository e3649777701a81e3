//! Transcribing, on a model that hears 4 seconds at once and writes a word for each tone.

use pteron_builder::model;
use pteron_models::transcribe::{Settings, Transcript};
use pteron_models::{Audio, Request, Step};
use serde_json::json;

use crate::common::*;

const WORDS: [&str; 3] = [" low", " mid", " high"];

/// Each tone is its start and end in seconds, and its index in [`WORDS`].
fn tones(seconds: f64, tones: &[(f64, f64, usize)], rate: u32) -> Vec<f32> {
    let sample = |at: usize| {
        let time = at as f64 / f64::from(rate);
        tones.iter().find(|(start, end, _)| (*start..*end).contains(&time)).map_or(
            0.0,
            |&(start, end, pitch)| {
                let level = (100.0 * (time - start).min(end - time)).min(1.0);
                0.3 * level * (std::f64::consts::TAU * [300.0, 1000.0, 3000.0][pitch] * time).sin()
            },
        )
    };
    (0..(seconds * f64::from(rate)) as usize).map(|at| sample(at) as f32).collect()
}

fn hear(samples: Vec<f32>, settings: &Settings) -> Transcript {
    let audio = Audio::from_samples(samples, 16_000, 1).unwrap();
    open("speech").transcribe_with(&audio, settings).unwrap().transcript().unwrap()
}

#[track_caller]
fn assert_heard(transcript: &Transcript, tones: &[(f64, f64, usize)]) {
    assert_eq!(transcript.text, tones.iter().map(|tone| WORDS[tone.2]).collect::<String>());
    let found: Vec<f32> =
        transcript.segments.iter().flat_map(|it| [it.start as f32, it.end as f32]).collect();
    assert_near(
        &found,
        &tones.iter().flat_map(|tone| [tone.0 as f32, tone.1 as f32]).collect::<Vec<_>>(),
        0.1,
    );
}

#[test]
fn every_format_gives_the_same_words_at_the_same_times() {
    let (mut model, timed) = (open("speech"), Settings::new().timestamps(true));
    for ending in ["wav", "flac", "mp3", "ogg", "opus", "webm", "m4a"] {
        let path = fixture(&format!("tones.{ending}"));
        let transcript =
            model.transcribe_with(&Audio::open(&path).unwrap(), &timed).unwrap().transcript().unwrap();
        assert_heard(&transcript, &[(0.2, 0.6, 0), (1.0, 1.4, 2), (1.8, 2.2, 1)]);
        let in_memory = Audio::from_bytes(std::fs::read(path).unwrap());
        assert_eq!(model.transcribe(&in_memory).unwrap().text().unwrap(), " low high mid");
    }
}

#[test]
fn a_long_recording_loses_and_repeats_nothing_where_its_windows_meet() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut all, mut time) = (vec![(9.0, 9.4, 0)], 9.4);
    while time < 50.0 {
        let start = time + if random.u8(..8) == 0 { 6.0 } else { 0.2 + 0.4 * random.f64() };
        time = start + 0.3 + random.f64();
        all.push((start, time, random.usize(..3)));
    }
    let transcript = hear(tones(60.0, &all, 16_000), &Settings::new().timestamps(true));
    assert_heard(&transcript, &all);
    assert_eq!((transcript.duration, transcript.language.as_deref()), (60.0, Some("en")));
    assert_eq!(hear(tones(60.0, &all, 16_000), &Settings::new()).text, transcript.text);
}

#[test]
fn the_methods_may_have_other_names_and_another_order_of_inputs() {
    let mut files = Copy::of("speech");
    let program = model::Program::read(files.0["model.pte"].clone()).unwrap();
    let [mut encode, mut decode] =
        ["encoder", "text_decoder"].map(|name| program.method(name).unwrap().clone());
    (encode.name, decode.name) = ("encode".into(), "decode".into());
    decode.inputs.swap(1, 2);
    files.0.insert("model.pte".into(), model::Program::new([encode, decode]).to_bytes().unwrap());
    let audio = Audio::open(fixture("tones.flac")).unwrap();
    assert_eq!(files.open().unwrap().transcribe(&audio).unwrap().text().unwrap(), " low high mid");
}

#[test]
fn the_language_is_detected_given_or_translated() {
    let said = |settings: Settings| {
        let transcript = hear(tones(2.0, &[(0.2, 0.6, 2), (1.0, 1.4, 0)], 16_000), &settings);
        format!("{}:{}", transcript.language.unwrap(), transcript.text)
    };
    assert_eq!(said(Settings::new()), "de: hoch tief");
    assert_eq!(said(Settings::new().language("EN-gb")), "en: high low");
    assert_eq!(said(Settings::new().translate(true)), "de: high low");
    let audio = Audio::open(fixture("tones.wav")).unwrap();
    assert_fails(
        open("speech").transcribe_with(&audio, &Settings::new().language("Klingon")),
        &["klingon", "en de"],
    );
    let english = json!({ "decoder_start_token_id": 8, "eos_token_id": 7, "no_timestamps_token_id": 14 });
    let mut english = Copy::of("speech").with("generation_config.json", english).open().unwrap();
    assert_fails(english.transcribe_with(&audio, &Settings::new().language("de")), &["only English"]);
}

#[test]
fn silence_and_noise_get_no_text() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut noise =
        |seconds: usize| (0..16_000 * seconds).map(|_| 0.2 * (random.f32() - 0.5)).collect::<Vec<_>>();
    // The last stands out from its background, so only the model can tell.
    for samples in
        [vec![0.0; 1], vec![0.0; 160_000], noise(9), [vec![0.0; 8000], noise(1), vec![0.0; 8000]].concat()]
    {
        let transcript = hear(samples, &Settings::new());
        assert_eq!((&*transcript.text, transcript.language), ("", None));
    }
}

#[test]
fn live_samples_give_text_at_a_pause_however_they_arrive() {
    let all = [(0.2, 0.6, 1), (2.4, 2.8, 0), (3.0, 3.4, 2)];
    let stereo: Vec<f32> =
        tones(3.6, &all, 44_100).into_iter().flat_map(|sample| [2.0 * sample, 0.0]).collect();
    let (mut model, live, timed) =
        (open("speech"), Audio::live(44_100, 2).unwrap(), Settings::new().timestamps(true));
    for len in [777, stereo.len()] {
        let stream = model.transcribe_with(&live, &timed).unwrap().fed_by(stereo.chunks(len).map(Vec::from));
        assert_heard(&stream.transcript().unwrap(), &all);
    }
    let mut job = model.start(Request::Transcribe(live, timed)).unwrap();
    assert_eq!(model.next(&mut job).unwrap(), Step::NeedsSamples);
    job.feed(&stereo[..200_000]).unwrap();
    assert!(matches!(model.next(&mut job).unwrap(), Step::Segment(segment) if segment.text == " mid"));
    assert_eq!(model.next(&mut job).unwrap(), Step::NeedsSamples);
    job.end_audio().unwrap();
    assert_fails(job.feed(&[0.0]), &["has not ended"]);
}

#[test]
fn bad_audio_is_refused_with_the_cause() {
    let (mut model, wav) = (open("speech"), std::fs::read(fixture("tones.wav")).unwrap());
    let samples = |samples: &[f32]| Audio::from_samples(samples, 16_000, 1).unwrap();
    for (audio, cause) in [
        (Audio::from_bytes(vec![]), "is empty"),
        (Audio::from_bytes(b"not a recording".repeat(99)), "convert it to WAV"),
        (Audio::from_bytes(wav[..44].to_vec()), "no samples"),
        (samples(&[]), "no samples"),
        (samples(&[0.0, f32::NAN]), "a sample of NaN"),
        (samples(&[20_000.0]), "from -1 to 1"),
    ] {
        assert_fails(model.transcribe(&audio), &[cause]);
    }
    assert_fails(Audio::live(16, 1), &["16 Hz"]);
    assert_fails(Audio::live(16_000, 0), &["0 channels"]);
    assert_fails(Audio::from_samples(vec![0.0; 3], 16_000, 2), &["3 samples"]);
    let cut = Audio::from_bytes(wav[..wav.len() * 2 / 3].to_vec());
    assert_eq!(model.transcribe(&cut).unwrap().text().unwrap(), " low high");
}

#[test]
fn a_damaged_file_gives_text_or_one_line() {
    let (mut model, mut random) = (open("speech"), fastrand::Rng::with_seed(2));
    let mut refused = 0;
    for ending in ["wav", "flac", "mp3", "ogg", "opus", "webm", "m4a"].repeat(3) {
        let mut file = std::fs::read(fixture(&format!("tones.{ending}"))).unwrap();
        file.truncate(random.usize(100..2000));
        (0..4).for_each(|_| file[random.usize(..100)] = random.u8(..));
        if let Err(error) = model.transcribe(&Audio::from_bytes(file)).and_then(|stream| stream.text()) {
            assert!(
                error.to_string().starts_with("the audio") && !error.to_string().contains('\n'),
                "{error}"
            );
            refused += 1;
        }
    }
    assert!(refused > 0);
}
