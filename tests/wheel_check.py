"""Tries an installed wheel that has no extras, on each instruction set of this processor, and prints their names."""

import numpy as np
from PIL import Image

from foveal import Drawings, kernels
from foveal.mesh.geometry import MeshSpec

picture = np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8)
resized = np.asarray(Image.fromarray(picture).resize((32, 32), Image.Resampling.BILINEAR), int)

for name in kernels.instruction_sets():
    kernels.set_instruction_set(name)
    np.testing.assert_allclose(kernels.resize(picture[None], 32)[0], resized, atol=1)
    np.testing.assert_allclose(
        kernels.standardize(picture[None])[0], (picture - picture.mean()) / picture.std(), atol=1e-4
    )
    (diagonal,) = kernels.rasterize(Drawings.from_strokes([[[[0, 255], [0, 255]]]]))
    assert diagonal[14, 14] == 255 and diagonal[4, 24] == 0
    np.testing.assert_allclose(np.linalg.norm(MeshSpec(radius=0.1, max_distance=2).build(1).rays, axis=1), 1, atol=1e-5)
    print(name)
