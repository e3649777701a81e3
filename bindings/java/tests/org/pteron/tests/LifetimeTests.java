package org.pteron.tests;

import static org.pteron.tests.Check.*;

import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.pteron.EValue;
import org.pteron.Module;

/** Closing, forgetting to close, and threads. */
final class LifetimeTests {
    private LifetimeTests() {}

    private static <T> List<Future<T>> onFourThreads(Callable<T> work) {
        List<Future<T>> results = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            FutureTask<T> task = new FutureTask<>(work);
            new Thread(task).start();
            results.add(task);
        }
        return results;
    }

    public static void aClosedModuleRefusesAndItsOutputsRemain() {
        Module module = Module.load(fixture("cond.pte"));
        EValue[] outputs = module.forward(vector(1, 2, 3));
        module.close();
        try (Module next = Module.load(fixture("cond.pte"))) {
            module.destroy();
            for (Runnable use : new Runnable[] {
                () -> module.forward(vector(1, 2, 3)),
                () -> module.loadMethod("forward"),
                () -> module.loadMethodGroup("forward"),
                () -> module.getMethodMetadata("forward"),
                module::getMethods,
                module::reset,
            }) {
                fails(IllegalStateException.class, "closed", use);
            }
            equal(floats(next.forward(outputs)), new float[] {4, 8, 12});
        }
    }

    public static void threadsTakeTurns() throws Exception {
        try (Module module = Module.load(fixture("total.pte"))) {
            for (Future<Object> result : onFourThreads(() -> {
                for (int i = 0; i < 250; i++) {
                    float[] total = floats(module.execute("add", vector(1, 2)));
                    equal(total[1], 2 * total[0]);
                }
                return null;
            })) {
                result.get();
            }
            equal(floats(module.execute("add", vector(0, 0))), new float[] {1010, 2020});
        }
    }

    public static void closingDuringRunsLetsThemFinish() throws Exception {
        for (int round = 0; round < 20; round++) {
            Module module = Module.load(fixture("residual.xnnpack.pte"));
            CountDownLatch running = new CountDownLatch(4);
            List<Future<String>> results = onFourThreads(() -> {
                try {
                    while (true) {
                        running.countDown();
                        givesExpected(module);
                    }
                } catch (IllegalStateException closed) {
                    return closed.getMessage();
                }
            });
            running.await();
            module.close();
            for (Future<String> result : results) {
                equal(result.get(), "the module is closed");
            }
        }
    }

    public static void anAbandonedModuleIsFreed() throws IOException, InterruptedException {
        byte[] model = Files.readAllBytes(Paths.get(fixture("cond.pte")));
        ByteBuffer buffer = ByteBuffer.allocateDirect(model.length).put(model);
        buffer.flip();
        // The native side holds the buffer until it is freed.
        WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
        Module.load(buffer).loadMethod("forward");
        buffer = null;
        for (int attempt = 0; attempt < 200 && watched.get() != null; attempt++) {
            System.gc();
            Thread.sleep(10);
            Module.load(fixture("cond.pte")).close();
        }
        equal(watched.get(), null);
    }
}
