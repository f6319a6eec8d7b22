/* Generating a mesh. The order of each node's neighbours is part of the format of trained weights. */
#include <stdlib.h>

#include "geometry.h"

enum { WIDEST_VECTOR = 16, MAX_LATTICE_CELLS = 8 * FV_MESH_MAX_NODES };

/* Rays are padded to whole blocks, and bounds to whole vectors, so that a lookup never loads a part of one. */
static fv_status allocate(fv_mesh *mesh, size_t count, size_t degree) {
    size_t blocks = (count + FV_MESH_BLOCK - 1) / FV_MESH_BLOCK;
    size_t rays = blocks * FV_MESH_BLOCK, bounds = blocks + WIDEST_VECTOR;
    float *floats = calloc(3 * rays + 4 * bounds, sizeof *floats);
    *mesh = (fv_mesh){count, degree, {floats}, malloc(count * degree * sizeof(int32_t)), blocks, {0}};
    if (!floats || !mesh->neighbours) return FV_NO_MEMORY;
    for (size_t axis = 0; axis < 3; axis++) mesh->rays[axis] = floats + axis * rays;
    for (size_t axis = 0; axis < 4; axis++) mesh->bounds[axis] = floats + 3 * rays + axis * bounds;
    return FV_OK;
}

void fv_mesh_free(fv_mesh *mesh) {
    free(mesh->rays[0]);
    free(mesh->neighbours);
    *mesh = (fv_mesh){0};
}

static void set_ray(fv_mesh *mesh, size_t node, double x, double y, double z) {
    mesh->rays[0][node] = (float)x, mesh->rays[1][node] = (float)y, mesh->rays[2][node] = (float)z;
}

/* Rings */

typedef struct {
    int32_t first, size; /* size 0 is the ring beyond the last */
} ring;

static double ring_size(const fv_mesh_spec *spec, size_t index) {
    double n = (double)index / spec->intersections;
    if (index == 0) return 1;
    if (!(spec->height * (reach(spec, n, drop(spec)) / drop(spec)) < spec->max_distance)) return 0;
    return ceil(2 * PI * spec->intersections / azimuth_of_one(spec, n));
}

static int32_t node_in(ring r, int32_t position, int32_t absent) {
    if (position >= 0 && position < r.size) return r.first + position;
    return r.size ? r.first + (position + r.size) % r.size : absent;
}

static void link_ring_node(int32_t *links, int degree, ring inner, ring own, ring outer, int32_t j, int32_t absent) {
    /* Dividing first, in float64, settles ties as the published networks' meshes do. The products are volatile so that
     * they are rounded before use, and not fused with the additions below. */
    double turn = (double)j / own.size;
    volatile double a = turn * outer.size, b = turn * inner.size;
    double rounding = degree == 6 ? 0 : 0.5;
    int32_t out = (int32_t)(a + rounding), in = (int32_t)(b + rounding);
    int32_t first = degree == 8 ? -1 : 0, last = degree == 4 ? 0 : 1;
    *links++ = node_in(own, j - 1, absent);
    for (int32_t step = first; step <= last; step++) *links++ = node_in(outer, out + step, absent);
    *links++ = node_in(own, j + 1, absent);
    for (int32_t step = last; step >= first; step--) *links++ = node_in(inner, in + step, absent);
}

static fv_status build_rings(fv_mesh *mesh, const fv_mesh_spec *spec) {
    double total = 0, size;
    for (size_t i = 0; (size = ring_size(spec, i)) != 0; i++)
        if (!((total += size) <= FV_MESH_MAX_NODES)) return FV_INVALID;
    fv_status status = allocate(mesh, (size_t)total, (size_t)spec->degree);
    if (status != FV_OK) return status;

    int32_t absent = (int32_t)total;
    ring inner = {0, 1}, own = {1, (int32_t)ring_size(spec, 1)};
    set_ray(mesh, 0, 0, 0, -1);
    for (int slot = 0; slot < spec->degree; slot++)
        mesh->neighbours[slot] = node_in(own, (int32_t)(slot * ((double)own.size / spec->degree)), absent);

    for (size_t i = 1; own.size; i++) {
        ring outer = {own.first + own.size, (int32_t)ring_size(spec, i + 1)};
        double angle = atan(reach(spec, (double)i / spec->intersections, drop(spec)) / drop(spec));
        /* Turning a float64 vector step by step drifts far less than float32 can show, and needs no sine per node. */
        double x = sin(angle), y = 0, z = -cos(angle), c = cos(2 * PI / own.size), s = sin(2 * PI / own.size);
        for (int32_t j = 0; j < own.size; j++) {
            size_t node = (size_t)(own.first + j);
            set_ray(mesh, node, x, y, z);
            link_ring_node(mesh->neighbours + node * mesh->degree, spec->degree, inner, own, outer, j, absent);
            double turned = c * x - s * y;
            y = s * x + c * y, x = turned;
        }
        inner = own, own = outer;
    }
    return FV_OK;
}

/* Grids */

static const int STEPS[3][FV_MESH_MAX_DEGREE][2] = {
    {{-1, 0}, {0, 1}, {1, 0}, {0, -1}},
    {{-1, 0}, {-1, 1}, {0, 1}, {1, 0}, {1, -1}, {0, -1}},
    {{-1, 0}, {-1, 1}, {0, 1}, {1, 1}, {1, 0}, {1, -1}, {0, -1}, {-1, -1}},
};

typedef struct {
    int32_t i, j;
    float ray[3];
} grid_node;

enum { UNSEEN = 0, OUTSIDE = -1 };

typedef struct {
    const fv_mesh_spec *spec;
    int32_t extent[2]; /* no node has a larger |i| or |j| */
    int32_t *cells;    /* UNSEEN, OUTSIDE, or a node's number plus one */
    grid_node *nodes;
    size_t count;
} lattice;

static int32_t *cell_at(const lattice *grid, int32_t i, int32_t j) {
    if (abs(i) > grid->extent[0] || abs(j) > grid->extent[1]) return NULL;
    return grid->cells + (size_t)(i + grid->extent[0]) * (size_t)(2 * grid->extent[1] + 1) + (j + grid->extent[1]);
}

/* Every grid is symmetric about both axes, so three rays in four are mirror images of one already found. */
static bool copy_mirror_image(const lattice *grid, grid_node *node) {
    int32_t shear = grid->spec->degree == 6 ? node->j : 0;
    const int32_t images[3][2] = {{-node->i - shear, node->j}, {node->i + shear, -node->j}, {-node->i, -node->j}};
    for (int flips = 1; flips <= 3; flips++) {
        const int32_t *cell = cell_at(grid, images[flips - 1][0], images[flips - 1][1]);
        if (!cell || *cell <= 0) continue;
        const float *ray = grid->nodes[*cell - 1].ray;
        for (int axis = 0; axis < 3; axis++) node->ray[axis] = flips >> axis & 1 ? -ray[axis] : ray[axis];
        return true;
    }
    return false;
}

/* False for a point beyond the mesh's edge. */
static bool find_ray(const fv_mesh_spec *spec, grid_node *node) {
    double n = node->i, m = node->j;
    if (spec->degree == 6) n += m / 2, m *= sqrt(3) / 2;
    point p = fv_grid_point(spec, n / spec->intersections, m / spec->intersections);
    double flat = p.x * p.x + p.y * p.y, z = drop(spec), scale = 1 / sqrt(flat + z * z);
    node->ray[0] = (float)(p.x * scale), node->ray[1] = (float)(p.y * scale), node->ray[2] = (float)(-z * scale);
    return sqrt(flat) <= spec->max_distance;
}

static void visit(lattice *grid, int32_t i, int32_t j) {
    int32_t *cell = cell_at(grid, i, j);
    if (!cell || *cell != UNSEEN) return;
    grid_node node = {.i = i, .j = j};
    bool inside = copy_mirror_image(grid, &node) || find_ray(grid->spec, &node);
    if (inside) grid->nodes[grid->count++] = node;
    *cell = inside ? (int32_t)grid->count : OUTSIDE;
}

/* A breadth-first fill, whose order keeps neighbours close in memory. */
static fv_status fill_lattice(fv_mesh *mesh, lattice *grid) {
    size_t degree = (size_t)grid->spec->degree;
    const int(*steps)[2] = STEPS[degree / 2 - 2];
    visit(grid, 0, 0);
    for (size_t node = 0; node < grid->count; node++) {
        for (size_t slot = 0; slot < degree; slot++)
            visit(grid, grid->nodes[node].i + steps[slot][0], grid->nodes[node].j + steps[slot][1]);
        if (grid->count > FV_MESH_MAX_NODES) return FV_INVALID;
    }
    fv_status status = grid->count ? allocate(mesh, grid->count, degree) : FV_INVALID;
    for (size_t node = 0; status == FV_OK && node < grid->count; node++) {
        grid_node own = grid->nodes[node];
        set_ray(mesh, node, own.ray[0], own.ray[1], own.ray[2]);
        for (size_t slot = 0; slot < degree; slot++) {
            const int32_t *cell = cell_at(grid, own.i + steps[slot][0], own.j + steps[slot][1]);
            mesh->neighbours[node * degree + slot] = cell && *cell > 0 ? *cell - 1 : (int32_t)grid->count;
        }
    }
    return status;
}

static fv_status build_grid(fv_mesh *mesh, const fv_mesh_spec *spec) {
    /* A count along a slanted line can approach the objects' plain number; one from below the camera is smaller. */
    double straight = widths_to(spec, spec->max_distance, drop(spec)),
           slanted = spec->max_distance / (2 * spec->radius);
    double i = spec->intersections * (spec->layout == FV_NMGRID ? slanted : straight) + 1;
    double j = spec->intersections * (spec->layout == FV_XYGRID ? straight : slanted) + 1;
    if (spec->degree == 6) j *= 2 / sqrt(3), i += j / 2;
    double cells = (2 * i + 1) * (2 * j + 1);
    if (!(cells <= MAX_LATTICE_CELLS)) return FV_INVALID;

    size_t room = (size_t)fmin(cells, FV_MESH_MAX_NODES + FV_MESH_MAX_DEGREE);
    lattice grid = {spec, {(int32_t)i, (int32_t)j}, calloc((size_t)cells, 4), malloc(room * sizeof(grid_node)), 0};
    fv_status status = grid.cells && grid.nodes ? fill_lattice(mesh, &grid) : FV_NO_MEMORY;
    free(grid.cells);
    free(grid.nodes);
    return status;
}

static void bound_blocks(fv_mesh *mesh) {
    for (size_t block = 0; block < mesh->blocks; block++) {
        size_t first = block * FV_MESH_BLOCK;
        size_t size = mesh->count - first < FV_MESH_BLOCK ? mesh->count - first : FV_MESH_BLOCK;
        float squares[FV_MESH_BLOCK] = {0}, greatest = 0;
        for (int axis = 0; axis < 3; axis++) {
            const float *rays = mesh->rays[axis] + first;
            float middle = mesh->bounds[axis][block] = rays[size / 2];
            for (size_t i = 0; i < size; i++) squares[i] += (rays[i] - middle) * (rays[i] - middle);
        }
        for (size_t i = 0; i < size; i++) greatest = squares[i] > greatest ? squares[i] : greatest;
        mesh->bounds[3][block] = sqrtf(greatest);
    }
}

fv_status fv_mesh_build(fv_mesh *mesh, const fv_mesh_spec *spec) {
    *mesh = (fv_mesh){0};
    if (!geometry_is_valid(spec) || (spec->degree != 4 && spec->degree != 6 && spec->degree != 8)) return FV_INVALID;
    if (!(spec->intersections > 0 && spec->max_distance > 0)) return FV_INVALID;
    fv_status status = spec->layout == FV_RING ? build_rings(mesh, spec) : build_grid(mesh, spec);
    if (status == FV_OK) bound_blocks(mesh);
    else fv_mesh_free(mesh);
    return status;
}
