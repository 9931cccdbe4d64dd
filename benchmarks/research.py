"""Reading AMiner's JSON and CTCP's tables, each beside a plain loop that extracts the same events."""

import csv
import json
import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import measure, show
from cassim.pipeline.ingest.readers.assemble import assemble
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.reading import read_paths

PAPERS, FORWARDS, CASCADES, USERS = 50_000, 1_000_000, 20_000, 100_000
START = 1_464_739_200


def write_aminer(folder: Path) -> None:
    """Simulated papers with the fields of version 11, whose abstracts are indexes of words."""
    draw = random.Random(0)
    with (folder / "dblp.txt").open("w") as file:
        for number in range(PAPERS):
            authors = [{"name": f"A {it}", "id": str(it), "org": "A university"} for it in draw.sample(range(USERS), 3)]
            words = {f"word{draw.randrange(9999)}": [place] for place in range(90)}
            paper = {"id": str(number), "title": f"Paper {number}", "authors": authors, "venue": {"raw": "A journal"}}
            paper |= {"year": 1990 + 30 * number // PAPERS, "n_citation": 0, "doc_type": "Journal"}
            paper |= {"references": [str(draw.randrange(number + 1)) for _ in range(8)]}
            paper |= {"indexed_abstract": {"IndexLength": len(words), "InvertedIndex": words}}
            paper |= {"fos": [{"name": "A field of study", "w": draw.random()} for _ in range(9)]}
            file.write(json.dumps(paper) + "\n")


def loop_aminer(folder: Path) -> object:
    posts, shares, names = [], [], {}
    with (folder / "dblp.txt").open() as file:
        for paper in map(json.loads, file):
            names.update((author["id"], author["name"]) for author in paper["authors"])
            authors, year = [author["id"] for author in paper["authors"]], paper["year"]
            posts.append((paper["id"], authors[0], year, paper["title"]))
            shares += [(paper["id"], author, year) for author in authors[1:]]
            shares += [(cited, author, year) for cited in paper["references"] for author in authors]
    return posts, shares, names


def write_ctcp(folder: Path) -> None:
    draw = random.Random(0).randrange
    rows = (f"{row},{draw(USERS)},{draw(USERS)},{draw(CASCADES)},{draw(86400)}\n" for row in range(FORWARDS))
    (folder / "weibo.csv").write_text("id,src,dst,cas,time\n" + "".join(rows))
    starts = (f"{cascade},{START + cascade}\n" for cascade in range(CASCADES))
    (folder / "weibo_metadata.csv").write_text("casid,pub_time\n" + "".join(starts))


def loop_ctcp(folder: Path) -> object:
    with (folder / "weibo_metadata.csv").open() as metadata, (folder / "weibo.csv").open() as forwards:
        posted = {row["casid"]: int(row["pub_time"]) for row in csv.DictReader(metadata)}
        return [
            (row["cas"], row["dst"], posted[row["cas"]] + int(row["time"]), row["src"])
            for row in csv.DictReader(forwards)
        ]


def read(folder: Path) -> object:
    return assemble(read_paths([str(folder)], ReadOptions()))


CASES = {"aminer": (write_aminer, loop_aminer, PAPERS), "ctcp": (write_ctcp, loop_ctcp, FORWARDS)}

if __name__ == "__main__":
    for name, (write, loop, rows) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            for label, function in (("a plain loop", loop), ("cassim", read)):
                show([measure(f"{name}: {label}", partial(function, Path(folder)), rows, "rows")])
