package org.pteron;

import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/** The segments of a recording, as they are heard. The methods that give all of it first transcribe the rest. */
public final class Transcription extends Job<Transcription.Segment> {
    /** A stretch of speech, in seconds from the start of the recording. */
    public static final class Segment {
        public final double start;
        public final double end;
        /** As Whisper writes it: in most languages it starts with a space. */
        public final String text;

        Segment(NativeTask.Piece piece) {
            start = piece.numbers[0];
            end = piece.numbers[1];
            text = piece.text;
        }
    }

    /** How speech is transcribed. Each setter returns these settings. */
    public static final class Settings {
        final Map<String, Object> fields = new LinkedHashMap<>();

        /** The defaults. */
        public Settings() {}

        private Settings set(String name, Object value) {
            fields.put(name, value);
            return this;
        }

        /** The language that is spoken, such as "en". By default it is detected. */
        public Settings language(String code) {
            return set("language", code);
        }

        /** Whether to write English, whatever is spoken. */
        public Settings translate(boolean on) {
            return set("translate", on);
        }

        /** Whether to have the model time each phrase. */
        public Settings timestamps(boolean on) {
            return set("timestamps", on);
        }
    }

    private final Iterator<float[]> chunks;

    Transcription(Model model, long key, Iterator<float[]> chunks) {
        super(model, key);
        this.chunks = chunks;
    }

    @Override
    Segment convert(NativeTask.Piece piece) {
        return new Segment(piece);
    }

    @Override
    void answer(NativeTask.Piece pause) {
        inner.feed(inner.key, chunks.hasNext() ? Objects.requireNonNull(chunks.next(), "a chunk is null") : null);
    }

    /** The segments' texts together. */
    public String text() {
        return format("text");
    }

    /** The code of the language that was given or detected, or null for silence. */
    public String language() {
        return finish().text.isEmpty() ? null : finish().text;
    }

    /** The text, the language and the segments, as one JSON object. */
    public String json() {
        return format("json");
    }

    /** Subtitles in SubRip's format. */
    public String srt() {
        return format("srt");
    }

    /** Subtitles in WebVTT's format. */
    public String vtt() {
        return format("vtt");
    }
}
