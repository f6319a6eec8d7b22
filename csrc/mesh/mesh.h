/* The Visual Mesh: rays spaced so that an object on a plane is crossed by as many of them at any distance, and the
 * graph network that labels them.
 *
 * To compile:  `foveal export RUN --out field.h` writes a header that defines `field_model`, an fv_mesh_model.
 * Once:        set the height in a copy of its spec, and fv_mesh_build. Allocate an fv_view for mesh->count nodes,
 *              and features, outputs and fv_network_workspace for one row more.
 * Each frame:  fv_mesh_lookup, fv_mesh_sample, then fv_network_run on view->count + 1 rows. Row i of the outputs is
 *              the answer at row i of the view. After fv_set_threads(1), none of the three allocates.
 * Build again: when the camera's height has changed so far that fv_mesh_error passes the model's tolerance.
 *
 * examples/c/robot.c is such a program.
 *
 * A camera looks along x, with y to its left and z up. The plane's z is its upward normal. Pixels count right and
 * down from the centre of the top left one. Lengths are in any one unit, and angles in radians.
 */
#ifndef FOVEAL_MESH_H
#define FOVEAL_MESH_H

#include "../core/core.h"

/* Lenses */

typedef enum { FV_RECTILINEAR, FV_EQUIDISTANT, FV_EQUISOLID } fv_projection;

typedef struct {
    fv_projection projection;
    int32_t width, height;
    double focal_length; /* in pixels */
    double centre[2];    /* the axis meets the image at (width / 2, height / 2) minus this */
    double k[2];         /* a radius s in the image is s (1 + k[0] s^2 + k[1] s^4) through an ideal lens */
    double fov;          /* the full angle of the usable cone */
} fv_lens;

/* Between unit rays [count, 3] in the camera's frame and pixels [count, 2]. */
fv_status fv_lens_project(float *pixels, const float *rays, size_t count, const fv_lens *lens);
fv_status fv_lens_unproject(float *rays, const float *pixels, size_t count, const fv_lens *lens);

/* Meshes */

typedef enum { FV_RING, FV_XYGRID, FV_XMGRID, FV_NMGRID } fv_mesh_layout;
typedef enum { FV_SPHERE, FV_CIRCLE } fv_shape;

typedef struct {
    fv_mesh_layout layout;
    int degree; /* neighbours of each node: 4, 6 or 8 */
    fv_shape shape;
    double radius;        /* of the object */
    double intersections; /* nodes across one object */
    double max_distance;  /* along the plane */
    double height;        /* of the camera: above 2 radii for a sphere, and above 1 for rings of circles */
} fv_mesh_spec;

enum { FV_MESH_MAX_NODES = 1 << 23, FV_MESH_MAX_DEGREE = 8, FV_MESH_BLOCK = 64 };

/* Read-only to callers. */
typedef struct {
    size_t count, degree;
    float *rays[3];      /* x, y and z of each node's unit ray, in the plane's frame */
    int32_t *neighbours; /* [count, degree], where `count` means none */
    size_t blocks;       /* runs of FV_MESH_BLOCK nodes, which a lookup passes over whole when it can */
    float *bounds[4];    /* x, y, z and radius of a ball around each block's rays */
} fv_mesh;

/* The one kernel that allocates its result. FV_INVALID also means more than FV_MESH_MAX_NODES nodes. A mesh that failed
 * to build, or has been freed, is all zeros, and may be freed again. */
fv_status fv_mesh_build(fv_mesh *mesh, const fv_mesh_spec *spec);
void fv_mesh_free(fv_mesh *mesh);

/* How far `intersections` is out when a mesh built from `spec` is used at another height. */
double fv_mesh_error(const fv_mesh_spec *spec, double height);

/* Mesh coordinates (n, m) count object widths: outwards and around for rings, along x and y for grids. Rays
 * [count, 3] are in the plane's frame, point below the horizon, and may have any length. */
fv_status fv_mesh_coordinates(double *coordinates, const double *rays, size_t count, const fv_mesh_spec *spec);

/* offsets [count, targets, 2] lead from each ray in `from` to each ray in `to`. */
fv_status fv_mesh_offsets(double *offsets, const double *from, size_t count, const double *to, size_t targets,
                          const fv_mesh_spec *spec);

/* The inverse: the unit ray that each of offsets [count, 2] leads to from its own ray in `from`. */
fv_status fv_mesh_follow(double *rays, const double *from, const double *offsets, size_t count,
                         const fv_mesh_spec *spec);

/* What a camera sees of a mesh */

/* Where a link to a missing or invisible node goes: to the off-screen node, or back to its owner. */
typedef enum { FV_HARD_EDGES, FV_SAME_EDGES } fv_edges;

/* The caller points each array at room for all M nodes of the mesh, and a lookup fills the first `count` rows. */
typedef struct {
    size_t count;
    int32_t *nodes;      /* [M], each visible node's number in the mesh */
    float *pixels;       /* [M, 2] */
    float *rays;         /* [M, 3], in the plane's frame */
    int32_t *neighbours; /* [M + 1, degree]; row `count` is the off-screen node, which links only to itself */
    uint64_t *scratch;   /* [2 * (mesh->blocks + 1)] */
} fv_view;

/* Finds the nodes inside the lens's cone with 0 <= x < width - 1 and 0 <= y < height - 1. `Hoc` is the row-major
 * 4x4 transform from the camera's frame to the plane's; only its rotation is read. */
fv_status fv_mesh_lookup(fv_view *view, const fv_mesh *mesh, const fv_lens *lens, const double *Hoc, fv_edges edges);

/* Bayer formats name the top left 2x2 pixels in reading order. */
typedef enum { FV_RGB, FV_BGR, FV_RGBA, FV_BGRA, FV_GREY, FV_RGGB, FV_GRBG, FV_GBRG, FV_BGGR } fv_pixel_format;

typedef struct {
    const uint8_t *bytes; /* under 2 GB */
    int32_t width, height;
    fv_pixel_format format;
} fv_frame;

/* A change to colours of 0 to 1, for training. Its steps apply in this order, and nothing is clipped. */
typedef struct {
    float scale[3], shift[3];
    float hue;         /* turns to add */
    float saturation;  /* a factor */
    float gamma, gain; /* gain x^gamma; a gamma other than 1 takes negative x to 0 */
} fv_recolouring;

/* features [count + 1, 3] are bilinear samples as RGB / 255, then -1 for the off-screen node. Bayer frames are
 * demosaiced by Malvar, He and Cutler's filters. `change`, unless NULL, acts on pixels before they are blended. */
fv_status fv_mesh_sample(float *features, const fv_frame *frame, const float *pixels, size_t count,
                         const fv_recolouring *change);

/* Graph networks. `rows` counts the off-screen node too. A link outside the table is read as its last row. */

typedef enum { FV_ACT_LINEAR, FV_ACT_RELU, FV_ACT_SELU, FV_ACT_TANH, FV_ACT_SIGMOID, FV_ACT_SOFTMAX } fv_activation;

enum { FV_MAX_DILATION = 64 };

typedef struct {
    size_t inputs, units;
    /* How many times each link is followed, always by the same slot: a power of two. A dense layer has 0. */
    size_t dilation;
    fv_activation activation;
    const float *weights; /* [1 + degree, inputs, units] with the node itself first; if dense, [inputs, units] */
    const float *biases;  /* [units] */
} fv_graph_layer;

typedef struct {
    const fv_graph_layer *layers;
    size_t depth, degree;
} fv_network;

/* Bytes of workspace that serve for up to `rows` rows. */
size_t fv_network_workspace(const fv_network *network, size_t rows);

/* From features [rows, inputs of the first layer] and neighbours [rows, degree] to out [rows, units of the last]. */
fv_status fv_network_run(float *out, void *workspace, const fv_network *network, const float *features,
                         const int32_t *neighbours, size_t rows);

/* Trained models */

/* Of fv_mesh_model and the types within it. A model's header refuses to compile with any other. */
#define FV_MESH_MODEL_VERSION 1

typedef struct {
    fv_mesh_spec spec; /* with a height of 0 */
    double tolerance;  /* of fv_mesh_error */
    fv_edges edges;
    bool spotlight; /* the plane is not the ground: it passes through a target and faces the camera */
    fv_network network;
    size_t outputs;            /* for each node: a probability for each class, or a seeker's two offsets */
    const char *const *labels; /* [outputs], in UTF-8; NULL for a seeker */
    double scale;              /* a seeker's outputs times this are the offsets that fv_mesh_follow takes */
} fv_mesh_model;

/* Training. These take the table that a layer reads, already dilated. */

/* The table that follows each link twice. */
fv_status fv_graph_dilate(int32_t *dilated, const int32_t *neighbours, size_t rows, size_t degree);

/* A table's links turned round, so that gradients are gathered as features are. The caller supplies the arrays. */
typedef struct {
    int32_t *sources; /* [rows, degree]: the row that links here by this slot; `rows` for none; above it, a sum */
    int32_t *terms;   /* [rows * degree, 2]: a sum's number, and a row that belongs in it */
    size_t sum_count, term_count;
} fv_reversed;

fv_status fv_graph_reverse(fv_reversed *reversed, const int32_t *neighbours, size_t rows, size_t degree);

/* The gradients of one layer that took `in` to `out`, for any activation but softmax. `in_gradient` may be NULL.
 * `reversed` is read only for that gradient, and neither table is read for a dense layer. */
fv_status fv_graph_gradients(float *in_gradient, float *weight_gradient, float *bias_gradient,
                             const fv_graph_layer *layer, const float *out_gradient, const float *out, const float *in,
                             const int32_t *neighbours, const fv_reversed *reversed, size_t rows, size_t degree);

#endif
