//! Makes a template's text safe for minijinja's parser, and puts in its terms what only Python's Jinja reads.

use minijinja::machinery::{Token, WhitespaceConfig, tokenize};

use super::{Result, invalid};

pub(super) const WHITESPACE: WhitespaceConfig =
    WhitespaceConfig { keep_trailing_newline: false, lstrip_blocks: true, trim_blocks: true };

/// The largest templates in use have a fortieth of this.
const MAX_BYTES: usize = 1 << 20;

/// minijinja recurses once for each operator of a chain, and for each `elif`.
const MAX_CHAIN: usize = 2000;

/// Checks that parsing is safe, and makes plain blocks of `generation` tags, which only mark text for training.
pub(super) fn prepare(template: &str) -> Result<String> {
    if template.len() > MAX_BYTES {
        return Err(invalid("it is larger than 1 MiB"));
    }
    let source = &template.replace("\r\n", "\n").replace('\r', "\n");
    let (mut prepared, mut copied) = (String::new(), 0);
    let (mut in_tag, mut branches, mut is_statement) = (0, 0, false);
    for token in tokenize(source, false, Default::default(), WHITESPACE) {
        let (token, span) = token?;
        match token {
            Token::BlockStart | Token::VariableStart | Token::TemplateData(_) => in_tag = 0,
            Token::Ident("elif") => branches += 1,
            Token::Ident(name @ ("generation" | "endgeneration")) if is_statement => {
                prepared += &source[copied..span.start_offset as usize];
                prepared += &name.replace("generation", "with");
                copied = span.end_offset as usize;
            }
            Token::String(_) => {
                prepared += &source[copied..span.start_offset as usize];
                copied = span.end_offset as usize;
                prepared += &python_escapes(&source[span.start_offset as usize..copied]);
            }
            _ => in_tag += 1,
        }
        is_statement = matches!(token, Token::BlockStart);
        if in_tag.max(branches) > MAX_CHAIN {
            return Err(invalid(format!("it has over {MAX_CHAIN} words in one tag, or as many `elif`s")));
        }
    }
    Ok(prepared + &source[copied..])
}

/// A string literal, with those of Python's escapes that minijinja reads differently put in its terms.
fn python_escapes(mut literal: &str) -> String {
    let mut result = String::new();
    while let Some((before, after)) = literal.split_once('\\') {
        let wide = || char::from_u32(u32::from_str_radix(after.strip_prefix('U')?.get(..8)?, 16).ok()?);
        let (len, text) = match (after.chars().next().unwrap_or_default(), wide()) {
            (_, Some(c)) => {
                (9, c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect())
            }
            ('a', _) => (1, "\x07".into()),
            ('v', _) => (1, "\x0B".into()),
            ('/', _) => (1, r"\\/".into()),
            ('\n', _) => (1, String::new()),
            (c, _) => (c.len_utf8(), format!("\\{c}")),
        };
        result.extend([before, &text]);
        literal = after.get(len..).unwrap_or_default();
    }
    result + literal
}
