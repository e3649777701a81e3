package org.pteron;

/** What the native library has. */
public final class ExecuTorchRuntime {
    private static final ExecuTorchRuntime ONLY = new ExecuTorchRuntime();

    private ExecuTorchRuntime() {}

    public static ExecuTorchRuntime getRuntime() {
        return ONLY;
    }

    public static String[] getRegisteredOps() {
        return NativeModule.registered(false);
    }

    public static String[] getRegisteredBackends() {
        return NativeModule.registered(true);
    }
}
