package org.pteron.training;

import java.io.Closeable;
import java.util.LinkedHashMap;
import java.util.Map;
import org.pteron.Tensor;
import org.pteron.Training;

/** Changes some parameters in place, and remembers what it needs of each. */
public abstract class Optimizer implements Closeable {
    private final Map<String, Tensor> parameters;
    private final Training inner;

    Optimizer(Map<String, Tensor> namedParameters, Training inner) {
        parameters = new LinkedHashMap<>(namedParameters);
        this.inner = inner;
    }

    /** Moves each parameter that has a gradient. If one of those is not finite, it throws and changes nothing. */
    public final synchronized void step(Map<String, Tensor> namedGradients) {
        inner.step(parameters, namedGradients);
    }

    @Override
    public final void close() {
        inner.release();
    }
}
