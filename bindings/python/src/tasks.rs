//! `pteron_models::Model`, a step at a time.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1};
use pteron_models::generate::{self, Message, Prompt};
use pteron_models::{Canceller, Files, Request, Step, transcribe};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::raise;
use crate::exclusive::Exclusive;
use crate::options::Options;

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Picture(pteron_models::Picture);

#[pymethods]
impl Picture {
    /// A file, or with a width and a height bare pixels.
    #[new]
    fn new(py: Python, source: Source, size: Option<(usize, usize)>) -> PyResult<Self> {
        let read = || match (&source, size) {
            (Source::Path(path), _) => pteron_models::Picture::open(path),
            (Source::Bytes(file), None) => pteron_models::Picture::from_bytes(file),
            (Source::Bytes(pixels), Some((width, height))) => {
                pteron_models::Picture::from_pixels(pixels, width, height)
            }
        };
        py.detach(read).map(Self).map_err(raise)
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Audio(pteron_models::Audio);

#[pymethods]
impl Audio {
    #[new]
    fn new(source: Source) -> PyResult<Self> {
        match source {
            Source::Path(path) => pteron_models::Audio::open(path).map(Self).map_err(raise),
            Source::Bytes(file) => Ok(Self(pteron_models::Audio::from_bytes(file.to_vec()))),
        }
    }

    /// Without samples it is live.
    #[staticmethod]
    fn of(samples: Option<PyReadonlyArray1<f32>>, rate: u32, channels: usize) -> PyResult<Self> {
        let audio = match samples {
            Some(samples) => pteron_models::Audio::from_samples(samples.as_slice()?, rate, channels),
            None => pteron_models::Audio::live(rate, channels),
        };
        audio.map(Self).map_err(raise)
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Model {
    inner: Exclusive<pteron_models::Model>,
    canceller: Canceller,
    #[pyo3(get)]
    task: &'static str,
}

#[derive(FromPyObject)]
enum Folder {
    Path(PathBuf),
    Files(Vec<(String, PyBackedBytes)>),
}

fn start(model: &Bound<Model>, request: pteron::Result<Request>) -> PyResult<Job> {
    let py = model.py();
    let job = model.get().inner.with(py, |inner| py.detach(|| inner.start(request?)).map_err(raise))?;
    Ok(Job { inner: Exclusive::new(job), model: model.clone().unbind() })
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, folder: Folder, options: &Options) -> PyResult<Self> {
        let load = || match &folder {
            Folder::Path(path) => pteron_models::Model::open(path, &options.0),
            Folder::Files(files) => {
                let files = Files::from_bytes(files.iter().map(|(name, bytes)| (name, bytes.to_vec())));
                pteron_models::Model::from_files(files, &options.0)
            }
        };
        let model = py.detach(load).map_err(raise)?;
        Ok(Self { canceller: model.canceller(), task: model.task().name(), inner: Exclusive::new(model) })
    }

    fn generate(
        slf: &Bound<Self>,
        prompt: &str,
        is_messages: bool,
        images: Vec<Py<Picture>>,
        audio: Vec<Py<Audio>>,
        settings: &str,
    ) -> PyResult<Job> {
        let request = || {
            let prompt =
                if is_messages { Prompt::from(Message::list_from_json(prompt)?) } else { prompt.into() };
            let prompt = images.iter().fold(prompt, |prompt, picture| prompt.image(picture.get().0.clone()));
            let prompt =
                audio.iter().fold(prompt, |prompt, recording| prompt.audio(recording.get().0.clone()));
            Ok(Request::Generate(prompt, Box::new(generate::Settings::from_json(settings)?)))
        };
        start(slf, request())
    }

    fn transcribe(slf: &Bound<Self>, audio: &Audio, settings: &str) -> PyResult<Job> {
        start(
            slf,
            transcribe::Settings::from_json(settings)
                .map(|settings| Request::Transcribe(audio.0.clone(), settings)),
        )
    }

    fn embed(slf: &Bound<Self>, texts: Vec<String>) -> PyResult<Job> {
        start(slf, Ok(Request::Embed(texts)))
    }

    fn classify(slf: &Bound<Self>, picture: &Picture, top: usize) -> PyResult<Job> {
        start(slf, Ok(Request::Classify(picture.0.clone(), top)))
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Job {
    inner: Exclusive<pteron_models::Job>,
    model: Py<Model>,
}

#[pymethods]
impl Job {
    /// Works until there is something to give: its kind, and its value. Ctrl-C is heard between steps.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
        self.inner.with(py, |job| {
            self.model.get().inner.with(py, |model| {
                loop {
                    let (kind, value) = match py.detach(|| model.step(job)).map_err(raise)? {
                        Step::Pending => {
                            py.check_signals()?;
                            continue;
                        }
                        Step::Text(piece) => ("piece", piece.text.into_bound_py_any(py)),
                        Step::Segment(said) => {
                            ("piece", (said.start, said.end, said.text).into_bound_py_any(py))
                        }
                        Step::Vector(vector) => {
                            ("piece", PyArray1::from_vec(py, vector).into_bound_py_any(py))
                        }
                        Step::Class(class) => {
                            ("piece", (class.index, class.label, class.probability).into_bound_py_any(py))
                        }
                        Step::Logits => {
                            let (tokens, logits) = job.logits();
                            (
                                "logits",
                                (tokens.to_vec(), PyArray1::from_slice(py, logits)).into_bound_py_any(py),
                            )
                        }
                        Step::NeedsSamples => ("needs_samples", ().into_bound_py_any(py)),
                        Step::Done => ("done", ().into_bound_py_any(py)),
                    };
                    return Ok((kind, value?));
                }
            })
        })
    }

    fn pause_at_logits(&self, py: Python) -> PyResult<()> {
        self.inner.with(py, |job| {
            job.pause_at_logits();
            Ok(())
        })
    }

    fn set_logits(&self, py: Python, logits: PyReadonlyArray1<f32>) -> PyResult<()> {
        self.inner.with(py, |job| job.set_logits(logits.as_slice()?).map_err(raise))
    }

    /// None ends the audio.
    fn feed(&self, py: Python, samples: Option<PyReadonlyArray1<f32>>) -> PyResult<()> {
        let samples = samples.as_ref().map(|samples| samples.as_slice()).transpose()?;
        self.inner.with(py, |job| match samples {
            Some(samples) => job.feed(samples).map_err(raise),
            None => job.end_audio().map_err(raise),
        })
    }

    fn progress(&self, py: Python) -> PyResult<Option<f32>> {
        self.inner.with(py, |job| Ok(job.progress()))
    }

    fn format(&self, py: Python, format: &str) -> PyResult<String> {
        self.inner.with(py, |job| job.format(format).map_err(raise))
    }
}
