"""Classifying pictures."""

import os
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from PIL import Image

from foveal.data.pixels import Pixels, as_batch, as_pixels, as_rgb, is_pixel_array, picture_suffixes
from foveal.errors import FovealError
from foveal.kernels import int8
from foveal.runtime.classifier import BATCH, Classifier, NamedGuess, Probabilities
from foveal.runtime.predictor import PredictOptions
from foveal.runtime.session import Session


class PictureClassifier(Classifier):
    """The graph takes any size, but the resize kernel gets a large picture down to the model's much sooner."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        size = self.info.input.get("size")
        if not isinstance(size, int) or not 0 < size <= 4096:
            raise FovealError(f"{session.name} has damaged metadata: its input size is {size!r}")
        self.size, self.chain = size, None
        if self.info.chain and self.device == "cpu" and int8.is_fast():
            from foveal.runtime.chain import read_chain  # protobuf is slow to import

            self.chain = read_chain(session, self.info.chain, size)

    def _run(self, pictures: Pixels) -> Probabilities:
        return self.chain(pictures) if self.chain else self.session.run({"image": pictures})

    def suffixes(self) -> Container[str]:
        return picture_suffixes()

    def answer_file(self, path: str, options: PredictOptions) -> Iterable[NamedGuess]:
        return [NamedGuess(path, self.predict(path, options.classes), options.top, batch=[path])]

    def _score_one(self, sample: Any) -> Probabilities:
        if type(sample) is np.ndarray and sample.shape == (self.size, self.size, 3) and sample.dtype == np.uint8:
            return self._run(sample[None])[0]
        return self._run(as_rgb(as_pixels(sample)[None], self.size))[0]

    def _score_batch(self, batch: Any) -> Probabilities:
        if isinstance(batch, str | os.PathLike | Image.Image):
            raise FovealError("probabilities takes a batch or a list; use predict for one picture")
        is_array = is_pixel_array(batch)
        batch = as_batch(np.asarray(batch)) if is_array else list(batch)
        scores = np.empty((len(batch), len(self.classes)), np.float32)
        for start in range(0, len(batch), BATCH):
            some = batch[start : start + BATCH]
            pieces = [some] if is_array else (as_pixels(picture)[None] for picture in some)
            image = np.concatenate([as_rgb(piece, self.size) for piece in pieces])
            scores[start : start + BATCH] = self._run(image)
        return scores
