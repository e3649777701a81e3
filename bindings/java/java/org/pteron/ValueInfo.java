package org.pteron;

import java.util.Arrays;

/** What an input takes, or an output gives: a tensor's type and shape, or a value that the export fixed. */
public final class ValueInfo {
    private final DType dtype;
    private final long[] shape;
    private final boolean dynamic;
    private final EValue value;

    ValueInfo(DType dtype, long[] shape, boolean dynamic) {
        this.dtype = dtype;
        this.shape = shape;
        this.dynamic = dynamic;
        this.value = null;
    }

    ValueInfo(EValue value) {
        this.dtype = null;
        this.shape = null;
        this.dynamic = false;
        this.value = value;
    }

    public boolean isTensor() {
        return value == null;
    }

    /** A tensor's dtype. */
    public DType dtype() {
        expectTensor(true);
        return dtype;
    }

    /** A tensor's sizes, or their upper bounds if it is dynamic. */
    public long[] shape() {
        expectTensor(true);
        return shape.clone();
    }

    /** Whether this is a tensor that may be smaller than its shape says. */
    public boolean isDynamic() {
        return dynamic;
    }

    /** For all but a tensor, the value in the file. An integer that was exported as dynamic shows as None. */
    public EValue value() {
        expectTensor(false);
        return value;
    }

    private void expectTensor(boolean expected) {
        if (isTensor() != expected) {
            throw new IllegalStateException(this + (expected ? " is not a tensor" : " has no fixed value"));
        }
    }

    @Override
    public String toString() {
        return isTensor() ? dtype + (dynamic ? " up to " : " ") + Arrays.toString(shape) : value.toString();
    }
}
