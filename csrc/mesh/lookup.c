/* Projecting through a lens, and finding the part of a mesh that it sees. */
#include "../core/dispatch.h"
#include "../core/simd.h"
#include "mesh.h"

/* A lens in the form that projection reads. */
typedef struct {
    fv_projection projection;
    float focal_length, axis[2], k[2];
} optics;

static bool lens_is_valid(const fv_lens *lens) {
    return (unsigned)lens->projection <= FV_EQUISOLID && lens->width > 0 && lens->height > 0 && lens->focal_length > 0;
}

static optics optics_of(const fv_lens *lens) {
    return (optics){lens->projection,
                    (float)lens->focal_length,
                    {(float)(lens->width / 2.0 - lens->centre[0]), (float)(lens->height / 2.0 - lens->centre[1])},
                    {(float)lens->k[0], (float)lens->k[1]}};
}

/* An angle divided by its sine. Four halvings bring any angle within reach of a short arctangent series. */
FV_INLINE vf angle_over_sine(vf cosine, vf sine_squared) {
    vf scale = vf_splat(1), run = cosine;
    for (int i = 0; i < 4; i++) run = vf_max(run + vf_sqrt(run * run + sine_squared), vf_splat(1e-9f)), scale *= 2;
    vf t2 = sine_squared / (run * run);
    return scale / run * (1 + t2 * (-1.f / 3 + t2 * (1.f / 5 + t2 * (-1.f / 7 + t2 * (1.f / 9)))));
}

FV_INLINE void project(vf pixel[2], const optics *lens, const vf ray[3]) {
    /* `scale` is the radius in the image over the sine of the angle from the axis, which stays finite on the axis. */
    vf sine_squared = ray[1] * ray[1] + ray[2] * ray[2], scale;
    if (lens->projection == FV_RECTILINEAR) scale = 1 / vf_max(ray[0], vf_splat(1e-9f));
    else if (lens->projection == FV_EQUIDISTANT) scale = angle_over_sine(ray[0], sine_squared);
    else scale = 2 / vf_sqrt(vf_max((1 + ray[0]) * (1 + ray[0]) + sine_squared, vf_splat(1e-18f)));
    scale *= lens->focal_length;

    /* The series that inverts the distortion, in terms of a = k1 r^2 and b = k2 r^4, which float32 can hold. */
    vf r2 = scale * scale * sine_squared, a = lens->k[0] * r2, b = lens->k[1] * r2 * r2;
    scale *= 1 - a + (3 * a * a - b) + a * (8 * b - 12 * a * a) + (55 * a * a * (a * a - b) + 5 * b * b);
    pixel[0] = lens->axis[0] - scale * ray[1];
    pixel[1] = lens->axis[1] - scale * ray[2];
}

FV_KERNEL(fv_lens_project, (float *pixels, const float *rays, size_t count, const fv_lens *lens),
          (pixels, rays, count, lens)) {
    if (!lens_is_valid(lens)) return FV_INVALID;
    optics through = optics_of(lens);
    for (size_t first = 0; first < count; first += LANES) {
        size_t lanes = fv_min(LANES, count - first);
        vf ray[3] = {0}, pixel[2];
        for (size_t i = 0; i < lanes; i++)
            for (int axis = 0; axis < 3; axis++) ray[axis][i] = rays[3 * (first + i) + axis];
        project(pixel, &through, ray);
        for (size_t i = 0; i < lanes; i++)
            for (int axis = 0; axis < 2; axis++) pixels[2 * (first + i) + axis] = pixel[axis][i];
    }
    return FV_OK;
}

FV_KERNEL(fv_lens_unproject, (float *rays, const float *pixels, size_t count, const fv_lens *lens),
          (rays, pixels, count, lens)) {
    if (!lens_is_valid(lens)) return FV_INVALID;
    optics through = optics_of(lens);
    for (size_t i = 0; i < count; i++) {
        double left = (double)through.axis[0] - pixels[2 * i], up = (double)through.axis[1] - pixels[2 * i + 1];
        double s2 = left * left + up * up, s = sqrt(s2);
        double ideal = s * (1 + s2 * (lens->k[0] + s2 * lens->k[1])) / lens->focal_length;
        double angle = lens->projection == FV_RECTILINEAR   ? atan(ideal)
                       : lens->projection == FV_EQUIDISTANT ? ideal
                                                            : 2 * asin(ideal / 2);
        double scale = s > 0 ? sin(angle) / s : 0;
        rays[3 * i] = (float)cos(angle), rays[3 * i + 1] = (float)(left * scale), rays[3 * i + 2] = (float)(up * scale);
    }
    return FV_OK;
}

typedef struct {
    optics lens;
    float axes[3][3]; /* the camera's, in the plane's frame */
    float cone;       /* cosine of half the field of view */
    float limit[2];
} camera;

FV_INLINE vf along(const float axis[3], float *const planes[], size_t first) {
    return axis[0] * vf_load(planes[0] + first) + axis[1] * vf_load(planes[1] + first) +
           axis[2] * vf_load(planes[2] + first);
}

/* Appends a block's visible nodes to the view, and returns a bit for each. */
FV_INLINE uint64_t look_at_block(fv_view *view, const fv_mesh *mesh, const camera *eye, size_t block) {
    uint64_t visible = 0;
    size_t count = view->count, begin = block * FV_MESH_BLOCK, end = fv_min(begin + FV_MESH_BLOCK, mesh->count);
    for (size_t first = begin; first < end; first += LANES) {
        vf ray[3], pixel[2];
        for (int axis = 0; axis < 3; axis++) ray[axis] = along(eye->axes[axis], mesh->rays, first);
        vi seen = (ray[0] > eye->cone) & (vi_iota() < (int32_t)(end - first));
        if (!vi_any(seen)) continue;
        project(pixel, &eye->lens, ray);
        for (int axis = 0; axis < 2; axis++) seen &= (pixel[axis] >= 0) & (pixel[axis] < eye->limit[axis]);
        unsigned lanes = vi_bits(seen);
        visible |= (uint64_t)lanes << (first - begin);
        for (; lanes; lanes &= lanes - 1, count++) {
            size_t lane = (size_t)__builtin_ctz(lanes);
            view->nodes[count] = (int32_t)(first + lane);
            for (int axis = 0; axis < 2; axis++) view->pixels[2 * count + axis] = pixel[axis][lane];
            for (int axis = 0; axis < 3; axis++) view->rays[3 * count + axis] = mesh->rays[axis][first + lane];
        }
    }
    view->count = count;
    return visible;
}

/* The scratch holds each block's visible bits and the count of visible nodes before it. Together they give any node's
 * new number, with no table as long as the mesh to clear for each frame. */
FV_INLINE void renumber_links(fv_view *view, const fv_mesh *mesh, fv_edges edges, size_t degree) {
    const uint64_t *blocks = view->scratch;
    int32_t *links = view->neighbours, off_screen = (int32_t)view->count;
    for (int32_t i = 0; i < off_screen; i++) {
        const int32_t *original = mesh->neighbours + (size_t)view->nodes[i] * degree;
        int32_t fallback = edges == FV_SAME_EDGES ? i : off_screen;
        for (size_t slot = 0; slot < degree; slot++) {
            uint32_t node = (uint32_t)original[slot];
            const uint64_t *block = blocks + 2 * (node / FV_MESH_BLOCK);
            uint64_t up_to_node = block[0] << (63 - node % FV_MESH_BLOCK);
            *links++ = up_to_node >> 63 ? (int32_t)block[1] + __builtin_popcountll(up_to_node) - 1 : fallback;
        }
    }
    for (size_t slot = 0; slot < degree; slot++) *links++ = off_screen;
}

FV_KERNEL(fv_mesh_lookup, (fv_view *view, const fv_mesh *mesh, const fv_lens *lens, const double *Hoc, fv_edges edges),
          (view, mesh, lens, Hoc, edges)) {
    if (!lens_is_valid(lens) || (unsigned)edges > FV_SAME_EDGES) return FV_INVALID;
    double half_angle = lens->fov < 6.2831853 ? lens->fov / 2 : 3.1415927;
    camera eye = {optics_of(lens), {{0}}, (float)cos(half_angle), {(float)lens->width - 1, (float)lens->height - 1}};
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < 3; i++) eye.axes[axis][i] = (float)Hoc[4 * i + axis];
    const float *forward = eye.axes[0];
    float length = sqrtf(forward[0] * forward[0] + forward[1] * forward[1] + forward[2] * forward[2]);

    view->count = 0;
    memset(view->scratch, 0, 2 * (mesh->blocks + 1) * sizeof *view->scratch);
    for (size_t first = 0; first < mesh->blocks; first += LANES) {
        /* No ray of a block is further forward than its ball; the margin covers rounding. */
        vf furthest = along(forward, mesh->bounds, first) + length * vf_load(mesh->bounds[3] + first) + 1e-5f;
        unsigned lanes = vi_bits((furthest > eye.cone) & (vi_iota() < (int32_t)(mesh->blocks - first)));
        for (; lanes; lanes &= lanes - 1) {
            size_t block = first + (size_t)__builtin_ctz(lanes);
            view->scratch[2 * block + 1] = view->count;
            view->scratch[2 * block] = look_at_block(view, mesh, &eye, block);
        }
    }
    if (mesh->degree == 6) renumber_links(view, mesh, edges, 6);
    else renumber_links(view, mesh, edges, mesh->degree);
    return FV_OK;
}
