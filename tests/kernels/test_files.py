import os

import numpy as np

from foveal.kernels.files import stat_files


def test_statuses_are_those_of_os_stat(tmp_path):
    files = [tmp_path / f"{number}.txt" for number in range(40)]
    for number, path in enumerate(files):
        path.write_bytes(bytes(number))
    paths = [*files * 20, tmp_path]
    found = stat_files(b"".join(os.fsencode(path) + b"\0" for path in [*paths, tmp_path / "absent"]))
    expected = [(s.st_size, *divmod(s.st_mtime_ns, 10**9), *divmod(s.st_ctime_ns, 10**9)) for s in map(os.stat, paths)]
    np.testing.assert_array_equal(found, [*expected, [0] * 5])
