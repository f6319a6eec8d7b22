"""The header that `foveal export` writes for C, as C and C++ compilers read it. tests/ports runs a robot on it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import foveal
from foveal import FovealError
from foveal.kernels.graph import Layer
from foveal.mesh.c_header import VERSION, c_header_text
from foveal.mesh.geometry import MeshSpec
from foveal.mesh.labels import Classification, MeshClass, Seeker

CSRC = Path(__file__).parents[2] / "csrc"
SPEC = MeshSpec(radius=0.1)
NAMES = ['"}; int main() { /*', "back\\slash\n1 ??/ %s {name}", "Tor ⚽"]
PROGRAM = """
#include <stdio.h>
#include "my-field.h"
#include "ball.h"
int main(void) {
    for (size_t i = 0; i < my_field_model.outputs; i++) printf("%s|", my_field_model.labels[i]);
    printf("%g %d %d|", ball_model.scale, ball_model.spotlight, !ball_model.labels);
    return fwrite(my_field_model.network.layers[0].weights, sizeof(float), 63, stdout) != 63;
}
"""


def layer(units):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(7, 3, units)) * 10.0 ** rng.integers(-44, 38, (7, 3, units))
    return Layer(weights.astype(np.float32), np.zeros(units, np.float32), "softmax")


def build(folder, *compiler):
    (folder / "main.c").write_text(PROGRAM)
    command = [*compiler, "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{CSRC}", "main.c", "-o", "main"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def headers(tmp_path):
    label = Classification(tuple(map(MeshClass, NAMES)))
    (tmp_path / "my-field.h").write_text(c_header_text("my-field", SPEC, [layer(3)], label, False))
    (tmp_path / "ball.h").write_text(c_header_text("ball", SPEC, [layer(2)], Seeker(2.5), True))
    return tmp_path


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -xc++ -std=c++11"])
def test_two_models_share_a_program_with_every_name_and_weight_intact(headers, compiler):
    assert build(headers, *compiler.split()).stderr == ""
    expected = "|".join([*NAMES, "2.5 1 1", ""]).encode() + layer(3).weights.tobytes()
    assert subprocess.check_output(headers / "main") == expected


def test_a_header_of_another_version_does_not_compile(headers):
    (headers / "ball.h").write_text((headers / "ball.h").read_text().replace(f"!= {VERSION}", f"!= {VERSION + 1}"))
    assert "export it again" in build(headers, "cc").stderr


def test_what_c_cannot_hold_is_refused(shape_run, tmp_path):
    with pytest.raises(FovealError, match="only a mesh network"):
        foveal.export(shape_run.path, tmp_path / "signs.h")
    assert not list(tmp_path.iterdir())
    with pytest.raises(FovealError, match="begin with a letter"):
        c_header_text("2024", SPEC, [layer(2)], Seeker(1), False)
    with pytest.raises(FovealError, match="finite"):
        c_header_text("ball", SPEC, [layer(2)._replace(biases=np.array([0, np.nan]))], Seeker(1), False)
