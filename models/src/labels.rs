//! Lists of class names.

use pteron::{Result, bail, error};
use serde_json::Value;

/// What stands between a class's number and its name.
const SEPARATORS: [char; 12] = [' ', '\t', '\u{A0}', ',', ';', ':', '|', '=', '.', ')', ']', '-'];
const QUOTES_AND_BRACKETS: [char; 7] = ['"', '\'', '{', '}', '[', '(', '#'];

/// One name on each line. Lines that are all numbered go by their numbers.
pub fn from_lines(text: &str) -> Result<Vec<String>> {
    let is_name = |line: &&str| !["", "{", "}"].contains(line);
    let lines: Vec<&str> = text.lines().map(str::trim).filter(is_name).collect();
    let numbers =
        |find: fn(&str) -> Option<usize>| lines.iter().map(|line| find(line)).collect::<Option<Vec<_>>>();
    let (leading, trailing) = (numbers(leading_number), numbers(trailing_number));
    let names = lines.iter().map(|line| line.to_string()).collect();
    match (leading, trailing) {
        (Some(numbers), _) => by_number(names, &numbers, &[0, 1]),
        // "Grade 2" and "Grade 1" may be plain names.
        (_, Some(numbers)) => by_number(names, &numbers, &[0]),
        _ => Ok(names),
    }
}

fn leading_number(line: &str) -> Option<usize> {
    let line = line.trim_start_matches(QUOTES_AND_BRACKETS);
    let name = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_apart = name.trim_start_matches(QUOTES_AND_BRACKETS).starts_with(SEPARATORS);
    let is_fraction = name.strip_prefix(['.', '-']).is_some_and(|rest| rest.starts_with(char::is_numeric));
    line[..line.len() - name.len()].parse().ok().filter(|_| is_apart && !is_fraction)
}

fn trailing_number(line: &str) -> Option<usize> {
    let line = line.trim_end_matches([',', '"', '}', ')']);
    let name = line.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_apart = name.trim_end_matches(QUOTES_AND_BRACKETS).ends_with(&SEPARATORS[..8]);
    line[name.len()..].parse().ok().filter(|_| is_apart)
}

/// Sorts names by their numbers, if those count the classes from one of `starts`.
fn by_number(names: Vec<String>, numbers: &[usize], starts: &[usize]) -> Result<Vec<String>> {
    let Some(at) = (1..numbers.len()).find(|&at| numbers[at] < numbers[at - 1]) else { return Ok(names) };
    let mut sorted = Vec::from_iter(numbers.iter().copied().zip(&names));
    sorted.sort();
    let counts_from = |start: &usize| sorted.iter().zip(*start..).all(|((number, _), next)| *number == next);
    if starts.iter().any(counts_from) {
        return Ok(sorted.into_iter().map(|(_, name)| name.clone()).collect());
    }
    // As in "50 km/h" and "20 km/h", which are too large to be classes' numbers.
    if sorted[sorted.len() / 2].0 > 2 * names.len() {
        return Ok(names);
    }
    bail!(
        InvalidInput,
        "\"{:.32}\" comes after \"{:.32}\", so the order of the classes is unclear; number them from 0 without gaps, or give a \
         JSON list of names",
        names[at],
        names[at - 1]
    )
}

/// A list, a map from class numbers, or a Hugging Face config. In ImageNet's map, the name ends a list.
pub fn from_json(text: &str) -> Result<Vec<String>> {
    let json: Value =
        serde_json::from_str(text).map_err(|why| error!(InvalidInput, "it is not valid JSON: {why}"))?;
    from_value(&json)
}

pub(crate) fn from_value(json: &Value) -> Result<Vec<String>> {
    let name =
        |value: &Value| Some(value.as_array().map_or(Some(value), |list| list.last())?.as_str()?.into());
    let number = |pair: &Value| pair.get(0)?.to_string().trim_matches('"').parse().ok();
    let (names, numbers): (Option<Vec<String>>, Option<Vec<usize>>) =
        match json.get("id2label").unwrap_or(json) {
            Value::Array(list) => (list.iter().map(name).collect(), list.iter().map(number).collect()),
            Value::Object(map) => {
                ((0..map.len()).map(|class| name(map.get(&class.to_string())?)).collect(), None)
            }
            _ => (None, None),
        };
    let names = names.ok_or_else(|| {
        error!(InvalidInput, "it is not a JSON list of names, nor a map from 0, 1, ... to names")
    })?;
    by_number(names, &numbers.unwrap_or_default(), &[0, 1])
}

/// Whether scores are probabilities already, and not logits.
pub fn is_distribution(scores: &[f64]) -> bool {
    (scores.iter().sum::<f64>() - 1.0).abs() < 0.01 && scores.iter().all(|&score| score >= 0.0)
}

/// The probabilities of some logits.
pub fn softmax(scores: &[f64]) -> Vec<f64> {
    let highest = scores.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = scores.iter().map(|score| (score - highest).exp()).sum();
    scores.iter().map(|score| (score - highest).exp() / total).collect()
}

/// The classes, the best first. A NaN is last.
pub fn ranked(scores: &[f64]) -> Vec<usize> {
    let mut classes = Vec::from_iter(0..scores.len());
    let key = |class: usize| scores[class].max(f64::NEG_INFINITY);
    classes.sort_by(|&a, &b| key(b).total_cmp(&key(a)));
    classes
}
