"""Reading tables: each beside a `csv` or `json` loop that extracts the same events, and many small files beside one."""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from benchmarks.tweets import Tweet, simulate
from cassim.pipeline.ingest.readers.collectors import COLLECTORS, EPOCH, Collector
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.reading import ingest, read_paths

ISO = "%Y-%m-%dT%H:%M:%SZ"
PLAIN = Collector("plain", "", "id=id user_id=user_id at=time text=text repost_of=repost_of", ISO)
# How many columns the real tables have.
WIDTHS = {"twarc-csv": 83, "twitwi": 58, "twitwi-bluesky": 66, "rtweet": 90, "x-information-operations": 31}
WIDTHS |= {"tcat": 36, "4cat": 33, "4cat-telegram": 29, "coordination-toolkit": 8}
FILES = 1000

Pairs = list[tuple[Tweet, Tweet | None]]


def names(collector: Collector) -> dict[str, str]:
    pairs = (pair.split("=") for pair in collector.columns.split())
    columns = {ours: theirs.split("|")[0] for ours, theirs in pairs}
    return {
        ours: theirs
        for ours, theirs in columns.items()
        if ours != "repost_of" or ours in collector.needs or collector is PLAIN
    }


def write_table(path: Path, collector: Collector, pairs: Pairs) -> None:
    clock = collector.clock or (EPOCH if collector.format == "coordination-toolkit" else ISO)

    def cells(whose: str, tweet: Tweet) -> dict[str, object]:
        number, user, seconds, text = tweet
        at = seconds if clock == EPOCH else f"{datetime.fromtimestamp(seconds, UTC):{clock}}"
        own = {"id": number, "user_id": user, "at": at, "text": text, "handle": f"user{user}", "name": f"User {user}"}
        return {whose + name: value for name, value in (own | {"followers": user % 5000, "language": "en"}).items()}

    columns = names(collector)
    others = [f"other_{number}" for number in range(WIDTHS.get(collector.format, 0) - len(columns))]
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*columns.values(), *others])
        for tweet, original in pairs:
            row = cells("", tweet)
            if original and "reposter_at" in columns:
                row = cells("", original) | cells("reposter_", tweet)
            elif original:
                text = f"RT @user{original[1]}: {original[3]}"
                row |= cells("original_", original) | {"repost_of": original[0], "is_repost": "yes", "text": text}
            table.writerow([*map(row.get, columns), *(("", "12", "some, words")[n % 3] for n in range(len(others)))])


def csv_loop(path: Path, collector: Collector) -> list[tuple]:
    """The same cells of each row, with its time parsed."""
    columns = names(collector)
    at, wanted = columns.pop("at"), list(columns.values())
    with path.open(newline="") as file:
        return [(moment(row[at]), *[row[name] for name in wanted]) for row in csv.DictReader(file)]


def moment(text: str) -> datetime:
    return datetime.fromtimestamp(int(text), UTC) if text.isdigit() else datetime.fromisoformat(text)


def write_telegram(path: Path, pairs: Pairs) -> None:
    messages = [
        {"id": number, "type": "message", "date": "2020-09-13T12:26:40", "date_unixtime": str(seconds)}
        | {"from": f"User {user}", "from_id": f"user{user}"}
        | ({"forwarded_from": f"User {original[1]}"} if original else {})
        | {"text": (text := (original or tweet)[3]), "text_entities": [{"type": "plain", "text": text}]}
        for tweet, original in pairs
        for number, user, seconds, _ in [tweet]
    ]
    path.write_text(json.dumps({"name": "Chat", "type": "public_supergroup", "id": 1, "messages": messages}, indent=1))


def json_loop(path: Path) -> list[tuple]:
    return [
        (
            each["id"],
            each["from_id"],
            each["from"],
            moment(each["date_unixtime"]),
            each["text"],
            each.get("forwarded_from"),
        )
        for each in json.loads(path.read_bytes())["messages"]
    ]


def best(function: Callable[[], object], clock: Callable[[], float]) -> float:
    def once() -> float:
        started = clock()
        function()
        return clock() - started

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--large", dest="rows", action="store_const", const=1_000_000, help="a million rows")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    parser.add_argument("--only", help="one format")
    arguments = parser.parse_args()
    seconds = partial(best, clock=time.process_time if arguments.cpu else time.perf_counter)
    pairs = list(islice(simulate(), arguments.rows))

    def compare(name: str, path: Path, loop: Callable[[], object]) -> None:
        looping, reading = seconds(loop), seconds(partial(read_paths, [str(path)], ReadOptions()))
        print(
            f"{name:<26}loop {looping:6.2f} s, reading {reading:6.2f} s ({looping / reading:.1f} times as fast), "
            f"all of ingest {seconds(partial(ingest, str(path))):6.2f} s",
            flush=True,
        )

    with tempfile.TemporaryDirectory() as folder:
        path, parts = Path(folder, "table"), Path(folder, "parts")
        for collector in (each for each in (PLAIN, *COLLECTORS) if arguments.only in (None, each.format)):
            write_table(path, collector, pairs)
            compare(collector.format, path, partial(csv_loop, path, collector))
        if arguments.only in (None, "telegram"):
            write_telegram(path, pairs)
            compare("telegram", path, partial(json_loop, path))
        rows = [((original or tweet)[0], tweet[1], tweet[2]) for tweet, original in pairs]
        shares = pl.DataFrame(rows, ["message_id", "user_id", "shared_at"], orient="row")
        shares.write_csv(path)
        parts.mkdir()
        for number, part in enumerate(shares.iter_slices(len(shares) // FILES)):
            part.write_csv(parts / f"{number}.csv")
        one, many = (seconds(partial(ingest, str(place))) for place in (path, parts))
        print(f"shares: one file {one:.2f} s, {FILES:,} files {many:.2f} s ({many / one:.1f} times as long)")


if __name__ == "__main__":
    main()
