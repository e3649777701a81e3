//! `pteron generate`

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use pteron::{ErrorKind, Result, ensure, error};
use pteron_models::generate::{Generator, LanguageModel, Message, Reply, Settings, Stop, Tokenizer};

use crate::model::MethodArgs;
use crate::text::{count, note};
use crate::{files, limits};

#[derive(clap::Args)]
pub struct Generate {
    #[command(flatten)]
    model: MethodArgs,
    /// A tokenizer.json, a tokenizer.model (SentencePiece, or Llama 3's), a tokenizer.bin, or a folder with one
    #[arg(long, value_name = "PATH")]
    tokenizer: PathBuf,
    /// The text to continue, or with --chat the question
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["chat", "system"], allow_hyphen_values = true)]
    prompt: Option<String>,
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
        self.model.claim_with_tokenizer(&self.tokenizer)?;
        let program = self.model.program.open()?;
        let is_pair = self.model.method.is_none() && LanguageModel::is_pair(&program);
        let name = if is_pair { "forward" } else { self.model.name(&program)? };
        let (model, tokenizer) = std::thread::scope(|scope| -> Result<_> {
            let open = || Tokenizer::open_with(&self.tokenizer, &limits::current());
            let thread = std::thread::Builder::new().spawn_scoped(scope, open);
            let model = LanguageModel::load(&program, name, &self.model.options()?)?;
            let tokenizer = thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(open)?;
            Ok((model, tokenizer))
        })?;
        let mut messages: Vec<Message> = self.system.iter().map(Message::system).collect();
        let is_chat = self.chat || self.system.is_some();
        if is_chat {
            // So that a missing template is reported before the user has typed a turn.
            tokenizer.chat_prompt(&[&messages[..], &[Message::user("Hello")]].concat())?;
        }
        let mut generator = Generator::new(model, tokenizer, self.model.seed)?;
        match &self.prompt {
            Some(prompt) if is_chat => {
                messages.push(Message::user(prompt));
                self.turn(&mut generator, |generator, settings, print| {
                    generator.chat(&messages, settings, print)
                })?;
            }
            Some(prompt) => {
                self.turn(&mut generator, |generator, settings, print| {
                    generator.complete(prompt, settings, print)
                })?;
            }
            None => self.converse(&mut generator, messages)?,
        }
        Ok(())
    }

    fn converse(&self, generator: &mut Generator, mut messages: Vec<Message>) -> Result<()> {
        let (opening, is_person) = (messages.len(), io::stdin().is_terminal());
        let say = |text: &str| _ = is_person.then(|| write!(io::stderr(), "{text}"));
        say("Type /new to start again, and /quit or Ctrl-D to leave.\n\n> ");
        while let Some(line) = read_line(generator.max_prompt_len())? {
            match files::decode(&line).trim() {
                "" => {}
                "/quit" => return Ok(()),
                "/new" => messages.truncate(opening),
                text => {
                    messages.push(Message::user(text));
                    match self.turn(generator, |generator, settings, print| {
                        generator.chat(&messages, settings, print)
                    }) {
                        Ok(reply) if reply.stop == Stop::Cancelled => return Ok(()),
                        Ok(reply) => messages.push(Message::assistant(reply.text)),
                        Err(error) if is_person && error.kind() != ErrorKind::Io => {
                            messages.pop();
                            note(format_args!("{error}. That turn is forgotten; /new forgets them all"));
                        }
                        Err(error) if error.kind() == ErrorKind::Limit && messages.len() > opening + 1 => {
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

    /// Streams one reply to stdout, and tells stderr how it went.
    fn turn(
        &self,
        generator: &mut Generator,
        generate: impl FnOnce(&mut Generator, &Settings, &mut dyn FnMut(&str) -> ControlFlow<()>) -> Result<Reply>,
    ) -> Result<Reply> {
        let mut settings = Settings::default();
        (settings.max_tokens, settings.temperature) = (self.max_tokens, self.temperature);
        (settings.top_k, settings.top_p) = (self.top_k, self.top_p);
        let (is_terminal, mut printed) = (io::stdout().is_terminal(), Ok(true));
        let is_escape = |c: char| is_terminal && c.is_control() && !matches!(c, '\n' | '\t');
        let reply = generate(generator, &settings, &mut |text| {
            printed = files::print_while_read(text.replace(is_escape, "\u{FFFD}"));
            if matches!(printed, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        printed?;
        files::print("\n")?;

        let rate = |tokens: usize, time: Duration| match tokens as f64 / time.as_secs_f64() {
            rate if rate.is_normal() => format!(", {rate:.1} tokens/s"),
            _ => String::new(),
        };
        let Reply { prompt_tokens, prompt_time, new_tokens, decode_time, .. } = reply;
        _ = writeln!(
            io::stderr(),
            "prompt: {}{}; generated: {}{}",
            count(prompt_tokens, "token"),
            rate(prompt_tokens, prompt_time),
            count(new_tokens, "token"),
            rate(new_tokens.saturating_sub(1), decode_time)
        );
        if reply.stop == Stop::ContextFull {
            let context = generator.model().context_len();
            note(format_args!(
                "the text is cut short: the context of {context} tokens is full; export a longer one"
            ));
        }
        Ok(reply)
    }
}
