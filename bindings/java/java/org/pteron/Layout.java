package org.pteron;

/** How a tensor's elements lie in its data. Its shape is in the model's logical order, such as NCHW, either way. */
public enum Layout {
    /** The last axis varies fastest: for a picture, one plane after another. */
    ROW_MAJOR,
    /** Axis 1 varies fastest: for a picture, one pixel after another. */
    CHANNELS_LAST,
    /** In the dim order that the model's input was exported with, which is what ExecuTorch assumes. */
    AS_EXPORTED,
}
