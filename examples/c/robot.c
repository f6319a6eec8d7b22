/* What a robot does with each camera frame: look up the mesh, sample the frame, and run the network.
 *
 * The model is compiled in, from `foveal export RUN --out field.h`. Standard input stands in for the camera: replay.py
 * sends a folder of frames. Each frame's answer is every class's share of the nodes. With --nodes, a line for each node
 * follows, with its pixel and outputs.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "field.h"
#include "foveal.h"

static const fv_mesh_model *const model = &field_model;

static void require(bool holds, const char *step, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "robot: %s: %s\n", step, otherwise);
    exit(EXIT_FAILURE);
}

static void check(fv_status status, const char *step) { require(status == FV_OK, step, fv_status_text(status)); }

static void *resized(void *array, size_t bytes) {
    array = realloc(array, bytes);
    require(array, "allocating", "out of memory");
    return array;
}

/* Replace this part with the robot's own camera, calibration and kinematics. */

typedef struct {
    fv_lens lens;
    double Hoc[16];
    uint8_t *rgb;
} camera;

/* A line with the fields of fv_lens and then Hoc, and after it the frame's RGB bytes. False at the end of input. */
static bool next_frame(camera *eye) {
    fv_lens *lens = &eye->lens;
    int projection = 0;
    int fields = scanf("%d %d %d %lf %lf %lf %lf %lf %lf", &projection, &lens->width, &lens->height,
                       &lens->focal_length, &lens->centre[0], &lens->centre[1], &lens->k[0], &lens->k[1], &lens->fov);
    if (fields == EOF) return false;
    lens->projection = (fv_projection)projection;
    for (int i = 0; i < 16; i++) fields += scanf("%lf", &eye->Hoc[i]);
    require(fields == 25 && getchar() == '\n' && lens->width > 0 && lens->height > 0, "reading", "not a lens and pose");

    size_t bytes = (size_t)lens->width * (size_t)lens->height * 3;
    eye->rgb = resized(eye->rgb, bytes);
    require(fread(eye->rgb, 1, bytes, stdin) == bytes, "reading", "the frame is cut short");
    return true;
}

/* The mesh for one height, and memory for the most that a camera could see of it. */

typedef struct {
    fv_mesh_spec spec;
    fv_mesh mesh;
    fv_view view;
    float *features, *outputs;
    void *workspace;
} vision;

/* Keeps the mesh while it serves, and otherwise builds another. False if the camera is too low for any. */
static bool suit_height(vision *v, double height) {
    if (v->mesh.count && fv_mesh_error(&v->spec, height) <= model->tolerance) return true;
    fv_mesh_free(&v->mesh);
    v->spec = model->spec;
    v->spec.height = height;
    fv_status status = fv_mesh_build(&v->mesh, &v->spec);
    if (status == FV_INVALID) return false;
    check(status, "building the mesh");

    size_t rows = v->mesh.count + 1; /* the last is the off-screen node */
    v->view.nodes = resized(v->view.nodes, rows * sizeof(int32_t));
    v->view.pixels = resized(v->view.pixels, rows * 2 * sizeof(float));
    v->view.rays = resized(v->view.rays, rows * 3 * sizeof(float));
    v->view.neighbours = resized(v->view.neighbours, rows * v->mesh.degree * sizeof(int32_t));
    v->view.scratch = resized(v->view.scratch, 2 * (v->mesh.blocks + 1) * sizeof(uint64_t));
    v->features = resized(v->features, rows * 3 * sizeof(float));
    v->outputs = resized(v->outputs, rows * model->outputs * sizeof(float));
    v->workspace = resized(v->workspace, fv_network_workspace(&model->network, rows));
    return true;
}

static void look(vision *v, const camera *eye) {
    fv_view *view = &v->view;
    fv_frame frame = {eye->rgb, eye->lens.width, eye->lens.height, FV_RGB};
    check(fv_mesh_lookup(view, &v->mesh, &eye->lens, eye->Hoc, model->edges), "looking up the mesh");
    check(fv_mesh_sample(v->features, &frame, view->pixels, view->count, NULL), "sampling the frame");
    check(fv_network_run(v->outputs, v->workspace, &model->network, v->features, view->neighbours, view->count + 1),
          "running the network");
}

/* Replace this part with the robot's behaviour. v->view.rays holds each node's direction over the ground. */

static size_t class_of(const vision *v, size_t node) {
    const float *probabilities = v->outputs + node * model->outputs;
    size_t best = 0;
    for (size_t i = 1; i < model->outputs; i++)
        if (probabilities[i] > probabilities[best]) best = i;
    return best;
}

static void print_shares(const vision *v) {
    printf("%zu nodes", v->view.count);
    for (size_t label = 0; model->labels && label < model->outputs; label++) {
        size_t wins = 0;
        for (size_t node = 0; node < v->view.count; node++) wins += class_of(v, node) == label;
        if (wins) printf(", %s %.1f%%", model->labels[label], 100.0 * (double)wins / (double)v->view.count);
    }
    puts("");
}

static void print_nodes(const vision *v) {
    for (size_t node = 0; node < v->view.count; node++) {
        printf("%.3f %.3f", v->view.pixels[2 * node], v->view.pixels[2 * node + 1]);
        for (size_t i = 0; i < model->outputs; i++) printf(" %.6f", v->outputs[node * model->outputs + i]);
        puts("");
    }
}

int main(int argc, char **argv) {
    bool with_nodes = argc == 2 && strcmp(argv[1], "--nodes") == 0;
    require(argc == 1 || with_nodes, "usage", "python replay.py FOLDER | robot [--nodes]");
    fv_set_threads(1); /* so that a frame starts no thread */

    static camera eye;
    static vision sight;
    while (next_frame(&eye)) {
        double height = eye.Hoc[2 * 4 + 3];
        if (!suit_height(&sight, height)) { /* the robot has fallen over */
            printf("0 nodes, as there is no mesh for a height of %g\n", height);
            continue;
        }
        look(&sight, &eye);
        print_shares(&sight);
        if (with_nodes) print_nodes(&sight);
    }
    return EXIT_SUCCESS;
}
