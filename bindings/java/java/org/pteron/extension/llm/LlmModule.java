package org.pteron.extension.llm;

import java.io.Closeable;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import org.pteron.Generation;
import org.pteron.Model;
import org.pteron.Module;
import org.pteron.Picture;
import org.pteron.PteronException;

/**
 * A language model with the names of ExecuTorch's class. New code is better served by {@link Model}.
 *
 * <p>Prompts, pictures and replies add up to one context until {@link #resetContext}. No chat template is applied.
 */
public final class LlmModule implements Closeable {
    public static final int MODEL_TYPE_TEXT = 1;
    public static final int MODEL_TYPE_TEXT_VISION = 2;
    public static final int MODEL_TYPE_MULTIMODAL = 2;

    private static final int SEQ_LEN = 128;

    private final LlmModuleConfig config;
    private final StringBuilder context = new StringBuilder();
    private final List<Picture> pictures = new ArrayList<>();
    private Boolean startsWithBos;
    private volatile Model model;
    private volatile boolean isStopped;
    private volatile boolean isClosed;

    public LlmModule(LlmModuleConfig config) {
        Objects.requireNonNull(config.getModulePath(), "the module's path is null");
        this.config = config;
    }

    public LlmModule(String modulePath, String tokenizerPath, float temperature) {
        this(modulePath, tokenizerPath, temperature, null);
    }

    public LlmModule(String modulePath, String tokenizerPath, float temperature, String dataPath) {
        this(MODEL_TYPE_TEXT, modulePath, tokenizerPath, temperature, dataPath);
    }

    public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature) {
        this(modelType, modulePath, tokenizerPath, temperature, null);
    }

    public LlmModule(int modelType, String modulePath, String tokenizerPath, float temperature, String dataPath) {
        this(LlmModuleConfig.create().modelType(modelType).modulePath(modulePath).tokenizerPath(tokenizerPath)
                .temperature(temperature).dataPath(dataPath).build());
    }

    /** Loads the model now, and not at the first request. */
    public synchronized void load() {
        if (model == null && !isClosed) {
            Module.Options options = new Module.Options().loadMode(config.getLoadMode());
            if (config.getDataPath() != null && !config.getDataPath().isEmpty()) {
                options.addData(config.getDataPath());
            }
            model = Model.open(config.getModulePath(), config.getTokenizerPath(), options);
        }
        if (isClosed) {
            close();
            throw new IllegalStateException("the module is closed");
        }
    }

    public void generate(String prompt, LlmCallback callback) {
        generate(prompt, SEQ_LEN, callback, true);
    }

    public void generate(String prompt, int seqLen, LlmCallback callback) {
        generate(prompt, seqLen, callback, true);
    }

    public void generate(String prompt, LlmCallback callback, boolean echo) {
        generate(prompt, SEQ_LEN, callback, echo);
    }

    public void generate(String prompt, int seqLen, LlmCallback callback, boolean echo) {
        generate(prompt, LlmGenerationConfig.create().seqLen(seqLen).echo(echo).temperature(-1).build(), callback);
    }

    /** A negative temperature stands for the module's. */
    public synchronized void generate(String prompt, LlmGenerationConfig request, LlmCallback callback) {
        isStopped = false;
        try {
            long start = System.currentTimeMillis();
            load();
            Generation.Settings settings = settings(prompt, request);
            try (Generation generation = model.generate(context + prompt, settings)) {
                if (request.isWarming()) {
                    generation.text();
                } else {
                    stream(prompt, request.isEcho(), generation, callback, start);
                }
            }
        } catch (PteronException failure) {
            if (failure.getKind() != PteronException.Kind.CANCELLED) {
                callback.onError(failure.getKind().ordinal() + 1, failure.getMessage());
                throw failure;
            }
        }
    }

    private Generation.Settings settings(String prompt, LlmGenerationConfig request) {
        // The start is settled by a context's first request.
        startsWithBos = startsWithBos == null ? request.getNumBos() > 0 : startsWithBos;
        Generation.Settings settings = new Generation.Settings()
                .temperature(request.getTemperature() < 0 ? config.getTemperature() : request.getTemperature())
                .addSpecialTokens(startsWithBos || config.getNumBos() > 0);
        int most = request.getMaxNewTokens() < 0 ? Integer.MAX_VALUE : request.getMaxNewTokens();
        if (request.getSeqLen() >= 0) {
            most = Math.min(most, Math.max(0, request.getSeqLen() - model.countTokens(prompt)));
        }
        for (Picture picture : pictures) {
            settings.image(picture);
        }
        return settings.maxTokens(most);
    }

    private void stream(String prompt, boolean echoes, Generation generation, LlmCallback callback, long start) {
        context.append(prompt);
        if (echoes) {
            callback.onResult(prompt);
        }
        // A stop that came before the request had started is known only here.
        if (isStopped) {
            return;
        }
        for (String piece : generation) {
            context.append(piece);
            callback.onResult(piece);
        }
        int read = generation.promptTokens();
        int written = generation.newTokens();
        long first = start + Math.round(1000 * generation.promptSeconds());
        callback.onStats(String.format(Locale.ROOT,
                "{\"prefill_token_per_sec\":%.3f,\"decode_token_per_sec\":%.3f,\"prompt_tokens\":%d,"
                        + "\"generated_tokens\":%d,\"inference_start_ms\":%d,\"prompt_eval_end_ms\":%d,"
                        + "\"first_token_ms\":%d,\"inference_end_ms\":%d,\"SCALING_FACTOR_UNITS_PER_SECOND\":1000}",
                rate(read, generation.promptSeconds()), rate(written - 1, generation.decodeSeconds()), read, written,
                start, first, first, System.currentTimeMillis()));
    }

    private static double rate(int tokens, double seconds) {
        return tokens > 0 && seconds > 0 ? tokens / seconds : 0;
    }

    /** Adds text to the context. It is computed with the next request. */
    public synchronized void prefillPrompt(String prompt) {
        load();
        context.append(Objects.requireNonNull(prompt, "the prompt is null"));
    }

    /** Adds a picture likewise: planes of values from 0 to 255, one for each of 1, 3 or 4 channels. */
    public synchronized void prefillImages(int[] image, int width, int height, int channels) {
        if (image.length == 0 || channels < 1 || image.length != (long) width * height * channels) {
            throw new IllegalArgumentException(
                    image.length + " values are not " + channels + " planes of " + width + "x" + height);
        }
        byte[] pixels = new byte[image.length];
        for (int i = 0; i < pixels.length; i++) {
            pixels[i] = (byte) image[i % channels * width * height + i / channels];
        }
        prefillPrompt("<image>");
        pictures.add(Picture.fromPixels(pixels, width, height));
    }

    /** Forgets the context. */
    public synchronized void resetContext() {
        context.setLength(0);
        pictures.clear();
        startsWithBos = null;
    }

    /** Makes the generation in progress return soon. Any thread may call it, and so may the callback. */
    public void stop() {
        isStopped = true;
        Model loaded = model;
        try {
            if (loaded != null) {
                loaded.cancel();
            }
        } catch (IllegalStateException closed) {
            // Closing has stopped it.
        }
    }

    /** The same as {@link #close}. */
    public void resetNative() {
        close();
    }

    @Override
    public void close() {
        isClosed = true;
        Model loaded = model;
        if (loaded != null) {
            loaded.close();
        }
    }
}
