#include "check.h"

enum { WIDTH = 120, HEIGHT = 90 };

/* Pitched down by the angle of a 3, 4, 5 triangle, then turned by that of a 5, 12, 13 one. */
static const double HOC[16] = {48 / 65., -5 / 13., 36 / 65., 0, 20 / 65., 12 / 13., 15 / 65., 0,
                               -.6, 0, .8, 1, 0, 0, 0, 1};

static fv_lens lens_of(fv_projection projection) {
    return (fv_lens){projection, WIDTH, HEIGHT, 70, {1.5, -2.25}, {1e-5, 1e-10}, 1.9};
}

static void agree_doubles(const double *values, size_t count) {
    float *narrowed = allocate(count, sizeof(float));
    for (size_t i = 0; i < count; i++) narrowed[i] = (float)values[i];
    agree_floats(narrowed, count, 1e-6);
}

static void check_lens(fv_projection projection) {
    enum { COUNT = 37 };
    fv_lens lens = lens_of(projection);
    float *pixels = random_floats(2 * COUNT, 0, HEIGHT), rays[3 * COUNT];
    describe("lens %d", projection);
    require(fv_lens_unproject(rays, pixels, COUNT, &lens));
    agree_floats(rays, 3 * COUNT, 1e-5);
    require(fv_lens_project(pixels, rays, COUNT, &lens));
    agree_floats(pixels, 2 * COUNT, 1e-5);
}

static void check_coordinates(const fv_mesh_spec *spec) {
    enum { COUNT = 9 };
    double rays[3 * COUNT], out[3 * COUNT], offsets[2 * COUNT];
    float *noise = random_floats(3 * COUNT, -1, 1);
    for (size_t i = 0; i < 3 * COUNT; i++) rays[i] = noise[i] - (i % 3 == 2 ? 1.5 : 0);
    require(fv_mesh_coordinates(out, rays, COUNT, spec));
    agree_doubles(out, 2 * COUNT);
    require(fv_mesh_offsets(offsets, rays, COUNT, (double[3]){0.4, 0.3, -1}, 1, spec));
    agree_doubles(offsets, 2 * COUNT);
    require(fv_mesh_follow(out, rays, offsets, COUNT, spec));
    agree_doubles(out, 3 * COUNT);
    agree_doubles(&(double){fv_mesh_error(spec, 1.2)}, 1);
}

static void check_lookup(const fv_mesh_spec *spec) {
    fv_mesh mesh;
    require(fv_mesh_build(&mesh, spec));
    agree_integers(mesh.neighbours, mesh.count * mesh.degree);
    for (int axis = 0; axis < 3; axis++) agree_floats(mesh.rays[axis], mesh.count, 1e-6);

    size_t room = mesh.count + 1;
    fv_view view = {.nodes = allocate(room, 4), .pixels = allocate(2 * room, 4), .rays = allocate(3 * room, 4),
                    .neighbours = allocate(mesh.degree * room, 4), .scratch = allocate(2 * (mesh.blocks + 1), 8)};
    fv_lens lens = lens_of((fv_projection)random_below(3));
    require(fv_mesh_lookup(&view, &mesh, &lens, HOC, (fv_edges)random_below(2)));
    agree_integers(view.nodes, view.count);
    agree_floats(view.pixels, 2 * view.count, 1e-5);
    agree_floats(view.rays, 3 * view.count, 1e-6);
    agree_integers(view.neighbours, (view.count + 1) * mesh.degree);
    fv_mesh_free(&mesh);
}

static void check_sampling(fv_pixel_format format) {
    enum { COUNT = 301 };
    const fv_frame frame = {random_bytes(WIDTH * HEIGHT * 4), WIDTH, HEIGHT, format};
    const fv_recolouring change = {{1.1f, 1, 0.9f}, {0.02f, 0, 0.05f}, 0.07f, 1.2f, 1.3f, 0.9f};
    float *pixels = random_floats(2 * COUNT, 0, HEIGHT - 1), features[3 * (COUNT + 1)];
    for (int changed = 0; changed < 2; changed++) {
        describe("sampling format %d, recoloured %d", format, changed);
        require(fv_mesh_sample(features, &frame, pixels, COUNT, changed ? &change : NULL));
        agree_floats(features, 3 * (COUNT + 1), 1e-4);
    }
}

static void check_gradients(const fv_graph_layer *layer, const int32_t *neighbours, size_t rows, size_t degree) {
    size_t weights = (layer->dilation ? 1 + degree : 1) * layer->inputs * layer->units;
    float *in = random_floats(rows * layer->inputs, -1, 1), *out = random_floats(rows * layer->units, -1, 1);
    float *out_gradient = random_floats(rows * layer->units, -1, 1), *in_gradient = allocate(rows * layer->inputs, 4);
    float *weight_gradient = allocate(weights, 4), *bias_gradient = allocate(layer->units, 4);
    fv_reversed reversed = {.sources = allocate(rows * degree, 4), .terms = allocate(2 * rows * degree, 4)};
    require(fv_graph_reverse(&reversed, neighbours, rows, degree));
    require(fv_graph_gradients(in_gradient, weight_gradient, bias_gradient, layer, out_gradient, out, in, neighbours,
                               &reversed, rows, degree));
    agree_floats(in_gradient, rows * layer->inputs, 1e-5);
    agree_floats(weight_gradient, weights, 1e-5);
    agree_floats(bias_gradient, layer->units, 1e-5);
}

static void check_network(size_t rows, size_t degree) {
    enum { DEPTH = 7 };
    const size_t widths[DEPTH + 1] = {3, 16, 8, 35, 4, 24, 12, 5}, dilations[DEPTH] = {1, 2, 0, 1, 4, 1, 1};
    const fv_activation activations[DEPTH] = {FV_ACT_SELU,    FV_ACT_RELU, FV_ACT_TANH,   FV_ACT_LINEAR,
                                              FV_ACT_SIGMOID, FV_ACT_SELU, FV_ACT_SOFTMAX};
    int32_t *neighbours = allocate(rows * degree, 4), *dilated = allocate(rows * degree, 4);
    for (size_t i = 0; i < rows * degree; i++)
        neighbours[i] = (int32_t)(i / degree + 1 < rows ? random_below(rows) : rows - 1);
    describe("dilating %zu rows of degree %zu", rows, degree);
    require(fv_graph_dilate(dilated, neighbours, rows, degree));
    agree_integers(dilated, rows * degree);

    fv_graph_layer layers[DEPTH];
    float *features = random_floats(rows * widths[0], 0, 1);
    for (size_t i = 0; i < DEPTH; i++) {
        size_t inputs = widths[i], units = widths[i + 1];
        layers[i] = (fv_graph_layer){inputs, units, dilations[i], activations[i], NULL, random_floats(units, -.3f, .3f)};
        layers[i].weights = random_floats((1 + degree) * inputs * units, -.3f, .3f);
        fv_network network = {layers, i + 1, degree};
        float *out = allocate(rows * units, sizeof(float));
        describe("graph layer %zu, on %zu rows of degree %zu", i, rows, degree);
        void *workspace = allocate(fv_network_workspace(&network, rows), 1);
        require(fv_network_run(out, workspace, &network, features, neighbours, rows));
        agree_floats(out, rows * units, 1e-4);
        if (activations[i] != FV_ACT_SOFTMAX) check_gradients(&layers[i], neighbours, rows, degree);
    }
}

void check_mesh(void) {
    for (fv_projection projection = FV_RECTILINEAR; projection <= FV_EQUISOLID; projection++) check_lens(projection);
    for (fv_pixel_format format = FV_RGB; format <= FV_BGGR; format++) check_sampling(format);
    for (int degree = 4; degree <= 8; degree += 2) {
        check_network(50 * (size_t)degree + 3, (size_t)degree);
        for (fv_mesh_layout layout = FV_RING; layout <= FV_NMGRID; layout++) {
            for (fv_shape shape = FV_SPHERE; shape <= FV_CIRCLE; shape++) {
                fv_mesh_spec spec = {layout, degree, shape, 0.11, 2, 3, 1.03};
                describe("mesh of layout %d, degree %d, shape %d", layout, degree, shape);
                check_lookup(&spec);
                check_coordinates(&spec);
            }
        }
    }
}
