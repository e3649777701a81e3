// Reduces the middle axis of `[outer, p.len, p.inner]`. A workgroup makes `p.width` neighbouring results, and its
// invocations that are `p.width` apart share one.

struct Share {
    value: Element,
    position: u32,
}

const NOWHERE = 0xffffffffu;

var<workgroup> shares: array<Share, THREADS>;

fn joined(a: Share, b: Share) -> Share {
    if a.position == NOWHERE {
        return b;
    }
    if b.position == NOWHERE {
        return a;
    }
#if POSITION
    // The first of equals wins. A NaN, which alone differs from itself, beats any number.
    let has_won = beats(b.value, a.value) || (differ(b.value, b.value) && !differ(a.value, a.value));
    let has_lost = beats(a.value, b.value) || (differ(a.value, a.value) && !differ(b.value, b.value));
    if has_won || (!has_lost && b.position < a.position) {
        return b;
    }
    return a;
#else
    return Share(combine(a.value, b.value), 0u);
#end
}

fn work(group: u32, t: u32) {
    let i = group * p.width + t % p.width;
    var share = Share(start(), NOWHERE);
    if i < p.count {
        let first = p.x_offset + i / p.inner * p.inner * p.len + i % p.inner;
        for (var j = t / p.width; j < p.len; j += THREADS / p.width) {
            share = joined(share, Share(x[first + j * p.inner], j));
        }
    }
    for (var distance = THREADS / 2u; distance >= p.width; distance /= 2u) {
        shares[t] = share;
        workgroupBarrier();
        if t < distance {
            share = joined(share, shares[t + distance]);
        }
        workgroupBarrier();
    }
    if t < p.width && i < p.count {
#if POSITION
        emit(i, vec2(share.position, 0u));
#else
#if MEAN
        emit(i, share.value / f32(p.len));
#else
        emit(i, share.value);
#end
#end
    }
}
