//! A program with its files, which does one task. Every language's API is a shell around `start` and `step`.

mod job;
mod streams;
mod task;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pteron::{Options, Program, Result, ensure, error};
use serde_json::{Map, Value};

use self::job::Work;
pub use self::job::{Canceller, Job, Request, Step};
pub use self::streams::{Generating, Transcribing};
pub use self::task::Task;
use crate::classify::Classifier;
use crate::embed::{Embedder, Recipe};
use crate::generate::{self, Encoder, Generator, LanguageModel, Prompt, Tokenizer};
use crate::transcribe::{self, Hearing, Transcriber, Transcription};
use crate::{Audio, Class, Files, IS_BARE_WASM, Picture};

/// A model that generates, transcribes, embeds or classifies.
///
/// ```no_run
/// use pteron::Options;
/// use pteron_models::generate::{Message, Settings};
/// use pteron_models::{Audio, Model, Picture};
///
/// # fn main() -> pteron::Result<()> {
/// let options = Options::new();
/// let mut llm = Model::open("smollm2", &options)?;
/// for piece in llm.generate(&[Message::user("Why is the sky blue?")], &Settings::default())? {
///     print!("{}", piece?.text);
/// }
/// let said = Model::open("whisper", &options)?.transcribe(&Audio::open("talk.wav")?)?.text()?;
/// let vectors = Model::open("minilm", &options)?.embed(&["a cat", "a dog"])?;
/// let best = Model::open("resnet", &options)?.classify(&Picture::open("cat.jpg")?, 5)?;
/// # Ok(())
/// # }
/// ```
pub struct Model {
    kind: Kind,
    canceller: Canceller,
}

enum Kind {
    Generate(Box<Generator>),
    Transcribe(Box<Transcriber>),
    Embed(Box<(Embedder, Tokenizer)>),
    Classify(Box<Classifier>),
}

impl Model {
    /// Opens a folder that holds a `.pte` program and Hugging Face's files, or a program that lies beside them.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::from_files(Files::open(path)?, options)
    }

    /// The same for files that may be in memory.
    pub fn from_files(files: Files, options: &Options) -> Result<Self> {
        Self::load(&files.program()?, None, files, None, options)
    }

    /// For a caller that has opened the program, and may name a method and a tokenizer that lies elsewhere.
    #[doc(hidden)]
    pub fn load(
        program: &Program,
        method: Option<&str>,
        files: Files,
        tokenizer: Option<&Path>,
        options: &Options,
    ) -> Result<Self> {
        let (limits, seed, _) = options.for_tasks();
        let files = files.limits(&limits);
        let read =
            || tokenizer.map_or_else(|| Tokenizer::among(&files), |path| Tokenizer::open_with(path, &limits));
        let main = || task::main_method(program, method);
        let kind = match (Task::of(program, method, &files)?, Encoder::find(program)?) {
            (Task::Transcribe, Some((encoder, _))) => {
                let hearing = Hearing::read(&encoder, &files)?;
                let (model, tokenizer) = beside(|| hearing.load(program, options), read)?;
                tokenizer.check_fit(model.vocabulary_len())?;
                Kind::Transcribe(Box::new(Transcriber { model, tokenizer, hearing }))
            }
            (Task::Embed, _) => {
                let meta = program.meta(main()?)?;
                let recipe = Recipe::read(&files, &meta)?;
                Kind::Embed(Box::new(beside(|| Embedder::load(program, &meta, recipe, options), read)?))
            }
            (Task::Classify, _) => {
                Kind::Classify(Box::new(Classifier::load(program, &program.meta(main()?)?, &files, options)?))
            }
            (_, encoder) => {
                let has_several = encoder.is_some() || LanguageModel::is_pair(program);
                let name = if has_several { method.unwrap_or("forward") } else { main()? };
                let (model, tokenizer) = beside(|| LanguageModel::load(program, name, options), read)?;
                Kind::Generate(Box::new(Generator::with_files(model, tokenizer, seed, &files)?))
            }
        };
        Ok(Self { kind, canceller: Canceller::default() })
    }

    /// What it does.
    pub fn task(&self) -> Task {
        match self.kind {
            Kind::Generate(_) => Task::Generate,
            Kind::Transcribe(_) => Task::Transcribe,
            Kind::Embed(_) => Task::Embed,
            Kind::Classify(_) => Task::Classify,
        }
    }

    /// Its generator, if it generates.
    pub fn generator(&self) -> Option<&Generator> {
        if let Kind::Generate(generator) = &self.kind { Some(generator) } else { None }
    }

    /// A handle with which another thread can stop its requests.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Continues a text, or writes the assistant's next turn after some messages.
    pub fn generate(
        &mut self,
        prompt: impl Into<Prompt>,
        settings: &generate::Settings,
    ) -> Result<Generating<'_>> {
        let job = self.start(Request::Generate(prompt.into(), Box::new(settings.clone())))?;
        Ok(Generating { model: self, job, hook: None })
    }

    /// Writes down what is said, in the language that it detects.
    pub fn transcribe(&mut self, audio: &Audio) -> Result<Transcribing<'_>> {
        self.transcribe_with(audio, &transcribe::Settings::default())
    }

    /// The same, with settings.
    pub fn transcribe_with(
        &mut self,
        audio: &Audio,
        settings: &transcribe::Settings,
    ) -> Result<Transcribing<'_>> {
        let job = self.start(Request::Transcribe(audio.clone(), settings.clone()))?;
        Ok(Transcribing { model: self, job, chunks: Box::new(std::iter::empty()) })
    }

    /// A vector for each text. A text that is longer than the model takes is cut, as its files say.
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        let request = Request::Embed(texts.iter().map(|text| text.as_ref().into()).collect());
        self.collect(request, |step| if let Step::Vector(vector) = step { Some(vector) } else { None })
    }

    /// The `top` likeliest classes, best first.
    pub fn classify(&mut self, picture: &Picture, top: usize) -> Result<Vec<Class>> {
        let request = Request::Classify(picture.clone(), top);
        self.collect(request, |step| if let Step::Class(class) = step { Some(class) } else { None })
    }

    fn collect<T>(&mut self, request: Request, pick: fn(Step) -> Option<T>) -> Result<Vec<T>> {
        let (mut job, mut all) = (self.start(request)?, Vec::new());
        loop {
            match self.step(&mut job)? {
                Step::Done => return Ok(all),
                step => all.extend(pick(step)),
            }
        }
    }

    /// Checks a request and prepares its work, which [`step`](Self::step) then does.
    pub fn start(&mut self, request: Request) -> Result<Job> {
        let (canceller, task) = ((self.canceller(), self.canceller.count()), self.task());
        let work = match (&mut self.kind, request) {
            (Kind::Generate(generator), Request::Generate(prompt, settings)) => {
                Work::Generate(Box::new(generator.start(&prompt, &settings)?))
            }
            (Kind::Transcribe(transcriber), Request::Transcribe(audio, settings)) => {
                Work::Transcribe(Box::new(Transcription::new(transcriber, &audio, settings)?))
            }
            (Kind::Embed(_), Request::Embed(texts)) => Work::Embed { texts, done: 0, cut: 0 },
            (Kind::Classify(_), Request::Classify(picture, top)) => {
                ensure!(top > 0, InvalidInput, "no class is asked for; make `top` 1 or more");
                Work::Classify(picture, top)
            }
            (_, request) => return Err(task.mismatch(request.task())),
        };
        Ok(Job { work, canceller, has_failed: false })
    }

    /// Does a little of a job's work: one chunk of a prompt, one token, one encoding or one text.
    ///
    /// After an error the job cannot go on, but the model can start another.
    pub fn step(&mut self, job: &mut Job) -> Result<Step> {
        let (canceller, count) = &job.canceller;
        ensure!(Arc::ptr_eq(&canceller.0, &self.canceller.0), InvalidInput, "this job is another model's");
        if std::mem::replace(&mut job.has_failed, true) {
            return Err(failed());
        }
        ensure!(canceller.count() == *count, Cancelled, "the request was cancelled");
        let step = match (&mut self.kind, &mut job.work) {
            (Kind::Generate(generator), Work::Generate(generation)) => generation.step(generator)?,
            (Kind::Transcribe(transcriber), Work::Transcribe(transcription)) => {
                transcription.step(transcriber)?
            }
            (Kind::Embed(parts), Work::Embed { texts, done, cut }) if *done < texts.len() => {
                let embedded = parts.0.embed(&parts.1, &texts[*done]);
                let (vector, is_cut) =
                    embedded.map_err(|why| why.within(format_args!("text {}", *done + 1)))?;
                (*done, *cut) = (*done + 1, *cut + usize::from(is_cut));
                Step::Vector(vector)
            }
            (Kind::Classify(classifier), Work::Classify(picture, top)) => {
                job.work = Work::Classified(classifier.classify(picture, *top)?.into_iter());
                Step::Pending
            }
            (_, Work::Classified(classes)) => classes.next().map_or(Step::Done, Step::Class),
            _ => Step::Done,
        };
        job.has_failed = false;
        Ok(step)
    }

    /// Steps until there is something else than [`Step::Pending`].
    pub fn next(&mut self, job: &mut Job) -> Result<Step> {
        loop {
            match self.step(job)? {
                Step::Pending => {}
                step => return Ok(step),
            }
        }
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Model({})", self.task().name())
    }
}

fn failed() -> pteron::Error {
    error!(InvalidInput, "this request has failed, and cannot go on; start another")
}

/// Loads a program while another thread, if one can be had, reads its tokenizer. Each takes about as long.
fn beside<T>(
    load: impl FnOnce() -> Result<T>,
    read: impl Fn() -> Result<Tokenizer> + Sync,
) -> Result<(T, Tokenizer)> {
    if IS_BARE_WASM {
        return read().and_then(|tokenizer| Ok((load()?, tokenizer)));
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, &read);
        let loaded = load()?;
        Ok((loaded, thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(&read)?))
    })
}

/// Reads settings from a JSON object. A field that is null keeps its default.
pub(crate) fn settings_from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let mut fields: Map<String, Value> = serde_json::from_str(text)
        .map_err(|why| error!(InvalidInput, "the settings are not a JSON object: {why}"))?;
    fields.retain(|_, value| !value.is_null());
    T::deserialize(&fields).map_err(|why| {
        // The library does not say which field has a wrong value.
        let is_wrong = |field: &(&String, &Value)| {
            T::deserialize(&Map::from_iter([(field.0.clone(), field.1.clone())])).is_err()
        };
        let name = fields.iter().find(is_wrong).map_or("", |(name, _)| name);
        error!(InvalidInput, "the setting `{name:.64}` cannot be used: {why}")
    })
}

pub(crate) fn seconds<S: serde::Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_secs_f64())
}
