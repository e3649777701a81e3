package org.pteron;

import java.util.Iterator;
import java.util.Objects;

/** A recording for a {@link Model}. */
public final class Audio {
    /** Its source, and its rate and channels if that is samples. */
    final Object[] pair;
    final Iterator<float[]> chunks;

    private Audio(Object source, int[] format, Iterator<float[]> chunks) {
        Objects.requireNonNull(chunks == null ? source : chunks, "the audio is null");
        pair = new Object[] {source, format};
        this.chunks = chunks;
    }

    /** A WAV, FLAC, MP3, Ogg, M4A or WebM file. */
    public static Audio open(String path) {
        return new Audio(path, null, null);
    }

    /** Such a file in memory. */
    public static Audio fromBytes(byte[] file) {
        return new Audio(file, null, null);
    }

    /** Samples from -1 to 1, with those of several channels interleaved. */
    public static Audio fromSamples(float[] samples, int rate, int channels) {
        return new Audio(samples, new int[] {rate, channels}, null);
    }

    /** Samples that are taken from {@code chunks} as they are needed. The recording ends when those do. */
    public static Audio live(Iterator<float[]> chunks, int rate, int channels) {
        return new Audio(null, new int[] {rate, channels}, chunks);
    }
}
