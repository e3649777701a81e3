//! What was said, and the forms that it is written in.

use std::time::Duration;

/// A stretch of speech.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// In seconds from the start of the recording.
    pub start: f64,
    /// Likewise.
    pub end: f64,
    /// As Whisper writes it: in most languages it starts with a space.
    pub text: String,
}

/// All that was said.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// The segments' texts together.
    pub text: String,
    /// The code of the language that was given or detected. Silence has none to detect.
    pub language: Option<String>,
    /// The seconds of the recording that have been heard.
    pub duration: f64,
    /// In order.
    pub segments: Vec<Segment>,
    /// How long the work took, without what the caller took between steps.
    #[serde(rename = "seconds", serialize_with = "crate::model::seconds")]
    pub time: Duration,
    /// How much of that the program's methods took.
    #[serde(rename = "model_seconds", serialize_with = "crate::model::seconds")]
    pub model_time: Duration,
}

impl Transcript {
    /// Subtitles in SubRip's format.
    pub fn srt(&self) -> String {
        self.cues(',')
            .zip(1..)
            .map(|((times, text), number)| format!("{number}\n{times}\n{}\n\n", text.replace("-->", "->")))
            .collect()
    }

    /// Subtitles in WebVTT's format.
    pub fn vtt(&self) -> String {
        let escaped = |text: String| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        self.cues('.').fold("WEBVTT\n\n".into(), |all: String, (times, text)| {
            all + &format!("{times}\n{}\n\n", escaped(text))
        })
    }

    /// Each segment's times, and its text on one line.
    fn cues(&self, point: char) -> impl Iterator<Item = (String, String)> {
        let clock = move |seconds: f64| {
            let ms = (seconds * 1e3).round() as u64;
            format!(
                "{:02}:{:02}:{:02}{point}{:03}",
                ms / 3_600_000,
                ms / 60_000 % 60,
                ms / 1000 % 60,
                ms % 1000
            )
        };
        self.segments.iter().map(move |Segment { start, end, text }| {
            (
                format!("{} --> {}", clock(*start), clock(*end)),
                text.replace(char::is_control, " ").trim().into(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup_or_another_cue() {
        let segments = vec![Segment { start: 59.9996, end: 3723.04, text: " <b>\n\n--> &".into() }];
        let transcript = Transcript { segments, ..Transcript::default() };
        assert_eq!(transcript.srt(), "1\n00:01:00,000 --> 01:02:03,040\n<b>  -> &\n\n");
        assert_eq!(transcript.vtt(), "WEBVTT\n\n00:01:00.000 --> 01:02:03.040\n&lt;b&gt;  --&gt; &amp;\n\n");
    }
}
