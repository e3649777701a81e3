//! `pteron generate`

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pteron::{ErrorKind, Result, ensure, error};
use pteron_models::generate::{Message, Prompt, Reply, Settings, Stop};
use pteron_models::{Audio, Model, Request, Step, Task};
use serde_json::Value;

use super::progress::Progress;
use crate::model::MethodArgs;
use crate::text::{count, json_line, note};
use crate::{claims, files};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("asked").args(["prompt", "prompt_file", "messages"]).multiple(true))]
pub struct Generate {
    #[command(flatten)]
    model: MethodArgs,
    /// A tokenizer.json, tokenizer.model or tokenizer.bin, or a folder with one [default: the model's folder]
    #[arg(long, value_name = "PATH")]
    tokenizer: Option<PathBuf>,
    /// The text to continue, or with --chat the question
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present_any = ["prompt_file", "messages", "chat", "system"])]
    prompt: Option<String>,
    /// Read the prompt from this file, or with --prompt put it after that and a blank line; - is stdin
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Write the next turn after a JSON list of {"role", "content"}, and after the prompt if there is one
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// A picture for a multimodal model. It goes where the prompt has <image>, or else first (repeatable)
    #[arg(long, value_name = "FILE", requires = "asked")]
    image: Vec<PathBuf>,
    /// A recording, likewise, for <audio> (repeatable)
    #[arg(long, value_name = "FILE", requires = "asked")]
    audio: Vec<PathBuf>,
    /// Use the chat template. Without --prompt, hold a conversation: one turn on each line of stdin
    #[arg(long)]
    chat: bool,
    /// Instructions that come before the conversation; implies --chat
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens to generate in one turn [default: until the model stops, or its context is full]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// 0 always takes the likeliest token; 1 keeps the model's own odds
    #[arg(long, value_name = "T", default_value_t = Settings::default().temperature, allow_negative_numbers = true)]
    #[arg(value_parser = |text: &str| up_to(text, f32::MAX).ok_or("write a number from 0 up"))]
    temperature: f32,
    /// Choose only among the K likeliest tokens; 0 means all
    #[arg(long, value_name = "K", default_value_t = Settings::default().top_k)]
    top_k: usize,
    /// Choose only among the likeliest tokens that together have this share of the odds
    #[arg(long, value_name = "P", default_value_t = Settings::default().top_p, allow_negative_numbers = true)]
    #[arg(value_parser = |text: &str| up_to(text, 1.0).ok_or("write a number from 0 to 1"))]
    top_p: f32,
    /// Leave out the tokens with less than this share of the likeliest one's odds
    #[arg(long, value_name = "P", default_value_t = Settings::default().min_p, allow_negative_numbers = true)]
    #[arg(value_parser = |text: &str| up_to(text, 1.0).ok_or("write a number from 0 to 1"))]
    min_p: f32,
    /// Above 1, such as 1.2, it makes tokens that are already there less likely
    #[arg(long, value_name = "X", default_value_t = Settings::default().repetition_penalty, allow_negative_numbers = true)]
    #[arg(value_parser = |text: &str| up_to(text, 100.0).filter(|x| *x >= 0.01).ok_or("write a number from 0.01 to 100"))]
    repetition_penalty: f32,
    /// End before this text (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Write only JSON that meets the JSON Schema in this file
    #[arg(long, value_name = "FILE", group = "constraint")]
    json_schema: Option<PathBuf>,
    /// Write only text that this regular expression matches whole
    #[arg(long, value_name = "REGEX", group = "constraint", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Write only text that follows the Lark grammar in this file
    #[arg(long, value_name = "FILE", group = "constraint")]
    grammar: Option<PathBuf>,
    /// A JSON list of tools' descriptions, for the chat template
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// A variable for the chat template, such as enable_thinking=false. VALUE is JSON, or else text (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    variable: Vec<(String, Value)>,
    /// Print each reply as one JSON object, with its text, why it ended and its speed
    #[arg(long)]
    json: bool,
}

fn variable(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    // As a template's author would write them, these are not text, which would count as true.
    let json = if matches!(value, "True" | "False") { &value.to_lowercase() } else { value };
    Ok((name.into(), serde_json::from_str(json).unwrap_or_else(|_| value.into())))
}

/// What `parse` makes of a file's text, if a file is named.
fn read<T>(path: Option<&Path>, parse: impl FnOnce(String) -> Result<T>) -> Result<Option<T>> {
    let parsed =
        |path| parse(files::read_text(path)?).map_err(|why| why.within(format_args!("{}", path.display())));
    path.map(parsed).transpose()
}

fn up_to(text: &str, most: f32) -> Option<f32> {
    text.parse().ok().filter(|number| (0.0..=most).contains(number))
}

/// The next line of stdin. One that is longer than `most` bytes is an error, since it may never end.
fn read_line(most: usize) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let read = io::stdin().lock().take(most as u64).read_until(b'\n', &mut line);
    let len = read.map_err(|why| error!(Io, "cannot read stdin: {why}"))?;
    ensure!(
        len < most || line.ends_with(b"\n"),
        Limit,
        "the prompt is too long: a line has over {most} bytes; shorten it, or export the model with a longer context"
    );
    Ok((len > 0).then_some(line))
}

impl Generate {
    pub fn execute(&self) -> Result<()> {
        let (settings, prompt) = (self.settings()?, self.prompt()?);
        let mut model = super::open(&self.model, Task::Generate, self.tokenizer.as_deref())?;
        match prompt {
            Some(prompt) => self.turn(&mut model, prompt, &settings).map(drop),
            None => self.converse(&mut model, &settings),
        }
    }

    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::new().temperature(self.temperature).top_k(self.top_k).top_p(self.top_p);
        settings = settings.min_p(self.min_p).repetition_penalty(self.repetition_penalty).chat(self.chat);
        (settings.max_tokens, settings.stop) = (self.max_tokens, self.stop.clone());
        (settings.system, settings.regex) = (self.system.clone(), self.regex.clone());
        settings.json_schema = read(self.json_schema.as_deref(), Ok)?;
        settings.grammar = read(self.grammar.as_deref(), Ok)?;
        let list = |text: String| {
            serde_json::from_str(&text)
                .map_err(|why| error!(InvalidInput, "it is not a JSON list of tools: {why}"))
        };
        settings.tools = read(self.tools.as_deref(), list)?.unwrap_or_default();
        settings.variables = self.variable.iter().cloned().collect();
        Ok(settings)
    }

    /// None asks for a conversation.
    fn prompt(&self) -> Result<Option<Prompt>> {
        // Editors end a file with a newline, which its author does not think of as part of the text.
        let stored = read(self.prompt_file.as_deref(), |text| {
            Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
        })?;
        let text = self.prompt.iter().cloned().chain(stored).reduce(|first, second| first + "\n\n" + &second);
        let mut prompt = match (read(self.messages.as_deref(), |text| Message::list_from_json(&text))?, text)
        {
            (Some(messages), text) => {
                Prompt::from([messages, text.map(Message::user).into_iter().collect()].concat())
            }
            (None, Some(text)) => Prompt::from(text),
            (None, None) => return Ok(None),
        };
        for path in &self.image {
            prompt = prompt.image(super::read_picture(path)?);
        }
        for path in &self.audio {
            prompt = prompt.audio(claims::read(path).and_then(|()| Audio::open(path))?);
        }
        Ok(Some(prompt))
    }

    fn converse(&self, model: &mut Model, settings: &Settings) -> Result<()> {
        // So that a missing template is reported before the user has typed a turn.
        drop(model.generate(&[Message::user("Hello")], &settings.clone().seed(0))?);
        let longest = model.generator().map_or(0, |generator| generator.max_prompt_len());
        let (mut messages, is_person) = (Vec::new(), io::stdin().is_terminal());
        let say = |text: &str| _ = is_person.then(|| write!(io::stderr(), "{text}"));
        say("Type /new to start again, and /quit or Ctrl-D to leave.\n\n> ");
        while let Some(line) = read_line(longest)? {
            match files::decode(&line).trim() {
                "" => {}
                "/quit" => return Ok(()),
                "/new" => messages.clear(),
                text => {
                    messages.push(Message::user(text));
                    match self.turn(model, Prompt::from(&messages), settings) {
                        Ok(None) => return Ok(()),
                        Ok(Some(reply)) => messages.push(Message::assistant(reply)),
                        Err(error) if is_person && error.kind() != ErrorKind::Io => {
                            messages.pop();
                            note(format_args!("{error}. That turn is forgotten; /new forgets them all"));
                        }
                        Err(error) if error.kind() == ErrorKind::Limit && messages.len() > 1 => {
                            return Err(error.within(format_args!("the conversation has filled the context")));
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
            say("\n> ");
        }
        say("\n");
        Ok(())
    }

    /// Streams one reply to stdout, and tells stderr how it went. It gives the text, unless the reader has gone.
    fn turn(&self, model: &mut Model, prompt: Prompt, settings: &Settings) -> Result<Option<String>> {
        let mut job = model.start(Request::Generate(prompt, Box::new(settings.clone())))?;
        let mut step = Progress::new("reading the prompt").next(model, &mut job)?;
        while let Step::Text(piece) = step {
            if !self.json && !super::print_text(&piece.text)? {
                return Ok(None);
            }
            // The message must not run on from the text.
            step = model.next(&mut job).inspect_err(|_| _ = (!self.json).then(|| files::print("\n")))?;
        }
        files::print(if self.json { json_line(job.format("json")?) } else { "\n".into() })?;
        let Some(reply) = job.reply() else { return Ok(None) };

        let rate = |tokens: usize, time: Duration| match tokens as f64 / time.as_secs_f64() {
            rate if rate.is_normal() => format!(", {rate:.1} tokens/s"),
            _ => String::new(),
        };
        let Reply { prompt_tokens, prompt_time, new_tokens, decode_time, .. } = *reply;
        _ = writeln!(
            io::stderr(),
            "prompt: {}{}; generated: {}{}",
            count(prompt_tokens, "token"),
            rate(prompt_tokens, prompt_time),
            count(new_tokens, "token"),
            rate(new_tokens.saturating_sub(1), decode_time)
        );
        if reply.loops_cut > 0 {
            note(
                "a string or a list that only repeated itself was ended; try --repetition-penalty 1.2, or bound it in the schema",
            );
        }
        if reply.stop == Stop::ContextFull {
            let context = model.generator().map_or(0, |generator| generator.model().context_len());
            note(format_args!(
                "the text is cut short: the context of {context} tokens is full; export a longer one"
            ));
        }
        Ok(Some(reply.text.clone()))
    }
}
