"""Train, export and predict on the 8×8 digits that come with scikit-learn. Needs no network."""

import numpy as np
import onnxruntime
from sklearn.datasets import load_digits

import foveal

digits = load_digits()
images, labels = (digits.images * 255 / 16).astype(np.uint8), digits.target
train, test = (images[:1400], labels[:1400]), (images[1400:], labels[1400:])

run = foveal.train(train, out="runs/digits", test=test, effort="quick", overwrite=True)
print(f"{run.metrics['accuracy']:.1%} right on {run.metrics['count']} unseen digits; the run is in {run.path}")

picture = images[-1]
for row in picture:
    print("".join(" .+#"[level // 64] * 2 for level in row))
guess = run.model.predict(picture)
print(f"foveal says {guess.label} ({guess.probability:.1%}); it is a {labels[-1]}")

# The file needs nothing of foveal's: raw pixels go in, and probabilities come out.
session = onnxruntime.InferenceSession(run.path / "model.onnx")
(probabilities,) = session.run(None, {"image": picture[None, :, :, None]})
print(f"ONNX Runtime alone says {run.model.labels[probabilities.argmax()]} ({probabilities.max():.1%})")
