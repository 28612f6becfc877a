import asyncio
import io
import json

import pytest

from ebbing.importing import Calendar, Ingestion, ingestion, read_turns


def records(*rows):
    text = "".join(json.dumps({"role": "user"} | row) + "\n" for row in rows)
    return read_turns(io.StringIO(text), "ann", Calendar())


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(ingestion, "BATCH_TURNS", 4)
    monkeypatch.setattr(ingestion, "BATCHES_IN_FLIGHT", 3)


async def test_the_report_counts_the_facts_of_this_file_only(embedded):
    await embedded.remember("ann", "Ann plays the oboe", timestamp="2020-01-01T00:00:00Z", tier="short")
    rows = [
        {"content": "I have a dog named Pixel.", "timestamp": "2021-05-01"},
        {"content": "I live in Graz.", "timestamp": "2026-01-10"},
        {"content": "I live in Linz.", "timestamp": "2026-02-10"},
    ]
    first = await Ingestion(embedded, print).run(records(*rows))
    assert (first.applied, first.active, first.superseded, first.past_lifetime) == (3, 1, 1, 1)
    await embedded.sweep()
    assert await Ingestion(embedded, print).run(records(*rows)) == first


async def test_every_failed_turn_is_named_by_its_line(embedded):
    bad = []
    rows = [{"turn_id": turn_id, "content": f"Hello {n}"} for n, turn_id in enumerate("abacdb")]
    report = await Ingestion(embedded, bad.append).run(records(*rows))
    assert (report.applied, report.failed) == (4, 2)
    assert [b.where for b in bad] == ["line 3", "line 6"] and "other content" in bad[0].why


async def test_many_turns_are_in_flight_but_never_more_than_the_window(embedded, small_window):
    run, ahead = Ingestion(embedded, print), []

    def watched():
        for record in records(*({"user_id": f"u{n}", "content": "Hello"} for n in range(60))):
            ahead.append(run.report.turns - run.report.applied)
            yield record

    report = await run.run(watched())
    assert (report.applied, report.users, max(ahead)) == (60, 60, 12)


async def test_a_run_after_an_interruption_states_each_fact_once(embedded, small_window):
    rows = [{"user_id": f"u{n}", "content": "I am allergic to sesame."} for n in range(30)]
    interrupted = Ingestion(embedded, print)
    task = asyncio.create_task(interrupted.run(records(*rows)))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert 0 < interrupted.report.turns < 30
    await Ingestion(embedded, print).run(records(*rows))
    assert [len(m.history) for row in rows for m in await embedded.export(row["user_id"])] == [1] * 30
