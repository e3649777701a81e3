// For a kernel in which each workgroup has one line of a dense array: `p.len` elements, in runs of `p.run`.

fn place(line: u32, j: u32) -> u32 {
#if CONTIGUOUS
    return line * p.len + j;
#else
    // Each item has `p.lines` lines, whose runs take turns.
    let start = line / p.lines * p.lines * p.len + line % p.lines * p.run;
    return start + j / p.run * p.run * p.lines + j % p.run;
#end
}

fn member(line: u32, j: u32) -> f32 {
    return x[p.x_offset + place(line, j)];
}
