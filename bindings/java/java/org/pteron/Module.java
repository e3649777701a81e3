package org.pteron;

import java.io.Closeable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/**
 * A {@code .pte} program, ready to run.
 *
 * <pre>{@code
 * try (Module module = Module.load("model.pte")) {
 *     Tensor input = Tensor.fromBlob(pixels, new long[] {1, 3, 224, 224});
 *     float[] logits = module.forward(EValue.from(input))[0].toTensor().getDataAsFloatArray();
 * }
 * }</pre>
 *
 * <p>Any thread may call it. Calls of one method take turns; different methods run side by side. The runtime's
 * errors are {@link PteronException}s, and use after {@link #close} is an IllegalStateException.
 */
public final class Module implements Closeable {
    /** Reads the file into memory. */
    public static final int LOAD_MODE_FILE = 0;
    /** Maps the file, which must not change while the module is open. This is the default. */
    public static final int LOAD_MODE_MMAP = 1;
    /** The same as {@link #LOAD_MODE_MMAP}: no page is locked. */
    public static final int LOAD_MODE_MMAP_USE_MLOCK = 2;
    /** The same as {@link #LOAD_MODE_MMAP}: no page is locked. */
    public static final int LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS = 3;

    /** How to load a module. Each setter returns these options. */
    public static final class Options {
        final List<Object> data = new ArrayList<>();
        boolean map = true;
        String device = "cpu";
        String placement = "auto";
        int threads;
        boolean optimize = true;
        long maxMemory;
        long timeoutMillis;
        String weightCache;
        final List<String> backendOptions = new ArrayList<>();
        boolean etdump;

        /** The defaults. */
        public Options() {}

        /** Adds the weights in a {@code .ptd} file. */
        public Options addData(String path) {
            data.add(Objects.requireNonNull(path, "the path is null"));
            return this;
        }

        /** Adds the weights in a {@code .ptd} file, which is taken as by {@link Module#load(ByteBuffer)}. */
        public Options addData(ByteBuffer file) {
            data.add(remaining(file));
            return this;
        }

        /** How paths are opened: one of the LOAD_MODE constants. */
        public Options loadMode(int mode) {
            if (mode < LOAD_MODE_FILE || mode > LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS) {
                throw new IllegalArgumentException(mode + " is none of the LOAD_MODE constants");
            }
            map = mode != LOAD_MODE_FILE;
            return this;
        }

        /**
         * Where to run: "cpu", "gpu" for the best hardware adapter, or "gpu:NAME" for one by its name. A GPU needs a
         * library that was built with the feature {@code gpu}.
         */
        public Options device(String name) {
            device = Objects.requireNonNull(name, "the device is null");
            return this;
        }

        /** How much goes to a GPU: "auto" for what pays for its transfers, or "all" for all that it supports. */
        public Options placement(String how) {
            placement = Objects.requireNonNull(how, "the placement is null");
            return this;
        }

        /** How many threads a run may use, the caller's included, or 0 for the default. */
        public Options threads(int count) {
            threads = (int) notNegative(count, "the number of threads");
            return this;
        }

        /** Whether to fuse and reorder a method's work when it is loaded. It is on by default. */
        public Options optimize(boolean on) {
            optimize = on;
            return this;
        }

        /** The most bytes that one method's arenas may take, or 0 for the default. */
        public Options maxMemory(long bytes) {
            maxMemory = notNegative(bytes, "the memory limit");
            return this;
        }

        /** How long one run may take, or 0 for no limit. It is checked between steps. */
        public Options timeoutMillis(long millis) {
            timeoutMillis = notNegative(millis, "the timeout");
            return this;
        }

        /** Keeps packed weights in this file, from which later loads map them. Give each model its own. */
        public Options weightCache(String path) {
            weightCache = Objects.requireNonNull(path, "the path is null");
            return this;
        }

        /** Options for backends. Those of a backend that is not here are ignored. */
        public Options backendOptions(BackendOptionsMap options) {
            backendOptions.addAll(options.triples);
            return this;
        }

        /** Whether to record the time of each step, for {@link Module#etdump}. All runs then take turns. */
        public Options etdump(boolean on) {
            etdump = on;
            return this;
        }

        private static long notNegative(long value, String name) {
            if (value < 0) {
                throw new IllegalArgumentException(name + " is " + value + ", but must not be negative");
            }
            return value;
        }
    }

    /** A copy of a module's state, in native memory. */
    public static final class Snapshot implements Closeable {
        private final NativeModule inner;

        private Snapshot(long key) {
            inner = new NativeModule(key);
        }

        @Override
        public void close() {
            inner.release();
        }
    }

    final NativeModule inner;

    private Module(Object source, Options options) {
        List<Object> sources = new ArrayList<>(options.data);
        sources.add(0, source);
        inner = new NativeModule(sources.toArray(), options);
    }

    /** Maps a file and verifies it. */
    public static Module load(String path) {
        return load(path, new Options());
    }

    public static Module load(String path, int loadMode) {
        return load(path, new Options().loadMode(loadMode));
    }

    public static Module load(String path, int loadMode, int numThreads) {
        return load(path, new Options().loadMode(loadMode).threads(numThreads));
    }

    public static Module load(String path, BackendOptionsMap options) {
        return load(path, options, LOAD_MODE_MMAP);
    }

    public static Module load(String path, BackendOptionsMap options, int loadMode) {
        return load(path, options, loadMode, 0);
    }

    public static Module load(String path, BackendOptionsMap options, int loadMode, int numThreads) {
        return load(path, new Options().backendOptions(options).loadMode(loadMode).threads(numThreads));
    }

    public static Module load(String path, Options options) {
        return new Module(Objects.requireNonNull(path, "the path is null"), options);
    }

    /**
     * Verifies the file that lies between the buffer's position and its limit.
     *
     * <p>A direct or mapped buffer is read in place, and must not change while the module is open. Others are
     * copied.
     */
    public static Module load(ByteBuffer file) {
        return load(file, new Options());
    }

    public static Module load(ByteBuffer file, Options options) {
        return new Module(remaining(file), options);
    }

    private static Object remaining(ByteBuffer file) {
        ByteBuffer slice = file.slice();
        if (slice.isDirect()) {
            return slice;
        }
        byte[] copy = new byte[slice.remaining()];
        slice.get(copy);
        return copy;
    }

    /** Runs the method named {@code forward}. */
    public EValue[] forward(EValue... inputs) {
        return execute("forward", inputs);
    }

    /** Runs a method, after loading it if this is its first run. */
    public EValue[] execute(String methodName, EValue... inputs) {
        return Wire.readValues(inner.execute(inner.key, checked(methodName), Wire.write(inputs)));
    }

    /** Loads a method now, so that its first run does not have to. */
    public void loadMethod(String methodName) {
        inner.load(inner.key, checked(methodName));
    }

    /** Loads methods that were exported with {@code share_mutable_buffers}, over one copy of those buffers. */
    public void loadMethodGroup(String... methodNames) {
        Set<String> names = new LinkedHashSet<>(Arrays.asList(methodNames));
        for (String name : names) {
            checked(name);
        }
        inner.loadGroup(inner.key, names.toArray(new String[0]));
    }

    /** The names of the methods, in the file's order. */
    public String[] getMethods() {
        return inner.methods(inner.key);
    }

    /** A method's signature. The method is not loaded. */
    public MethodMetadata getMethodMetadata(String methodName) {
        Object[] parts = inner.metadata(inner.key, checked(methodName));
        ValueInfo[] inputs = Wire.readInfos((Object[]) parts[0]);
        ValueInfo[] outputs = Wire.readInfos((Object[]) parts[1]);
        return new MethodMetadata(methodName, inputs, outputs, (String[]) parts[2]);
    }

    /** Puts every method's state, such as a KV cache, back to what it was after loading. */
    public void reset() {
        inner.reset(inner.key);
    }

    /** Copies the state of every method that is loaded. */
    public Snapshot snapshot() {
        return new Snapshot(inner.snapshot(inner.key));
    }

    /** Goes back to a snapshot of this module, or of another that was loaded alike. */
    public void restore(Snapshot snapshot) {
        inner.restore(inner.key, snapshot.inner.key, snapshot.inner);
    }

    /**
     * Makes the runs in progress fail before their next step, with the kind CANCELLED. A request that comes just as a
     * run ends stops that method's next one, unless a reset or a restore withdraws it.
     */
    public void cancel() {
        inner.cancel(inner.key);
    }

    /** Saves the runs so far for ExecuTorch's Inspector. It returns false unless {@link Options#etdump} was set. */
    public boolean etdump(String outputPath) {
        return inner.etdump(inner.key, Objects.requireNonNull(outputPath, "the path is null"));
    }

    /** The same, to the path that ExecuTorch uses. */
    public boolean etdump() {
        return etdump("/data/local/tmp/result.etdump");
    }

    /** Frees the native memory, once the calls in progress have finished. Closing again does nothing. */
    @Override
    public void close() {
        inner.release();
    }

    /** The same as {@link #close}. */
    public void destroy() {
        close();
    }

    private static String checked(String methodName) {
        return Objects.requireNonNull(methodName, "the method's name is null");
    }
}
