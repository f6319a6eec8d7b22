"""Files for tests in which only the names and the layout matter."""

import numpy as np
from PIL import Image

SVG = '<svg xmlns="http://www.w3.org/2000/svg"><path stroke="black" d="M0 0L9 9"/></svg>'


def write_files(root, *names):
    """A picture or a drawing where the suffix asks for one, and otherwise empty JSON."""
    for name in names:
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".bmp", ".png", ".ppm"):
            Image.new("RGB", (4, 4), (200, 30, len(name))).save(path)
        elif path.suffix == ".npy":
            np.save(path, np.ones((1, 784), np.uint8))
        else:
            path.write_text({".svg": SVG, ".ndjson": "[[[0,9],[0,9]]]"}.get(path.suffix, "{}"))
    return root
