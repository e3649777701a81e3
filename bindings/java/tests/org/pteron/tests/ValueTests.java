package org.pteron.tests;

import static org.pteron.tests.Check.*;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import org.pteron.DType;
import org.pteron.EValue;
import org.pteron.Module;
import org.pteron.PteronException;
import org.pteron.Tensor;

/** Every kind of value, into a method and out again. */
final class ValueTests {
    private static final Module MODULE = Module.load(fixture("bindings.pte"));
    private static final long[] SHAPE = {1, 2, 1};

    private ValueTests() {}

    /** Through the method that gives back its input of this dtype. */
    private static Tensor echo(String dtype, Tensor input) {
        Tensor output = MODULE.execute(dtype, EValue.from(input))[0].toTensor();
        equal(output.dtype(), input.dtype());
        equal(output.shape(), input.shape());
        equal(output.getDataAsByteBuffer(), input.getDataAsByteBuffer());
        return output;
    }

    public static void arraysAndBuffersOfEachType() {
        byte[] bytes = {-128, 7};
        int[] ints = {Integer.MIN_VALUE, 7};
        long[] longs = {Long.MIN_VALUE, 7};
        float[] floats = {-0.1f, 7};
        double[] doubles = {-0.1, 7};
        short[] halves = {(short) 0xC000, 0x3C00};
        boolean[] truths = {false, true};
        equal(echo("bool", Tensor.fromBlob(truths, SHAPE)).getDataAsBooleanArray(), truths);
        equal(echo("int8", Tensor.fromBlob(bytes, SHAPE)).getDataAsByteArray(), bytes);
        equal(echo("uint8", Tensor.fromBlobUnsigned(bytes, SHAPE)).getDataAsUnsignedByteArray(), bytes);
        equal(echo("int32", Tensor.fromBlob(ints, SHAPE)).getDataAsIntArray(), ints);
        equal(echo("int64", Tensor.fromBlob(longs, SHAPE)).getDataAsLongArray(), longs);
        equal(echo("float16", Tensor.fromBlob(halves, SHAPE)).getDataAsShortArray(), halves);
        equal(echo("float32", Tensor.fromBlob(floats, SHAPE)).getDataAsFloatArray(), floats);
        equal(echo("float64", Tensor.fromBlob(doubles, SHAPE)).getDataAsDoubleArray(), doubles);

        // These buffers' positions are at their ends.
        ByteBuffer raw = Tensor.allocateByteBuffer(2).put(bytes);
        equal(echo("int8", Tensor.fromBlob(raw, SHAPE)).getDataAsByteArray(), bytes);
        equal(echo("uint8", Tensor.fromBlobUnsigned(raw, SHAPE)).getDataAsUnsignedByteArray(), bytes);
        equal(echo("int32", Tensor.fromBlob(Tensor.allocateIntBuffer(2).put(ints), SHAPE)).getDataAsIntArray(), ints);
        Tensor direct = Tensor.fromBlob(Tensor.allocateLongBuffer(2).put(longs), SHAPE);
        equal(echo("int64", direct).getDataAsLongArray(), longs);
        direct = Tensor.fromBlob(Tensor.allocateHalfBuffer(2).put(halves), SHAPE);
        equal(echo("float16", direct).getDataAsShortArray(), halves);
        direct = Tensor.fromBlob(Tensor.allocateDoubleBuffer(2).put(doubles), SHAPE);
        equal(echo("float64", direct).getDataAsDoubleArray(), doubles);
    }

    public static void everyDTypeHasTheRuntimesSizeAndCode() {
        for (DType dtype : DType.values()) {
            EValue input = EValue.from(Tensor.fromBlob(new byte[2 * dtype.size()], SHAPE, dtype));
            if (dtype != DType.FLOAT) {
                // A wrong size or an unknown code would be a different error.
                fails(PteronException.Kind.INVALID_INPUT, "but must be float32", () -> MODULE.execute("float32", input));
            }
        }
    }

    public static void widensHalves() {
        short[] bits = {0x3C00, (short) 0xC100, 0x0001, 0x7BFF, (short) 0xFC00, 0x7E00, (short) 0x8000};
        float[] values = {1, -2.5f, 0x1p-24f, 65504, Float.NEGATIVE_INFINITY, Float.NaN, -0f};
        equal(Tensor.fromBlob(bits, new long[] {7}).getDataAsFloatArray(), values);
        Tensor minusOneAndAHalf = Tensor.fromBlob(new byte[] {(byte) 0xC0, (byte) 0xBF}, new long[0], DType.BFLOAT16);
        equal(floats(MODULE.execute("double_bfloat16", EValue.from(minusOneAndAHalf))), new float[] {-3});
    }

    public static void sharesBuffersAndCopiesArrays() {
        FloatBuffer buffer = Tensor.allocateFloatBuffer(3);
        buffer.position(1);
        Tensor shared = Tensor.fromBlob(buffer.slice(), SHAPE);
        float[] array = {1, 2};
        Tensor copied = Tensor.fromBlob(array, SHAPE);
        buffer.put(1, 5);
        array[0] = 5;
        equal(echo("float32", shared).getDataAsFloatArray(), new float[] {5, 0});
        equal(echo("float32", copied).getDataAsFloatArray(), new float[] {1, 2});
    }

    public static void emptyTensors() {
        long[] empty = {2, 0, 3};
        equal(echo("float32", Tensor.fromBlob(new float[0], empty)).numel(), 0L);
        equal(echo("float32", Tensor.fromBlob(Tensor.allocateFloatBuffer(0), empty)).numel(), 0L);
    }

    public static void scalarsAndStrings() {
        // The exporter stores a string input as None.
        EValue[] inputs = {vector(1, 2), EValue.from(3), EValue.from(2.0), EValue.from(true), EValue.optionalNone()};
        EValue[] outputs = MODULE.execute("fixed", inputs);
        equal(floats(outputs), new float[] {5, 8});
        equal(outputs[1].toBool(), true);
        equal(MODULE.getMethodMetadata("fixed").toString(),
                "fixed[FLOAT [2], 3, 2.0, true, None] -> [FLOAT [2], true]");
        inputs[4] = EValue.from("naïve 🙂");
        fails(PteronException.Kind.INVALID_INPUT, "is \"naïve 🙂\", but", () -> MODULE.execute("fixed", inputs));
        try (Module total = Module.load(fixture("total.pte"))) {
            equal(total.execute("name")[0].toStr(), "total");
            equal(total.execute("answer")[0].toInt(), 42L);
        }
    }

    /** More than a JVM has local references for. */
    public static void manyInputs() {
        EValue[] inputs = new EValue[5000];
        Arrays.fill(inputs, vector(1));
        fails(PteronException.Kind.INVALID_INPUT, "was given 5000", () -> MODULE.execute("float32", inputs));
    }

    public static void refusesWhatDoesNotFit() {
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        fails(bad, "has 2 elements, but the data has 3", () -> Tensor.fromBlob(new float[3], SHAPE));
        fails(bad, "9 bytes", () -> Tensor.fromBlob(new byte[9], SHAPE, DType.FLOAT));
        fails(bad, "no tensor has shape", () -> Tensor.fromBlob(new float[1], new long[] {-1, -1}));
        fails(bad, "no tensor has shape", () -> Tensor.fromBlob(new float[0], new long[] {1L << 32, 1L << 32}));
        fails(bad, "must be direct", () -> Tensor.fromBlob(FloatBuffer.allocate(2), SHAPE));
        fails(bad, "byte order", () -> Tensor.fromBlob(ByteBuffer.allocateDirect(8).asFloatBuffer(), SHAPE));
        fails(bad, "cannot hold", () -> Tensor.allocateFloatBuffer(Integer.MAX_VALUE));
        fails(IllegalStateException.class, "FLOAT, not INT32", () -> vector(1).toTensor().getDataAsIntArray());
        fails(IllegalStateException.class, "3, not a tensor", () -> EValue.from(3).toTensor());
    }
}
