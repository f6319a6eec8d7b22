/* Moves LANES rows between memory and a tile: one vector per column, one lane per row.
 *
 * With a sample in each lane, every lane works however few the columns are, and nothing is reduced across lanes.
 */
#ifndef FOVEAL_TILE_H
#define FOVEAL_TILE_H

#include "../core/simd_shuffle.h"

/* Rows that lie `from` lanes apart move to `to` lanes apart. */
FV_INLINE vf respace(vf v, int from, int to) {
#define SOURCE(i) ((i) / to * from + (i) % to)
    return vf_permute2(v, v, (vi){EACH_LANE(SOURCE)});
#undef SOURCE
}

/* Floats, or bytes to be read as floats. */
typedef struct {
    const void *start;
    bool bytes;
} tile_source;

FV_INLINE tile_source from_floats(const float *start) { return (tile_source){start, false}; }

FV_INLINE tile_source source_after(tile_source from, size_t count) {
    return (tile_source){(const char *)from.start + count * (from.bytes ? 1 : sizeof(float)), from.bytes};
}

FV_INLINE vf source_load(tile_source from, size_t at, size_t count) {
    if (from.bytes) return vf_load_u8_n((const uint8_t *)from.start + at, count);
    return vf_load_n((const float *)from.start + at, count);
}

/* Some columns of rows `width` apart, where columns <= span, and columns = width if span < LANES. */
FV_INLINE void read_columns(vf *tile, tile_source rows, size_t width, size_t first, size_t columns, int span) {
    vf v[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < span; i++) {
        size_t at = (size_t)(i * (LANES / span)) * width;
        v[i] = source_load(rows, first + at, columns == (size_t)span ? LANES : LANES * width - at);
        if (span < LANES && columns < (size_t)span) v[i] = respace(v[i], (int)width, span);
    }
    unzip(v, span);
#pragma GCC unroll 16
    for (int i = 0; i < span; i++)
        if ((size_t)i < columns) tile[first + i] = v[i];
}

/* Whole vectors are stored in rising order, so each one overwrites the spare lanes of the one before. */
FV_INLINE void write_columns(float *rows, const vf *tile, size_t width, size_t first, size_t columns, int span) {
    vf v[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < span; i++) v[i] = tile[first + ((size_t)i < columns ? i : 0)];
    zip(v, span);
#pragma GCC unroll 16
    for (int i = 0; i < span; i++) {
        size_t at = (size_t)(i * (LANES / span)) * width;
        if (span < LANES && columns < (size_t)span) v[i] = respace(v[i], span, (int)width);
        vf_store_n(rows + first + at, v[i], columns == (size_t)span ? LANES : LANES * width - at);
    }
}

/* Calls move(first column, columns, span) until a row is covered. Narrow rows get code of their own, and the last
 * step over a wide row overlaps the one before. */
#define OVER_COLUMNS(width, move)                                                                \
    if (width == 1) move(0, 1, 1);                                                               \
    else if (width == 2) move(0, 2, 2);                                                          \
    else if (width == 3) move(0, 3, 4);                                                          \
    else if (width == 4) move(0, 4, 4);                                                          \
    else if (LANES > 4 && width == 5) move(0, 5, LANES > 4 ? 8 : 4);                             \
    else if (LANES > 4 && width == 6) move(0, 6, LANES > 4 ? 8 : 4);                             \
    else if (LANES > 4 && width == 7) move(0, 7, LANES > 4 ? 8 : 4);                             \
    else if (LANES > 8 && width == 8) move(0, 8, LANES > 4 ? 8 : 4);                             \
    else if (width < LANES) move(0, width, LANES);                                               \
    else for (size_t step = 0; step < width; step += LANES) move(fv_min(step, width - LANES), LANES, LANES)

/* Reads min(count, LANES) rows. The other lanes are zero. */
FV_INLINE void tile_read(vf *tile, tile_source rows, size_t width, size_t count) {
    if (count < LANES) {
        for (size_t column = 0; column < width; column++) {
            tile[column] = vf_splat(0);
            for (size_t row = 0; row < count; row++) tile[column][row] = source_load(rows, row * width + column, 1)[0];
        }
        return;
    }
#define READ(first, columns, span) read_columns(tile, rows, width, first, columns, span)
    OVER_COLUMNS(width, READ);
#undef READ
}

FV_INLINE void tile_write(float *rows, const vf *tile, size_t width, size_t count) {
    if (count < LANES) {
        for (size_t row = 0; row < count; row++)
            for (size_t column = 0; column < width; column++) rows[row * width + column] = tile[column][row];
        return;
    }
#define WRITE(first, columns, span) write_columns(rows, tile, width, first, columns, span)
    OVER_COLUMNS(width, WRITE);
#undef WRITE
}

/* The lanes that hold one of `count` rows. */
FV_INLINE vi tile_lanes(size_t count) { return vi_iota() < (int32_t)fv_min(count, LANES); }

/* `v` where the mask is set, and zero elsewhere. */
FV_INLINE vf only(vi mask, vf v) { return (vf)(mask & (vi)v); }

#endif
