package org.pteron;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The pieces of a text, as they are generated. The methods that give all of it first generate the rest. */
public final class Generation extends Job<String> {
    /** Sees the tokens so far and the next one's logits, which it may change. */
    public interface LogitsHook {
        void onLogits(int[] tokens, float[] logits);
    }

    /** How text is generated. Each setter returns these settings. */
    public static final class Settings {
        final Map<String, Object> fields = new LinkedHashMap<>();
        final List<Object> images = new ArrayList<>();
        final List<Object> audio = new ArrayList<>();
        LogitsHook hook;

        /** The defaults. */
        public Settings() {}

        private Settings set(String name, Object value) {
            fields.put(name, value);
            return this;
        }

        /** The most tokens to generate. */
        public Settings maxTokens(int count) {
            return set("max_tokens", count);
        }

        /** 0 always takes the likeliest token, and 1 keeps the model's own odds. */
        public Settings temperature(double temperature) {
            return set("temperature", temperature);
        }

        /** Chooses only among this many of the likeliest tokens. */
        public Settings topK(int count) {
            return set("top_k", count);
        }

        /** Chooses only among the likeliest that together have this share of the odds. */
        public Settings topP(double share) {
            return set("top_p", share);
        }

        /** Leaves out the tokens with less than this share of the likeliest one's odds. */
        public Settings minP(double share) {
            return set("min_p", share);
        }

        /** Above 1, it makes the tokens that are already there less likely. */
        public Settings repetitionPenalty(double penalty) {
            return set("repetition_penalty", penalty);
        }

        /** The same seed gives the same text. */
        public Settings seed(long seed) {
            return set("seed", seed);
        }

        /** The text ends before the first of these. */
        public Settings stop(String... texts) {
            return set("stop", texts);
        }

        /** A JSON Schema that the text must meet. */
        public Settings jsonSchema(String schema) {
            return set("json_schema", schema);
        }

        /** A regular expression that the whole text must match. */
        public Settings regex(String regex) {
            return set("regex", regex);
        }

        /** A Lark grammar that the text must follow. */
        public Settings grammar(String grammar) {
            return set("grammar", grammar);
        }

        /** Whether a text to continue gets the tokens that the tokenizer puts around one. */
        public Settings addSpecialTokens(boolean on) {
            return set("add_special_tokens", on);
        }

        /** Whether a plain prompt is a user's turn, and not a text to continue. */
        public Settings chat(boolean on) {
            return set("chat", on);
        }

        /** Instructions that come before the conversation. */
        public Settings system(String instructions) {
            return set("system", instructions);
        }

        /** Tools' descriptions for the chat template, as maps. */
        public Settings tools(List<?> descriptions) {
            return set("tools", descriptions);
        }

        /** More variables for the chat template. */
        public Settings variables(Map<String, ?> variables) {
            return set("variables", variables);
        }

        /** Adds a picture, for a multimodal model. */
        public Settings image(Picture picture) {
            Collections.addAll(images, picture.pair);
            return this;
        }

        /** Adds a recording, likewise. */
        public Settings audio(Audio recording) {
            Collections.addAll(audio, recording.pair);
            return this;
        }

        /** It is called before each token is chosen. */
        public Settings onLogits(LogitsHook hook) {
            this.hook = hook;
            return this;
        }
    }

    private final LogitsHook hook;

    Generation(Model model, long key, LogitsHook hook) {
        super(model, key);
        this.hook = hook;
        if (hook != null) {
            inner.pauseAtLogits(key);
        }
    }

    @Override
    String convert(NativeTask.Piece piece) {
        return piece.text;
    }

    @Override
    void answer(NativeTask.Piece pause) {
        hook.onLogits(pause.tokens, pause.values);
        inner.setLogits(inner.key, pause.values);
    }

    /** All the pieces together. */
    public String text() {
        return format("text");
    }

    /** The text, why it ended and its speed, as one JSON object. */
    public String json() {
        return format("json");
    }

    /** Why it ended: "finished", "max_tokens", "context_full" or "stop_string". */
    public String stop() {
        return finish().text;
    }

    /** The tokens of the prompt that were computed, not found in the cache. */
    public int promptTokens() {
        return (int) finish().numbers[0];
    }

    /** The tokens that the model chose, an ending one included. */
    public int newTokens() {
        return (int) finish().numbers[1];
    }

    /** The time until the first of them was known. */
    public double promptSeconds() {
        return finish().numbers[2];
    }

    /** The time from the first of them to the last. */
    public double decodeSeconds() {
        return finish().numbers[3];
    }
}
