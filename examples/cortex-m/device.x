/* A chip's own crate would name its interrupts here. */
