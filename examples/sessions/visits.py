"""A table function: SQL anywhere in the project can call it as `split_visits`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import tablemill as tm


class Visit(NamedTuple):
    started_at: datetime
    ended_at: datetime
    pages: list[str]


@tm.udtf
class SplitVisits:
    """Takes one visitor's events in order, and gives a row for each visit."""

    def __init__(self) -> None:
        self.visit: Visit | None = None

    def process(self, seen_at: datetime, page: str, idle: timedelta) -> Iterator[Visit]:
        if self.visit and seen_at - self.visit.ended_at > idle:
            yield self.visit
            self.visit = None
        self.visit = (self.visit or Visit(seen_at, seen_at, []))._replace(ended_at=seen_at)
        self.visit.pages.append(page)

    def end_partition(self) -> Iterator[Visit]:
        if self.visit:
            yield self.visit
