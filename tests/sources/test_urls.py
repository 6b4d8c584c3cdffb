"""Tables at URLs, on servers that the tests start on loopback."""

import gzip
import io
import logging
import os
import socket
import subprocess
import traceback
import zlib

import pyarrow.csv
import pyarrow.parquet
import pytest
from aiohttp import web
from listing_cases import LISTINGS, ROW, Listing, check_listing
from schedulers import JOINCOUNT, PATIENCE, free_port, staircase, wait_until

import joincount
from joincount.engines.staged import StagedEngine
from joincount_udfs.read import remote

TEXT = staircase(100)


@pytest.fixture(params=["local", "dask"])
def engine(request):
    return "local" if request.param == "local" else request.getfixturevalue("dask_client")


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


def test_ten_shards_are_in_flight_at_once(web_server, stairs, scratch):
    for number in range(10):
        web_server.add_held(f"t1-{number}.csv", TEXT)
    future = joincount.submit(web_server.url + "/t1-{0..9}.csv", stairs, threads=1, scratch=scratch)
    wait_until(lambda: len(web_server.waiting) == 10)
    web_server.opened.set()
    assert future.result(PATIENCE) == 10 * 4950
    assert list(web_server.requests.values()) == [1] * 10
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_a_server_that_ignores_range(engine, web_server, name):
    text = staircase(200_000)
    forms = {"t.csv": str.encode, "t.csv.gz": lambda _: gzip.compress(_.encode(), 1), "t.parquet": as_parquet}
    url = web_server.add(name, forms[name](text))
    assert joincount.count(url, url, engine=engine) == 200_000 * 199_999 // 2


def test_per_row(engine, web_server):
    url = web_server.add("t.csv", TEXT)
    assert joincount.count_per_row(url, url, engine=engine)["matches"].to_pylist() == [*range(100)]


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


def test_a_redirect_keeps_its_signature(web_server, stairs):
    async def signed(request):
        return web.Response(text=TEXT, status=200 if request.raw_path.endswith("=a%2Fb%3A%7E") else 403)

    moved = answering(302, Location=web_server.add("signed", signed) + "?signature=a%2Fb%3A%7E")
    assert joincount.count(web_server.add("t.csv", moved), stairs) == 4950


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


def test_a_retry_starts_the_shard_afresh(web_server, stairs):
    async def whole(_):
        return web.Response(text=TEXT)

    attempts = iter([short, answering(500), whole])
    assert joincount.count(web_server.add("t.csv", lambda request: next(attempts)(request)), stairs) == 4950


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


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    nowhere = str(tmp_path_factory.mktemp("aws") / "none")
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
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
    server.stop()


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


def test_s3_is_listed_anew_for_each_count(s3, stairs):
    for shards in (1, 2):
        s3.put_object(Bucket="tables", Key=f"growing/{shards}.csv", Body=TEXT)
        assert joincount.count("s3://tables/growing", stairs) == shards * 4950


def test_s3_on_dask(s3):
    """Its own cluster, whose workers inherit the endpoint and the keys."""
    assert joincount.count("s3://tables/t1", "s3://tables/t2.parquet", engine="dask", threads=1) == 9900


@pytest.mark.parametrize("url", ["s3://tables/missing.csv", "s3://missing/t.csv", "s3://tables/*.tsv"])
def test_what_s3_does_not_have_is_named(s3, stairs, url):
    with pytest.raises(joincount.InputError, match=r"does not exist|holds no data files") as raised:
        joincount.count(url, stairs)
    assert url in str(raised.value)


def test_s3_keys_in_a_url_are_refused_and_not_repeated(s3, stairs):
    with pytest.raises(joincount.InputError, match=r"^s3://tables/t1: give S3 credentials in"):
        joincount.count("s3://key:hunter2/x@tables/t1", stairs)


def test_a_url_that_changes_before_its_rows_are_fetched_again(dask_client, web_server, stairs, monkeypatch):
    url, parts = web_server.add("t.csv", TEXT), StagedEngine.finish

    def change_and_finish(*arguments):
        web_server.add("t.csv", TEXT.replace("99", "11"))
        return parts(*arguments)

    monkeypatch.setattr(StagedEngine, "finish", change_and_finish)
    with pytest.raises(joincount.InputError, match="changed during the run"):
        joincount.count_per_row(url, stairs, engine=dask_client)
