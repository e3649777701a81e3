// The activation functions of layers.

fn sigmoid_f(x: f32) -> f32 {
    let small = exp_f(-abs_f(x));
    // The division would drop a subnormal number.
    if x < -20.0 { return small; }
    return select(1.0, small, x < 0.0) / (1.0 + small);
}

fn silu_f(x: f32) -> f32 { return x * sigmoid_f(x); }

fn swish_f(x: f32, slope: f32) -> f32 { return x * sigmoid_f(slope * x); }

fn gelu_f(x: f32) -> f32 { return 0.5 * x * (1.0 + erf_f(0.70710678119 * x)); }

fn gelu_tanh_f(x: f32) -> f32 { return x * sigmoid_f(1.59576912161 * x * (1.0 + 0.044715 * x * x)); }

fn hardsigmoid_f(x: f32) -> f32 { return clamp_f(x + 3.0, 0.0, 6.0) / 6.0; }

fn hardswish_f(x: f32) -> f32 { return x * hardsigmoid_f(x); }

fn leaky_relu_f(x: f32, slope: f32) -> f32 { return prelu_f(x, slope); }

fn elu_f(x: f32, alpha: f32) -> f32 { return select(x, alpha * expm1_f(x), x < 0.0); }
