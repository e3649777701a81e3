package org.pteron;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;

/**
 * Owns a module in the native library.
 *
 * <p>The calls are instance methods so that this object stays reachable during them.
 */
final class NativeModule {
    static {
        System.loadLibrary("pteron_jni");
    }

    // java.lang.ref.Cleaner would need Android 13.
    private static final ReferenceQueue<NativeModule> ABANDONED = new ReferenceQueue<>();
    private static final Set<Tracker> TRACKERS = Collections.synchronizedSet(new HashSet<Tracker>());

    private static final class Tracker extends PhantomReference<NativeModule> {
        private final long key;

        Tracker(NativeModule module, long key) {
            super(module, ABANDONED);
            this.key = key;
            TRACKERS.add(this);
        }

        void release() {
            close(key);
            TRACKERS.remove(this);
        }
    }

    final long key;
    private final Tracker tracker;

    NativeModule(Object[] sources, Module.Options options) {
        // Modules that nobody closed are freed when the next one needs the memory.
        for (Reference<?> found; (found = ABANDONED.poll()) != null; ) {
            ((Tracker) found).release();
        }
        key = open(sources, options.map, options.threads, options.optimize, options.maxMemory,
                options.timeoutMillis, options.weightCache);
        tracker = new Tracker(this, key);
    }

    void release() {
        tracker.release();
    }

    private static native long open(Object[] sources, boolean map, int threads, boolean optimize,
            long maxMemory, long timeoutMillis, String weightCache);

    private static native void close(long key);

    native String[] methods(long key);

    native Object[] metadata(long key, String name);

    native void load(long key, String name);

    native void loadGroup(long key, String[] names);

    native Object[] execute(long key, String name, Object[] inputs);

    native void reset(long key);
}
