"""Where the readers put what they find, before it is resolved and cleaned."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import polars as pl
from msgspec import Meta

from cassim.model.errors import CassimError
from cassim.pipeline.read.options import Options
from cassim.pipeline.read.source import Source
from cassim.pipeline.read.times import parse_times
from cassim.pipeline.tables import REJECTED, TIME, conform

BATCH = 50_000
CAPTURED, EMBEDDED, DERIVED = 0, 1, 2  # how a status is known, the most reliable first

Count = Annotated[int, Meta(ge=0, lt=2**32)]
Columns = dict[str, Any]
STATUSES: Columns = {
    "line": pl.Int64,
    "known": pl.Int8,
    "id": pl.String,
    "user_id": pl.String,
    "at": pl.String,
    "text": pl.String,
    "target": pl.String,  # the status that this one shares
    "quote": pl.Boolean,
    "via": pl.String,  # the user it was shared from, where that is not the target's author
    "reported_shares": pl.Int64,
}
POSTS: Columns = {"message_id": pl.String, "author_id": pl.String, "posted_at": TIME, "text": pl.String}
SHARES: Columns = {
    "line": pl.Int64,
    "message_id": pl.String,
    "user_id": pl.String,
    "shared_at": TIME,
    "parent_id": pl.String,
}
PAPERS: Columns = {"message_id": pl.String, "authors": pl.List(pl.String), "year": pl.Int32, "text": pl.String}


class Rows:
    """A table that grows row by row, kept as compact frames rather than Python objects."""

    def __init__(self, columns: Columns, finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame) -> None:
        self.schema, self.finish = pl.Schema(columns), finish
        self.cells: list[object] = []  # row after row: slices of one list become columns fastest
        self.full = BATCH * len(columns)
        self.frames: list[pl.DataFrame] = []

    def append(self, *row: object) -> None:
        self.cells += row
        if len(self.cells) >= self.full:
            self.flush()

    def extend(self, frame: pl.DataFrame) -> None:
        self.frames.append(self.finish(frame))

    def __bool__(self) -> bool:
        return bool(self.cells or self.frames)

    def flush(self) -> None:
        if self.cells:
            cells, self.cells = self.cells, []
            columns = {name: cells[place :: len(self.schema)] for place, name in enumerate(self.schema)}
            self.extend(pl.DataFrame(columns, schema=self.schema))

    def take(self) -> pl.DataFrame:
        self.flush()
        frames, self.frames = self.frames, []
        if len(frames) == 1 and frames[0].schema.keys() >= self.schema.keys():
            return frames[0]
        return pl.concat([self.finish(self.schema.to_frame()), *frames], how="diagonal")


class Found:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.file = ""
        self.records = 0  # lines or rows read, sound or not
        self.formats: set[str] = set()
        self.ignored: dict[str, str] = {}
        self.skipped: Counter[str] = Counter()
        self.cascade_files: dict[int, str] = {}  # where each cascade without an id was first seen, by its hash
        self.posts_table = False
        self.follows: list[pl.LazyFrame] = []
        self.rejected = Rows({"line": pl.Int64, "reason": pl.String}, self._with_file)
        self.posts = Rows(POSTS)
        self.shares = Rows(SHARES, self._with_file)
        self.table_shares = Rows(SHARES, self._with_file)  # adoptions, unless a posts table comes with them
        self.adoptions = Rows(SHARES, self._with_file)  # the earliest of a message is its post
        self.statuses = Rows(STATUSES, self._sound_statuses)
        self.texts = Rows({"message_id": pl.String, "text": pl.String})
        self.aliases = Rows({"alias": pl.String, "id": pl.String})
        self.deleted = Rows({"id": pl.String})
        self.edges = Rows({"follower_id": pl.String, "followee_id": pl.String, "followed_at": TIME, "id": pl.String})
        self.papers = Rows(PAPERS)
        self.citations = Rows({"line": pl.Int64, "citing": pl.String, "message_id": pl.String}, self._with_file)

    def begin(self, file: str) -> None:
        """Label the rows that follow with this file's name."""
        for rows in (self.statuses, self.shares, self.adoptions, self.citations, self.rejected):
            rows.flush()
        self.file = file

    def lines(self, source: Source, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
        """The lines of a file that has a record on each, without blank ones."""
        for number, line in source.lines(encoding):
            if text := line.strip():
                self.records += 1
                yield number, text

    def reject(self, line: int, reason: str) -> None:
        self.rejected.append(line, reason)

    def require(self, frame: pl.DataFrame, reasons: dict[str, pl.Expr]) -> pl.DataFrame:
        """Reject the rows for which a reason holds, and return the others."""
        fault = frame.select(pl.coalesce(pl.when(test).then(pl.lit(why)) for why, test in reasons.items())).to_series()
        if not fault.count():
            return frame
        self.rejected.extend(frame.select("line", reason=fault).drop_nulls("reason"))
        return frame.filter(fault.is_null())

    def take_rejected(self, max_share: float) -> pl.DataFrame:
        """The unreadable rows, unless there are too many. One is forgiven, as any interrupted download has one."""
        if not self.rejected:
            return REJECTED.to_frame()
        rejected = conform(self.rejected.take(), REJECTED).sort("file", "line", maintain_order=True)
        allowed = max(max_share * self.records, 1 if max_share and self.records > 1 else 0)
        if len(rejected) > allowed:
            reason = rejected["reason"].mode().sort()[0]
            file, line, _ = rejected.filter(reason=reason).row(0)
            raise CassimError(
                f"{len(rejected):,} of {max(self.records, len(rejected)):,} rows cannot be read, which is over "
                f"{max_share * 100:g}% (most often: {reason}, first at line {line} of {file}): "
                "mend them or raise max_rejected."
            )
        return rejected

    def _with_file(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(file=pl.lit(self.file, pl.Categorical))

    def _sound_statuses(self, frame: pl.DataFrame) -> pl.DataFrame:
        captured = pl.col("known") == CAPTURED
        # Every retweet repeats its original, of which one copy is enough.
        frame = frame.with_columns(pl.col("reported_shares").max().over("id")).filter(
            captured | (pl.col("id").is_first_distinct().over("known"))
        )
        frame = frame.with_columns(parse_times(frame["at"], self.options, self.file))
        needs = {"no id": "id", "no author id": "user_id", "no readable time": "at"}
        frame = self.require(frame, {why: captured & pl.col(name).is_null() for why, name in needs.items()})
        return self._with_file(frame.drop_nulls(list(needs.values())))
