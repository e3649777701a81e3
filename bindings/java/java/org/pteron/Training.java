package org.pteron;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Lets {@code org.pteron.training} reach the native library. It is not for applications, and may change. */
public final class Training {
    private final NativeModule inner;

    private Training(NativeModule inner) {
        this.inner = inner;
    }

    public static Training of(Module module) {
        return new Training(module.inner);
    }

    public static Training sgd(double rate, double momentum, double dampening, double decay, boolean nesterov) {
        return new Training(new NativeModule(NativeModule.sgd(rate, momentum, dampening, decay, nesterov)));
    }

    public static Training adamW(double rate, double beta1, double beta2, double epsilon, double decay) {
        return new Training(new NativeModule(NativeModule.adamW(rate, beta1, beta2, epsilon, decay)));
    }

    public Map<String, Tensor> named(String method, boolean gradients) {
        return read(inner.named(inner.key, method, gradients));
    }

    public EValue[] forwardBackward(String method, Map<String, Tensor> parameters, EValue[] inputs) {
        return Wire.readValues(inner.forwardBackward(inner.key, method, write(parameters, null), Wire.write(inputs)));
    }

    public void save(String method, Map<String, Tensor> parameters, String path) {
        inner.saveWeights(inner.key, method, write(parameters, null), path);
    }

    /** Changes the parameters that have a gradient in place. */
    public void step(Map<String, Tensor> parameters, Map<String, Tensor> gradients) {
        if (!gradients.isEmpty() && Collections.disjoint(parameters.keySet(), gradients.keySet())) {
            throw new IllegalArgumentException("no gradient is named like a parameter " + parameters.keySet());
        }
        for (Map.Entry<String, Tensor> moved : read(inner.step(inner.key, write(parameters, gradients))).entrySet()) {
            Buffers.put(Buffers.bytes(moved.getValue().data), Buffers.whole(parameters.get(moved.getKey()).data));
        }
    }

    public void release() {
        inner.release();
    }

    private static Object[] write(Map<String, Tensor> parameters, Map<String, Tensor> gradients) {
        List<EValue> values = new ArrayList<>();
        for (Map.Entry<String, Tensor> parameter : parameters.entrySet()) {
            if (gradients == null || gradients.containsKey(parameter.getKey())) {
                Collections.addAll(values, EValue.from(parameter.getKey()), EValue.from(parameter.getValue()));
                if (gradients != null) {
                    values.add(EValue.from(gradients.get(parameter.getKey())));
                }
            }
        }
        return Wire.write(values.toArray(new EValue[0]));
    }

    private static Map<String, Tensor> read(Object[] pairs) {
        EValue[] values = Wire.readValues(pairs);
        Map<String, Tensor> named = new LinkedHashMap<>();
        for (int i = 0; i < values.length; i += 2) {
            named.put(values[i].toStr(), values[i + 1].toTensor());
        }
        return Collections.unmodifiableMap(named);
    }
}
