"""Where the readers put what they find, before it is resolved and cleaned."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import polars as pl

from cassim.pipeline.ingest.readers.clocks import latest_possible
from cassim.pipeline.ingest.readers.ids import NULL_WORDS, without_null_words
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import parse_times, plausible, usual_times
from cassim.pipeline.tables import ATTRIBUTES, FOLLOWS, TIME, USER_DETAILS

BATCH = 50_000
CAPTURED, EMBEDDED, DERIVED = 0, 1, 2  # how a status is known, the most reliable first
LOOSE = 3  # embedded, but saved apart from whatever referred to it
IN_FUTURE = "dated in the future"
STATUS, ACCOUNT, EITHER = "status", "account", "either"  # what a notice is about
DELETED, DROPPED, SUSPENDED, PROTECTED, PRIVATE = "deleted", "dropped", "suspended", "protected", "private"

Place = tuple[str, ...]  # the columns that say where a row was read
LINE, LINE_AND_FILE = ("line",), ("line", "file")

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
    **ATTRIBUTES,
}
# `received` orders a record against its deletion, on a network where its id can be used again.
TIMED_STATUSES: Columns = STATUSES | {"at": TIME, "received": TIME}
BY_HANDLE: Columns = {
    "line": pl.Int64,
    "id": pl.String,
    "handle": pl.String,
    "text": pl.String,
    "reported_shares": pl.Int64,
    "link": pl.String,
}
POSTS: Columns = {
    "line": pl.Int64,
    "message_id": pl.String,
    "author_id": pl.String,
    "posted_at": TIME,
    "text": pl.String,
}
SHARES: Columns = {
    "line": pl.Int64,
    "message_id": pl.String,
    "user_id": pl.String,
    "shared_at": TIME,
    "parent_id": pl.String,
}
NOTICES: Columns = {"subject": pl.String, "id": pl.String, "state": pl.String, "holds": pl.Boolean, "at": TIME}
PAPERS: Columns = {"message_id": pl.String, "authors": pl.String, "year": pl.Int32, "text": pl.String}


class Rows:
    """A table that grows row by row, kept as compact frames rather than Python objects."""

    def __init__(self, columns: Columns, finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame) -> None:
        self.columns, self.finish = columns, finish
        self.cells: list[object] = []  # row after row: slices of one list become columns fastest
        self.files: list[str] = []  # of the first of those rows, which earlier files have left waiting
        self.full = BATCH * len(columns)
        self.frames: list[pl.DataFrame] = []

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema(self.columns)

    def append(self, *row: object) -> None:
        self.cells += row
        if len(self.cells) >= self.full:
            self.flush()

    def extend(self, frame: pl.DataFrame) -> None:
        self._flush_waiting()
        self.frames.append(self.finish(frame))

    def extend_finished(self, frame: pl.DataFrame) -> None:
        self._flush_waiting()
        self.frames.append(frame)

    def __bool__(self) -> bool:
        return bool(self.cells or self.frames)

    def end_file(self, file: str) -> None:
        """Its rows wait for those of the next files, since a frame costs as much to finish as thousands of rows do."""
        self.files += [file] * (len(self.cells) // len(self.columns) - len(self.files))

    def flush(self) -> None:
        self._flush_waiting()
        if self.cells:
            cells, self.cells = self.cells, []
            self.extend(self._as_frame(cells))

    def take(self) -> pl.DataFrame:
        self.flush()
        frames, self.frames = self.frames, []
        if len(frames) == 1 and frames[0].schema.keys() >= self.schema.keys():
            return frames[0]
        return pl.concat([self.finish(self.schema.to_frame()), *frames], how="diagonal_relaxed")

    def _flush_waiting(self) -> None:
        if self.files:
            files, end = pl.Series("file", self.files, pl.Categorical), len(self.files) * len(self.columns)
            cells, self.cells, self.files = self.cells[:end], self.cells[end:], []
            self.extend(self._as_frame(cells).hstack([files]))

    def _as_frame(self, cells: list[object]) -> pl.DataFrame:
        width = len(self.columns)
        return pl.DataFrame({name: cells[place::width] for place, name in enumerate(self.columns)}, self.schema)


class Parsed:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.file = ""
        self.parts: pl.DataFrame | None = None
        self.records = 0  # lines or rows read, sound or not
        self.records_counted = 0
        self.records_in: Counter[str] = Counter()  # the same, for each file that is done
        self.tables: dict[str, Hashable] = {}  # files with the same value are parts of one table
        self.bad_times: dict[tuple[str, int], str] = {}  # a column's first, as written, by file and line
        self.date_orders: set[str] = set()  # those that columns of dates have decided
        self.formats: set[str] = set()
        self.ignored: dict[str, str] = {}
        self.skipped: Counter[str] = Counter()
        self.cascade_files: dict[int, str] = {}  # where each cascade without an id was first seen, by its hash
        self.named_cascades: dict[str, str] = {}  # the file of each cascade that is named after it
        self.posts_table = False
        self.follows: list[pl.LazyFrame] = []
        self.rejected = Rows({"line": pl.Int64, "reason": pl.String}, self.with_file)
        self.posts = Rows(POSTS, self._sound_events)
        self.unreadable_posts = Rows({"message_id": pl.String, "reported_shares": pl.Int64})
        self.shares = Rows(SHARES, self._sound_events)
        self.table_shares = Rows(SHARES, self.with_file)  # adoptions, unless a posts table comes with them
        self.adoptions = Rows(SHARES, self._sound_events)  # the earliest of a message is its post
        self.statuses = Rows(STATUSES, self._sound_statuses)
        self.timed_statuses = Rows(TIMED_STATUSES, self._sound_statuses)
        self.by_handle = Rows(BY_HANDLE)  # tweets of which a retweet gave only the author's handle
        self.protected: set[str | None] = set()  # the users whom those are not credited to
        self.copies: dict[int, dict[str | None, int | None]] = {EMBEDDED: {}, DERIVED: {}}  # first counts, by id
        self.later_counts: dict[str | None, int] = {}
        self.addresses: dict[Hashable, str | None] = {}  # the user id of each Mastodon account met so far
        self.same_users: dict[str, str] = {}  # from a user's second id to their first
        self.status_extras = Rows({"message_id": pl.String})  # the user's own columns, by each status's own id
        self.user_details = Rows(USER_DETAILS)  # a handle here needs no row in `user_aliases`
        self.originals = Rows({"id": pl.String, "at": TIME, "target": pl.String})  # for reposts that give no id
        self.texts = Rows({"message_id": pl.String, "text": pl.String})
        self.aliases = Rows({"alias": pl.String, "id": pl.String})
        self.user_aliases = Rows({"user_id": pl.String, "kind": pl.String, "alias": pl.String})
        self.notices = Rows(NOTICES, self.with_file)  # that a state began (`holds`) or ended
        self.edges = Rows({"follower_id": pl.String, "followee_id": pl.String, "followed_at": TIME, "id": pl.String})
        self.follow_records = Rows({**FOLLOWS, "id": pl.String, "received": TIME})  # which a notice can name
        self.forwards: dict[str, pl.DataFrame] = {}  # by file: shares with delays, which wait for their posts' times
        self.cascade_starts: dict[str, pl.DataFrame] = {}  # by file: those times
        self.papers = Rows(PAPERS)
        self.citations = Rows({"line": pl.Int64, "citing": pl.String, "message_id": pl.String}, self.with_file)

    def begin(self, file: str, parts: pl.DataFrame | None = None) -> None:
        """Label the rows that follow with this file's name, or with those of the `parts` from which it was joined.

        An empty name ends the reading.
        """
        of_statuses = self.statuses, self.timed_statuses, self.notices
        for rows in (*of_statuses, self.posts, self.shares, self.adoptions, self.citations):
            if file and self.parts is None:
                rows.end_file(self.file)
            else:
                rows.flush()
        self.rejected.flush()
        self.records_in[self.file] += self.records - self.records_counted
        for part in [] if self.parts is None else self.parts["file"]:
            self.records_in[part], self.tables[part] = 0, self.tables.get(self.file)
        self.file, self.parts, self.records_counted = file, parts, self.records

    def lines(self, source: Source, encoding: str | None = None) -> Iterator[tuple[int, str]]:
        """The lines of a file that has a record on each, without blank ones."""
        for number, line in source.lines(encoding):
            if text := line.strip():
                self.records += 1
                yield number, text

    def is_repeat(self, known: int, status: str | None, count: int | None) -> bool:
        """Every retweet repeats its original, of which one copy is enough, with the highest of their counts."""
        copies = self.copies[known]
        if status not in copies:
            copies[status] = count
            return False
        if count and count != copies[status] and count > self.later_counts.get(status, 0):
            self.later_counts[status] = count
        return True

    def reject(self, line: int, reason: str) -> None:
        self.rejected.append(line, reason)

    def require(self, frame: pl.DataFrame, reasons: dict[str, pl.Expr], place: Place = LINE) -> pl.DataFrame:
        """Reject the rows for which a reason holds, and return the others."""
        fault = frame.select(pl.coalesce(pl.when(test).then(pl.lit(why)) for why, test in reasons.items())).to_series()
        if not fault.count():
            return frame
        self.rejected.extend(frame.select(*place, reason=fault).drop_nulls("reason"))
        return frame.filter(fault.is_null())

    def times(self, frame: pl.DataFrame, name: str, where: str, place: Place = LINE) -> pl.Series:
        """A column as times. The first value that is no possible time is kept, for a refusal to show."""
        times = parse_times(frame[name], self.options, where, self.date_orders)
        bad = (frame[name].is_not_null() & (times > latest_possible()).fill_null(True)).arg_true()
        if len(bad):
            line, file = self.with_file(frame.select(place)[bad[0]]).row(0)
            self.bad_times[file, line] = frame[name].gather(bad[0]).cast(pl.String).item()
        return times

    def with_file(self, frame: pl.DataFrame) -> pl.DataFrame:
        if "file" in frame:
            return frame
        if self.parts is None or "line" not in frame:
            return frame.with_columns(file=pl.lit(self.file, pl.Categorical))
        place = self.parts["before"].search_sorted(frame["line"], side="left") - 1
        files, before = self.parts["file"].cast(pl.Categorical).gather(place), self.parts["before"].gather(place)
        return frame.with_columns(file=files, line=pl.col("line") - before + 1)

    def _sound_events(self, frame: pl.DataFrame) -> pl.DataFrame:
        """For layouts with a whole cascade on a line, which counts as one unreadable row however many items are."""
        user, at = ("author_id", "posted_at") if "posted_at" in frame.columns else ("user_id", "shared_at")
        if len(frame):
            frame = frame.with_columns(_file_by_file(frame, at, lambda rows, _: plausible(rows[at])))
            faults = {"no user id": pl.col(user).is_in(NULL_WORDS), "no readable time": pl.col(at).is_null()}
            faults[IN_FUTURE] = pl.col(at) > latest_possible()
            faulty = frame.select(pl.any_horizontal(faults.values())).to_series()
            if faulty.any():
                place = _place(frame)
                self.require(frame.filter(faulty).unique(place, keep="first", maintain_order=True), faults, place)
                frame = frame.remove(faulty)
        return self.with_file(frame)

    def _sound_statuses(self, frame: pl.DataFrame) -> pl.DataFrame:
        if frame.is_empty():
            return self.with_file(frame.cast({"at": TIME}))
        place = _place(frame)
        times = _file_by_file(frame, "at", lambda rows, file: self.times(rows, "at", file or self.file, place))
        frame = frame.with_columns(times, without_null_words(pl.col("id", "user_id", "target", "via")))
        needs = {"no id": "id", "no author id": "user_id", "no readable time": "at"}
        faults = {why: pl.col(name).is_null() for why, name in needs.items()}
        faults[IN_FUTURE] = pl.col("at") > latest_possible()
        faulty = frame.select(pl.any_horizontal(faults.values())).to_series()
        if faulty.any():
            unreadable, frame = frame.filter(faulty), frame.remove(faulty)
            self.require(unreadable.filter(known=CAPTURED), faults, place)
            self.unreadable_posts.extend(
                unreadable.filter(pl.col("target").is_null()).select("reported_shares", message_id="id")
            )
        return self.with_file(frame)


def _place(frame: pl.DataFrame) -> Place:
    return LINE_AND_FILE if "file" in frame else LINE


def _file_by_file(frame: pl.DataFrame, name: str, read: Callable[[pl.DataFrame, str | None], pl.Series]) -> pl.Series:
    """A column as times. Unusual ones are judged by the others of their own file, and by no other file's."""
    if "file" not in frame:
        return read(frame, None)
    if (times := usual_times(frame[name])) is not None:
        return times
    files = frame.select("line", "file", name).group_by(pl.col("file").rle_id().alias("run"), maintain_order=True)
    return pl.concat(read(rows, rows["file"][0]) for _, rows in files)
