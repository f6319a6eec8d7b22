"""The C kernels, on NumPy arrays. The batch axis is always there."""

from foveal.kernels.batches import PictureAugmentation, PictureFeatures, picture_batch
from foveal.kernels.images import blur, erase, jitter, local_contrast, luma, resize, standardize, warp
from foveal.kernels.losses import focal_loss, seeker_loss
from foveal.kernels.settings import instruction_set, instruction_sets, set_instruction_set, set_threads, threads
from foveal.kernels.strokes import StrokeJitter, frame_ink, jitter_bitmaps, rasterize, sequences, simplify

__all__ = [
    "PictureAugmentation",
    "PictureFeatures",
    "StrokeJitter",
    "blur",
    "erase",
    "focal_loss",
    "frame_ink",
    "instruction_set",
    "instruction_sets",
    "jitter",
    "jitter_bitmaps",
    "local_contrast",
    "luma",
    "picture_batch",
    "rasterize",
    "resize",
    "seeker_loss",
    "sequences",
    "set_instruction_set",
    "set_threads",
    "simplify",
    "standardize",
    "threads",
    "warp",
]
