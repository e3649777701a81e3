package org.pteron.tests;

import static org.pteron.PteronException.Kind.*;
import static org.pteron.tests.Check.*;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import org.pteron.DType;
import org.pteron.EValue;
import org.pteron.Layout;
import org.pteron.MethodMetadata;
import org.pteron.Module;
import org.pteron.PteronException;
import org.pteron.Tensor;

/** Loading, running, metadata and errors. */
final class ModuleTests {
    private ModuleTests() {}

    private static byte[] read(String name) throws IOException {
        return Files.readAllBytes(Paths.get(fixture(name)));
    }

    public static void networksGivePyTorchsAnswer() {
        for (String name : new String[] {"residual.xnnpack", "rows.portable", "channels_last", "unplanned"}) {
            String path = fixture(name + ".pte");
            try (Module mapped = Module.load(path);
                    Module read = Module.load(path, Module.LOAD_MODE_FILE, 3);
                    Module plain = Module.load(path, new Module.Options().optimize(false))) {
                givesExpected(mapped);
                givesExpected(read);
                givesExpected(plain);
            }
        }
    }

    public static void aChannelsLastInputNeedsItsLayoutStated() {
        try (Module module = Module.load(fixture("channels_last.pte"))) {
            Tensor example = module.execute("example")[0].toTensor();
            float[] expected = floats(module.forward(EValue.from(example)));
            long[] shape = example.shape();
            float[] planes = example.getDataAsFloatArray();
            float[] pixels = new float[planes.length];
            int channels = (int) shape[1];
            int area = (int) (shape[2] * shape[3]);
            for (int i = 0; i < planes.length; i++) {
                int start = i - i % (channels * area);
                pixels[start + i % area * channels + i / area % channels] = planes[i];
            }
            Tensor byPlane = Tensor.fromBlob(planes, shape);
            Tensor byPixel = Tensor.fromBlob(pixels, shape);
            fails(INVALID_INPUT, "Layout.ROW_MAJOR (NCHW), CHANNELS_LAST", () -> module.forward(EValue.from(byPlane)));
            for (Tensor stated : new Tensor[] {
                byPlane.withLayout(Layout.ROW_MAJOR),
                byPixel.withLayout(Layout.CHANNELS_LAST),
                byPixel.withLayout(Layout.AS_EXPORTED),
            }) {
                equal(floats(module.forward(EValue.from(stated))), expected);
            }
        }
    }

    /** An Android asset is a part of a larger file, at any offset. */
    public static void loadsPartOfAMappedFile() throws IOException {
        byte[] model = read("residual.xnnpack.pte");
        Path archive = Files.createTempFile("pteron", ".apk");
        Files.write(archive, ByteBuffer.allocate(model.length + 20).put(new byte[13]).put(model).array());
        Module module;
        try (FileChannel channel = FileChannel.open(archive)) {
            module = Module.load(channel.map(FileChannel.MapMode.READ_ONLY, 13, model.length));
        }
        Files.delete(archive);
        // Only the module keeps the mapping now.
        System.gc();
        givesExpected(module);
        module.close();
    }

    public static void loadsWhatRemainsOfABuffer() throws IOException {
        byte[] model = read("rows.xnnpack.pte");
        int size = model.length + 5;
        for (ByteBuffer buffer : new ByteBuffer[] {ByteBuffer.allocate(size), ByteBuffer.allocateDirect(size)}) {
            buffer.put(new byte[5]).put(model).position(5);
            try (Module module = Module.load(buffer.asReadOnlyBuffer())) {
                givesExpected(module);
            }
        }
    }

    public static void takesWeightsFromADataFile() throws IOException {
        String path = fixture("external.pte");
        try (Module without = Module.load(path)) {
            fails(NOT_FOUND, "Options.addData", () -> without.loadMethod("forward"));
        }
        for (Module.Options options : new Module.Options[] {
            new Module.Options().addData(fixture("external.ptd")),
            new Module.Options().addData(fixture("external.ptd")).loadMode(Module.LOAD_MODE_FILE),
            new Module.Options().addData(ByteBuffer.wrap(read("external.ptd"))),
        }) {
            try (Module module = Module.load(path, options)) {
                givesExpected(module);
            }
        }
    }

    public static void keepsPackedWeightsInAFileOfAnyName() throws IOException {
        Path folder = Files.createTempDirectory("pteron");
        Path cache = folder.resolve("naïve 🙂.cache");
        Module.Options options = new Module.Options().weightCache(cache.toString());
        try (Module module = Module.load(fixture("residual.xnnpack.pte"), options)) {
            givesExpected(module);
        }
        equal(Files.size(cache) > 0, true);
        Files.delete(cache);
        Files.delete(folder);
    }

    public static void describesMethods() {
        try (Module rows = Module.load(fixture("rows.xnnpack.pte"));
                Module total = Module.load(fixture("total.pte"))) {
            MethodMetadata forward = rows.getMethodMetadata("forward");
            equal(forward.toString(), "forward[FLOAT up to [6, 4]] -> [FLOAT up to [6, 3]]");
            equal(forward.getBackends(), new String[] {"XnnpackBackend"});
            equal(forward.getInputs()[0].dtype(), DType.FLOAT);
            equal(forward.getOutputs()[0].shape(), new long[] {6, 3});
            equal(total.getMethods(), new String[] {"add", "subtract", "answer", "name", "sizes"});
            equal(total.getMethodMetadata("answer").getOutputs()[0].value().toInt(), 42L);
        }
    }

    public static void keepsAndResetsState() {
        try (Module module = Module.load(fixture("total.pte"))) {
            EValue[] first = module.execute("add", vector(1, 2));
            module.loadMethod("add");
            equal(floats(module.execute("add", vector(1, 2))), new float[] {12, 24});
            equal(floats(first), new float[] {11, 22});
            module.reset();
            equal(floats(module.execute("add", vector(0, 0))), new float[] {10, 20});
        }
    }

    public static void aGroupSharesItsState() {
        try (Module module = Module.load(fixture("shared_total.pte"))) {
            module.loadMethodGroup("add", "subtract");
            module.execute("add", vector(5, 7));
            equal(floats(module.execute("subtract", vector(1, 1))), new float[] {4, 6});
            fails(INVALID_INPUT, "loaded already", () -> module.loadMethodGroup("add"));
        }
    }

    public static void explainsBadFiles() throws IOException {
        byte[] model = read("total.pte");
        fails(IO, "nowhere.pte does not exist", () -> Module.load("nowhere.pte"));
        fails(INVALID_FILE, "README.md", () -> Module.load("README.md"));
        fails(INVALID_FILE, "", () -> Module.load(ByteBuffer.wrap(model, 0, model.length / 2)));
        fails(INVALID_FILE, "", () -> Module.load(ByteBuffer.allocateDirect(0)));
        try (Module module = Module.load("examples/custom_backend.pte")) {
            fails(UNSUPPORTED, "ChainBackend", () -> module.loadMethod("forward"));
        }
    }

    public static void explainsBadCallsAndRunsAgain() {
        try (Module module = Module.load(fixture("map.pte"))) {
            long[] shape = {3, 1};
            fails(NOT_FOUND, "backward", () -> module.execute("backward"));
            fails(NOT_FOUND, "backward", () -> module.getMethodMetadata("backward"));
            fails(INVALID_INPUT, "takes 1 input", () -> module.forward());
            fails(INVALID_INPUT, "is float32, but must be int64", () -> module.forward(vector(1, 2, 3)));
            fails(EXECUTION, "99", () -> module.forward(EValue.from(Tensor.fromBlob(new long[] {0, 99, 0}, shape))));
            fails(NullPointerException.class, "optionalNone", () -> module.forward((EValue) null));
            fails(NullPointerException.class, "name", () -> module.execute(null));
            EValue rows = EValue.from(Tensor.fromBlob(new long[] {3, 0, 1}, shape));
            equal(floats(module.forward(rows)), new float[] {6, 7, 0, 1, 2, 3});
        }
    }

    public static void neverReplacesADevice() {
        String path = fixture("residual.portable.pte");
        fails(INVALID_INPUT, "gpu:NAME", () -> Module.load(path, new Module.Options().device("tpu")));
        fails(INVALID_INPUT, "auto or all", () -> Module.load(path, new Module.Options().placement("some")));
        try (Module module = Module.load(path, new Module.Options().device("gpu:no such adapter"))) {
            fails(PteronException.class, "", () -> module.loadMethod("forward"));
        }
    }

    public static void obeysLimits() {
        try (Module module = Module.load(fixture("residual.portable.pte"), new Module.Options().maxMemory(64))) {
            fails(LIMIT, "", () -> module.loadMethod("forward"));
        }
        fails(IllegalArgumentException.class, "-1", () -> new Module.Options().threads(-1));
        fails(IllegalArgumentException.class, "LOAD_MODE", () -> Module.load("model.pte", 9));
    }
}
