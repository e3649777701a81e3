package org.pteron;

/** An error from the runtime. Its message names the cause. The module stays usable. */
public final class PteronException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** What sort of thing went wrong. More may be added. */
    public enum Kind {
        /** A file could not be opened or read. */
        IO,
        /** The program or a data file is foreign, truncated or inconsistent. */
        INVALID_FILE,
        /** There is no such method, or a weight is in a data file that was not given. */
        NOT_FOUND,
        /** The file is valid, but needs an operator, backend or feature that is not here. */
        UNSUPPORTED,
        /** The inputs or options do not fit. */
        INVALID_INPUT,
        /** An operator or delegate cannot compute a result from its arguments. */
        EXECUTION,
        /** Memory ran out, or a limit was reached. */
        LIMIT,
        /** {@link Module#cancel} or {@link Model#cancel} stopped the work. */
        CANCELLED,
        /** A bug in pteron. */
        INTERNAL
    }

    private final Kind kind;

    /** The native library calls this. */
    PteronException(String kind, String message) {
        super(message);
        this.kind = Kind.valueOf(kind);
    }

    /** What sort of thing went wrong. */
    public Kind getKind() {
        return kind;
    }
}
