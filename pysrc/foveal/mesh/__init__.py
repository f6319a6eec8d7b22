"""The Visual Mesh: cameras, meshes, labels, and the files that describe them."""

from foveal.kernels.mesh import Mesh
from foveal.mesh.camera import Camera, Lens
from foveal.mesh.geometry import Meshes, MeshSpec

__all__ = ["Camera", "Lens", "Mesh", "MeshSpec", "Meshes"]
