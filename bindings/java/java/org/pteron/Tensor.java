package org.pteron;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import java.util.Objects;

/**
 * A dense tensor. It needs no closing, and an output stays valid after later runs.
 *
 * <p>Outputs are row-major. An input that was exported in another dim order needs {@link #withLayout}.
 *
 * <p>{@code fromBlob} copies an array. It shares a buffer, which must be direct and in native byte order, as those
 * of the {@code allocate} methods are. All of its capacity is the tensor, whatever its position. It may be refilled
 * between runs, but not during one.
 */
public final class Tensor {
    /** A direct buffer, or a ByteBuffer over the whole of an array that only this tensor has. */
    final Buffer data;

    /** Null until it is stated. */
    final Layout layout;

    private final long[] shape;
    private final DType dtype;

    private Tensor(Buffer data, long[] shape, DType dtype) {
        this(data, shape, dtype, null);
    }

    Tensor(Buffer data, long[] shape, DType dtype, Layout layout) {
        this.layout = layout;
        this.data = data;
        this.shape = shape.clone();
        this.dtype = dtype;
        long bytes = (long) data.capacity() * Buffers.elementSize(data);
        if (bytes % dtype.size() != 0 || bytes / dtype.size() != numel(this.shape)) {
            throw new IllegalArgumentException("shape " + Arrays.toString(shape) + " has " + numel(shape)
                    + " elements, but the data has " + bytes / dtype.size() + " (" + bytes + " bytes)");
        }
    }

    public static ByteBuffer allocateByteBuffer(int numElements) {
        return Buffers.direct(numElements, 1);
    }

    public static ShortBuffer allocateHalfBuffer(int numElements) {
        return Buffers.direct(numElements, 2).asShortBuffer();
    }

    public static IntBuffer allocateIntBuffer(int numElements) {
        return Buffers.direct(numElements, 4).asIntBuffer();
    }

    public static LongBuffer allocateLongBuffer(int numElements) {
        return Buffers.direct(numElements, 8).asLongBuffer();
    }

    public static FloatBuffer allocateFloatBuffer(int numElements) {
        return Buffers.direct(numElements, 4).asFloatBuffer();
    }

    public static DoubleBuffer allocateDoubleBuffer(int numElements) {
        return Buffers.direct(numElements, 8).asDoubleBuffer();
    }

    /** A UINT8 tensor. */
    public static Tensor fromBlobUnsigned(byte[] data, long[] shape) {
        return fromBlob(data, shape, DType.UINT8);
    }

    /** An INT8 tensor. */
    public static Tensor fromBlob(byte[] data, long[] shape) {
        return fromBlob(data, shape, DType.INT8);
    }

    /** A tensor of any dtype, from its little-endian bytes. */
    public static Tensor fromBlob(byte[] data, long[] shape, DType dtype) {
        return new Tensor(ByteBuffer.wrap(data.clone()), shape, dtype);
    }

    public static Tensor fromBlob(boolean[] data, long[] shape) {
        byte[] copy = new byte[data.length];
        for (int i = 0; i < data.length; i++) {
            copy[i] = (byte) (data[i] ? 1 : 0);
        }
        return new Tensor(ByteBuffer.wrap(copy), shape, DType.BOOL);
    }

    /** A HALF tensor, from the bits of its elements. */
    public static Tensor fromBlob(short[] data, long[] shape) {
        ByteBuffer copy = Buffers.heap(data.length, 2);
        copy.asShortBuffer().put(data);
        return new Tensor(copy, shape, DType.HALF);
    }

    public static Tensor fromBlob(int[] data, long[] shape) {
        ByteBuffer copy = Buffers.heap(data.length, 4);
        copy.asIntBuffer().put(data);
        return new Tensor(copy, shape, DType.INT32);
    }

    public static Tensor fromBlob(long[] data, long[] shape) {
        ByteBuffer copy = Buffers.heap(data.length, 8);
        copy.asLongBuffer().put(data);
        return new Tensor(copy, shape, DType.INT64);
    }

    public static Tensor fromBlob(float[] data, long[] shape) {
        ByteBuffer copy = Buffers.heap(data.length, 4);
        copy.asFloatBuffer().put(data);
        return new Tensor(copy, shape, DType.FLOAT);
    }

    public static Tensor fromBlob(double[] data, long[] shape) {
        ByteBuffer copy = Buffers.heap(data.length, 8);
        copy.asDoubleBuffer().put(data);
        return new Tensor(copy, shape, DType.DOUBLE);
    }

    /** A UINT8 tensor. */
    public static Tensor fromBlobUnsigned(ByteBuffer data, long[] shape) {
        return fromBlob(data, shape, DType.UINT8);
    }

    /** An INT8 tensor. */
    public static Tensor fromBlob(ByteBuffer data, long[] shape) {
        return fromBlob(data, shape, DType.INT8);
    }

    /** A tensor of any dtype. */
    public static Tensor fromBlob(ByteBuffer data, long[] shape, DType dtype) {
        return shared(data, dtype.size() == 1 ? ByteOrder.nativeOrder() : data.order(), shape, dtype);
    }

    /** A HALF tensor, from the bits of its elements. */
    public static Tensor fromBlob(ShortBuffer data, long[] shape) {
        return shared(data, data.order(), shape, DType.HALF);
    }

    public static Tensor fromBlob(IntBuffer data, long[] shape) {
        return shared(data, data.order(), shape, DType.INT32);
    }

    public static Tensor fromBlob(LongBuffer data, long[] shape) {
        return shared(data, data.order(), shape, DType.INT64);
    }

    public static Tensor fromBlob(FloatBuffer data, long[] shape) {
        return shared(data, data.order(), shape, DType.FLOAT);
    }

    public static Tensor fromBlob(DoubleBuffer data, long[] shape) {
        return shared(data, data.order(), shape, DType.DOUBLE);
    }

    public static Tensor zeros(long[] shape, DType dtype) {
        return new Tensor(Buffers.heap(numel(shape), dtype.size()), shape, dtype);
    }

    /** For integers, bools, and real floats of 16 bits or more. */
    public static Tensor ones(long[] shape, DType dtype) {
        long bits;
        switch (dtype) {
            case HALF:
                bits = 0x3C00;
                break;
            case BFLOAT16:
                bits = 0x3F80;
                break;
            case FLOAT:
                bits = Float.floatToIntBits(1);
                break;
            case DOUBLE:
                bits = Double.doubleToLongBits(1);
                break;
            default:
                if (!dtype.name().matches("U?INT[0-9]+|BOOL")) {
                    throw new IllegalArgumentException("there is no tensor of ones in " + dtype + "; use fromBlob");
                }
                bits = 1;
        }
        Tensor ones = zeros(shape, dtype);
        byte[] bytes = ((ByteBuffer) ones.data).array();
        for (int i = 0; i < bytes.length; i++) {
            bytes[i] = (byte) (bits >> 8 * (i % dtype.size()));
        }
        return ones;
    }

    private static Tensor shared(Buffer data, ByteOrder order, long[] shape, DType dtype) {
        if (!data.isDirect() || order != ByteOrder.nativeOrder()) {
            throw new IllegalArgumentException("the buffer must be direct and in native byte order; "
                    + "get it from one of Tensor's allocate methods, or pass an array");
        }
        return new Tensor(data, shape, dtype);
    }

    /** A tensor over the same data, which is stated to lie in this layout. Nothing is moved. */
    public Tensor withLayout(Layout layout) {
        return new Tensor(data, shape, dtype, Objects.requireNonNull(layout, "the layout is null"));
    }

    /** The number of elements in a tensor of this shape. */
    public static long numel(long[] shape) {
        long count = 1;
        for (long size : shape) {
            if (size < 0 || (size > 0 && count > Long.MAX_VALUE / size)) {
                throw new IllegalArgumentException("no tensor has shape " + Arrays.toString(shape));
            }
            count *= size;
        }
        return count;
    }

    public long numel() {
        return numel(shape);
    }

    public long[] shape() {
        return shape.clone();
    }

    public DType dtype() {
        return dtype;
    }

    /** The bytes of a tensor of any dtype, read-only and in native order. */
    public ByteBuffer getDataAsByteBuffer() {
        return Buffers.bytes(data).asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    }

    /** A copy of an INT8 tensor. Like its siblings, it throws IllegalStateException for another dtype. */
    public byte[] getDataAsByteArray() {
        return copyBytes(DType.INT8, DType.QINT8);
    }

    /** A copy of a UINT8 tensor. */
    public byte[] getDataAsUnsignedByteArray() {
        return copyBytes(DType.UINT8, DType.QUINT8);
    }

    public boolean[] getDataAsBooleanArray() {
        byte[] bytes = copyBytes(DType.BOOL);
        boolean[] copy = new boolean[bytes.length];
        for (int i = 0; i < bytes.length; i++) {
            copy[i] = bytes[i] != 0;
        }
        return copy;
    }

    /** A copy of an INT16 tensor, or of the bits of a HALF or BFLOAT16 one. */
    public short[] getDataAsShortArray() {
        short[] copy = new short[count(DType.INT16, DType.HALF, DType.BFLOAT16)];
        Buffers.bytes(data).asShortBuffer().get(copy);
        return copy;
    }

    public int[] getDataAsIntArray() {
        int[] copy = new int[count(DType.INT32, DType.QINT32)];
        Buffers.bytes(data).asIntBuffer().get(copy);
        return copy;
    }

    public long[] getDataAsLongArray() {
        long[] copy = new long[count(DType.INT64)];
        Buffers.bytes(data).asLongBuffer().get(copy);
        return copy;
    }

    /** A copy of a FLOAT tensor, or of a HALF or BFLOAT16 one, which is widened. */
    public float[] getDataAsFloatArray() {
        float[] copy = new float[count(DType.FLOAT, DType.HALF, DType.BFLOAT16)];
        if (dtype == DType.FLOAT) {
            Buffers.bytes(data).asFloatBuffer().get(copy);
            return copy;
        }
        short[] bits = getDataAsShortArray();
        for (int i = 0; i < copy.length; i++) {
            copy[i] = dtype == DType.HALF ? Buffers.halfToFloat(bits[i]) : Float.intBitsToFloat(bits[i] << 16);
        }
        return copy;
    }

    public double[] getDataAsDoubleArray() {
        double[] copy = new double[count(DType.DOUBLE)];
        Buffers.bytes(data).asDoubleBuffer().get(copy);
        return copy;
    }

    /** Puts the elements at the buffer's position, and moves that on. Halves are widened. */
    public void copyDataInto(FloatBuffer target) {
        if (dtype == DType.HALF || dtype == DType.BFLOAT16) {
            target.put(getDataAsFloatArray());
        } else {
            copyInto(target, DType.FLOAT);
        }
    }

    public void copyDataInto(ByteBuffer target) {
        copyInto(target, DType.INT8, DType.QINT8);
    }

    public void copyDataIntoUnsigned(ByteBuffer target) {
        copyInto(target, DType.UINT8, DType.QUINT8);
    }

    public void copyDataInto(ShortBuffer target) {
        copyInto(target, DType.INT16, DType.HALF, DType.BFLOAT16);
    }

    public void copyDataInto(IntBuffer target) {
        copyInto(target, DType.INT32, DType.QINT32);
    }

    public void copyDataInto(LongBuffer target) {
        copyInto(target, DType.INT64);
    }

    public void copyDataInto(DoubleBuffer target) {
        copyInto(target, DType.DOUBLE);
    }

    private void copyInto(Buffer target, DType... accepted) {
        count(accepted);
        Buffers.put(data, target);
    }

    private byte[] copyBytes(DType... accepted) {
        byte[] copy = new byte[count(accepted)];
        Buffers.bytes(data).get(copy);
        return copy;
    }

    /** The number of elements, if the dtype is one of these. */
    private int count(DType... accepted) {
        if (!Arrays.asList(accepted).contains(dtype)) {
            throw new IllegalStateException("the tensor is " + dtype + ", not " + accepted[0]);
        }
        return (int) numel();
    }

    @Override
    public String toString() {
        return "Tensor(" + dtype + " " + Arrays.toString(shape) + ")";
    }
}
