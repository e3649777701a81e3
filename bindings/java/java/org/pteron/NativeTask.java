package org.pteron;

/**
 * Owns a model or a job in the native library.
 *
 * <p>The calls are instance methods so that this object stays reachable during them.
 */
final class NativeTask {
    static {
        System.loadLibrary("pteron_jni");
    }

    /** What a step came to. */
    static final class Piece {
        final String kind;
        final String text;
        final double[] numbers;
        final float[] values;
        final int[] tokens;

        Piece(Object[] fields) {
            kind = ((String[]) fields[0])[0];
            text = ((String[]) fields[0])[1];
            numbers = (double[]) fields[1];
            values = (float[]) fields[2];
            tokens = (int[]) fields[3];
        }
    }

    final long key;
    private final NativeModule owner;

    NativeTask(long key) {
        this.key = key;
        owner = new NativeModule(key);
    }

    void release() {
        owner.release();
    }

    static native String[] programPaths(String path, String[] names, byte[][] contents);

    static native long open(long module, String path, String[] names, byte[][] contents, String tokenizer);

    native String task(long key);

    native void cancel(long key);

    native int countTokens(long key, String text);

    native long generate(
            long key, String prompt, boolean isMessages, Object[] images, Object[] audio, String settings);

    native long transcribe(long key, Object[] audio, String settings);

    native long embed(long key, String[] texts);

    native long classify(long key, Object[] picture, int top);

    native Object[] next(long key);

    native void pauseAtLogits(long key);

    native void setLogits(long key, float[] logits);

    native void feed(long key, float[] samples);

    native float progress(long key);

    native String format(long key, String format);
}
