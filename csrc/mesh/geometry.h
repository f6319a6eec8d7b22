/* How object widths turn into angles and points on the plane. Private to this folder. */
#ifndef FOVEAL_MESH_GEOMETRY_H
#define FOVEAL_MESH_GEOMETRY_H

#include <math.h>

#include "mesh.h"

#define PI 3.14159265358979323846

typedef struct {
    double x, y;
} point;

static inline bool geometry_is_valid(const fv_mesh_spec *spec) {
    double lowest = spec->shape == FV_SPHERE ? 2 * spec->radius : spec->layout == FV_RING ? spec->radius : 0;
    return (unsigned)spec->layout <= FV_NMGRID && (unsigned)spec->shape <= FV_CIRCLE && spec->radius > 0 &&
           spec->height > lowest && isfinite(spec->height);
}

/* From the camera down to the plane of the objects' centres. */
static inline double drop(const fv_mesh_spec *spec) {
    return spec->shape == FV_SPHERE ? spec->height - spec->radius : spec->height;
}

/* What one object adds to tan(angle) for a circle, or to its arsinh for a sphere, from `range` above its centre. */
static inline double pitch(const fv_mesh_spec *spec, double range) {
    return spec->shape == FV_SPHERE ? -log1p(-2 * spec->radius / (range + spec->radius)) : 2 * spec->radius / range;
}

/* How far along a line `widths` objects reach from its nearest point, which is `range` from the camera. */
static inline double reach(const fv_mesh_spec *spec, double widths, double range) {
    double total = widths * pitch(spec, range);
    return range * (spec->shape == FV_SPHERE ? sinh(total) : total);
}

/* The inverse of reach. */
static inline double widths_to(const fv_mesh_spec *spec, double distance, double range) {
    return (spec->shape == FV_SPHERE ? asinh(distance / range) : distance / range) / pitch(spec, range);
}

/* The azimuth that one object covers, n widths out. A circle's distance is scaled by height - radius as a sphere's is,
 * because networks move between foveal and engines that space rings so; where that leaves no angle, it is half a turn.
 */
static inline double azimuth_of_one(const fv_mesh_spec *spec, double n) {
    if (n <= 0.5) return 2 * PI / (1 + 2 * n);
    double tangent = reach(spec, n, drop(spec)) / drop(spec);
    return 2 * asin(fmin(1, spec->radius / ((spec->height - spec->radius) * tangent)));
}

/* Where a grid's coordinates lie on the plane of the objects' centres. */
point fv_grid_point(const fv_mesh_spec *spec, double n, double m);

#endif
