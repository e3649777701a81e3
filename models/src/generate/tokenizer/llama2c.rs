//! llama2.c's `tokenizer.bin`: the pieces of a SentencePiece model, each as a score, a length and its text.

use super::sentencepiece::{BYTE, CONTROL, Model, NORMAL, Piece, UNKNOWN};

/// The model, if the file is whole and of this kind.
pub(super) fn parse(file: &[u8]) -> Option<Model> {
    let number = |index: usize| Some(i32::from_le_bytes(*file.as_chunks().0.get(index)?));
    // llama2.c's header is the longest piece's length. ExecuTorch puts the count, and two ids, before that.
    let executorch = || {
        let pieces = pieces(file.get(16..)?, number(3)?).filter(|all| Some(all.len() as i32) == number(0))?;
        Some((pieces, number(1)?, number(2)?))
    };
    let (mut pieces, start, end) =
        executorch().or_else(|| Some((pieces(file.get(4..)?, number(0)?)?, 1, 2)))?;
    for (piece, id) in pieces.iter_mut().zip(0..) {
        let is_byte = piece.text.len() == 6 && piece.text.starts_with("<0x") && piece.text.ends_with('>');
        piece.kind = Some(match id {
            _ if id == start || id == end => {
                piece.text = piece.text.trim_matches('\n').into();
                CONTROL
            }
            0 => UNKNOWN,
            _ if is_byte => BYTE,
            _ => NORMAL,
        });
    }
    Some(Model::like_llama_2(pieces, start, end))
}

fn pieces(mut file: &[u8], longest: i32) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    while !file.is_empty() {
        let (score, rest) = file.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let len = Some(i32::from_le_bytes(*len)).filter(|len| (1..=longest).contains(len))?;
        let text;
        (text, file) = rest.split_at_checked(len as usize)?;
        let text = str::from_utf8(text).ok()?.replace(' ', "▁");
        pieces.push(Piece { text, score: f32::from_le_bytes(*score), kind: None });
    }
    (pieces.len() >= 3).then_some(pieces)
}
