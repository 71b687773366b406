// Computes a batch of matrix products, of `height` by `width` each. A group takes a tile, and a work item 4 by 4 of
// that.
// The writer gives STAGE a name, and STEP, MOMENTS and the rest their values.
KERNEL void STAGE(PARAMETERS) {
    LOCAL_MEM_DECL double values[2][STEP][TILE + 1];
    LOCAL_MEM_DECL float moments[MOMENTS + !MOMENTS][2][MOMENTS ? STEP : 1][TILE + 1];
    uint item = get_local_id(0), across = (width + TILE - 1) / TILE, down = (height + TILE - 1) / TILE;
    uint group = get_group_id(0), batch = group / (across * down);
    uint top = group / across % down * TILE, left = group % across * TILE;
    double totals[4][4];
    float sums[4][4][MOMENTS + 1];
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) {
            totals[i][j] = 0;
            for (int m = 0; m < MOMENTS; m++) sums[i][j][m] = 0;
        }
    for (long start = 0; start < DEPTH; start += STEP) {
#pragma unroll
        for (uint part = 0; part < STEP * TILE / 256; part++) {
#pragma unroll
            for (int side = 0; side < 2; side++) {
                // Neighbouring work items read neighbouring memory.
                uint at = item + 256 * part, is_deep = side ? RIGHT_IS_DEEP : LEFT_IS_DEEP;
                uint own = is_deep ? at / STEP : at % TILE, k = is_deep ? at % STEP : at / TILE;
                long term = min(start + k, DEPTH - 1);
                double value;
                float for_bound[MOMENTS + 1];
                if (side) STAGE_factor_1(ARGUMENTS, batch, min(left + own, (uint)width - 1), term, &value, for_bound);
                else STAGE_factor_0(ARGUMENTS, batch, min(top + own, (uint)height - 1), term, &value, for_bound);
                values[side][k][own] = start + k < DEPTH ? value : 0;
                for (int m = 0; m < MOMENTS; m++) moments[m][side][k][own] = start + k < DEPTH ? for_bound[m] : 0;
            }
        }
        LOCAL_BARRIER;
#pragma unroll 4
        for (int k = 0; k < STEP; k++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
#pragma unroll
                for (int j = 0; j < 4; j++) {
                    uint down_tile = item / 16 + 16 * i, across_tile = item % 16 + 16 * j;
                    totals[i][j] = fma(values[0][k][down_tile], values[1][k][across_tile], totals[i][j]);
#pragma unroll
                    for (int m = 0; m < MOMENTS; m++)
                        sums[i][j][m] = fma(moments[m][0][k][down_tile], moments[m][1][k][across_tile], sums[i][j][m]);
                }
        }
        LOCAL_BARRIER;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
        for (int j = 0; j < 4; j++) {
            uint i_all = top + item / 16 + 16 * i, j_all = left + item % 16 + 16 * j;
            if (i_all < height && j_all < width) STAGE_store(ARGUMENTS, batch, i_all, j_all, totals[i][j], sums[i][j]);
        }
}
#undef STEP
#undef MOMENTS
#undef DEPTH
#undef LEFT_IS_DEEP
#undef RIGHT_IS_DEEP
