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
            return ((ByteBuffer) whole(buffer)).order(ByteOrder.nativeOrder());
        }
        ByteBuffer copy = heap(buffer.capacity(), elementSize(buffer));
        put(buffer, viewLike(buffer, copy));
        return copy;
    }

    /** The whole capacity, shared, with a position of its own. */
    static Buffer whole(Buffer buffer) {
        Buffer shared = buffer instanceof ByteBuffer ? ((ByteBuffer) buffer).duplicate()
                : buffer instanceof ShortBuffer ? ((ShortBuffer) buffer).duplicate()
                : buffer instanceof IntBuffer ? ((IntBuffer) buffer).duplicate()
                : buffer instanceof FloatBuffer ? ((FloatBuffer) buffer).duplicate()
                : buffer instanceof LongBuffer ? ((LongBuffer) buffer).duplicate()
                : (Buffer) ((DoubleBuffer) buffer).duplicate();
        shared.clear();
        return shared;
    }

    private static Buffer viewLike(Buffer kind, ByteBuffer bytes) {
        return kind instanceof ByteBuffer ? bytes
                : kind instanceof ShortBuffer ? bytes.asShortBuffer()
                : kind instanceof IntBuffer ? bytes.asIntBuffer()
                : kind instanceof FloatBuffer ? bytes.asFloatBuffer()
                : kind instanceof LongBuffer ? bytes.asLongBuffer()
                : (Buffer) bytes.asDoubleBuffer();
    }

    /** Puts the whole capacity of bytes, or of a buffer of the target's kind, at the target's position. */
    static void put(Buffer source, Buffer target) {
        Buffer from = source instanceof ByteBuffer ? viewLike(target, bytes(source)) : whole(source);
        if (target instanceof ByteBuffer) {
            ((ByteBuffer) target).put((ByteBuffer) from);
        } else if (target instanceof ShortBuffer) {
            ((ShortBuffer) target).put((ShortBuffer) from);
        } else if (target instanceof IntBuffer) {
            ((IntBuffer) target).put((IntBuffer) from);
        } else if (target instanceof FloatBuffer) {
            ((FloatBuffer) target).put((FloatBuffer) from);
        } else if (target instanceof LongBuffer) {
            ((LongBuffer) target).put((LongBuffer) from);
        } else {
            ((DoubleBuffer) target).put((DoubleBuffer) from);
        }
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
