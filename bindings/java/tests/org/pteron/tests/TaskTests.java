package org.pteron.tests;

import static org.pteron.tests.Check.equal;
import static org.pteron.tests.Check.fails;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.pteron.Audio;
import org.pteron.Generation;
import org.pteron.Message;
import org.pteron.Model;
import org.pteron.Module;
import org.pteron.Picture;
import org.pteron.PteronException.Kind;
import org.pteron.Transcription;
import org.pteron.extension.llm.LlmCallback;
import org.pteron.extension.llm.LlmGenerationConfig;
import org.pteron.extension.llm.LlmModule;

/** Whole tasks. The texts and numbers are those of tests/fixtures/tasks/expected.json. */
final class TaskTests {
    private TaskTests() {}

    private static String path(String name) {
        return Check.fixture("tasks/" + name);
    }

    private static Generation.Settings greedy() {
        return new Generation.Settings().temperature(0).maxTokens(12);
    }

    public static void generatingGivesPieces() {
        try (Model model = Model.open(path("chat"))) {
            equal(model.task(), "generate");
            Generation generation = model.generate("Hello", greedy().stop("ex"));
            equal(String.join("|", generation), "F|J|A|J");
            equal(Arrays.asList(generation.text(), generation.stop(), generation.newTokens()),
                    Arrays.asList("FJAJ", "stop_string", 6));
            equal(model.generate("a", greedy().jsonSchema("{\"const\":\n\"\\\\\"}")).text(), "\"\\\\\"");
            Generation.LogitsHook nextInLine = (tokens, logits) -> logits[tokens[tokens.length - 1] + 1] = 1000;
            equal(model.generate("a", greedy().maxTokens(3).onLogits(nextInLine)).text(), "bcd");
            fails(Kind.INVALID_INPUT, "top-p", () -> model.generate("a", greedy().topP(2)));
            fails(Kind.INVALID_INPUT, "generates text", () -> model.embed("a"));
        }
        try (Model model = Model.open(path("vision"))) {
            equal(model.generate("What?", greedy().image(Picture.open(path("picture.png")))).text(), "MO(*`ff\"fN]g");
        }
    }

    public static void toolsReachTheTemplate() {
        Map<String, Object> tool = new LinkedHashMap<>();
        tool.put("name", "now");
        tool.put("about", "the time");
        tool.put("limit", 1.5);
        Object call = Collections.singletonMap("function", Collections.singletonMap("name", "now"));
        List<Message> turns = Arrays.asList(
                Message.user("Time?"), Message.assistant("").with("tool_calls", Arrays.asList(call)), Message.tool("9:41"));
        Generation.Settings settings = greedy().tools(Arrays.asList(tool)).variables(Collections.singletonMap("mood", "calm"));
        try (Model model = Model.open(path("chat"))) {
            equal(model.generate(turns, settings).text(), "hPAcvqBelX6[");
        }
    }

    public static void aRequestEndsWhenCancelledOrClosed() {
        Model model = Model.open(path("chat"));
        Iterator<String> pieces = model.generate("Hello", greedy()).iterator();
        equal(pieces.next(), "F");
        model.cancel();
        fails(Kind.CANCELLED, "cancelled", pieces::next);
        Iterator<String> later = model.generate("Hello", greedy()).iterator();
        equal(later.next(), "F");
        model.close();
        fails(IllegalStateException.class, "closed", later::next);
    }

    public static void transcribingTakesFilesAndSamples() throws IOException {
        float[] samples = new float[16000];
        for (int i = 4000; i < 12000; i++) {
            samples[i] = (float) (0.3 * Math.sin(0.4 * i));
        }
        try (Model model = Model.open(path("speech"))) {
            Transcription timed = model.transcribe(Audio.open(path("tones.flac")), new Transcription.Settings().timestamps(true));
            Transcription.Segment first = timed.iterator().next();
            equal(Arrays.asList(first.start, first.end, first.text), Arrays.asList(0.2, 0.62, " low"));
            equal(Arrays.asList(timed.text(), timed.language(), timed.progress()), Arrays.asList(" low high mid", "en", 1f));
            equal(timed.srt().split("\n")[5], "00:00:01,020 --> 00:00:01,400");
            Audio file = Audio.fromBytes(Files.readAllBytes(new File(path("tones.m4a")).toPath()));
            equal(model.transcribe(file, new Transcription.Settings().language("de")).text(), " tief hoch mittel");
            equal(model.transcribe(Audio.fromSamples(samples, 16000, 1)).text(), " mid");
            equal(model.transcribe(Audio.live(Arrays.asList(samples, samples).iterator(), 16000, 1)).text(), " mid mid");
            fails(Kind.INVALID_INPUT, "is empty", () -> model.transcribe(Audio.fromBytes(new byte[0])));
        }
    }

    public static void embeddingAndClassifying() throws IOException {
        try (Model model = Model.open(path("sentences"))) {
            float[][] vectors = model.embed("a cat", "");
            equal(Arrays.asList(vectors.length, vectors[1].length), Arrays.asList(2, 16));
            equal(Math.abs(vectors[0][0] - 0.256898) < 1e-4, true);
        }
        Map<String, byte[]> files = new HashMap<>();
        for (File file : new File(path("pictures")).listFiles()) {
            files.put(file.getName(), Files.readAllBytes(file.toPath()));
        }
        try (Model model = Model.fromFiles(files, new Module.Options().threads(1))) {
            List<Model.Class> classes = model.classify(Picture.open(path("picture.png")));
            equal(Arrays.asList(classes.size(), classes.get(0).index, classes.get(0).label), Arrays.asList(5, 1, "bee"));
            equal(Math.abs(classes.get(0).probability - 0.271) < 0.003, true);
            fails(Kind.INVALID_INPUT, "are not 2x2", () -> model.classify(Picture.fromPixels(new byte[5], 2, 2)));
        }
    }

    public static void anLlmModuleKeepsItsContextUntilItIsReset() {
        List<String> got = new ArrayList<>();
        LlmGenerationConfig.Builder four = LlmGenerationConfig.create().temperature(0).numBos(1).maxNewTokens(4);
        try (LlmModule module = new LlmModule(path("chat/model.pte"), path("chat/tokenizer.json"), 0)) {
            module.prefillPrompt("He");
            module.generate("llo", four.build(), got::add);
            module.generate("", four.echo(false).build(), got::add);
            equal(String.join("", got), "lloFJAJexJA");

            got.clear();
            module.resetContext();
            module.generate("<s>Hello", 8, new LlmCallback() {
                @Override
                public void onResult(String text) {
                    got.add(text);
                }

                @Override
                public void onStats(String stats) {
                    got.add(String.valueOf(stats.contains("\"generated_tokens\":2,")));
                }
            }, false);
            equal(got, Arrays.asList("F", "J", "true"));

            got.clear();
            module.generate("", four.build(), text -> {
                got.add(text);
                module.stop();
            });
            equal(got, Arrays.asList("A"));
        }
    }

    public static void anLlmModuleTakesPlanesOfPixels() {
        int[] planes = {255, 0, 0, 0, 0, 255};
        StringBuilder text = new StringBuilder();
        try (LlmModule module = new LlmModule(LlmModule.MODEL_TYPE_TEXT_VISION, path("vision/model.pte"), path("vision"), 0);
                Model model = Model.open(path("vision"))) {
            module.prefillImages(planes, 2, 1, 3);
            module.generate("What?", 17, text::append, false);
            Picture picture = Picture.fromPixels(new byte[] {-1, 0, 0, 0, 0, -1}, 2, 1);
            equal(text.toString(), model.generate("<image>What?", greedy().addSpecialTokens(false).image(picture)).text());
        }
    }
}
