// Scales and shifts each channel of pixels in half precision, and stores them as bfloat16. It needs no cl_khr_fp16.
kernel void tint(float4 gain, float3 shift, global const half *pixels, global ushort4 *tinted) {
    size_t i = get_global_id(0);
    uint4 bits = as_uint4(vload_half4(i, pixels) * gain + (float4)(shift, 0.0f));
    // To the nearest, with ties to even.
    tinted[i] = convert_ushort4((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
