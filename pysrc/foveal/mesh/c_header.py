"""A mesh model as a C header, which a robot's program compiles in, and so needs no file and no parser."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from foveal.errors import FovealError
from foveal.kernels.graph import Layer
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Label, Seeker

VERSION = 1  # FV_MESH_MODEL_VERSION

# Initialisers are by position, as C++ before 2020 has no others.
TEMPLATE = """\
/* A Visual Mesh model, written by foveal export. mesh/mesh.h says how to run it. */
#pragma once

#include "foveal.h"

#if FV_MESH_MODEL_VERSION != {version}
#error "this model is for another version of foveal.h; export it again"
#endif

{arrays}
static const fv_graph_layer {name}_layers[] = {{
{layers}
}};

static const fv_mesh_model {name} = {{
    /* spec */ {{FV_{layout}, {mesh.degree}, FV_{mesh.shape},
                {mesh.radius}, {mesh.intersections}, {mesh.max_distance}, 0}},
    /* tolerance */ {mesh.intersection_tolerance},
    /* edges */ FV_{mesh.edge_type}_EDGES,
    /* spotlight */ {spotlight},
    /* network */ {{{name}_layers, {depth}, {mesh.degree}}},
    /* outputs */ {outputs},
    /* labels */ {labels},
    /* scale */ {scale},
}};
"""


def c_header_text(stem: str, spec: MeshSpec, layers: Sequence[Layer], label: Label, spotlight: bool) -> str:
    """Defines an fv_mesh_model named after the file's `stem`, so that one program can hold several."""
    name = re.sub(r"\W", "_", stem, flags=re.ASCII) + "_model"
    if not name[0].isalpha():
        raise FovealError(f"a header's name must begin with a letter from a to z, unlike {stem!r}: C uses it too")
    arrays, rows = [], []
    for index, layer in enumerate(layers):
        weights, biases, (_, inputs, units) = f"{name}_weights_{index}", f"{name}_biases_{index}", layer.weights.shape
        arrays += [_floats(weights, layer.weights), _floats(biases, layer.biases)]
        dilation = 0 if layer.is_dense else layer.dilation
        rows.append(f"    {{{inputs}, {units}, {dilation}, FV_ACT_{layer.activation.upper()}, {weights}, {biases}}},")
    if isinstance(label, Seeker):
        labels, scale = "NULL", label.scale
    else:
        labels, scale = f"{name}_labels", 0
        arrays.append(f"static const char *const {labels}[] = {{{', '.join(map(_string, label.names))}}};\n")
    return TEMPLATE.format(
        version=VERSION,
        name=name,
        arrays="\n".join(arrays),
        layers="\n".join(rows),
        layout=spec.model[:-1],
        mesh=spec,
        spotlight=str(spotlight).lower(),
        depth=len(layers),
        outputs=label.outputs,
        labels=labels,
        scale=scale,
    )


def _floats(name: str, values: NDArray[np.float32]) -> str:
    if not np.isfinite(values).all():
        raise FovealError("the network's weights are not all finite")
    numbers = ", ".join(f"{value:.8e}f" for value in values.ravel().tolist())  # nine digits give any float back exactly
    lines = textwrap.fill(numbers, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"static const float {name}[] = {{\n{lines}\n}};\n"


def _string(text: str) -> str:
    """A literal that no name can break out of: all but the plainest bytes are octal escapes."""
    return '"' + re.sub(rb"[^\w .,-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode()).decode() + '"'
