// Every kernel starts here, and defines `work`. Its workgroups are numbered in one line, whatever the grid.

#if SUBGROUPS
var<private> subgroup: vec3<u32>;
#end

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) t: u32,
#if SUBGROUPS
    @builtin(subgroup_id) number: u32,
    @builtin(num_subgroups) count: u32,
    @builtin(subgroup_invocation_id) member: u32,
#end
) {
#if SUBGROUPS
    subgroup = vec3(number, count, member);
#end
    let group = p.first_group + id.y * p.grid_width + id.x;
    if group < p.end_group {
        work(group, t);
    }
}
