"""Uploads of many files and archives, their limits, and their replacement and deletion."""

import io
import tarfile
import zipfile

import pytest

from goant.market.simulator import simulate_market
from goant.server.configuration import Limits
from goant.server.errors import RequestError
from goant.server.upload_files import DirectoryWriter
from tests.server.server import get_error

pytestmark = pytest.mark.xdist_group("service")


def build_zip(contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(contents, link_name=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        if link_name:
            link = tarfile.TarInfo(link_name)
            link.type, link.linkname = tarfile.SYMTYPE, "../../secret.parquet"
            archive.addfile(link)
    return buffer.getvalue()


def put_files(server, name, contents, **parameters):
    files = [("files", item) for item in contents.items()]
    return server.http.put(f"/v1/datasets/{name}", files=files, params=parameters)


def list_versions(server):
    return set(server.data.glob(".upload-*"))


def test_files_and_archives_give_the_same_dataset(server):
    market = simulate_market(symbols=8, days=60, seed=31)
    contents = {
        f"daily/{symbol}.csv": rows.drop(columns="symbol").to_csv(index=False).encode()
        for symbol, rows in market.groupby("symbol")
    }
    extras = {"daily/notes.pdf": b"%PDF", "__MACOSX/daily/x.csv": b"\0"}
    for name, upload, skipped in [
        ("per-stock", contents | extras, [*extras]),
        ("zipped", {"a.zip": build_zip(contents | extras)}, [*extras]),
        ("tarred", {"a.tar.gz": build_tar(contents, "daily/link.csv")}, ["daily/link.csv"]),
    ]:
        dataset = put_files(server, name, upload).raise_for_status().json()
        assert (dataset["entries"], dataset["skipped"], dataset["uploaded"]) == (8, skipped, True)
        audit = server.http.post("/v1/audits", json={"data": name}).raise_for_status().json()
        assert (audit["symbols"], audit["rows"]) == (8, len(market))


@pytest.mark.parametrize(
    ("contents", "status"),
    [
        ({"../up.csv": b"1"}, 422),
        ({"a.zip": build_zip({"../../up.csv": b"1"})}, 422),
        ({"a.zip": b"not a zip"}, 422),
        ({"a.tgz": build_tar({"a.csv": b"1" * 9999})[:60]}, 422),
        ({"a.csv": b"1", "b.zip": build_zip({"a.csv": b"2"})}, 422),
        ({"notes.pdf": b"1"}, 422),
        ({"a.zip": build_zip({"a.csv": bytes(26_000_000)})}, 413),
    ],
    ids=["path", "member-path", "corrupt", "truncated", "duplicate", "no-data", "expansion"],
)
def test_invalid_upload_leaves_no_file(server, contents, status):
    initial_paths = set(server.data.parent.rglob("*"))
    assert get_error(put_files(server, "invalid", contents)) == (status, "files")
    assert set(server.data.parent.rglob("*")) == initial_paths


def test_directory_writer_rejects_truncated_body_and_too_many_files(tmp_path):
    headers = {"content-type": "multipart/form-data; boundary=b"}
    parts = [
        b'--b\r\nContent-Disposition: form-data; name="files"; filename="%d.csv"\r\n\r\n1\r\n' % n
        for n in range(3)
    ]
    with pytest.raises(RequestError, match="truncated"):
        DirectoryWriter(tmp_path / "a", Limits()).add_multipart_body(headers, parts)
    writer = DirectoryWriter(tmp_path / "b", Limits(upload_files=2))
    with pytest.raises(RequestError, match="2 files"):
        writer.add_multipart_body(headers, [*parts, b"--b--\r\n"])


def test_run_keeps_its_version_of_replaced_and_deleted_upload(server):
    def upload_market(seed, **parameters):
        content = simulate_market(symbols=30, days=200, seed=seed).to_parquet()
        files = {"file": ("versioned.parquet", content)}
        return server.http.post("/v1/datasets", files=files, params=parameters)

    initial_versions, route = list_versions(server), "/v1/datasets/versioned.parquet"
    upload_market(32).raise_for_status()
    run_id = server.submit_run(data="versioned.parquet", budget=10, objective="yield")
    assert server.wait_for_end(run_id)["retired_inputs"] == []
    assert server.http.get(route).json()["runs"] == [run_id]
    assert get_error(upload_market(33)) == (409, "file")
    upload_market(33, replace=True).raise_for_status()
    assert server.http.get(route).json()["runs"] == []
    assert len(list_versions(server) - initial_versions) == 2

    assert server.http.delete(route).status_code == 204
    assert server.http.get(route).status_code == 404
    assert len(list_versions(server) - initial_versions) == 1
    assert server.get_run(run_id)["retired_inputs"] == ["versioned.parquet"]
    # The holdout opens only on the data that the run read.
    assert server.http.post(f"/v1/runs/{run_id}/holdout").is_success
    server.http.delete(f"/v1/runs/{run_id}").raise_for_status()
    assert list_versions(server) == initial_versions


@pytest.mark.parametrize("name", ["market.parquet", "alias.parquet"])
def test_operator_file_cannot_be_replaced_or_deleted(server, name):
    content = (server.data / name).read_bytes()
    response = server.http.post("/v1/datasets?replace=true", files={"file": (name, b"1")})
    assert get_error(response) == (409, "file")
    assert get_error(put_files(server, name, {"a.csv": b"1"}, replace=True)) == (409, "dataset")
    assert get_error(server.http.delete(f"/v1/datasets/{name}")) == (409, "dataset")
    assert (server.data / name).read_bytes() == content
