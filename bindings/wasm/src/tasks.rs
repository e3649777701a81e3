//! A model that does a whole task, the jobs that the host has handles on, and the requests that use them.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use pteron::foreign::Buffer;
use pteron::{Bytes, Result, bail, error};
use pteron_models::generate::{self, Message, Prompt};
use pteron_models::{Audio, Files, Job, Model, Picture, Request, Step, transcribe};
use serde_json::{Value as Json, json};

use crate::session::{items, options, text};

#[derive(Default)]
pub(crate) struct Tasks {
    model: Option<Model>,
    jobs: BTreeMap<u64, Job>,
    last_handle: u64,
    /// What the last reply points to.
    vector: Vec<f32>,
}

fn floats(part: &[u8]) -> Vec<f32> {
    part.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

fn count(json: &Json) -> usize {
    json.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

fn span<T>(elements: &[T]) -> Json {
    json!([elements.as_ptr().addr(), size_of_val(elements)])
}

/// A file, or pixels if it has a width.
fn picture(info: &Json, part: Buffer) -> Result<Picture> {
    match info["width"].is_null() {
        true => Picture::from_bytes(&part).map_err(|why| why.within(format_args!("{}", text(&info["name"])))),
        false => Picture::from_pixels(&part, count(&info["width"]), count(&info["height"])),
    }
}

/// A file, or samples if it has a rate.
fn audio(info: &Json, part: Buffer) -> Result<Audio> {
    let (rate, channels) = (count(&info["rate"]) as u32, count(&info["channels"]));
    match (info.get("rate"), info["live"] == true) {
        (None, _) => Ok(Audio::from_bytes(Bytes::new(part))),
        (_, false) => Audio::from_samples(floats(&part), rate, channels),
        (_, true) => Audio::live(rate, channels),
    }
}

/// Each picture and each recording has a part, in that order.
fn parse(request: &Json, parts: Vec<Buffer>) -> Result<Request> {
    let mut parts = parts.into_iter();
    let mut part = || parts.next().unwrap_or_default();
    let settings = text(&request["settings"]);
    Ok(match text(&request["task"]) {
        "generate" => {
            let mut prompt = match request["messages"].as_str() {
                Some(messages) => Prompt::from(Message::list_from_json(messages)?),
                None => Prompt::from(text(&request["text"])),
            };
            for info in items(&request["images"]) {
                prompt = prompt.image(picture(info, part())?);
            }
            for info in items(&request["audio"]) {
                prompt = prompt.audio(audio(info, part())?);
            }
            Request::Generate(prompt, Box::new(generate::Settings::from_json(settings)?))
        }
        "transcribe" => {
            Request::Transcribe(audio(&request["audio"], part())?, transcribe::Settings::from_json(settings)?)
        }
        "embed" => Request::Embed(items(&request["texts"]).iter().map(|one| text(one).into()).collect()),
        _ => Request::Classify(
            picture(&request["picture"], part())?,
            request.get("top").map_or(Request::TOP, count),
        ),
    })
}

impl Tasks {
    pub(crate) fn answer(&mut self, request: &Json, mut parts: Vec<Buffer>) -> Result<Json> {
        let handle = request["handle"].as_u64().unwrap_or(0);
        let model = self.model.as_mut().ok_or_else(|| error!(InvalidInput, "no model is loaded"));
        let job = self
            .jobs
            .get_mut(&handle)
            .ok_or_else(|| error!(InvalidInput, "this request was ended; start another"));
        match text(&request["then"]) {
            "files" => Ok(json!(Files::SIDE_FILES)),
            "open" => {
                let files = Files::from_bytes(
                    items(&request["files"]).iter().map(text).zip(parts.into_iter().map(Bytes::new)),
                );
                Ok(self
                    .model
                    .insert(Model::from_files(files, &options(&request["options"])?)?)
                    .task()
                    .name()
                    .into())
            }
            "start" => {
                let mut job = model?.start(parse(request, parts)?)?;
                if request["hasHook"] == true {
                    job.pause_at_logits();
                }
                self.last_handle += 1;
                self.jobs.insert(self.last_handle, job);
                Ok(self.last_handle.into())
            }
            "step" => {
                let job = job?;
                let (kind, value) = match model?.step(job)? {
                    Step::Text(piece) => ("piece", piece.text.into()),
                    Step::Segment(segment) => ("piece", json!(segment)),
                    Step::Class(class) => ("piece", json!(class)),
                    Step::Vector(vector) => {
                        self.vector = vector;
                        ("vector", span(&self.vector))
                    }
                    Step::Logits => {
                        let (tokens, logits) = job.logits();
                        ("logits", json!([span(tokens), span(logits)]))
                    }
                    Step::NeedsSamples => ("needsSamples", Json::Null),
                    Step::Pending => ("pending", Json::Null),
                    Step::Done => {
                        let formats = ["json", "srt", "vtt"].into_iter();
                        ("done", formats.filter_map(|name| Some((name, job.format(name).ok()?))).collect())
                    }
                };
                Ok(json!({ "kind": kind, "value": value, "progress": job.progress() }))
            }
            "logits" => job?.set_logits(&floats(&parts.pop().unwrap_or_default())).map(Json::from),
            "feed" => match parts.pop() {
                Some(samples) => job?.feed(&floats(&samples)).map(Json::from),
                None => job?.end_audio().map(Json::from),
            },
            "free" => Ok(self.jobs.remove(&handle).is_some().into()),
            other => bail!(
                Unsupported,
                "pteron-tasks.wasm cannot `{other}`; serve it and its JavaScript from one package"
            ),
        }
    }
}
