# Turning callers' arrays into the dense, aligned ones that C expects. In Python this would outlast a small kernel.

cnp.import_array()


cdef void *address(cnp.ndarray array) except? NULL:
    """Where a C-contiguous array starts, or NULL for None. Valid for as long as the caller holds the array."""
    if array is None:
        return NULL
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        raise ValueError("the array is not C-contiguous")
    return cnp.PyArray_DATA(array)


cdef cnp.ndarray as_dense(values, int typenum):
    if cnp.PyArray_CheckExact(values) and cnp.PyArray_TYPE(values) == typenum and cnp.PyArray_ISCARRAY_RO(values):
        return values
    return cnp.PyArray_FROM_OTF(values, typenum, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST | cnp.NPY_ARRAY_ENSUREARRAY)


def dense(values, dtype=None):
    if dtype is None:
        values = np.asarray(values)
    return as_dense(values, (<cnp.dtype>(values.dtype if dtype is None else np.dtype(dtype))).type_num)


def output(out, tuple shape, dtype, *inputs):
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, cnp.ndarray) or out.shape != shape or out.dtype != dtype:
        raise FovealError(f"out must be a {np.dtype(dtype)} array of shape {shape}")
    if not cnp.PyArray_ISCARRAY(out):
        raise FovealError("out must be writable, aligned and C-contiguous")
    for source in inputs:
        if np.may_share_memory(out, source):
            raise FovealError("out must not overlap an input")
    return out
