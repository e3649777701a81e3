package org.pteron;

import java.util.Arrays;

/** A method's signature, and the backends that it needs. */
public final class MethodMetadata {
    private final String name;
    private final ValueInfo[] inputs;
    private final ValueInfo[] outputs;
    private final String[] backends;

    MethodMetadata(String name, ValueInfo[] inputs, ValueInfo[] outputs, String[] backends) {
        this.name = name;
        this.inputs = inputs;
        this.outputs = outputs;
        this.backends = backends;
    }

    public String getName() {
        return name;
    }

    /** The inputs. Nested Python arguments are flattened, depth first. */
    public ValueInfo[] getInputs() {
        return inputs.clone();
    }

    /** The outputs, flattened likewise. Inputs that the model mutates come first. */
    public ValueInfo[] getOutputs() {
        return outputs.clone();
    }

    /** The ids of the backends that the method was lowered to, each once. */
    public String[] getBackends() {
        return backends.clone();
    }

    @Override
    public String toString() {
        return name + Arrays.toString(inputs) + " -> " + Arrays.toString(outputs);
    }
}
