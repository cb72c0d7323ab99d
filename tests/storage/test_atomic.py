import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from goant.errors import OutputError
from goant.storage.atomic import write_atomically, write_text_atomically


@pytest.mark.parametrize(
    ("error", "expected_error"),
    [(OSError(28, "No space left on device"), OutputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_failed_write_keeps_old_content_and_leaves_no_file(tmp_path, error, expected_error):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def write_partially():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("ne")
            raise error

    with pytest.raises(expected_error):
        write_partially()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_concurrent_writes_leave_one_complete_version(tmp_path):
    path, versions = tmp_path / "out.txt", [str(digit) * 200_000 for digit in range(8)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda text: write_text_atomically(path, text), versions * 4))
    assert path.read_text() in versions
    assert list(tmp_path.iterdir()) == [path]


def test_write_keeps_symbolic_link_and_permissions(tmp_path):
    target, link = tmp_path / "target.txt", tmp_path / "link.txt"
    target.touch(0o600)
    link.symlink_to(target)
    write_text_atomically(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_write_without_overwrite_rejects_existing_file(tmp_path):
    path = tmp_path / "out.txt"
    with write_atomically(path, overwrite=False) as temporary_path:
        temporary_path.write_text("first")
    with pytest.raises(OutputError), write_atomically(path, overwrite=False) as temporary_path:
        temporary_path.write_text("second")
    assert path.read_text() == "first"
