package org.pteron;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Objects;

/**
 * How values cross to and from the native library, which so needs to know none of our classes.
 *
 * <p>A value is two entries of an array. The first is a {@code long[]}: a tag, then a number's bits, or a
 * tensor's dtype, detail and sizes. The second is a string, a tensor's {@code byte[]} or direct buffer, or null.
 * An input's detail has in its low byte the size of its direct buffer's elements, or 0, and above that its layout,
 * counted from 1. In metadata the detail is 1 for a dynamic shape.
 */
final class Wire {
    private static final int NONE = 0;
    private static final int TENSOR = 1;
    private static final int STRING = 2;
    private static final int DOUBLE = 3;
    private static final int INT = 4;
    private static final int BOOL = 5;
    private static final int SIZES_START = 3;

    private Wire() {}

    static Object[] write(EValue[] values) {
        Object[] pairs = new Object[2 * values.length];
        for (int i = 0; i < values.length; i++) {
            EValue value = Objects.requireNonNull(values[i], "an input is null; None is EValue.optionalNone()");
            pairs[2 * i] = header(value);
            if (value.isTensor()) {
                Tensor tensor = value.toTensor();
                pairs[2 * i + 1] = tensor.data.isDirect() ? tensor.data : tensor.data.array();
            } else if (value.isString()) {
                pairs[2 * i + 1] = value.toStr();
            }
        }
        return pairs;
    }

    private static long[] header(EValue value) {
        if (value.isTensor()) {
            Tensor tensor = value.toTensor();
            long[] shape = tensor.shape();
            long[] header = new long[SIZES_START + shape.length];
            header[0] = TENSOR;
            header[1] = tensor.dtype().code;
            header[2] = tensor.data.isDirect() ? Buffers.elementSize(tensor.data) : 0;
            header[2] |= tensor.layout == null ? 0 : (tensor.layout.ordinal() + 1) << 8;
            System.arraycopy(shape, 0, header, SIZES_START, shape.length);
            return header;
        } else if (value.isDouble()) {
            return new long[] {DOUBLE, Double.doubleToRawLongBits(value.toDouble())};
        } else if (value.isInt()) {
            return new long[] {INT, value.toInt()};
        } else if (value.isBool()) {
            return new long[] {BOOL, value.toBool() ? 1 : 0};
        }
        return new long[] {value.isString() ? STRING : NONE};
    }

    static EValue[] readValues(Object[] pairs) {
        EValue[] values = new EValue[pairs.length / 2];
        for (int i = 0; i < values.length; i++) {
            values[i] = value((long[]) pairs[2 * i], pairs[2 * i + 1]);
        }
        return values;
    }

    static ValueInfo[] readInfos(Object[] pairs) {
        ValueInfo[] infos = new ValueInfo[pairs.length / 2];
        for (int i = 0; i < infos.length; i++) {
            long[] header = (long[]) pairs[2 * i];
            infos[i] = header[0] == TENSOR
                    ? new ValueInfo(DType.of(header[1]), shape(header), header[2] != 0)
                    : new ValueInfo(value(header, pairs[2 * i + 1]));
        }
        return infos;
    }

    private static EValue value(long[] header, Object payload) {
        switch ((int) header[0]) {
            case TENSOR:
                ByteBuffer data = ByteBuffer.wrap((byte[]) payload);
                return EValue.from(new Tensor(data, shape(header), DType.of(header[1]), Layout.ROW_MAJOR));
            case STRING:
                return EValue.from((String) payload);
            case DOUBLE:
                return EValue.from(Double.longBitsToDouble(header[1]));
            case INT:
                return EValue.from(header[1]);
            case BOOL:
                return EValue.from(header[1] != 0);
            default:
                return EValue.optionalNone();
        }
    }

    private static long[] shape(long[] header) {
        return Arrays.copyOfRange(header, SIZES_START, header.length);
    }
}
