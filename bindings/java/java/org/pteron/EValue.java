package org.pteron;

import java.util.Objects;

/** An input or output of a method: a tensor, a number, a truth value, a string, or None. */
public final class EValue {
    private static final EValue NONE = new EValue(null);

    /** A Tensor, Long, Double, Boolean or String, or null. */
    private final Object value;

    private EValue(Object value) {
        this.value = value;
    }

    /** Python's None. */
    public static EValue optionalNone() {
        return NONE;
    }

    public static EValue from(Tensor tensor) {
        return new EValue(Objects.requireNonNull(tensor, "the tensor is null"));
    }

    public static EValue from(boolean value) {
        return new EValue(value);
    }

    public static EValue from(long value) {
        return new EValue(value);
    }

    public static EValue from(double value) {
        return new EValue(value);
    }

    public static EValue from(String value) {
        return new EValue(Objects.requireNonNull(value, "the string is null"));
    }

    public boolean isNone() {
        return value == null;
    }

    public boolean isTensor() {
        return value instanceof Tensor;
    }

    public boolean isBool() {
        return value instanceof Boolean;
    }

    public boolean isInt() {
        return value instanceof Long;
    }

    public boolean isDouble() {
        return value instanceof Double;
    }

    public boolean isString() {
        return value instanceof String;
    }

    /** The tensor. Like the other conversions, it throws IllegalStateException for another kind of value. */
    public Tensor toTensor() {
        return as(Tensor.class, "a tensor");
    }

    public boolean toBool() {
        return as(Boolean.class, "a bool");
    }

    public long toInt() {
        return as(Long.class, "an int");
    }

    public double toDouble() {
        return as(Double.class, "a double");
    }

    public String toStr() {
        return as(String.class, "a string");
    }

    private <T> T as(Class<T> type, String name) {
        if (!type.isInstance(value)) {
            throw new IllegalStateException("the value is " + this + ", not " + name);
        }
        return type.cast(value);
    }

    @Override
    public String toString() {
        return isNone() ? "None" : isString() ? "\"" + value + "\"" : value.toString();
    }
}
