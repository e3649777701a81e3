package org.pteron.tests;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;

/** Runs every public method of the test classes, from the repository's root. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws ReflectiveOperationException {
        int passed = 0;
        int failed = 0;
        Class<?>[] all = {ModuleTests.class, ValueTests.class, LifetimeTests.class, SwitchingTests.class,
            TaskTests.class};
        for (Class<?> tests : all) {
            for (Method test : tests.getDeclaredMethods()) {
                if (!Modifier.isPublic(test.getModifiers())) {
                    continue;
                }
                try {
                    test.invoke(null);
                    passed++;
                } catch (InvocationTargetException failure) {
                    System.out.println("FAILED " + test.getName());
                    failure.getCause().printStackTrace(System.out);
                    failed++;
                }
            }
        }
        System.out.println(passed + " passed, " + failed + " failed");
        System.exit(failed == 0 && passed > 0 ? 0 : 1);
    }
}
