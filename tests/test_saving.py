import contextlib
import io
import os

from foveal.saving import write_atomically


def test_writing_goes_through_links_and_pipes_without_replacing_them(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"one")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_bytes() == b"one"
    os.mkfifo(tmp_path / "pipe")
    with contextlib.closing(io.FileIO(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK))) as reader:
        write_atomically(tmp_path / "pipe", b"two")
        assert reader.read() == b"two"
