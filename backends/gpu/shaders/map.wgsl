// The kernel of an element-wise chain that follows no other.

fn element(i: u32) {
    emit(i, 0.0);
}
