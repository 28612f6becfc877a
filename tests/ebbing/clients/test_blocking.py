import inspect
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import ebbing
from ebbing import BlockingClient, Client
from ebbing.schemas import Misconfigured

HOME = "I live in Lisbon."


def test_every_method_of_the_client_is_there_with_its_parameters():
    names = [name for name in vars(Client) if not name.startswith("_")]
    assert "context" in names
    for name in names:
        method = getattr(BlockingClient, name)
        assert not inspect.iscoroutinefunction(method)
        assert inspect.signature(method).parameters == inspect.signature(getattr(Client, name)).parameters


def test_threads_share_one_client(memory, user):
    def converse(n):
        memory.remember(f"{user}-{n}", f"My locker is number {n}.")
        return [found.fact for found in memory.search(f"{user}-{n}", "Which locker is mine?")]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(converse, range(16))) == [[f"My locker is number {n}."] for n in range(16)]


async def test_it_works_inside_a_running_loop_as_in_a_notebook(tmp_path):
    memory = ebbing.connect_blocking(data=tmp_path)
    memory.add(HOME, user_id="alice", wait=True)
    assert HOME in memory.context("alice", "Where do I live?").context
    memory.close()


def test_closing_frees_the_thread_and_the_folder_and_later_calls_say_why_they_fail(tmp_path):
    with pytest.raises(KeyError), ebbing.connect_blocking(data=tmp_path) as memory:
        with pytest.raises(Misconfigured, match="in use"):
            ebbing.connect_blocking(data=tmp_path)
        memory.remember("alice", HOME)
        raise KeyError
    assert "ebbing" not in [thread.name for thread in threading.enumerate()]
    memory.close()
    with pytest.raises(Misconfigured, match="the client is closed"):
        memory.context("alice")
    with ebbing.connect_blocking(data=tmp_path) as memory:
        assert len(memory.memories("alice")) == 1


@pytest.mark.parametrize("closed", ["stream", "client"])
def test_closing_ends_a_loop_over_changes_in_another_thread(memory, user, closed):
    events, seen = memory.changes(user), threading.Event()

    def follow():
        with events:
            return [(change.verb, seen.set())[0] for change in events]

    with ThreadPoolExecutor(1) as threads:
        verbs = threads.submit(follow)
        memory.remember(user, HOME)
        seen.wait(30)
        (events if closed == "stream" else memory).close()
        assert verbs.result(30) == ["added"]


def test_closing_fails_a_call_that_would_wait_for_ever(served, user):
    never = [(user, ebbing.schemas.After(turn_id="never sent"))]
    with ThreadPoolExecutor(1) as threads, ebbing.connect_blocking(url=served) as memory:
        waiting = threads.submit(memory.wait, never)
        memory.check()
    with pytest.raises(Misconfigured, match="the client is closed"):
        waiting.result()


def test_the_client_works_after_ctrl_c(served, user):
    with ebbing.connect_blocking(url=served) as memory:
        interrupt = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
        before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            interrupt.start()
            next(memory.changes(user))
        signal.signal(signal.SIGUSR1, before)
        assert memory.remember(user, HOME).action == "stored"


def test_a_generator_is_read_on_the_callers_thread(served, user):
    with closing(sqlite3.connect(":memory:")) as database, ebbing.connect_blocking(url=served) as memory:
        memory.add((text for (text,) in database.execute("SELECT ?", [HOME])), user_id=user, wait=True)
        assert [each.fact for each in memory.memories(user)] == [HOME]


def test_a_script_that_never_closes_exits_quietly_and_loses_nothing(tmp_path):
    script = "import ebbing, sys; ebbing.connect_blocking(data=sys.argv[1]).add(sys.argv[2], user_id='alice')"
    command = [sys.executable, "-P", "-c", script, tmp_path, f"{HOME} I work as a nurse. I play the cello."]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    with ebbing.connect_blocking(data=tmp_path) as memory:
        assert next(memory.changes("alice", from_start=True)).verb == "added"
        assert memory.dead_letters() == []
