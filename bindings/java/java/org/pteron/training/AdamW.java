package org.pteron.training;

import java.util.Map;
import org.pteron.Tensor;
import org.pteron.Training;

/** {@code torch.optim.AdamW}. */
public final class AdamW extends Optimizer {
    private AdamW(Map<String, Tensor> namedParameters, Training inner) {
        super(namedParameters, inner);
    }

    /** With betas of 0.9 and 0.999, an epsilon of 1e-8 and a weight decay of 0.01. */
    public static AdamW create(Map<String, Tensor> namedParameters, double learningRate) {
        return create(namedParameters, learningRate, 0.9, 0.999, 1e-8, 0.01);
    }

    public static AdamW create(Map<String, Tensor> namedParameters, double learningRate, double beta1, double beta2,
            double epsilon, double weightDecay) {
        return new AdamW(namedParameters, Training.adamW(learningRate, beta1, beta2, epsilon, weightDecay));
    }
}
