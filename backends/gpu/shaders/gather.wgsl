// Reads by one or two arrays of indices. Those out of range have been noted, and read some other element.

fn element(i: u32) {
    let at = walk(0u, i);
    var source = at.x + min(position_of(first_index(at.y), p.first_size, WRAPS), p.first_size - 1u) * p.first_stride;
#if TWO
    source += min(position_of(second_index(at.z), p.second_size, WRAPS), p.second_size - 1u) * p.second_stride;
#end
    emit(i, x[source]);
}
