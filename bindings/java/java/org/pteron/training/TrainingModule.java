package org.pteron.training;

import java.io.Closeable;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.pteron.EValue;
import org.pteron.Module;
import org.pteron.Tensor;
import org.pteron.Training;

/** A program that {@code _export_forward_backward} made. Threads that call it take turns. */
public final class TrainingModule implements Closeable {
    private final Training inner;
    private final Map<String, Map<String, Tensor>> parameters = new HashMap<>();

    private TrainingModule(Module module) {
        inner = Training.of(module);
    }

    public static TrainingModule load(String modelPath) {
        return load(modelPath, new Module.Options());
    }

    /** Parameters start from the {@code .ptd} file if it has their names. */
    public static TrainingModule load(String modelPath, String dataPath) {
        return load(modelPath, new Module.Options().addData(dataPath));
    }

    public static TrainingModule load(String modelPath, Module.Options options) {
        return new TrainingModule(Module.load(modelPath, options));
    }

    /** Computes the gradients for one batch, and returns the model's own outputs. The first is the loss. */
    public synchronized EValue[] executeForwardBackward(String methodName, EValue... inputs) {
        return inner.forwardBackward(methodName, namedParameters(methodName), inputs);
    }

    /** The parameters themselves, which an optimizer changes in place. */
    public synchronized Map<String, Tensor> namedParameters(String methodName) {
        if (!parameters.containsKey(Objects.requireNonNull(methodName, "the method's name is null"))) {
            parameters.put(methodName, inner.named(methodName, false));
        }
        return parameters.get(methodName);
    }

    /** Their gradients in the last {@link #executeForwardBackward}. */
    public synchronized Map<String, Tensor> namedGradients(String methodName) {
        return inner.named(Objects.requireNonNull(methodName, "the method's name is null"), true);
    }

    /** Saves the parameters, and all else in the data files, as a {@code .ptd} file that appears whole or not at all. */
    public synchronized void save(String methodName, String path) {
        inner.save(methodName, namedParameters(methodName), Objects.requireNonNull(path, "the path is null"));
    }

    @Override
    public void close() {
        inner.release();
    }
}
