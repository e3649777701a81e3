//! Whisper's special tokens, and the rules for which token may come next.

use pteron::{Result, bail, ensure, error};
use serde_json::Value;

use super::Settings;
use crate::Files;
use crate::generate::Sampler;

const BANNED: f32 = f32::NEG_INFINITY;

/// Text comes first, then `end`, the other special tokens, `untimed`, and a token for each time.
pub(super) struct Tokens {
    pub start: u32,
    pub end: u32,
    untimed: u32,
    /// Each language's code and token, and the tokens for transcribing and translating. A model of English has none.
    languages: Vec<(String, u32)>,
    tasks: Option<[u32; 2]>,
    never: Vec<u32>,
    never_first: Vec<u32>,
    /// The latest time that the first phrase may start at.
    latest_start: usize,
    pub positions: usize,
}

fn id(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn ids(value: &Value) -> Vec<u32> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(id).collect()
}

/// The log of the sum of the odds that some logits stand for.
pub(super) fn log_total(logits: &[f32]) -> f32 {
    let best = Sampler::best(logits);
    // The rest add less than a hundredth of a percent.
    best + logits
        .iter()
        .filter(|&&logit| logit > best - 20.0)
        .map(|logit| (logit - best).exp())
        .sum::<f32>()
        .ln()
}

impl Tokens {
    pub fn read(files: &Files, stated_start: Option<u32>) -> Result<Self> {
        let (generation, config) = (files.object("generation_config.json")?, files.object("config.json")?);
        let get = |key: &str| generation.get(key).filter(|value| !value.is_null()).unwrap_or(&config[key]);
        let (start, end) =
            (id(get("decoder_start_token_id")).or(stated_start), ids(get("eos_token_id")).first().copied());
        let (Some(start), Some(end), Some(untimed)) = (start, end, id(get("no_timestamps_token_id"))) else {
            let name = if generation.is_null() {
                "generation_config.json"
            } else {
                "generation_config.json of Whisper's"
            };
            return Err(files.lacks(name, "names the tokens for languages and times"));
        };
        let listed = generation["lang_to_id"].as_object().filter(|_| generation["is_multilingual"] != false);
        let language =
            |(name, token): (&String, &Value)| Some((name.trim_matches(['<', '|', '>']).into(), id(token)?));
        let languages: Vec<_> = listed.into_iter().flatten().filter_map(language).collect();
        let task = |name: &str| id(&generation["task_to_id"][name]).filter(|_| !languages.is_empty());
        let count = |key: &str| id(get(key)).map(|count| count as usize);
        Ok(Self {
            start,
            end,
            untimed,
            tasks: task("transcribe").zip(task("translate")).map(Into::into),
            languages,
            never: ids(get("suppress_tokens")),
            never_first: ids(get("begin_suppress_tokens")),
            latest_start: count("max_initial_timestamp_index").unwrap_or(50),
            positions: count("max_target_positions").or(count("max_length")).unwrap_or(usize::MAX),
        })
    }

    pub fn check_fit(&self, vocabulary: usize) -> Result<()> {
        let mut special =
            self.languages.iter().map(|it| it.1).chain(self.tasks.into_iter().flatten()).chain([self.start]);
        ensure!(
            special.all(|token| self.end < token && token < self.untimed)
                && (self.untimed as usize) < vocabulary - 1,
            InvalidInput,
            "generation_config.json does not fit the program, which has {vocabulary} tokens; use the model's own file"
        );
        Ok(())
    }

    /// The token of the language that the settings name, if they do and the model has one.
    pub fn language(&self, settings: &Settings) -> Result<Option<u32>> {
        let given = settings.language.as_deref().unwrap_or("auto").trim().to_lowercase();
        // A locale, such as pt-BR, starts with its language.
        let code = given.split(['-', '_']).next().unwrap_or_default();
        if self.languages.is_empty() && (settings.translate || !matches!(code, "en" | "auto")) {
            bail!(
                InvalidInput,
                "this model knows only English; use a multilingual one, such as openai/whisper-tiny"
            );
        } else if self.languages.is_empty() || code == "auto" {
            return Ok(None);
        }
        let found = self.languages.iter().find(|(known, _)| known == code);
        found.map(|(_, token)| Some(*token)).ok_or_else(|| {
            let codes: Vec<&str> = self.languages.iter().map(|(code, _)| &**code).collect();
            error!(
                InvalidInput,
                "the model has no language \"{code:.32}\"; give one of these codes: {}",
                codes.join(" ")
            )
        })
    }

    pub fn code(&self, language: Option<u32>) -> &str {
        self.languages.iter().find(|(_, token)| Some(*token) == language).map_or("en", |(code, _)| code)
    }

    /// The likeliest language, by the logits after the start token.
    pub fn detect(&self, logits: &[f32]) -> Option<u32> {
        self.languages
            .iter()
            .map(|it| it.1)
            .max_by(|&a, &b| logits[a as usize].total_cmp(&logits[b as usize]))
    }

    /// The odds that nobody speaks, by the same logits.
    pub fn no_speech(&self, logits: &[f32]) -> f32 {
        (logits[self.untimed as usize - 1] - log_total(logits)).exp()
    }

    pub fn prompt(&self, language: Option<u32>, translates: bool, is_timed: bool) -> Vec<u32> {
        let task = self.tasks.map(|tasks| tasks[usize::from(translates)]);
        [Some(self.start), language, task, (!is_timed).then_some(self.untimed)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The time that a token stands for, in steps of two frames.
    pub fn time(&self, token: u32) -> Option<usize> {
        token.checked_sub(self.untimed + 1).map(|time| time as usize)
    }

    /// Rules out what cannot follow the tokens that were written after the prompt.
    pub fn mask(&self, logits: &mut [f32], written: &[u32], is_timed: bool) {
        for &token in self.never.iter().chain(self.never_first.iter().filter(|_| written.is_empty())) {
            logits.get_mut(token as usize).into_iter().for_each(|logit| *logit = BANNED);
        }
        let (words, times) = logits.split_at_mut(self.untimed as usize + 1);
        words[self.end as usize + 1..].fill(BANNED);
        // Times come in pairs, one that closes a phrase and one that opens the next, and never go back.
        let is_time =
            |back: usize| written.len().checked_sub(back).is_none_or(|at| self.time(written[at]).is_some());
        let last = written.iter().rev().find_map(|&token| self.time(token));
        let allowed = match (last, is_time(1), is_time(2)) {
            _ if !is_timed => 0..0,
            (None, ..) => {
                words.fill(BANNED);
                0..self.latest_start + 1
            }
            (_, true, true) => 0..0,
            (Some(last), true, false) => {
                words[..self.end as usize].fill(BANNED);
                last..usize::MAX
            }
            (Some(last), false, _) => last + 1..usize::MAX,
        };
        times
            .iter_mut()
            .enumerate()
            .filter(|(time, _)| !allowed.contains(time))
            .for_each(|(_, logit)| *logit = BANNED);
        // The odds of a time are spread over its neighbours, so they count together.
        if !allowed.is_empty() && log_total(times) > Sampler::best(words) {
            words.fill(BANNED);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tokens that are left of: words 0 to 2, the end, the start, no speech, untimed, and times 7 to 10.
    fn allowed(written: &[u32], is_timed: bool, time_logit: f32) -> Vec<usize> {
        let (never, never_first, languages) = (vec![0, 99], vec![1], Vec::new());
        let tokens = Tokens {
            start: 4,
            end: 3,
            untimed: 6,
            languages,
            tasks: None,
            never,
            never_first,
            latest_start: 1,
            positions: 9,
        };
        let mut logits = [vec![0.0; 7], vec![time_logit; 4]].concat();
        tokens.mask(&mut logits, written, is_timed);
        (0..11).filter(|&token| logits[token].is_finite()).collect()
    }

    #[test]
    fn without_times_only_words_and_the_end_are_written() {
        assert_eq!(allowed(&[], false, 9.0), [2, 3]);
        assert_eq!(allowed(&[2], false, 9.0), [1, 2, 3]);
    }

    #[test]
    fn times_open_and_close_each_phrase_in_order() {
        assert_eq!(allowed(&[], true, -9.0), [7, 8]);
        assert_eq!(allowed(&[8], true, 9.0), [1, 2, 3]);
        assert_eq!(allowed(&[8, 2], true, -9.0), [1, 2, 3, 9, 10]);
        assert_eq!(allowed(&[8, 2], true, -0.5), [9, 10]);
        assert_eq!(allowed(&[8, 2, 9], true, -9.0), [3, 9, 10]);
        assert_eq!(allowed(&[8, 2, 9, 9], true, 9.0), [1, 2, 3]);
    }
}
