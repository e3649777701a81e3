package org.pteron;

import java.io.Closeable;
import java.util.Iterator;
import java.util.NoSuchElementException;

/** The work on one request of a {@link Model}. It is done as the pieces are asked for, on the thread that asks. */
public abstract class Job<T> implements Iterable<T>, Closeable {
    final NativeTask inner;
    /** Held so that a model which nobody else refers to is not collected. */
    private final Model model;
    private NativeTask.Piece ahead;

    Job(Model model, long key) {
        this.model = model;
        inner = new NativeTask(key);
    }

    abstract T convert(NativeTask.Piece piece);

    /** Gives the job what it has paused for. */
    void answer(NativeTask.Piece pause) {}

    private boolean hasPiece() {
        while (ahead == null) {
            NativeTask.Piece step = new NativeTask.Piece(inner.next(inner.key));
            if (step.kind.equals("pause")) {
                answer(step);
            } else {
                ahead = step;
            }
        }
        return ahead.kind.equals("piece");
    }

    /** Does the rest of the work, and gives the piece that ends it. */
    final NativeTask.Piece finish() {
        while (hasPiece()) {
            ahead = null;
        }
        return ahead;
    }

    final String format(String format) {
        finish();
        return inner.format(inner.key, format);
    }

    /** The pieces that have not been taken yet. */
    @Override
    public final Iterator<T> iterator() {
        return new Iterator<T>() {
            @Override
            public boolean hasNext() {
                return hasPiece();
            }

            @Override
            public T next() {
                if (!hasPiece()) {
                    throw new NoSuchElementException();
                }
                NativeTask.Piece piece = ahead;
                ahead = null;
                return convert(piece);
            }
        };
    }

    /** The share of the work that is done, from 0 to 1, or -1 if the whole is unknown. */
    public final float progress() {
        return inner.progress(inner.key);
    }

    /** Frees it now, rather than when it is collected. */
    @Override
    public final void close() {
        inner.release();
    }
}
