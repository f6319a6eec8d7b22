/* Running a chain of graph layers. */
#include "../core/dispatch.h"
#include "gather_multiply.h"

enum { LINE = 64, LEVELS = 7 /* dilations 1 to FV_MAX_DILATION */ };

/* The parts of the workspace, in bytes. */
typedef struct {
    size_t weights, activations, table, tables;
} layout;

static size_t whole_lines(size_t bytes) { return (bytes + LINE - 1) / LINE * LINE; }

static size_t level_of(const fv_graph_layer *layer) {
    return layer->dilation ? (size_t)__builtin_ctzll(layer->dilation) : 0;
}

static layout layout_of(const fv_network *network, size_t rows) {
    layout parts = {.table = whole_lines(rows * network->degree * sizeof(int32_t))};
    for (size_t i = 0; i < network->depth; i++) {
        const fv_graph_layer *layer = &network->layers[i];
        size_t slots = links_read(layer, network->degree) + 1;
        parts.weights = fv_max(parts.weights, packed_floats(slots, layer->inputs, layer->units) * sizeof(float));
        if (i > 0) parts.activations = fv_max(parts.activations, whole_lines(rows * layer->inputs * sizeof(float)));
        parts.tables = fv_max(parts.tables, level_of(layer));
    }
    return parts;
}

#ifndef FV_TARGET
size_t fv_network_workspace(const fv_network *network, size_t rows) {
    layout parts = layout_of(network, rows);
    return LINE + parts.weights + 2 * parts.activations + parts.tables * parts.table;
}

fv_status fv_graph_dilate(int32_t *dilated, const int32_t *neighbours, size_t rows, size_t degree) {
    for (size_t row = 0; row < rows; row++)
        for (size_t slot = 0; slot < degree; slot++)
            *dilated++ = neighbours[row_within(neighbours[row * degree + slot], rows) * degree + slot];
    return FV_OK;
}
#endif

FV_KERNEL(fv_network_run,
          (float *out, void *workspace, const fv_network *network, const float *features, const int32_t *neighbours,
           size_t rows),
          (out, workspace, network, features, neighbours, rows)) {
    const fv_graph_layer *layers = network->layers;
    if (network->depth == 0 || rows > INT32_MAX) return FV_INVALID;
    for (size_t i = 0; i < network->depth; i++)
        if (!layer_is_valid(&layers[i], network->degree) || (i > 0 && layers[i].inputs != layers[i - 1].units))
            return FV_INVALID;

    layout parts = layout_of(network, rows);
    char *next = (char *)workspace + -(uintptr_t)workspace % LINE;
    float *packed = (float *)next;
    float *between[2] = {(float *)(next + parts.weights), (float *)(next + parts.weights + parts.activations)};
    next += parts.weights + 2 * parts.activations;
    const int32_t *tables[LEVELS] = {neighbours};
    for (size_t level = 1; level <= parts.tables; level++, next += parts.table) {
        fv_graph_dilate((int32_t *)next, tables[level - 1], rows, network->degree);
        tables[level] = (const int32_t *)next;
    }

    fv_status status = FV_OK;
    for (size_t i = 0; i < network->depth && status == FV_OK; i++) {
        const fv_graph_layer *layer = &layers[i];
        size_t degree = links_read(layer, network->degree);
        pack_weights(packed, layer->weights, degree + 1, layer->inputs, layer->units);
        status = gather_multiply(&(product){
            .out = i + 1 == network->depth ? out : between[i % 2],
            .in = i == 0 ? features : between[1 - i % 2],
            .packed = packed,
            .biases = layer->biases,
            .links = tables[level_of(layer)],
            .rows = rows,
            .in_rows = rows,
            .degree = degree,
            .inputs = layer->inputs,
            .units = layer->units,
            .activation = layer->activation,
        });
    }
    return status;
}
