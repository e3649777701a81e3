package org.pteron;

import java.util.Objects;

/** A picture for a {@link Model}. It is read when a request starts. */
public final class Picture {
    /** Its source, and its size if that is pixels. */
    final Object[] pair;

    private Picture(Object source, int[] size) {
        pair = new Object[] {Objects.requireNonNull(source, "the picture is null"), size};
    }

    /** A PNG, JPEG, WebP, BMP or GIF file. */
    public static Picture open(String path) {
        return new Picture(path, null);
    }

    /** Such a file in memory. */
    public static Picture fromBytes(byte[] file) {
        return new Picture(file, null);
    }

    /** Rows of pixels from the top down, each with 1, 3 or 4 bytes: grey, RGB or RGBA. */
    public static Picture fromPixels(byte[] pixels, int width, int height) {
        return new Picture(pixels, new int[] {width, height});
    }
}
