package org.pteron.extension.llm;

/** Gets what an {@link LlmModule} generates, on the thread that asked for it. */
public interface LlmCallback {
    /** Some more text. */
    void onResult(String result);

    /** At the end, a JSON object with ExecuTorch's names for the counts, speeds and times. */
    default void onStats(String stats) {}

    /** Hears of a failure, which is then thrown too. The code is the ordinal of its kind, plus one. */
    default void onError(int errorCode, String message) {}
}
