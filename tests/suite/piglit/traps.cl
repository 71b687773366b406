/*!
[config]
name: the traps of piglit's format
kernel_name: copy

[test]
name: groups of one
kernel_name: group_size
global_size: 4 0 0
arg_out: 0 buffer int[4] repeat 1

[test]
name: three-vectors
kernel_name: scale
global_size: 2 0 0
arg_out: 0 buffer float3[2] 2 6 12 \
                            8 15 -0.0
arg_in:  1 buffer float3[2] 1 2 3 4 5 0
arg_in:  2 float3 2 3 0x1p2

[test]
name: local, null and in place
kernel_name: bump
arg_in:  0 buffer char[1] 0xfe
arg_out: 0 buffer char[1] -1
arg_in:  1 buffer int[1] NULL
arg_in:  2 buffer int[1] NULL

[test]
name: truncated halves
kernel_name: widen
arg_out: 0 buffer float[1] 2050
arg_in:  1 buffer half[1] 2051.5

[test]
name: within 2 ulp
arg_out: 0 buffer float[1] 1 tolerance 2 ulp
arg_in:  1 float 0x1.000004p0

[test]
name: past 0 ulp
arg_out: 0 buffer float[1] 1
arg_in:  1 float 0x1.000002p0

[test]
name: past an absolute tolerance
arg_out: 0 buffer float[1] 1 tolerance 0.01
arg_in:  1 float 1.02

[test]
name: a number for NaN
arg_out: 0 buffer float[1] nan
arg_in:  1 float -inf

[test]
name: wrong three-vectors
kernel_name: scale
arg_out: 0 buffer float3[1] 1 2 4
arg_in:  1 buffer float3[1] 1 2 3
arg_in:  2 float3 1 1 1

[test]
name: too short
kernel_name: group_size
global_size: 4 0 0
arg_out: 0 buffer int[3] 1 1 1

[test]
name: offset
global_offset: 1 0 0

[test]
name: no output
arg_in: 0 buffer float[1] 0

[test]
name: too few values
arg_out: 0 buffer float[2] 0
!*/

kernel void copy(global float *out, float in) { *out = in; }

kernel void group_size(global int *out) { out[get_global_id(0)] = get_local_size(0); }

kernel void scale(global float3 *out, global const float3 *in, float3 by) {
    out[get_global_id(0)] = in[get_global_id(0)] * by;
}

kernel void bump(global char *value, local int *step, global int *absent) {
    *step = absent ? 100 : 1;
    *value += *step;
}

kernel void widen(global float *out, global const half *in) { *out = vload_half(0, in); }
