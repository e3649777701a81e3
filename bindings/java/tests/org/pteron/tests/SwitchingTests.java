package org.pteron.tests;

import static org.pteron.PteronException.Kind.*;
import static org.pteron.tests.Check.*;

import java.io.IOException;
import java.nio.BufferOverflowException;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import org.pteron.BackendOptionsMap;
import org.pteron.DType;
import org.pteron.ExecuTorchRuntime;
import org.pteron.Module;
import org.pteron.PteronException;
import org.pteron.Tensor;
import org.pteron.training.AdamW;
import org.pteron.training.Optimizer;
import org.pteron.training.SGD;
import org.pteron.training.TrainingModule;

/** What ExecuTorch's classes offer besides running, and training. */
final class SwitchingTests {
    private SwitchingTests() {}

    private static void close(float[] found, float[] expected) {
        equal(found.length, expected.length);
        for (int i = 0; i < found.length; i++) {
            equal(Math.abs(found[i] - expected[i]) < 1e-4 ? expected : found, expected);
        }
    }

    public static void trainingGivesPyTorchsLossesAndWeights() throws IOException {
        String saved = Files.createTempFile("trained", ".ptd").toString();
        for (String name : new String[] {"momentum", "adamw"}) {
            try (Module answers = Module.load(fixture("training/answers.pte"));
                    TrainingModule module =
                            TrainingModule.load(fixture("training/external.pte"), fixture("training/inference.ptd"))) {
                Map<String, Tensor> weights = module.namedParameters("forward");
                float[] losses = new float[20];
                try (Optimizer optimizer = name.equals("adamw") ? AdamW.create(weights, 0.05, 0.9, 0.999, 1e-8, 0.1)
                        : SGD.create(weights, 0.1, 0.9, 0, 0.01, false)) {
                    for (int step = 0; step < losses.length; step++) {
                        losses[step] = floats(module.executeForwardBackward("forward", answers.execute("batch" + step % 4)))[0];
                        optimizer.step(module.namedGradients("forward"));
                    }
                }
                close(losses, floats(answers.execute(name)));
                module.save("forward", saved);
                try (Module trained = Module.load(fixture("training/inference.pte"), new Module.Options().addData(saved))) {
                    close(floats(trained.forward(answers.execute("batch0")[0])),
                            answers.execute(name)[1].toTensor().getDataAsFloatArray());
                }
            }
        }
        try (TrainingModule module = TrainingModule.load(fixture("rows.portable.pte"))) {
            fails(INVALID_INPUT, "_export_forward_backward", () -> module.namedParameters("forward"));
        }
    }

    public static void tensorsAreFilledAndCopiedOut() {
        FloatBuffer floats = FloatBuffer.allocate(5);
        Tensor.ones(new long[] {2}, DType.FLOAT).copyDataInto(floats);
        Tensor.zeros(new long[] {1}, DType.FLOAT).copyDataInto(floats);
        Tensor.ones(new long[] {2}, DType.HALF).copyDataInto(floats);
        equal(floats.array(), new float[] {1, 1, 0, 1, 1});
        LongBuffer longs = LongBuffer.allocate(3);
        Tensor ones = Tensor.ones(new long[] {2}, DType.INT64);
        ones.copyDataInto(longs);
        try {
            ones.copyDataInto(longs);
            throw new AssertionError("nothing was thrown");
        } catch (BufferOverflowException expected) {
            equal(longs.array(), new long[] {1, 1, 0});
        }
    }

    public static void aSnapshotGoesBack() {
        try (Module module = Module.load(fixture("total.pte"))) {
            module.execute("add", vector(1, 1));
            try (Module.Snapshot snapshot = module.snapshot()) {
                module.execute("add", vector(5, 5));
                module.restore(snapshot);
            }
            equal(floats(module.execute("add", vector(1, 1))), new float[] {12, 22});
        }
    }

    public static void anotherThreadCancels() throws InterruptedException {
        try (Module module = Module.load(fixture("residual.portable.pte"))) {
            Thread stopper = new Thread(() -> {
                while (!Thread.interrupted()) {
                    module.cancel();
                }
            });
            stopper.start();
            try {
                for (long end = System.nanoTime() + 60_000_000_000L; System.nanoTime() < end; ) {
                    givesExpected(module);
                }
                throw new AssertionError("no run was cancelled");
            } catch (PteronException stopped) {
                equal(stopped.getKind(), CANCELLED);
            } finally {
                stopper.interrupt();
                stopper.join();
            }
        }
    }

    public static void runsAreRecordedOnRequest() throws IOException {
        Path file = Files.createTempFile("runs", ".etdump");
        BackendOptionsMap options = new BackendOptionsMap().setInt("XnnpackBackend", "workspace_sharing_mode", 2);
        try (Module silent = Module.load(fixture("rows.xnnpack.pte"), options);
                Module recorded = Module.load(fixture("rows.xnnpack.pte"), new Module.Options().etdump(true))) {
            givesExpected(silent);
            givesExpected(recorded);
            equal(silent.etdump(file.toString()), false);
            equal(recorded.etdump(file.toString()), true);
        }
        equal(new String(Files.readAllBytes(file), StandardCharsets.ISO_8859_1).contains("DELEGATE_CALL"), true);
        equal(Arrays.asList(ExecuTorchRuntime.getRegisteredBackends()).contains("XnnpackBackend"), true);
    }
}
