"""SCD2 gives one history for the same rows, in whatever batches and order they come."""

import datetime as dt
import os
import random

import pyarrow as pa
import pytest

import tablemill as tm

TODAY = "today"


def day(number):
    return dt.date(2026, 1, 1) + dt.timedelta(number)


class History:
    """An SCD2 table whose batches are rows of (id, v, t)."""

    def __init__(self, project, *options, stamp=day):
        header = "".join(f"--| {option}\n" for option in ('write = "scd2"', 'key = "id"', *options))
        project.write(
            "tables/s/t.sql", f"{header}from read_parquet('batch.parquet') where {{{{ turn }}}} >= 0"
        )
        self.project, self.handle, self.stamp, self.turn = project, tm.open(project.root), stamp, 0

    def write(self, *rows):
        """Tells whether the table changed."""
        columns = {
            "id": pa.array([row[0] for row in rows], pa.int64()),
            "v": pa.array([row[1] for row in rows], pa.string()),
            "t": pa.array([None if row[2] is None else self.stamp(row[2]) for row in rows]),
        }
        self.project.parquet("batch.parquet", pa.table(columns))
        self.turn += 1
        return self.handle.run("s.t", vars={"turn": self.turn}).steps[0]["changed"]

    def rows(self):
        rows = [tuple(row.values()) for row in self.handle.read("s.t", as_="arrow").to_pylist()]
        return sorted(
            rows, key=lambda row: (str(row[0]), row[3], row[4] is None, row[4], row[2] is None, row[2])
        )

    def versions(self):
        """Each version's values and validity, in days."""

        def number(date):
            return date and (TODAY if date > day(100) else (date - day(0)).days)

        return [(row[1], number(row[3]), number(row[4])) for row in self.rows()]


def model(events):
    """The rows that open a version, each with the time of the next one."""
    versions = []
    for key in sorted({event[0] for event in events}, key=str):
        own = sorted({event for event in events if event[0] == key}, key=lambda event: event[2])
        changes = [event for at, event in enumerate(own) if at == 0 or own[at - 1][1] != event[1]]
        ends = [event[2] for event in changes[1:]] + [None]
        versions += [(*event, end) for event, end in zip(changes, ends, strict=True)]
    return versions


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCD2_SEEDS", "3"))))
@pytest.mark.parametrize("dated", [True, False])
def test_any_split_of_one_history_gives_the_same_versions(project, seed, dated):
    pick = random.Random(seed)
    history = History(project, 'timestamp = "t"', stamp=day if dated else int)
    events = [
        (key, pick.choice([None, "a", "a", "b"]), time)
        for key in [None, *range(12)]
        for time in pick.sample(range(40), pick.randrange(1, 12))
    ]
    pick.shuffle(events)
    if seed % 3 == 0:
        events.sort(key=lambda event: event[2])
    cuts = sorted(pick.sample(range(1, len(events)), 5))
    for start, end in zip([0, *cuts], [*cuts, len(events)], strict=True):
        history.write(*events[start:end], *pick.sample(events[:end], min(end, 3)))
        rows, expected = history.rows(), model(events[:end])
        if dated:
            assert rows == [
                (k, v, day(t), day(t), None if to is None else day(to)) for k, v, t, to in expected
            ]
        else:
            assert [row[:3] for row in rows] == [version[:3] for version in expected]
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            assert row[4] == (following[3] if following and following[0] == row[0] else None)
    assert not history.write(*events)
    assert not history.write(*pick.sample(events, len(events) // 3))


def test_a_late_row_does_not_outlast_a_newer_one_that_changed_nothing(project):
    history = History(project, 'timestamp = "t"')
    history.write((1, "free", 1))
    assert not history.write((1, "free", 5))
    project.call("gc", "--keep=0s")
    history.write((1, "pro", 3))
    assert history.versions() == [("free", 1, 3), ("pro", 3, 5), ("free", 5, None)]


def test_a_row_that_ties_with_a_version_corrects_it(project):
    history = History(project, 'timestamp = "t"')
    history.write((1, "a", 1), (1, "a", 2), (1, "b", 3))
    corrected = [(1, "A", 1), (1, "A", 2), (1, "B", 3)]
    history.write(*corrected)
    assert history.versions() == [("a", 1, 1), ("A", 1, 3), ("b", 3, 3), ("B", 3, None)]
    assert not history.write(*corrected)


@pytest.mark.parametrize(("time", "message"), [(1, "with the same `t`"), (None, "with and without a `t`")])
def test_rows_with_no_clear_order_are_refused(project, time, message):
    with pytest.raises(tm.Error, match=message):
        History(project, 'timestamp = "t"').write((1, "a", 1), (1, "b", time))


def test_a_row_without_a_time_counts_as_of_the_run(project):
    history = History(project, 'timestamp = "t"')
    history.write((1, "a", 1))
    history.write((1, "b", None))
    assert not history.write((1, "b", None))
    history.write((1, "c", 2))
    assert history.versions() == [("a", 1, TODAY), ("b", TODAY, TODAY), ("c", TODAY, None)]


def test_a_closed_key_opens_again_for_its_latest_row_and_not_for_a_late_one(project):
    history = History(project, 'timestamp = "t"', "close_missing = true")
    history.write((1, "a", 1), (1, "b", 5))
    history.write()
    history.write((1, "late", 3))
    closed = [("a", 1, 3), ("late", 3, 5), ("b", 5, TODAY)]
    assert history.versions() == closed
    history.write((1, "b", 5))
    assert history.versions() == [*closed, ("b", TODAY, None)]
    assert not history.write((1, "a", 1), (1, "late", 3), (1, "b", 5))


def test_none_closes_no_key_and_an_empty_batch_closes_all(project):
    project.python(
        "tables/s/t.py",
        """
        import pyarrow as pa
        @tm.transform(write="scd2", key="id", close_missing=True)
        def t(ctx: tm.Context):
            results = {"one": pa.table({"id": [1]}), "none": None, "empty": (row for row in [])}
            return results[ctx.vars["give"]]
        """,
    )
    for give, is_open in [("one", True), ("none", True), ("empty", False)]:
        project.run(f"--var=give={give}")
        assert project.rows("select valid_to is null from s.t") == [(is_open,)]


def test_the_validity_widens_with_the_timestamp(project):
    history = History(project, 'timestamp = "t"')
    history.write((1, "a", 0), (1, "a", 2))
    history.stamp = lambda hours: dt.datetime(2026, 1, 1, hours)
    history.write((1, "b", 9))
    times = [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, 9), dt.datetime(2026, 1, 3), None]
    assert [row[1:] for row in history.rows()] == [
        (value, times[at], times[at], times[at + 1]) for at, value in enumerate("aba")
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCD2_SEEDS", "1"))))
def test_versions_never_overlap_whatever_closes_ties_or_comes_late(project, seed):
    pick = random.Random(seed)
    history = History(project, 'timestamp = "t"', "close_missing = true")
    # Some times are after the run, which is when a key is closed.
    times = [*range(6), 40_000, 40_001]
    for _ in range(7):
        batch = [
            (key, pick.choice("ab"), time)
            for key in pick.sample(range(30), 22)
            for time in pick.choice([[None], pick.sample(times[:6], 2), pick.sample(times, 1)])
        ]
        history.write(*batch)
        rows = history.rows()
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            assert row[3] <= (row[4] or dt.date.max)
            assert row[4] is not None or row[0] in {new[0] for new in batch}
            if following and following[0] == row[0]:
                assert row[4] is not None and row[4] <= following[3]
    assert not history.write(*batch)
