# One drawing straight from Python's lists to a model's input. Going through Drawings would take ten times as long as
# the kernel. Both functions give None for anything but sound lists of plain numbers, and leave it to Drawings to
# accept or to explain.

from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow

cdef enum:
    MOST_LISTED = 1024  # points, and so strokes

cdef struct listed_drawing:
    float points[2 * MOST_LISTED]
    int64_t stroke_starts[MOST_LISTED + 1]
    int64_t drawing_starts[2]
    fv_drawings view


cdef bint read_numbers(float *to, object values, Py_ssize_t count):
    """Into every second float."""
    cdef int overflow = 0
    cdef double number
    if type(values) is not list or len(<list>values) != count:
        return False
    for value in <list>values:
        if type(value) is int:
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
        elif type(value) is float:
            number = PyFloat_AS_DOUBLE(value)
        else:
            return False
        if overflow or not -1e30 < number < 1e30:
            return False
        to[0] = <float>number
        to += 2
    return True


cdef bint read_lists(listed_drawing *to, list drawing):
    cdef Py_ssize_t points = 0, strokes = 0, count, axis
    cdef list rows
    to.stroke_starts[0] = 0
    for stroke in drawing:
        if type(stroke) is not list:
            return False
        rows = stroke
        if not 2 <= len(rows) <= 3 or type(rows[0]) is not list:
            return False
        count = len(<list>rows[0])
        if not 0 < count <= MOST_LISTED - points:
            return False
        for axis in reversed(range(len(rows))):  # times are only checked: x then takes their place
            if not read_numbers(to.points + 2 * points + axis % 2, rows[axis], count):
                return False
        points += count
        strokes += 1
        to.stroke_starts[strokes] = points
    to.drawing_starts[0], to.drawing_starts[1] = 0, strokes
    to.view = fv_drawings(&to.points[0], NULL, &to.stroke_starts[0], &to.drawing_starts[0], points, strokes, 1)
    return points > 0


def bitmap_of_lists(list drawing, size_t size, float pen, float margin):
    """[1,1,size*size,1], as from `rasterize` with `refit` and `merge`."""
    cdef listed_drawing listed
    if not read_lists(&listed, drawing):
        return None
    cdef fv_stroke_batch batch = fv_stroke_batch(NULL, 1, NULL, 0, 0)
    cdef fv_bitmap_style style
    style.size, style.pen, style.margin, style.refit, style.merge = size, pen, margin, True, True
    style.box, style.channel_count, style.channels[0] = NULL, 1, <fv_stroke_channel>0
    out = np.empty((1, 1, size * size, 1), np.uint8)
    return out if fv_rasterize(<uint8_t *>address(out), &listed.view, &batch, &style) == FV_OK else None


def points_of_lists(list drawing):
    """[1,T,3], as from `sequences` without `offsets`."""
    cdef listed_drawing listed
    if not read_lists(&listed, drawing):
        return None
    cdef fv_stroke_batch batch = fv_stroke_batch(NULL, 1, NULL, 0, 0)
    cdef size_t length = listed.view.point_count
    out = np.empty((1, length, 3), np.float32)
    return out if fv_stroke_sequences(<float *>address(out), &listed.view, &batch, length, False) == FV_OK else None
