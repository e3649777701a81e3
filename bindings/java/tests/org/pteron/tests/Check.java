package org.pteron.tests;

import java.util.Arrays;
import java.util.Objects;
import org.pteron.EValue;
import org.pteron.Module;
import org.pteron.PteronException;
import org.pteron.Tensor;

/** Assertions, and shorthand for the fixtures. */
final class Check {
    private Check() {}

    static String fixture(String name) {
        return "tests/fixtures/" + name;
    }

    static EValue vector(float... elements) {
        return EValue.from(Tensor.fromBlob(elements, new long[] {elements.length}));
    }

    static float[] floats(EValue[] outputs) {
        return outputs[0].toTensor().getDataAsFloatArray();
    }

    static void equal(Object found, Object expected) {
        if (!Objects.deepEquals(found, expected)) {
            throw new AssertionError("found and expected: " + Arrays.deepToString(new Object[] {found, expected}));
        }
    }

    /** Checks a network against PyTorch's answer, which its file carries. */
    static void givesExpected(Module module) {
        float[] found = floats(module.forward(module.execute("example")));
        float[] expected = floats(module.execute("expected"));
        equal(found.length, expected.length);
        for (int i = 0; i < found.length; i++) {
            if (!(Math.abs(found[i] - expected[i]) < 1e-5)) {
                throw new AssertionError("element " + i + " is " + found[i] + ", not " + expected[i]);
            }
        }
    }

    static <T extends Throwable> T fails(Class<T> type, String message, Runnable action) {
        try {
            action.run();
        } catch (RuntimeException thrown) {
            if (!type.isInstance(thrown) || !thrown.getMessage().contains(message)) {
                throw new AssertionError("expected " + type.getSimpleName() + " with \"" + message + "\"", thrown);
            }
            return type.cast(thrown);
        }
        throw new AssertionError("nothing was thrown");
    }

    static void fails(PteronException.Kind kind, String message, Runnable action) {
        equal(fails(PteronException.class, message, action).getKind(), kind);
    }
}
