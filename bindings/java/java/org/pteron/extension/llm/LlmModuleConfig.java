package org.pteron.extension.llm;

/** What an {@link LlmModule} loads. */
public final class LlmModuleConfig {
    public static final int LOAD_MODE_FILE = org.pteron.Module.LOAD_MODE_FILE;
    public static final int LOAD_MODE_MMAP = org.pteron.Module.LOAD_MODE_MMAP;
    public static final int LOAD_MODE_MMAP_USE_MLOCK = org.pteron.Module.LOAD_MODE_MMAP_USE_MLOCK;
    public static final int LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS = org.pteron.Module.LOAD_MODE_MMAP_USE_MLOCK_IGNORE_ERRORS;

    /** Each setter returns this builder. */
    public static final class Builder {
        private String modulePath;
        private String tokenizerPath;
        private float temperature = 0.8f;
        private String dataPath;
        private int modelType = LlmModule.MODEL_TYPE_TEXT;
        private int numBos;
        private int loadMode = LOAD_MODE_MMAP;

        private Builder() {}

        /** The program. */
        public Builder modulePath(String value) {
            modulePath = value;
            return this;
        }

        /** A tokenizer's file, or its folder. */
        public Builder tokenizerPath(String value) {
            tokenizerPath = value;
            return this;
        }

        /** It holds where a request gives none. */
        public Builder temperature(float value) {
            temperature = value;
            return this;
        }

        /** A {@code .ptd} file, or null. */
        public Builder dataPath(String value) {
            dataPath = value;
            return this;
        }

        /** It has no effect: the program's methods tell. */
        public Builder modelType(int value) {
            modelType = value;
            return this;
        }

        /** Above 0, a context starts with the token that starts a text. */
        public Builder numBos(int value) {
            numBos = value;
            return this;
        }

        /** One of the LOAD_MODE constants. */
        public Builder loadMode(int value) {
            loadMode = value;
            return this;
        }

        public LlmModuleConfig build() {
            return new LlmModuleConfig(this);
        }
    }

    private final String modulePath;
    private final String tokenizerPath;
    private final float temperature;
    private final String dataPath;
    private final int modelType;
    private final int numBos;
    private final int loadMode;

    private LlmModuleConfig(Builder given) {
        modulePath = given.modulePath;
        tokenizerPath = given.tokenizerPath;
        temperature = given.temperature;
        dataPath = given.dataPath;
        modelType = given.modelType;
        numBos = given.numBos;
        loadMode = given.loadMode;
    }

    public static Builder create() {
        return new Builder();
    }

    public String getModulePath() {
        return modulePath;
    }

    public String getTokenizerPath() {
        return tokenizerPath;
    }

    public float getTemperature() {
        return temperature;
    }

    public String getDataPath() {
        return dataPath;
    }

    public int getModelType() {
        return modelType;
    }

    public int getNumBos() {
        return numBos;
    }

    public int getLoadMode() {
        return loadMode;
    }
}
