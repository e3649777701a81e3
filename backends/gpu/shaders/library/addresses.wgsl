// Finds elements in arrays.

// Where element `i` of some shape lies in each of three arrays. The host writes their offsets and the rank, and then for
// each axis, the innermost first, their strides and its size. It has merged what axes it can.
fn walk(table: u32, i: u32) -> vec3<u32> {
    let start = table * TABLE;
    var at = p.tables[start].xyz;
    var rest = i;
    let rank = p.tables[start].w;
    for (var axis = 1u; axis < rank; axis++) {
        let entry = p.tables[start + axis];
        at += rest % entry.w * entry.xyz;
        rest /= entry.w;
    }
    return at + rest * p.tables[start + rank].xyz;
}

// The position that an index names, which is `size` or more if there is none.
fn position_of(index: vec2<u32>, size: u32, wraps: bool) -> u32 {
    let counted = select(index, add_l(index, vec2(size, 0u)), wraps && is_negative(index));
    return select(size, counted.x, counted.y == 0u);
}

// Divides by a power of two.
fn over(number: u32, power: u32) -> u32 {
    return number >> firstLeadingBit(power);
}
