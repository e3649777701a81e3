//! SentencePiece's `tokenizer.model`, a protobuf. Only the fields that encoding needs are declared.

use prost::Message;
use pteron::{Result, bail, error};
use serde_json::{Value, json};

use super::config::Config;
use super::description::{Description, Ties, added, byte_pairs, pieces_decoder, rename};
use super::family::Family;
use super::normalizer::Normalizer;

#[derive(Message)]
pub(super) struct Model {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = 2)]
    training: Option<Training>,
    #[prost(message, optional, tag = 3)]
    normalizer: Option<Normalizing>,
}

#[derive(Message)]
pub(super) struct Piece {
    #[prost(string, tag = 1)]
    pub text: String,
    #[prost(float, tag = 2)]
    pub score: f32,
    #[prost(int32, optional, tag = 3, default = 1)]
    pub kind: Option<i32>,
}

pub(super) const NORMAL: i32 = 1;
pub(super) const UNKNOWN: i32 = 2;
pub(super) const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
pub(super) const BYTE: i32 = 6;

#[derive(Message)]
struct Training {
    #[prost(int32, optional, tag = 3, default = 1)]
    algorithm: Option<i32>,
    #[prost(bool, tag = 24)]
    space_follows: bool,
    #[prost(int32, optional, tag = 41, default = 1)]
    start_id: Option<i32>,
    #[prost(int32, optional, tag = 42, default = 2)]
    end_id: Option<i32>,
}

const UNIGRAM: i32 = 1;
const BYTE_PAIRS: i32 = 2;

#[derive(Message)]
struct Normalizing {
    #[prost(bytes = "vec", tag = 2)]
    character_map: Vec<u8>,
    #[prost(bool, optional, tag = 3, default = true)]
    adds_space: Option<bool>,
    #[prost(bool, optional, tag = 4, default = true)]
    squeezes_spaces: Option<bool>,
}

impl Model {
    pub fn parse(file: &[u8]) -> Result<Self> {
        Self::decode(file).map_err(|_| damaged())
    }

    pub fn like_llama_2(pieces: Vec<Piece>, start_id: i32, end_id: i32) -> Self {
        let (start_id, end_id) = (Some(start_id), Some(end_id));
        let training = Training { algorithm: Some(BYTE_PAIRS), space_follows: false, start_id, end_id };
        let normalizer = Normalizing { squeezes_spaces: Some(false), ..Default::default() };
        Self { pieces, training: Some(training), normalizer: Some(normalizer) }
    }

    pub fn describe(self, config: &Config, max_memory: u64) -> Result<Description> {
        let Self { pieces, training: Some(training), normalizer } = self else { return Err(damaged()) };
        let unknown = pieces.iter().position(|piece| piece.kind() == UNKNOWN).ok_or_else(damaged)?;
        let (mut tokens, numbered): (Vec<_>, _) =
            (pieces.iter().map(|piece| piece.text.clone()).collect(), config.numbered_tokens());
        rename(&mut tokens, &numbered);
        let of_kind =
            |kind: i32| (0..).zip(&pieces).filter(move |(_, it)| it.kind() == kind).map(|(id, _)| id);

        // These classes take only the pieces, and rank merges by their ids.
        let is_rebuilt = training.algorithm() == BYTE_PAIRS
            && matches!(Family::of(config), Some(Family::Llama | Family::Gemma));
        let mut model = match training.algorithm() {
            UNIGRAM => {
                let scored = tokens.iter().zip(&pieces).map(|(text, piece)| json!([text, piece.score]));
                json!({ "type": "Unigram", "vocab": scored.collect::<Value>(), "unk_id": unknown })
            }
            BYTE_PAIRS => {
                let mut mergeable: Vec<usize> = of_kind(NORMAL).collect();
                if is_rebuilt {
                    mergeable.extend(of_kind(USER_DEFINED));
                    mergeable.sort_unstable();
                } else {
                    mergeable.sort_by(|&a, &b| pieces[b].score.total_cmp(&pieces[a].score));
                }
                let ties = if is_rebuilt { Ties::ShortestLeft } else { Ties::Leftmost };
                let mut model =
                    byte_pairs(&tokens, mergeable.iter().map(|&id| &*tokens[id]), ties, max_memory)?;
                (model["unk_token"], model["fuse_unk"]) = (tokens[unknown].as_str().into(), true.into());
                model
            }
            _ => bail!(Unsupported, "it is a SentencePiece model of words or characters, not unigram or BPE"),
        };
        model["byte_fallback"] = of_kind(BYTE).next().is_some().into();

        let rules = normalizer.unwrap_or_default();
        let mut normalizer = Normalizer::new(&rules.character_map)?;
        (normalizer.adds_space, normalizer.squeezes_spaces) = (rules.adds_space(), rules.squeezes_spaces());
        (normalizer.space_follows, normalizer.is_legacy) =
            (training.space_follows, config.settings["legacy"] != false);
        normalizer.user_defined =
            of_kind(USER_DEFINED).filter(|id| !numbered.contains_key(id)).map(|id| id as u32).collect();

        let whole = [UNKNOWN, CONTROL, USER_DEFINED].into_iter().flat_map(of_kind);
        let whole: Value = whole.map(|id| added(&tokens[id], pieces[id].kind() != USER_DEFINED)).collect();
        let decoder = pieces_decoder(rules.adds_space() && !training.space_follows);
        let mut json = json!({ "added_tokens": whole, "decoder": decoder });
        json["model"] = model;
        let roles = [
            ("unk_token", unknown as i32),
            ("bos_token", training.start_id()),
            ("eos_token", training.end_id()),
        ];
        let name =
            |(role, id): (&str, i32)| Some((role.into(), tokens.get(usize::try_from(id).ok()?)?.clone()));
        let names = roles.into_iter().filter_map(name).collect();
        Ok(Description { json, names, endings: &[], normalizer: (!is_rebuilt).then_some(normalizer) })
    }
}

fn damaged() -> pteron::Error {
    error!(InvalidInput, "it is a truncated or damaged SentencePiece model; download it again")
}
