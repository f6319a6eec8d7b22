/* Reading a frame's colours at the nodes' pixels. Each lane is a node, and its corners are in reading order. */
#include "../core/dispatch.h"
#include "../core/simd_math.h"
#include "mesh.h"

static int32_t bytes_per_pixel(fv_pixel_format format) { return format >= FV_GREY ? 1 : format >= FV_RGBA ? 4 : 3; }

FV_INLINE vi vi_at_most(vi v, int32_t limit) { return vi_select(v < limit, v, vi_splat(limit)); }

FV_INLINE void read_packed(vf corners[4][3], const fv_frame *frame, vi x, vi y) {
    int32_t step = bytes_per_pixel(frame->format), size = frame->width * frame->height * step;
    bool reversed = frame->format == FV_BGR || frame->format == FV_BGRA;
    uint8_t tiny[4] = {0};
    const uint8_t *bytes = size < 4 ? memcpy(tiny, frame->bytes, (size_t)size) : frame->bytes;
    for (int corner = 0; corner < 4; corner++) {
        vi column = vi_at_most(x + corner % 2, frame->width - 1), row = vi_at_most(y + corner / 2, frame->height - 1);
        /* A load takes four bytes, so one that would pass the frame's end starts early and is shifted down. */
        vi offset = (row * frame->width + column) * step, start = vi_at_most(offset, size < 4 ? 0 : size - 4);
        vu word = (vu)vi_gather_bytes(bytes, start) >> (vu)(offset - start) * 8;
        for (int channel = 0; channel < 3; channel++) {
            int byte = step == 1 ? 0 : reversed ? 2 - channel : channel;
            corners[corner][channel] = vf_from((vi)(word >> 8 * byte & 255));
        }
    }
}

/* Mirroring about the edge pixel keeps each site's colour. The second test is for frames narrower than the window. */
FV_INLINE int32_t mirrored(int32_t at, int32_t size) {
    if (at < 0) at = -at;
    if (at >= size) at = 2 * (size - 1) - at;
    return at < 0 ? at & 1 : at;
}

FV_INLINE void read_bayer(vf corners[4][3], const fv_frame *frame, vi x, vi y) {
    vf window[6][6];
    if (!vi_any((x < 2) | (y < 2) | (x >= frame->width - 3) | (y >= frame->height - 3))) {
        for (int row = 0; row < 6; row++) {
            vi start = (y + row - 2) * frame->width + x - 2;
            vi left = vi_gather_bytes(frame->bytes, start), right = vi_gather_bytes(frame->bytes, start + 2);
            for (int column = 0; column < 6; column++)
                window[row][column] = vf_from((column < 4 ? left >> 8 * column : right >> 8 * (column - 2)) & 255);
        }
    } else {
        for (int lane = 0; lane < LANES; lane++)
            for (int row = 0; row < 6; row++) {
                const uint8_t *line = frame->bytes + mirrored(y[lane] + row - 2, frame->height) * frame->width;
                for (int column = 0; column < 6; column++)
                    window[row][column][lane] = line[mirrored(x[lane] + column - 2, frame->width)];
            }
    }
    int red_site = (int)frame->format - FV_RGGB;
    for (int corner = 0; corner < 4; corner++) {
        int i = 2 + corner / 2, j = 2 + corner % 2;
        vf own = window[i][j];
        vf beside = window[i][j - 1] + window[i][j + 1], far_beside = window[i][j - 2] + window[i][j + 2];
        vf above = window[i - 1][j] + window[i + 1][j], far_above = window[i - 2][j] + window[i + 2][j];
        vf diagonal = window[i - 1][j - 1] + window[i - 1][j + 1] + window[i + 1][j - 1] + window[i + 1][j + 1];
        /* Estimates of the colour that lies on all four sides, on the diagonals, in this row and in this column. */
        vf of_sides = (4 * own + 2 * (beside + above) - far_beside - far_above) / 8;
        vf of_diagonals = (6 * own + 2 * diagonal - 1.5f * (far_beside + far_above)) / 8;
        vf of_row = (5 * own + 4 * beside - diagonal - far_beside + 0.5f * far_above) / 8;
        vf of_column = (5 * own + 4 * above - diagonal - far_above + 0.5f * far_beside) / 8;
        vi red_row = ((y + corner / 2) & 1) == red_site / 2, red_column = ((x + corner % 2) & 1) == red_site % 2;
        vf colour[3] = {
            vf_select(red_row, vf_select(red_column, own, of_row), vf_select(red_column, of_column, of_diagonals)),
            vf_select(red_row ^ red_column, own, of_sides),
            vf_select(red_row, vf_select(red_column, of_diagonals, of_column), vf_select(red_column, of_row, own)),
        };
        for (int channel = 0; channel < 3; channel++) corners[corner][channel] = vf_clamp(colour[channel], 0, 255);
    }
}

/* In HSV, keeping the value. Saturation stops at 1, or where it already was if that is more. */
FV_INLINE void turn_and_saturate(vf rgb[3], float turns, float saturation) {
    vf value = vf_max(rgb[0], vf_max(rgb[1], rgb[2])), range = value - vf_min(rgb[0], vf_min(rgb[1], rgb[2]));
    vf inverse = 1 / vf_max(range, vf_splat(1e-12f));
    vf sextant =
        vf_select(rgb[0] == value, (rgb[1] - rgb[2]) * inverse,
                  vf_select(rgb[1] == value, 2 + (rgb[2] - rgb[0]) * inverse, 4 + (rgb[0] - rgb[1]) * inverse));
    range = vf_min(range * fmaxf(saturation, 0), vf_max(value, range));
    for (int channel = 0; channel < 3; channel++) {
        vf phase = sextant + (6 * (turns - floorf(turns)) + 5 - 2 * (float)channel);
        phase -= 6 * vf_floor(phase * (1.f / 6));
        rgb[channel] = value - range * vf_clamp(vf_min(phase, 4 - phase), 0, 1);
    }
}

FV_INLINE void recolour(vf rgb[3], const fv_recolouring *change) {
    for (int c = 0; c < 3; c++) rgb[c] = rgb[c] * change->scale[c] + change->shift[c];
    if (change->hue != 0 || change->saturation != 1) turn_and_saturate(rgb, change->hue, change->saturation);
    for (int c = 0; c < 3; c++) {
        if (change->gamma != 1) rgb[c] = vf_exp(change->gamma * vf_log(vf_max(rgb[c], vf_splat(1e-30f))));
        rgb[c] *= change->gain;
    }
}

FV_KERNEL(fv_mesh_sample,
          (float *features, const fv_frame *frame, const float *pixels, size_t count, const fv_recolouring *change),
          (features, frame, pixels, count, change)) {
    if ((unsigned)frame->format > FV_BGGR) return FV_INVALID;
    int32_t smallest = frame->format >= FV_RGGB ? 2 : 1, largest = 1 << 24; /* float32 counts exactly up to here */
    if (frame->width < smallest || frame->height < smallest || frame->width > largest || frame->height > largest ||
        (int64_t)frame->width * frame->height * bytes_per_pixel(frame->format) > INT32_MAX)
        return FV_INVALID;

    for (size_t first = 0; first < count; first += LANES) {
        size_t lanes = fv_min(LANES, count - first);
        vf low = vf_load_n(pixels + 2 * first, 2 * lanes), high = {0};
        if (2 * lanes > LANES) high = vf_load_n(pixels + 2 * first + LANES, 2 * lanes - LANES);
        vf x = vf_clamp(vf_permute2(low, high, 2 * vi_iota()), 0, (float)frame->width - 1);
        vf y = vf_clamp(vf_permute2(low, high, 2 * vi_iota() + 1), 0, (float)frame->height - 1);
        vi column = vi_truncate(x), row = vi_truncate(y);

        vf corners[4][3], blend[3], right = x - vf_from(column), down = y - vf_from(row);
        if (frame->format >= FV_RGGB) read_bayer(corners, frame, column, row);
        else read_packed(corners, frame, column, row);
        for (int corner = 0; corner < 4; corner++) {
            for (int c = 0; c < 3; c++) corners[corner][c] *= 1.f / 255;
            if (change) recolour(corners[corner], change);
        }
        for (int c = 0; c < 3; c++) {
            vf top = corners[0][c] + right * (corners[1][c] - corners[0][c]);
            vf bottom = corners[2][c] + right * (corners[3][c] - corners[2][c]);
            blend[c] = top + down * (bottom - top);
        }
        for (size_t lane = 0; lane < lanes; lane++)
            for (int c = 0; c < 3; c++) features[3 * (first + lane) + c] = blend[c][lane];
    }
    for (int c = 0; c < 3; c++) features[3 * count + c] = -1;
    return FV_OK;
}
