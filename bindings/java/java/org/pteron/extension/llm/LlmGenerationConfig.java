package org.pteron.extension.llm;

/** How an {@link LlmModule} generates one text. */
public final class LlmGenerationConfig {
    /** Each setter returns this builder. */
    public static final class Builder {
        private boolean echo = true;
        private int maxNewTokens = -1;
        private boolean warming;
        private int seqLen = -1;
        private float temperature = 0.8f;
        private int numBos;

        private Builder() {}

        /** Whether the callback gets the prompt first. */
        public Builder echo(boolean value) {
            echo = value;
            return this;
        }

        /** The most tokens to generate, or -1 for any. */
        public Builder maxNewTokens(int value) {
            maxNewTokens = value;
            return this;
        }

        /** Whether this is a run to warm up, which reports nothing and leaves the context as it was. */
        public Builder warming(boolean value) {
            warming = value;
            return this;
        }

        /** The most tokens of this prompt and its text together, or -1 for any. */
        public Builder seqLen(int value) {
            seqLen = value;
            return this;
        }

        /** 0 always takes the likeliest token. */
        public Builder temperature(float value) {
            temperature = value;
            return this;
        }

        /** Above 0, a context starts with the token that starts a text. */
        public Builder numBos(int value) {
            numBos = value;
            return this;
        }

        public LlmGenerationConfig build() {
            return new LlmGenerationConfig(this);
        }
    }

    private final boolean echo;
    private final int maxNewTokens;
    private final boolean warming;
    private final int seqLen;
    private final float temperature;
    private final int numBos;

    private LlmGenerationConfig(Builder given) {
        echo = given.echo;
        maxNewTokens = given.maxNewTokens;
        warming = given.warming;
        seqLen = given.seqLen;
        temperature = given.temperature;
        numBos = given.numBos;
    }

    public static Builder create() {
        return new Builder();
    }

    public boolean isEcho() {
        return echo;
    }

    public int getMaxNewTokens() {
        return maxNewTokens;
    }

    public boolean isWarming() {
        return warming;
    }

    public int getSeqLen() {
        return seqLen;
    }

    public float getTemperature() {
        return temperature;
    }

    public int getNumBos() {
        return numBos;
    }
}
