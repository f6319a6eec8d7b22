/* Between rays and mesh coordinates. */
#include <stdlib.h>

#include "geometry.h"

static double slant(double along, double down) { return sqrt(along * along + down * down); }

/* In an NM grid each of x and y is counted along the line that the other fixes. So y is the root of
 * y - across(along(y)), which rises with y, and regula falsi closes on it from both sides, with
 * Anderson and Bjorck's scaling of the end that stays. */
static point solve_nm(const fv_mesh_spec *spec, double n, double m) {
    double z = drop(spec), x = 0;
    /* A line infinitely far away gives the least reach, and the x that goes with that y gives the greatest. */
    double y[2] = {2 * spec->radius * m, 0}, excess[2];
    for (int end = 0; end < 2; end++) {
        if (end) y[1] = reach(spec, m, slant(2 * spec->radius * n, z));
        x = reach(spec, n, slant(y[end], z));
        excess[end] = y[end] - reach(spec, m, slant(x, z));
    }
    for (int step = 0; step < 100 && fabs(excess[1]) > 1e-13 * y[1] && excess[0] != excess[1]; step++) {
        double next = y[1] - excess[1] * (y[1] - y[0]) / (excess[1] - excess[0]);
        x = reach(spec, n, slant(next, z));
        double left = next - reach(spec, m, slant(x, z));
        if ((left < 0) != (excess[1] < 0)) y[0] = y[1], excess[0] = excess[1];
        else excess[0] *= left / excess[1] < 1 ? 1 - left / excess[1] : 0.5;
        y[1] = next, excess[1] = left;
    }
    return (point){x, y[1]};
}

point fv_grid_point(const fv_mesh_spec *spec, double n, double m) {
    double z = drop(spec);
    if (spec->layout == FV_NMGRID && spec->shape == FV_SPHERE) {
        /* Solving for the smaller coordinate keeps the bracket tight. */
        bool swap = fabs(m) > fabs(n);
        point p = swap ? solve_nm(spec, fabs(m), fabs(n)) : solve_nm(spec, fabs(n), fabs(m));
        return (point){copysign(swap ? p.y : p.x, n), copysign(swap ? p.x : p.y, m)};
    }
    double x = reach(spec, n, z);
    return (point){x, reach(spec, m, spec->layout == FV_XMGRID ? slant(x, z) : z)};
}

/* A grid's (n, m), or a ring's n and azimuth. */
static point locate(const fv_mesh_spec *spec, const double *ray) {
    double z = drop(spec), x = ray[0] * z / -ray[2], y = ray[1] * z / -ray[2];
    if (spec->layout == FV_RING) {
        double azimuth = atan2(ray[1], ray[0]);
        return (point){widths_to(spec, slant(x, y), z), azimuth < 0 ? azimuth + 2 * PI : azimuth};
    }
    return (point){widths_to(spec, x, spec->layout == FV_NMGRID ? slant(y, z) : z),
                   widths_to(spec, y, spec->layout == FV_XYGRID ? z : slant(x, z))};
}

/* What one object adds to the second value of `locate`. */
static double sideways_unit(const fv_mesh_spec *spec, point at) {
    return spec->layout == FV_RING ? azimuth_of_one(spec, at.x) : 1;
}

double fv_mesh_error(const fv_mesh_spec *spec, double height) {
    fv_mesh_spec moved = *spec;
    moved.height = height;
    return spec->intersections * fabs(1 - pitch(&moved, drop(&moved)) / pitch(spec, drop(spec)));
}

fv_status fv_mesh_coordinates(double *coordinates, const double *rays, size_t count, const fv_mesh_spec *spec) {
    if (!geometry_is_valid(spec)) return FV_INVALID;
    for (size_t i = 0; i < count; i++) {
        point at = locate(spec, rays + 3 * i);
        coordinates[2 * i] = at.x;
        coordinates[2 * i + 1] = at.y / sideways_unit(spec, at);
    }
    return FV_OK;
}

fv_status fv_mesh_offsets(double *offsets, const double *from, size_t count, const double *to, size_t targets,
                          const fv_mesh_spec *spec) {
    if (!geometry_is_valid(spec)) return FV_INVALID;
    if (targets == 0) return FV_OK;
    point *ends = malloc(targets * sizeof *ends);
    if (!ends) return FV_NO_MEMORY;
    for (size_t t = 0; t < targets; t++) ends[t] = locate(spec, to + 3 * t);
    for (size_t i = 0; i < count; i++) {
        point start = locate(spec, from + 3 * i);
        double unit = sideways_unit(spec, start);
        for (size_t t = 0; t < targets; t++) {
            double sideways = ends[t].y - start.y;
            if (spec->layout == FV_RING && fabs(sideways) > PI) sideways -= copysign(2 * PI, sideways);
            *offsets++ = ends[t].x - start.x;
            *offsets++ = sideways / unit;
        }
    }
    free(ends);
    return FV_OK;
}

fv_status fv_mesh_follow(double *rays, const double *from, const double *offsets, size_t count,
                         const fv_mesh_spec *spec) {
    if (!geometry_is_valid(spec)) return FV_INVALID;
    double z = drop(spec);
    for (size_t i = 0; i < count; i++) {
        point start = locate(spec, from + 3 * i), end;
        double n = start.x + offsets[2 * i], m = start.y + offsets[2 * i + 1] * sideways_unit(spec, start);
        if (spec->layout == FV_RING) end = (point){reach(spec, n, z) * cos(m), reach(spec, n, z) * sin(m)};
        else end = fv_grid_point(spec, n, m);
        double length = slant(slant(end.x, end.y), z);
        rays[3 * i] = end.x / length, rays[3 * i + 1] = end.y / length, rays[3 * i + 2] = -z / length;
    }
    return FV_OK;
}
