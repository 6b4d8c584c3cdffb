"""Tables at URLs, on servers that the tests start on loopback."""

import asyncio
import bz2
import gzip
import logging
import subprocess
import traceback
import zlib

import pytest
from aiohttp import web
from input_files import as_parquet
from schedulers import JOINCOUNT, PATIENCE, free_port, staircase, wait_until

import joincount
from joincount.engines.staged import StagedEngine
from joincount_udfs.read import remote, retry_after

TEXT = staircase(100)


@pytest.fixture(params=["local", "dask"])
def engine(request):
    return "local" if request.param == "local" else request.getfixturevalue("far_client")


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


def test_a_url_that_changes_before_its_rows_are_fetched_again(far_client, web_server, stairs, monkeypatch):
    url, parts = web_server.add("t.csv", TEXT), StagedEngine.finish

    def change_and_finish(*arguments):
        web_server.add("t.csv", TEXT.replace("99", "11"))
        return parts(*arguments)

    monkeypatch.setattr(StagedEngine, "finish", change_and_finish)
    with pytest.raises(joincount.InputError, match="changed during the run"):
        joincount.count_per_row(url, stairs, engine=far_client)
