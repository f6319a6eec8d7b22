# Bindings to csrc/mesh/.

from libc.stdlib cimport calloc, free
from libc.string cimport memcpy


cdef extern from "foveal.h" nogil:
    ctypedef int fv_projection
    ctypedef int fv_mesh_layout
    ctypedef int fv_shape
    ctypedef int fv_edges
    ctypedef int fv_pixel_format
    ctypedef int fv_activation
    enum:
        FV_MESH_MAX_NODES, FV_MESH_MAX_DEGREE, FV_MESH_BLOCK, FV_MAX_DILATION
    ctypedef struct fv_lens:
        fv_projection projection
        int32_t width, height
        double focal_length, fov
        double centre[2]
        double k[2]
    ctypedef struct fv_mesh_spec:
        fv_mesh_layout layout
        int degree
        fv_shape shape
        double radius, intersections, max_distance, height
    ctypedef struct fv_mesh:
        size_t count, degree
        float *rays[3]
        int32_t *neighbours
    ctypedef struct fv_view:
        size_t count
        int32_t *nodes
        float *pixels
        float *rays
        int32_t *neighbours
        uint64_t *scratch
    ctypedef struct fv_frame:
        const uint8_t *bytes
        int32_t width, height
        fv_pixel_format format
    ctypedef struct fv_recolouring:
        float scale[3]
        float shift[3]
        float hue, saturation, gamma, gain
    ctypedef struct fv_graph_layer:
        size_t inputs, units, dilation
        fv_activation activation
        const float *weights
        const float *biases
    ctypedef struct fv_network:
        const fv_graph_layer *layers
        size_t depth, degree
    ctypedef struct fv_reversed:
        int32_t *sources
        int32_t *terms
        size_t sum_count, term_count

    fv_status fv_lens_project(float *, const float *, size_t, const fv_lens *)
    fv_status fv_lens_unproject(float *, const float *, size_t, const fv_lens *)
    fv_status fv_mesh_build(fv_mesh *, const fv_mesh_spec *)
    void fv_mesh_free(fv_mesh *)
    double fv_mesh_error(const fv_mesh_spec *, double)
    fv_status fv_mesh_coordinates(double *, const double *, size_t, const fv_mesh_spec *)
    fv_status fv_mesh_offsets(double *, const double *, size_t, const double *, size_t, const fv_mesh_spec *)
    fv_status fv_mesh_follow(double *, const double *, const double *, size_t, const fv_mesh_spec *)
    fv_status fv_mesh_lookup(fv_view *, const fv_mesh *, const fv_lens *, const double *, fv_edges)
    fv_status fv_mesh_sample(float *, const fv_frame *, const float *, size_t, const fv_recolouring *)
    size_t fv_network_workspace(const fv_network *, size_t)
    fv_status fv_network_run(float *, void *, const fv_network *, const float *, const int32_t *, size_t)
    fv_status fv_graph_dilate(int32_t *, const int32_t *, size_t, size_t)
    fv_status fv_graph_reverse(fv_reversed *, const int32_t *, size_t, size_t)
    fv_status fv_graph_gradients(float *, float *, float *, const fv_graph_layer *, const float *, const float *,
                                 const float *, const int32_t *, const fv_reversed *, size_t, size_t)

MESH_MAX_NODES, MESH_MAX_DEGREE = FV_MESH_MAX_NODES, FV_MESH_MAX_DEGREE
MESH_BLOCK, MAX_DILATION = FV_MESH_BLOCK, FV_MAX_DILATION

cdef str BAD_LENS = "a lens needs a positive focal length and image size"
cdef str BAD_GEOMETRY = "the camera is too low for an object of this size"
cdef str BAD_GRAPH_LAYER = "a graph layer's sizes, dilation or activation are invalid"


cdef fv_lens as_lens(tuple values) except *:
    cdef fv_lens lens
    lens.projection, lens.width, lens.height, lens.focal_length, centre, k, lens.fov = values
    lens.centre = centre
    lens.k = k
    return lens


cdef fv_mesh_spec as_mesh_spec(tuple values) except *:
    cdef fv_mesh_spec spec
    spec.layout, spec.degree, spec.shape, spec.radius, spec.intersections, spec.max_distance, spec.height = values
    return spec


cdef fv_graph_layer as_graph_layer(weights, biases, int activation, size_t dilation) except *:
    cdef fv_graph_layer layer
    layer.inputs, layer.units = weights.shape[1:]
    layer.dilation, layer.activation = dilation, <fv_activation>activation
    layer.weights, layer.biases = <float *>address(weights), <float *>address(biases)
    return layer


def lens_project(pixels, rays, tuple values):
    cdef fv_lens lens = as_lens(values)
    check(fv_lens_project(<float *>address(pixels), <float *>address(rays), len(rays), &lens), BAD_LENS)


def lens_unproject(rays, pixels, tuple values):
    cdef fv_lens lens = as_lens(values)
    check(fv_lens_unproject(<float *>address(rays), <float *>address(pixels), len(rays), &lens), BAD_LENS)


def mesh_error(tuple values, double height):
    cdef fv_mesh_spec spec = as_mesh_spec(values)
    return fv_mesh_error(&spec, height)


def mesh_coordinates(out, rays, tuple values):
    cdef fv_mesh_spec spec = as_mesh_spec(values)
    check(fv_mesh_coordinates(<double *>address(out), <double *>address(rays), len(rays), &spec), BAD_GEOMETRY)


def mesh_offsets(out, starts, ends, tuple values):
    cdef fv_mesh_spec spec = as_mesh_spec(values)
    check(fv_mesh_offsets(<double *>address(out), <double *>address(starts), len(starts), <double *>address(ends),
                          len(ends), &spec), BAD_GEOMETRY)


def mesh_follow(out, starts, offsets, tuple values):
    cdef fv_mesh_spec spec = as_mesh_spec(values)
    check(fv_mesh_follow(<double *>address(out), <double *>address(starts), <double *>address(offsets), len(starts),
                         &spec), BAD_GEOMETRY)


cdef class Mesh:
    cdef fv_mesh mesh
    cdef readonly size_t count, degree

    def __cinit__(self, tuple values):
        cdef fv_mesh_spec spec = as_mesh_spec(values)
        cdef fv_status status
        with nogil:
            status = fv_mesh_build(&self.mesh, &spec)
        check(status, f"the mesh's settings are invalid, or it would pass the limit of {FV_MESH_MAX_NODES:,} nodes")
        self.count, self.degree = self.mesh.count, self.mesh.degree

    def __dealloc__(self):
        fv_mesh_free(&self.mesh)

    def copy_rays(self, planes):
        cdef float *to = <float *>address(planes)
        for axis in range(3):
            memcpy(to + <size_t>axis * self.count, self.mesh.rays[axis], self.count * sizeof(float))

    def copy_neighbours(self, table):
        memcpy(address(table), self.mesh.neighbours, self.count * self.degree * sizeof(int32_t))

    def lookup(self, nodes, pixels, rays, neighbours, scratch, tuple values, pose, int edges):
        cdef fv_lens lens = as_lens(values)
        cdef const double *Hoc = <double *>address(pose)
        cdef fv_status status
        cdef fv_view view
        view.nodes, view.neighbours = <int32_t *>address(nodes), <int32_t *>address(neighbours)
        view.pixels, view.rays = <float *>address(pixels), <float *>address(rays)
        view.scratch = <uint64_t *>address(scratch)
        with nogil:
            status = fv_mesh_lookup(&view, &self.mesh, &lens, Hoc, <fv_edges>edges)
        check(status, BAD_LENS)
        return view.count


def mesh_sample(features, image, int pixel_format, pixels, tuple recolouring):
    cdef float *to = <float *>address(features)
    cdef const float *at = <float *>address(pixels)
    cdef size_t count = len(pixels)
    cdef fv_status status
    cdef fv_frame frame
    cdef fv_recolouring change
    cdef fv_recolouring *wanted = NULL
    frame.bytes, frame.format = <uint8_t *>address(image), <fv_pixel_format>pixel_format
    frame.height, frame.width = image.shape[:2]
    if recolouring is not None:
        scale, shift, change.hue, change.saturation, change.gamma, change.gain = recolouring
        change.scale = scale
        change.shift = shift
        wanted = &change
    with nogil:
        status = fv_mesh_sample(to, &frame, at, count, wanted)
    check(status, "a frame must have at least one pixel (2×2 for Bayer) and take under 2 GB")


cdef class Network:
    cdef fv_network network
    cdef list arrays

    def __cinit__(self, list layers, size_t degree):
        cdef fv_graph_layer *chain = <fv_graph_layer *>calloc(len(layers), sizeof(fv_graph_layer))
        if chain == NULL:
            raise MemoryError()
        self.network.layers, self.network.depth, self.network.degree = chain, len(layers), degree
        self.arrays = layers
        for i, (weights, biases, activation, dilation) in enumerate(layers):
            chain[<size_t>i] = as_graph_layer(weights, biases, activation, dilation)

    def __dealloc__(self):
        free(<void *>self.network.layers)

    def workspace(self, size_t rows):
        return fv_network_workspace(&self.network, rows)

    def run(self, out, workspace, features, neighbours):
        cdef float *to = <float *>address(out)
        cdef void *room = address(workspace)
        cdef const float *source = <float *>address(features)
        cdef const int32_t *table = <int32_t *>address(neighbours)
        cdef size_t rows = len(features)
        cdef fv_status status
        with nogil:
            status = fv_network_run(to, room, &self.network, source, table, rows)
        check(status, BAD_GRAPH_LAYER)


def graph_dilate(dilated, table):
    check(fv_graph_dilate(<int32_t *>address(dilated), <int32_t *>address(table), len(table), table.shape[1]),
          BAD_GRAPH_LAYER)


cdef class Reversed:
    """Its arrays are indices that C follows unchecked, so nothing else gets to hold them."""
    cdef fv_reversed links
    cdef object sources, terms

    def __cinit__(self, sources, terms, table):
        self.sources, self.terms = sources, terms
        self.links.sources, self.links.terms = <int32_t *>address(sources), <int32_t *>address(terms)
        check(fv_graph_reverse(&self.links, <int32_t *>address(table), len(table), table.shape[1]),
              "the neighbour table is too large")


def layer_gradients(in_gradient, weight_gradient, bias_gradient, weights, int activation, size_t dilation,
                    out_gradient, out, features, table, Reversed reversed):
    cdef fv_graph_layer layer = as_graph_layer(weights, None, activation, dilation)
    cdef float *to_in = <float *>address(in_gradient)
    cdef float *to_weights = <float *>address(weight_gradient)
    cdef float *to_biases = <float *>address(bias_gradient)
    cdef const float *gradient = <float *>address(out_gradient)
    cdef const float *after = <float *>address(out)
    cdef const float *before = <float *>address(features)
    cdef const int32_t *links = <int32_t *>address(table)
    cdef const fv_reversed *backwards = NULL if reversed is None else &reversed.links
    cdef size_t rows = len(features), degree = table.shape[1]
    cdef fv_status status
    with nogil:
        status = fv_graph_gradients(to_in, to_weights, to_biases, &layer, gradient, after, before, links, backwards,
                                    rows, degree)
    check(status, BAD_GRAPH_LAYER)
