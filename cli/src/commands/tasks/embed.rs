//! `pteron embed`

use std::path::PathBuf;

use pteron::{DType, Result, ensure};
use pteron_models::{Request, Step, Task};

use super::progress::Progress;
use crate::array::Array;
use crate::formats::npy;
use crate::model::MethodArgs;
use crate::saving::{self, OutputFile};
use crate::text::{count, excerpt, note, printable};
use crate::{claims, files};

/// How many of a vector's numbers the summary shows.
const SHOWN: usize = 4;

#[derive(clap::Args)]
pub struct Embed {
    #[command(flatten)]
    model: MethodArgs,
    /// The texts
    #[arg(required_unless_present = "file")]
    text: Vec<String>,
    /// Embed each line of this file too, up to the last that is not blank; - is stdin
    #[arg(long, short, value_name = "FILE", visible_alias = "lines")]
    file: Option<PathBuf>,
    /// Print the vectors in full, as a JSON list of lists
    #[arg(long)]
    json: bool,
    /// Save the vectors as .npy, a row for each text
    #[arg(long, short, value_name = "FILE.npy")]
    output: Option<PathBuf>,
}

impl Embed {
    pub fn execute(&self) -> Result<()> {
        self.file.iter().try_for_each(|path| claims::read(path))?;
        let claim = |path: &PathBuf| {
            let is_npy = files::extension(path) == "npy";
            ensure!(
                is_npy,
                InvalidInput,
                "--output {} must end in .npy; for JSON, print it with --json",
                path.display()
            );
            OutputFile::claim("--output", path)
        };
        let (output, mut texts) = (self.output.as_ref().map(claim).transpose()?, self.text.clone());
        if let Some(path) = &self.file {
            let text = files::read_text(path)?;
            texts.extend(text.trim_end().lines().map(String::from));
            if let Some(at) = text.trim_end().lines().position(|line| line.trim().is_empty()) {
                note(format_args!(
                    "blank lines, such as line {}, get a vector too, so that rows match lines",
                    at + 1
                ));
            }
            ensure!(
                !texts.is_empty(),
                InvalidInput,
                "{} is empty; write a text on each line",
                path.display()
            );
        }
        let mut model = super::open(&self.model, Task::Embed, None)?;
        let (mut job, mut progress) =
            (model.start(Request::Embed(texts.clone()))?, Progress::new("embedding"));
        let mut vectors = Vec::new();
        while let Step::Vector(vector) = progress.next(&mut model, &mut job)? {
            vectors.push(vector);
        }
        drop(progress);
        if job.cut_texts() > 0 {
            note(format_args!(
                "only the start of {} is embedded, since the model takes no more",
                count(job.cut_texts(), "long text")
            ));
        }

        if let Some(output) = &output {
            let bytes: Vec<u8> = vectors.iter().flatten().flat_map(|value| value.to_ne_bytes()).collect();
            let array = Array::new(DType::F32, vec![vectors.len(), vectors[0].len()], bytes)?;
            saving::save(output, |out| npy::write(&array, out))?;
        }
        if self.json {
            files::print_with(|out| {
                serde_json::to_writer(&mut *out, &vectors).map_err(Into::into).and_then(|()| writeln!(out))
            })?;
        } else if output.is_none() {
            let line = |(text, vector): (&String, &Vec<f32>)| {
                let first: String = vector.iter().take(SHOWN).map(|value| format!("{value:7.4}, ")).collect();
                format!("[{first}... {} in all]  {}\n", vector.len(), printable(&excerpt(text)))
            };
            files::print(texts.iter().zip(&vectors).map(line).collect::<String>())?;
            note("for the whole vectors, add --json or -o FILE.npy");
        }
        Ok(())
    }
}
