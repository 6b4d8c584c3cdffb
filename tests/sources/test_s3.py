"""Tables in S3, on a moto server that the tests start on loopback."""

import os
import socket
import subprocess
import threading

import pytest
from input_files import as_parquet
from listing_cases import LISTINGS, ROW, Listing, check_listing
from schedulers import JOINCOUNT, PATIENCE, staircase
from werkzeug import Request, Response
from werkzeug.serving import make_server

import joincount

TEXT = staircase(100)


class Gate:
    """Stands before moto, and may answer a request in its place."""

    @staticmethod
    def answer(request):
        return None


def s3_error(status, code, headers=None):
    return Response(f"<Error><Code>{code}</Code></Error>", status, headers)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    import boto3
    from moto.server import DomainDispatcherApplication, create_backend_app

    moto = DomainDispatcherApplication(create_backend_app)
    gated = Request.application(lambda request: Gate.answer(request) or moto)
    server = make_server("127.0.0.1", 0, gated, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    nowhere = str(tmp_path_factory.mktemp("aws") / "none")
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": nowhere,
        "AWS_SHARED_CREDENTIALS_FILE": nowhere,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="tables")
        files = {"t1/0.csv": TEXT, "t1/1.csv": TEXT, "t1/_SUCCESS": "", "t10.csv": TEXT}
        files |= {"t2.parquet": as_parquet(TEXT), "hive/a=1/part.csv": "b\n100\n"}
        for key, body in files.items():
            client.put_object(Bucket="tables", Key=key, Body=body)
        yield client
    server.shutdown()


@pytest.mark.parametrize(
    ("path", "expected"), [("t1", 9900), ("t1/", 9900), ("t1/*.csv", 9900), ("t1/0.csv", 4950), ("hive", 100)]
)
def test_s3_objects_folders_and_globs(s3, path, expected):
    assert joincount.count(f"s3://tables/{path}", "s3://tables/t2.parquet") == expected


IN_S3 = LISTINGS | {"brackets in a name": Listing({"week [1]/0.csv": ROW}, "week [1]", 1)}


@pytest.mark.parametrize("name", IN_S3)
def test_s3_is_listed_as_a_disk_is(s3, name, tmp_path):
    folder = f"cases/{list(IN_S3).index(name)}"
    for key, body in IN_S3[name].files.items():
        s3.put_object(Bucket="tables", Key=f"{folder}/{key}", Body=body)
    check_listing(IN_S3[name], f"s3://tables/{folder}", tmp_path)


def test_a_timeout_does_not_wait_for_a_listing(s3, stairs):
    """In a process of its own, since the S3 client is kept, with its endpoint."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        command = [*JOINCOUNT, "count", "s3://tables/t1", stairs, "--timeout", "3"]
        assert subprocess.run(command, env=settings, capture_output=True, timeout=PATIENCE).returncode == 124


def test_s3_without_the_right_to_list(s3, stairs, monkeypatch):
    def only_objects(request):
        return None if request.path in readable else s3_error(403, "AccessDenied")

    s3.put_object(Bucket="tables", Key="marked", Body="")
    s3.put_object(Bucket="tables", Key="odd [1].csv", Body=TEXT)
    readable = {f"/tables/{key}" for key in ("t1/0.csv", "t2.parquet", "odd [1].csv", "marked")}
    monkeypatch.setattr(Gate, "answer", only_objects)
    assert (
        joincount.count(["s3://tables/t1/0.csv", "s3://tables/odd [1].csv"], "s3://tables/t2.parquet") == 9900
    )
    for path in ("t1", "t1/*.csv", "missing.csv", "marked"):
        with pytest.raises(joincount.InputError, match=r"access was denied; .* s3:ListBucket"):
            joincount.count(f"s3://tables/{path}", stairs)


@pytest.mark.parametrize("busy_path", ["/tables", "/tables/t1/0.csv"], ids=["listing", "download"])
def test_s3_obeys_retry_after(s3, stairs, monkeypatch, busy_path):
    def busy(request):
        if request.path == busy_path:
            return s3_error(503, "SlowDown", {"Retry-After": waits.pop(0)}) if waits else None
        return None

    monkeypatch.setattr(Gate, "answer", busy)
    waits = ["0", "0"]
    assert joincount.count("s3://tables/t1", stairs) == 9900
    waits = ["86400", "0"]
    with pytest.raises(joincount.InputError, match="asked for a wait of 86,400 s"):
        joincount.count("s3://tables/t1", stairs)
    assert waits == ["0"]


def test_32_s3_objects_are_in_flight_at_once(s3, stairs, monkeypatch):
    def together(request):
        if request.path.startswith("/tables/many/"):
            barrier.wait()

    barrier = threading.Barrier(32, timeout=PATIENCE)
    for number in range(32):
        s3.put_object(Bucket="tables", Key=f"many/{number}.csv", Body=TEXT)
    monkeypatch.setattr(Gate, "answer", together)
    assert joincount.count("s3://tables/many", stairs, timeout=PATIENCE) == 32 * 4950


def test_s3_is_listed_anew_for_each_count(s3, stairs):
    for shards in (1, 2):
        s3.put_object(Bucket="tables", Key=f"growing/{shards}.csv", Body=TEXT)
        assert joincount.count("s3://tables/growing", stairs) == shards * 4950


def test_s3_on_workers(s3, far_client):
    def use(settings):
        os.environ.update(settings)

    far_client.run(use, {name: value for name, value in os.environ.items() if name.startswith("AWS_")})
    assert joincount.count("s3://tables/t1", "s3://tables/t2.parquet", engine=far_client) == 9900


@pytest.mark.parametrize("url", ["s3://tables/missing.csv", "s3://missing/t.csv", "s3://tables/*.tsv"])
def test_what_s3_does_not_have_is_named(s3, stairs, url):
    with pytest.raises(joincount.InputError, match=r"does not exist|holds no data files") as raised:
        joincount.count(url, stairs)
    assert url in str(raised.value)


def test_s3_keys_in_a_url_are_refused_and_not_repeated(s3, stairs):
    with pytest.raises(joincount.InputError, match=r"^s3://tables/t1: give S3 credentials in"):
        joincount.count("s3://key:hunter2/x@tables/t1", stairs)


@pytest.mark.parametrize("glob", ["*/*.csv", "day*/0.csv", "**/*.csv", "*"])
@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (400, "InvalidRequest")])
def test_a_listing_that_fails_for_one_folder_fails_the_count(s3, stairs, monkeypatch, glob, status, code):
    def but_one_folder(request):
        prefix, is_flat = request.args.get("prefix"), not request.args.get("delimiter")
        shows_it = prefix == "days/day2/" or (prefix and is_flat and "days/day2/".startswith(prefix))
        return s3_error(status, code) if shows_it else None

    for day in (1, 2):
        s3.put_object(Bucket="tables", Key=f"days/day{day}/0.csv", Body=TEXT)
    assert joincount.count(f"s3://tables/days/{glob}", "s3://tables/t2.parquet") == 9900
    monkeypatch.setattr(Gate, "answer", but_one_folder)
    with pytest.raises(joincount.InputError, match="s3://tables/days"):
        joincount.count(f"s3://tables/days/{glob}", stairs)
