package org.pteron.training;

import java.util.Map;
import org.pteron.Tensor;
import org.pteron.Training;

/** {@code torch.optim.SGD}. */
public final class SGD extends Optimizer {
    private SGD(Map<String, Tensor> namedParameters, Training inner) {
        super(namedParameters, inner);
    }

    /** Without momentum or weight decay. */
    public static SGD create(Map<String, Tensor> namedParameters, double learningRate) {
        return create(namedParameters, learningRate, 0, 0, 0, false);
    }

    public static SGD create(Map<String, Tensor> namedParameters, double learningRate, double momentum,
            double dampening, double weightDecay, boolean nesterov) {
        return new SGD(namedParameters, Training.sgd(learningRate, momentum, dampening, weightDecay, nesterov));
    }
}
