package org.pteron;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;

/**
 * Owns a module, a snapshot or an optimizer in the native library.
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
        this(open(swept(sources), options.map, options.threads, options.optimize, options.maxMemory,
                options.timeoutMillis, options.weightCache, options.backendOptions.toArray(), options.etdump,
                options.device, options.placement));
    }

    NativeModule(long key) {
        this.key = swept(key);
        tracker = new Tracker(this, key);
    }

    /** What nobody closed is freed when the next one needs the memory. */
    private static <T> T swept(T next) {
        for (Reference<?> found; (found = ABANDONED.poll()) != null; ) {
            ((Tracker) found).release();
        }
        return next;
    }

    void release() {
        tracker.release();
    }

    private static native long open(Object[] sources, boolean map, int threads, boolean optimize,
            long maxMemory, long timeoutMillis, String weightCache, Object[] backendOptions, boolean etdump,
            String device, String placement);

    private static native void close(long key);

    native String[] methods(long key);

    native Object[] metadata(long key, String name);

    native void load(long key, String name);

    native void loadGroup(long key, String[] names);

    native Object[] execute(long key, String name, Object[] inputs);

    native void reset(long key);

    native void cancel(long key);

    native long snapshot(long key);

    /** The owner is passed so that it stays reachable. */
    native void restore(long key, long snapshot, NativeModule owner);

    native boolean etdump(long key, String path);

    static native String[] registered(boolean backends);

    native Object[] named(long key, String name, boolean gradients);

    native Object[] forwardBackward(long key, String name, Object[] parameters, Object[] inputs);

    native void saveWeights(long key, String name, Object[] parameters, String path);

    static native long sgd(double rate, double momentum, double dampening, double decay, boolean nesterov);

    static native long adamW(double rate, double beta1, double beta2, double epsilon, double decay);

    native Object[] step(long key, Object[] triples);
}
