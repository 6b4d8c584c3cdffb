"""Tables at URLs, on servers that the tests start on loopback."""

import asyncio
import bz2
import gzip
import io
import logging
import os
import socket
import subprocess
import threading
import traceback
import zlib

import pyarrow.csv
import pyarrow.parquet
import pytest
from aiohttp import web
from listing_cases import LISTINGS, ROW, Listing, check_listing
from schedulers import JOINCOUNT, PATIENCE, free_port, staircase, wait_until
from werkzeug import Request, Response
from werkzeug.serving import make_server

import joincount
from joincount.engines.staged import StagedEngine
from joincount_udfs.read import remote, retry_after

TEXT = staircase(100)


@pytest.fixture(scope="module")
def far_client(dask_client):
    """It knows the cluster only by its address, so the workers fetch for themselves."""
    from distributed import Client

    with Client(dask_client.scheduler.address, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["local", "dask"])
def engine(request):
    return "local" if request.param == "local" else request.getfixturevalue("far_client")


def as_parquet(text):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text.encode())), sink := io.BytesIO())
    return sink.getvalue()


async def short(request):
    response = web.StreamResponse(headers={"Content-Length": str(len(TEXT) + 4)})
    await response.prepare(request)
    await response.write(TEXT.encode())
    request.transport.close()
    return response


def answering(status, body=None, **headers):
    async def answer(_):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.Response(status=status, body=body, headers=named)

    return answer


def in_turn(*answers):
    remaining = iter(answers)
    return lambda request: next(remaining)(request)


def test_32_shards_are_in_flight_at_once(web_server, stairs, scratch):
    barrier = asyncio.Barrier(32)

    async def together(_):
        await barrier.wait()
        return web.Response(text=TEXT)

    web_server.files |= {f"t1-{number}.csv": together for number in range(32)}
    url = web_server.url + "/t1-{0..31}.csv"
    assert joincount.count(url, stairs, threads=1, scratch=scratch, timeout=PATIENCE) == 32 * 4950
    assert list(web_server.requests.values()) == [1] * 32
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("cluster", "total", "per_row"), [(None, 1, 1), ("dask_client", 1, 1), ("far_client", 2, 3)]
)
def test_how_often_a_file_is_fetched(request, web_server, tmp_path, scratch, cluster, total, per_row):
    (other := tmp_path / "other.csv").write_text(TEXT.replace("a,b", "x,y"))
    url, on = web_server.add("t.parquet", as_parquet(TEXT)), "a = x and b > y"
    options = {"engine": cluster and request.getfixturevalue(cluster), "scratch": scratch}
    assert joincount.count(url, other, on=on, **options) == 4950
    assert web_server.requests.pop("t.parquet") == total
    assert joincount.count_per_row(url, url, **options)["matches"].to_pylist() == [*range(100)]
    assert web_server.requests.pop("t.parquet") == per_row
    joincount.explain(url, other, on=on, **options)
    assert web_server.requests.pop("t.parquet") == 1
    assert list(scratch.iterdir()) == []


def test_a_local_spark_fetches_once_unless_the_answer_outlasts_the_run(spark, web_server, stairs, scratch):
    url = web_server.add("t.parquet", as_parquet(TEXT))
    assert joincount.count(url, stairs, engine=spark, scratch=scratch) == 4950
    assert web_server.requests["t.parquet"] == 1
    answer = joincount.count_per_row(url, stairs, engine=spark, scratch=scratch)
    assert list(scratch.iterdir()) == []
    assert sum(row.matches for row in answer.collect()) == 4950


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_a_server_that_ignores_range(engine, web_server, name):
    text = staircase(200_000)
    forms = {"t.csv": str.encode, "t.csv.gz": lambda _: gzip.compress(_.encode(), 1), "t.parquet": as_parquet}
    url = web_server.add(name, forms[name](text))
    assert joincount.count(url, url, engine=engine) == 200_000 * 199_999 // 2


def test_a_gzip_file_that_is_also_declared_as_an_encoding(web_server, stairs):
    async def encoded(_):
        return web.Response(body=gzip.compress(TEXT.encode()), headers={"Content-Encoding": "gzip"})

    assert joincount.count([web_server.add(name, encoded) for name in ("t.csv", "t.csv.gz")], stairs) == 9900


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (None, "it does not exist"),
        (short, "it arrived short, on each of 3 attempts"),
        (answering(403), "the server answered 403$"),
        (answering(503), "the server answered 503, on each of 3 attempts"),
        ("a,b\n1,2\n1,2,3\n", "line 3"),
    ],
)
def test_a_bad_shard_fails_the_count_by_name(engine, web_server, stairs, scratch, file, message):
    urls = [web_server.add("good.csv", TEXT), f"{web_server.url}/bad.csv"]
    if file:
        web_server.add("bad.csv", file)
    with pytest.raises(joincount.InputError, match=rf"/bad\.csv[:,] {message}"):
        joincount.count(urls, stairs, engine=engine, scratch=scratch)
    assert list(scratch.iterdir()) == []


BODY = TEXT.encode()
HALF_RANGE = f"bytes 0-48/{len(BODY)}"
NOT_WHOLE = {
    **{str(status): (answering(status), f"answered {status}") for status in (202, 204, 300, 302, 304)},
    "206": (answering(206, BODY[:49], Content_Range=HALF_RANGE), "answered 206"),
    "a range as 200": (answering(200, BODY[:49], Content_Range=HALF_RANGE), "only a part"),
    "short gzip": (answering(200, gzip.compress(BODY)[:-30], Content_Encoding="gzip"), "arrived short"),
    "no gzip": (answering(200, b"", Content_Encoding="gzip"), "arrived short"),
    "short member": (
        answering(200, (gzip.compress(BODY) * 2)[:-4], Content_Encoding="GZIP"),
        "arrived short",
    ),
    "short deflate": (answering(200, zlib.compress(BODY)[:-30], Content_Encoding="deflate"), "arrived short"),
    "not gzip": (answering(200, BODY, Content_Encoding="gzip"), "arrived damaged"),
    "a page": (answering(200, b"<!DOCTYPE html>\n<p>Log in\n", Content_Type="text/html"), "a web page"),
    "brotli": (answering(200, BODY, Content_Encoding="br"), "encoding br"),
}


@pytest.mark.parametrize("name", NOT_WHOLE)
def test_only_a_whole_body_is_a_shard(web_server, stairs, name):
    answer, message = NOT_WHOLE[name]
    with pytest.raises(joincount.InputError, match=rf"bad\.csv: .*{message}"):
        joincount.count([web_server.add("good.csv", TEXT), web_server.add("bad.csv", answer)], stairs)


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("deflate, x-gzip", lambda body: gzip.compress(zlib.compress(body))),
        ("utf-8", bytes),
    ],
)
def test_a_whole_body_in_any_encoding(engine, web_server, stairs, encoding, pack):
    body = pack(b"a,b\n" + b"1,1\n" * 600_000)
    url = web_server.add("t.csv", answering(200, body, Content_Encoding=encoding, Content_Type="text/html"))
    assert joincount.count(url, stairs, engine=engine) == 600_000


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("t.csv.gz", answering(200, BODY)),
        ("t.csv.gz", answering(200, BODY, Content_Encoding="gzip")),
        ("t.csv.gz", answering(200, gzip.compress(gzip.compress(BODY)), Content_Encoding="gzip")),
        ("t.csv.bz2", answering(200, gzip.compress(bz2.compress(BODY)), Content_Encoding="gzip")),
    ],
    ids=["inflated", "inflated and still declared", "gzip twice", "gzip around bz2"],
)
def test_a_compressed_file_that_was_changed_on_the_way(engine, web_server, stairs, name, answer):
    assert joincount.count(web_server.add(name, answer), stairs, engine=engine) == 4950


@pytest.mark.parametrize("length", [1, 100, -4])
def test_a_gz_that_is_cut_short_is_refused(engine, web_server, stairs, length):
    with pytest.raises(joincount.InputError, match=r"t\.csv\.gz: is truncated"):
        joincount.count(web_server.add("t.csv.gz", gzip.compress(BODY)[:length]), stairs, engine=engine)


@pytest.mark.parametrize(
    ("status", "asked", "seconds"),
    [
        (429, "7", 7),
        (503, "Sun, 06 Nov 1994 08:50:07 GMT", 30),
        (503, "Sunday, 06-Nov-94 08:50:07 GMT", 30),
        (429, "Sun Nov  6 08:50:07 1994", 30),
        (429, "Sat, 05 Nov 1994 08:50:07 GMT", retry_after.SHORTEST_WAIT_SECONDS),
        (429, "-1", None),
        (429, "soon", None),
        (200, "7", None),
    ],
)
def test_retry_after_is_seconds_or_a_date_by_the_servers_clock(status, asked, seconds):
    headers = {"Retry-After": asked, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    assert retry_after.seconds_to_wait(status, headers, attempt=1) == seconds


def test_a_busy_server_is_asked_more_often_than_a_broken_one(web_server, stairs, monkeypatch):
    monkeypatch.setattr(retry_after, "SHORTEST_WAIT_SECONDS", 0.001)
    busy = answering(429, Retry_After="0")
    assert (
        joincount.count(web_server.add("t.csv", in_turn(*[busy] * 9, answering(200, BODY))), stairs) == 4950
    )
    with pytest.raises(joincount.InputError, match="answered 429, on each of 10 attempts"):
        joincount.count(web_server.add("t.csv", busy), stairs)


def test_a_timeout_ends_the_wait_for_a_busy_server(web_server, stairs):
    with pytest.raises(joincount.CountTimeoutError):
        joincount.count(web_server.add("t.csv", answering(503, Retry_After="100")), stairs, timeout=0.4)
    assert web_server.requests["t.csv"] <= 1


def test_an_absurd_wait_is_refused(engine, web_server, stairs):
    url = web_server.add("t.parquet", answering(429, Retry_After="86400"))
    with pytest.raises(joincount.InputError, match=r"t\.parquet: .* asked for a wait of 86,400 s"):
        joincount.count(url, stairs, engine=engine)
    assert web_server.requests["t.parquet"] == (1 if engine == "local" else 2)


@pytest.mark.parametrize("name", ["signed", "été 1"])
def test_a_redirect_keeps_its_signature(engine, web_server, stairs, name):
    async def signed(request):
        return web.Response(text=TEXT, status=200 if request.raw_path.endswith("=a%2Fb%3A%7E") else 403)

    moved = answering(302, Location=web_server.add(name, signed) + "?signature=a%2Fb%3A%7E")
    assert joincount.count(web_server.add("t.csv", moved), stairs, engine=engine) == 4950


def test_a_silent_server(web_server, stairs, monkeypatch):
    monkeypatch.setattr(remote, "REQUEST_SECONDS", 0.2)
    with pytest.raises(joincount.InputError, match=r"t\.csv: the server was silent for 0\.2 s"):
        joincount.count(web_server.add_held("t.csv", TEXT), stairs)


def test_a_timeout_does_not_wait_for_a_silent_server(engine, web_server, stairs):
    with pytest.raises(joincount.CountTimeoutError):
        joincount.count(web_server.add_held("t.csv", TEXT), stairs, engine=engine, timeout=0.5)
    assert web_server.requests["t.csv"] <= 1
    wait_until(lambda: not web_server.waiting)


def test_one_missing_shard_stops_the_others(web_server, stairs):
    with pytest.raises(joincount.InputError, match=r"missing\.csv: it does not exist"):
        joincount.count([web_server.add_held("t.csv", TEXT), f"{web_server.url}/missing.csv"], stairs)
    assert web_server.requests["t.csv"] <= 1


def test_a_missing_file_is_not_taken_for_a_missing_column(far_client, web_server, stairs):
    with pytest.raises(joincount.InputError, match=r"missing\.csv: it does not exist"):
        joincount.count(f"{web_server.url}/missing.csv", stairs, on="x = a", engine=far_client)


def test_a_retry_starts_the_shard_afresh(web_server, stairs):
    url = web_server.add("t.csv", in_turn(short, answering(500), answering(200, BODY)))
    assert joincount.count(url, stairs) == 4950


def test_credentials_and_signatures_reach_the_server_as_written(web_server, stairs):
    async def guarded(request):
        seen.append((request.headers["Authorization"], request.raw_path))
        return web.Response(text=TEXT)

    seen, url = [], web_server.add("t.csv", guarded).replace("//", "//ann:p%40ss@")
    assert joincount.count(url + "?signature=a%2Fb%3A%7E", stairs) == 4950
    assert seen == [("Basic YW5uOnBAc3M=", "/t.csv?signature=a%2Fb%3A%7E")]


@pytest.mark.parametrize("name", ["missing", "short", "refused", "ragged", "closed"])
def test_credentials_reach_no_message_or_log(engine, web_server, stairs, name, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    web_server.files |= {"short": short, "refused": answering(401), "ragged": b"a,b\n1,2\n1,2,3\n"}
    server = f"http://127.0.0.1:{free_port()}" if name == "closed" else web_server.url
    url = f"{server}/{name}?token=hunter2".replace("//", "//ann:hunter2@")
    with pytest.raises(joincount.InputError, match=f"{server}/{name}") as raised:
        joincount.count(url, stairs, engine=engine)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(raised.value), caplog.text, *capfd.readouterr()]
    )


def test_the_command_prints_the_count_and_nothing_else(web_server):
    url = web_server.add("t.csv", TEXT)
    done = subprocess.run([*JOINCOUNT, "count", url, url], capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "4950\n", "")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://127.0.0.1:1/*.csv", "cannot be listed"),
        ("ftp://127.0.0.1:1/t.csv", "only http, https and s3"),
    ],
)
def test_urls_that_cannot_be_read(stairs, url, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(url, stairs)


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


def test_a_url_that_changes_before_its_rows_are_fetched_again(far_client, web_server, stairs, monkeypatch):
    url, parts = web_server.add("t.csv", TEXT), StagedEngine.finish

    def change_and_finish(*arguments):
        web_server.add("t.csv", TEXT.replace("99", "11"))
        return parts(*arguments)

    monkeypatch.setattr(StagedEngine, "finish", change_and_finish)
    with pytest.raises(joincount.InputError, match="changed during the run"):
        joincount.count_per_row(url, stairs, engine=far_client)
