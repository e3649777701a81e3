//! What a model is asked.

use super::Message;
use crate::{Audio, Picture};

/// A text to continue or a conversation, with any pictures or recordings. It is made from a string or from messages.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub(super) body: Body,
    pub(super) pictures: Vec<Picture>,
    pub(super) recordings: Vec<Audio>,
}

#[derive(Clone, Debug)]
pub(super) enum Body {
    Text(String),
    Messages(Vec<Message>),
}

impl Prompt {
    fn new(body: Body) -> Self {
        Self { body, pictures: Vec::new(), recordings: Vec::new() }
    }

    /// Adds a picture, for a multimodal model. Pictures go, in order, where the text has `<image>` or a message has a
    /// part of that type. If there is no such place, they go before the user's last text.
    pub fn image(mut self, picture: Picture) -> Self {
        self.pictures.push(picture);
        self
    }

    /// Adds a recording, likewise. Its place is `<audio>`.
    pub fn audio(mut self, recording: Audio) -> Self {
        self.recordings.push(recording);
        self
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::new(Body::Text(text))
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<Vec<Message>> for Prompt {
    fn from(messages: Vec<Message>) -> Self {
        Self::new(Body::Messages(messages))
    }
}

impl From<&[Message]> for Prompt {
    fn from(messages: &[Message]) -> Self {
        messages.to_vec().into()
    }
}

impl From<&Vec<Message>> for Prompt {
    fn from(messages: &Vec<Message>) -> Self {
        messages.clone().into()
    }
}

impl<const N: usize> From<&[Message; N]> for Prompt {
    fn from(messages: &[Message; N]) -> Self {
        messages.to_vec().into()
    }
}
