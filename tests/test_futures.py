"""`submit`, with threads and with asyncio. A count of a held URL lasts until the test lets it end."""

import asyncio
import concurrent.futures
import queue
import signal
import subprocess
import sys
import threading

import pytest
from schedulers import PATIENCE, staircase, started, wait_for_counts_to_end, wait_until

import joincount


@pytest.fixture
def held(web_server, stairs):
    yield web_server.add_held("t1.csv", staircase(100)), stairs
    web_server.opened.set()
    wait_for_counts_to_end()


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def test_it_returns_at_once_and_tells_its_state_and_progress(web_server, held):
    future = joincount.submit(*held)
    assert isinstance(future, concurrent.futures.Future)
    with pytest.raises(TimeoutError):
        future.result(0.05)
    assert (future.state, future.running(), future.progress) == ("running", True, 0)
    web_server.opened.set()
    assert future.result(PATIENCE) == 4950
    assert (future.running(), future.cancel(), repr(future)) == (False, False, "<CountFuture finished, 100%>")


def test_progress_moves_before_the_end(web_server, held):
    future = joincount.submit(held[0], web_server.add("t2.csv", staircase(100)))
    assert 0 < wait_until(lambda: future.progress) < 1


def test_a_table_can_be_asked_for(stairs):
    assert joincount.submit(stairs, stairs, per="key").result().to_pylist() == [{"a": 1, "matches": 4950}]


@pytest.mark.parametrize("options", [{"on": "t1.a = t2.nothing"}, {"threads": 0}])
def test_an_error_comes_from_the_future(stairs, options):
    future = joincount.submit(stairs, stairs, **options)
    assert isinstance(future.exception(PATIENCE), joincount.InputError)
    assert future.state == "failed"
    with pytest.raises(joincount.InputError):
        run(future)


def test_cancel_stops_the_work_and_wakes_those_who_wait(web_server, held, scratch):
    future = joincount.submit(*held, scratch=scratch)
    wait_until(lambda: web_server.waiting)
    threading.Timer(0.05, future.cancel).start()
    assert concurrent.futures.wait([future], PATIENCE).done == {future}
    assert (future.state, future.cancel()) == ("cancelled", True)
    wait_for_counts_to_end()
    wait_until(lambda: not web_server.waiting)
    assert list(scratch.iterdir()) == []


def test_as_completed(web_server, held, stairs):
    slow, quick = joincount.submit(*held), joincount.submit(stairs, stairs)
    order = concurrent.futures.as_completed([slow, quick], PATIENCE)
    assert next(order) is quick
    web_server.opened.set()
    assert next(order) is slow


def test_callbacks_without_a_loop_before_and_after_the_end(web_server, held):
    answers = queue.Queue()

    def plain(future):
        answers.put(future.result())

    async def asynchronous(future):
        answers.put(await future)

    future = joincount.submit(*held)
    for _ in ("before", "after"):
        future.add_done_callback(plain)
        future.add_done_callback(asynchronous)
        web_server.opened.set()
        assert [answers.get(timeout=PATIENCE) for _ in range(2)] == [4950, 4950]


def test_callbacks_run_on_the_loop_that_added_them(web_server, held):
    async def main():
        threads = asyncio.Queue()

        async def asynchronous(_):
            await threads.put(threading.current_thread())

        future = joincount.submit(*held)
        future.add_done_callback(asynchronous)
        future.add_done_callback(lambda _: threads.put_nowait(threading.current_thread()))
        web_server.opened.set()
        return {await threads.get(), await threads.get()}

    assert run(main()) == {threading.current_thread()}


def test_an_async_callback_added_outside_a_loop_hears_of_a_cancel_inside_one(held):
    states, future = asyncio.Queue(), joincount.submit(*held)

    async def callback(future):
        await states.put(future.state)

    async def main():
        future.cancel()
        return await states.get()

    future.add_done_callback(callback)
    assert run(main()) == "cancelled"


def test_a_callback_can_be_removed_and_added_again(held):
    calls, future = [], joincount.submit(*held)
    future.add_done_callback(calls.append)
    future.remove_done_callback(calls.append)
    future.add_done_callback(calls.append)
    future.cancel()
    assert calls == [future]


def test_a_failing_callback_does_not_silence_the_next(held):
    calls, future = [], joincount.submit(*held)
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(calls.append)
    future.cancel()
    assert calls == [future]


def test_gather_leaves_the_loop_free(web_server, held, stairs):
    async def release():
        while not web_server.waiting:
            await asyncio.sleep(0.01)
        web_server.opened.set()

    async def main():
        equal = joincount.submit(stairs, stairs, on="t1.b = t2.b")
        return await asyncio.gather(joincount.submit(*held), equal, release())

    assert run(main()) == [4950, 100, None]


def test_wait_for_stops_the_count(web_server, held):
    future = joincount.submit(*held)
    wait_until(lambda: web_server.waiting)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(future, 0.05))
    assert future.cancelled()
    wait_until(lambda: not web_server.waiting)


def test_wait_tells_the_finished_from_the_rest(held, stairs):
    slow, quick = joincount.submit(*held), joincount.submit(stairs, stairs)
    assert run(asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)) == ({quick}, {slow})
    assert run(asyncio.wait([slow, quick], timeout=0.05)) == ({quick}, {slow})
    assert slow.state == "running"


def test_under_one_deadline_the_finished_keep_their_answers(held, stairs):
    slow, quick = joincount.submit(*held), joincount.submit(stairs, stairs)

    async def main():
        await quick
        await asyncio.wait_for(asyncio.gather(slow, quick), 0.05)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert (slow.state, quick.result()) == ("cancelled", 4950)


def test_a_timeout_of_its_own_is_raised_where_it_is_awaited(held):
    with pytest.raises(joincount.CountTimeoutError):
        run(joincount.submit(*held, timeout=0.1))


def test_a_script_that_ends_first_still_gets_its_answer(stairs):
    script = "import joincount, sys; joincount.submit(*sys.argv[1:])"
    script += ".add_done_callback(lambda future: print(future.result()))"
    done = subprocess.run([sys.executable, "-c", script, stairs, stairs], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("4950\n", "")


def test_a_script_that_ends_first_still_gets_its_timeout(held):
    script = "import joincount, sys; joincount.submit(*sys.argv[1:], timeout=1)"
    script += ".add_done_callback(lambda future: print(future.exception()))"
    done = subprocess.run(
        [sys.executable, "-c", script, *held], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.stdout, done.stderr) == ("timed out after 1 s\n", "")


def test_ctrl_c_ends_the_wait_at_exit(web_server, held, scratch):
    script = "import joincount, sys, threading; joincount.submit(*sys.argv[1:3], scratch=sys.argv[3])\n"
    script += "threading.Thread(target=lambda: (threading.main_thread().join(), print(flush=True))).start()"
    with started([sys.executable, "-c", script, *held, scratch], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_until(lambda: web_server.waiting)
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE)
    assert list(scratch.iterdir()) == []


def test_ctrl_c_ends_a_script_that_waits(web_server, held, scratch):
    script = "import joincount, sys; joincount.submit(*sys.argv[1:3], scratch=sys.argv[3]).result()"
    with started([sys.executable, "-c", script, *held, scratch]) as process:
        wait_until(lambda: web_server.waiting)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert (web_server.requests["t1.csv"], list(scratch.iterdir())) == (1, [])
