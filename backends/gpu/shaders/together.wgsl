// Combines four numbers from every invocation of a workgroup. All must call it, and all get the result.

var<workgroup> shares: array<vec4<f32>, THREADS>;

fn merged(a: vec4<f32>, b: vec4<f32>, adds: bool) -> vec4<f32> {
    return select(max(a, b), a + b, adds);
}

fn together(t: u32, own: vec4<f32>, adds: bool) -> vec4<f32> {
    // Others may still be reading the last result.
    workgroupBarrier();
#if SUBGROUPS
    let share = select(subgroupMax(own), subgroupAdd(own), adds);
    if subgroup.z == 0u {
        shares[subgroup.x] = share;
    }
    workgroupBarrier();
    var found = shares[0];
    for (var other = 1u; other < subgroup.y; other++) {
        found = merged(found, shares[other], adds);
    }
    return found;
#else
    shares[t] = own;
    workgroupBarrier();
    if t < 8u {
        var share = own;
        for (var other = t + 8u; other < THREADS; other += 8u) {
            share = merged(share, shares[other], adds);
        }
        shares[t] = share;
    }
    workgroupBarrier();
    var found = shares[0];
    for (var other = 1u; other < 8u; other++) {
        found = merged(found, shares[other], adds);
    }
    return found;
#end
}

fn total(t: u32, own: vec4<f32>) -> vec4<f32> {
    return together(t, own, true);
}

// It may or may not keep a NaN.
fn largest(t: u32, own: vec4<f32>) -> vec4<f32> {
    return together(t, own, false);
}
