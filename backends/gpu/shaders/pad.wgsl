// Pads with a constant. Each entry of the table has an axis's stride, the padding before it, and its old and new size.

fn element(i: u32) {
    var at = p.x_offset;
    var rest = i;
    var is_padding = false;
    for (var axis = 0u; axis < p.rank; axis++) {
        let entry = p.tables[axis];
        // Before the start it wraps round, and so exceeds any size.
        let position = rest % entry.w - entry.y;
        is_padding = is_padding || position >= entry.z;
        at += position * entry.x;
        rest /= entry.w;
    }
    var value = padding();
    if !is_padding {
        value = x[at];
    }
    emit(i, value);
}
