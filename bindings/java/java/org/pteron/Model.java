package org.pteron;

import java.io.Closeable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A program with Hugging Face's files for it, which generates, transcribes, embeds or classifies.
 *
 * <pre>{@code
 * try (Model whisper = Model.open("whisper")) {
 *     String said = whisper.transcribe(Audio.open("talk.wav")).text();
 * }
 * }</pre>
 *
 * <p>Any thread may call it, and requests take turns.
 */
public final class Model implements Closeable {
    /** One of a classifier's answers. */
    public static final class Class {
        public final int index;
        public final String label;
        public final float probability;

        Class(NativeTask.Piece piece) {
            index = (int) piece.numbers[0];
            label = piece.text;
            probability = piece.values[0];
        }
    }

    private static final int TOP = 5;

    private final NativeTask inner;

    /** The program is opened as a module's is, so that all of its options hold. */
    private Model(String path, Map<String, byte[]> files, String tokenizer, Module.Options options) {
        String[] names = files == null ? new String[0] : files.keySet().toArray(new String[0]);
        byte[][] contents = new byte[names.length][];
        Arrays.fill(contents, new byte[0]);
        List<String> programs = Arrays.asList(NativeTask.programPaths(path, names, contents));
        List<Object> sources = new ArrayList<>();
        for (String name : programs.subList(0, options.data.isEmpty() ? programs.size() : 1)) {
            sources.add(files == null ? name : files.get(name));
        }
        sources.addAll(options.data);
        for (int i = 0; i < names.length; i++) {
            byte[] bytes = Objects.requireNonNull(files.get(names[i]), "a file is null");
            contents[i] = programs.contains(names[i]) ? contents[i] : bytes;
        }
        NativeModule module = new NativeModule(sources.toArray(), options);
        try {
            inner = new NativeTask(NativeTask.open(module.key, path, names, contents, tokenizer));
        } finally {
            module.release();
        }
    }

    /** Opens a folder that holds a {@code .pte} program and its files, or a program that lies beside them. */
    public static Model open(String path) {
        return open(path, new Module.Options());
    }

    public static Model open(String path, Module.Options options) {
        return open(path, null, options);
    }

    /** The same with a tokenizer's file or folder that lies elsewhere, unless that is null. */
    public static Model open(String path, String tokenizer, Module.Options options) {
        return new Model(Objects.requireNonNull(path, "the path is null"), null, tokenizer, options);
    }

    /** Takes the files' contents by their paths in the model's folder, such as "model.pte". */
    public static Model fromFiles(Map<String, byte[]> files, Module.Options options) {
        return new Model(null, Objects.requireNonNull(files, "the files are null"), null, options);
    }

    /** "generate", "transcribe", "embed" or "classify". */
    public String task() {
        return inner.task(inner.key);
    }

    /** Continues a text. */
    public Generation generate(String prompt) {
        return generate(prompt, new Generation.Settings());
    }

    public Generation generate(String prompt, Generation.Settings settings) {
        return generate(Objects.requireNonNull(prompt, "the prompt is null"), false, settings);
    }

    /** Writes the assistant's next turn. */
    public Generation generate(List<Message> messages) {
        return generate(messages, new Generation.Settings());
    }

    public Generation generate(List<Message> messages, Generation.Settings settings) {
        List<Object> turns = new ArrayList<>();
        for (Message message : messages) {
            turns.add(message.fields);
        }
        return generate(Json.of(turns), true, settings);
    }

    private Generation generate(String prompt, boolean isMessages, Generation.Settings settings) {
        Object[] images = settings.images.toArray();
        Object[] audio = settings.audio.toArray();
        long job = inner.generate(inner.key, prompt, isMessages, images, audio, Json.of(settings.fields));
        return new Generation(this, job, settings.hook);
    }

    /** How many tokens a text has, for a model that generates. */
    public int countTokens(String text) {
        return inner.countTokens(inner.key, Objects.requireNonNull(text, "the text is null"));
    }

    /** Writes down what is said. */
    public Transcription transcribe(Audio audio) {
        return transcribe(audio, new Transcription.Settings());
    }

    public Transcription transcribe(Audio audio, Transcription.Settings settings) {
        return new Transcription(this, inner.transcribe(inner.key, audio.pair, Json.of(settings.fields)), audio.chunks);
    }

    /** A vector for each text. A text that is too long is cut. */
    public float[][] embed(String... texts) {
        for (String text : texts) {
            Objects.requireNonNull(text, "a text is null");
        }
        List<float[]> vectors = new ArrayList<>();
        for (NativeTask.Piece piece : pieces(inner.embed(inner.key, texts))) {
            vectors.add(piece.values);
        }
        return vectors.toArray(new float[0][]);
    }

    /** The five likeliest classes, best first. */
    public List<Class> classify(Picture picture) {
        return classify(picture, TOP);
    }

    public List<Class> classify(Picture picture, int top) {
        List<Class> classes = new ArrayList<>();
        for (NativeTask.Piece piece : pieces(inner.classify(inner.key, picture.pair, top))) {
            classes.add(new Class(piece));
        }
        return classes;
    }

    private List<NativeTask.Piece> pieces(long key) {
        List<NativeTask.Piece> all = new ArrayList<>();
        try (Job<NativeTask.Piece> job = new Job<NativeTask.Piece>(this, key) {
            @Override
            NativeTask.Piece convert(NativeTask.Piece piece) {
                return piece;
            }
        }) {
            for (NativeTask.Piece piece : job) {
                all.add(piece);
            }
        }
        return all;
    }

    /** Makes each request that has started fail soon, as CANCELLED. Later ones are not affected. */
    public void cancel() {
        inner.cancel(inner.key);
    }

    /** Stops its requests, and frees it. */
    @Override
    public void close() {
        inner.release();
    }
}
