"""A camera a metre up that looks down at a field, its mesh, and the colours of its masks."""

import numpy as np

from foveal.mesh import Camera, Lens, MeshSpec

RED, WHITE, BLACK, BLUE = (255, 0, 0), (255, 255, 255), (0, 0, 0), (0, 0, 9)
SIZE, NO_TARGETS = (160, 120), np.zeros((0, 3))
TILT = np.array([[np.cos(0.5), 0, np.sin(0.5)], [0, 1, 0], [-np.sin(0.5), 0, np.cos(0.5)]])
CAMERA = Camera(Lens("RECTILINEAR", 120, 1.5), np.eye(4)).posed(TILT, 1.0)
SPEC = MeshSpec(radius=0.1, max_distance=5)


def ball_at(x, y):
    return np.array([x, y, -0.9]) @ TILT
