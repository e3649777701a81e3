package org.pteron;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/** What {@link Tensor} needs from buffers of any element type. */
final class Buffers {
    private Buffers() {}

    static ByteBuffer heap(long count, int size) {
        return ByteBuffer.allocate(byteCount(count, size)).order(ByteOrder.nativeOrder());
    }

    static ByteBuffer direct(long count, int size) {
        return ByteBuffer.allocateDirect(byteCount(count, size)).order(ByteOrder.nativeOrder());
    }

    private static int byteCount(long count, int size) {
        if (count < 0 || count > Integer.MAX_VALUE / size) {
            throw new IllegalArgumentException("a buffer cannot hold " + count + " elements of " + size + " bytes");
        }
        return (int) count * size;
    }

    static int elementSize(Buffer buffer) {
        if (buffer instanceof ByteBuffer) {
            return 1;
        } else if (buffer instanceof ShortBuffer) {
            return 2;
        }
        return buffer instanceof IntBuffer || buffer instanceof FloatBuffer ? 4 : 8;
    }

    /** The whole capacity as bytes, with a position of their own. A ByteBuffer is shared; others are copied. */
    static ByteBuffer bytes(Buffer buffer) {
        if (buffer instanceof ByteBuffer) {
            return whole(((ByteBuffer) buffer).duplicate()).order(ByteOrder.nativeOrder());
        }
        ByteBuffer copy = heap(buffer.capacity(), elementSize(buffer));
        if (buffer instanceof ShortBuffer) {
            copy.asShortBuffer().put(whole(((ShortBuffer) buffer).duplicate()));
        } else if (buffer instanceof IntBuffer) {
            copy.asIntBuffer().put(whole(((IntBuffer) buffer).duplicate()));
        } else if (buffer instanceof FloatBuffer) {
            copy.asFloatBuffer().put(whole(((FloatBuffer) buffer).duplicate()));
        } else if (buffer instanceof LongBuffer) {
            copy.asLongBuffer().put(whole(((LongBuffer) buffer).duplicate()));
        } else {
            copy.asDoubleBuffer().put(whole(((DoubleBuffer) buffer).duplicate()));
        }
        return copy;
    }

    private static <T extends Buffer> T whole(T buffer) {
        buffer.clear();
        return buffer;
    }

    /** Widens the bits of an IEEE half. */
    static float halfToFloat(short bits) {
        int sign = (bits & 0x8000) << 16;
        int rest = (bits & 0x7FFF) << 13;
        if ((bits & 0x7C00) == 0x7C00) {
            return Float.intBitsToFloat(sign | 0x7F800000 | rest);
        }
        // Scaling moves the exponent from one bias to the other, and also normalises subnormal numbers.
        return Float.intBitsToFloat(sign | rest) * 0x1p112f;
    }
}
