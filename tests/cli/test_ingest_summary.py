from rich.console import Console

from cassim.cli.ingest_summary import print_ingest_summary
from cassim.pipeline.ingest.reading import ingest


def test_summary(tmp_path):
    (tmp_path / "posts.csv").write_text("message_id,author_id,posted_at,reported_shares\nm,a,2024-01-01,4\n")
    (tmp_path / "shares.csv").write_text("message_id,user_id,shared_at\nm,b,2024-01-02\nm,a,2024-01-03\n")
    (tmp_path / "[red]notes\x1b.txt").write_text("notes")
    console = Console(width=120)
    with console.capture() as captured:
        print_ingest_summary(ingest(tmp_path).collection, console)
    printed = " ".join(captured.get().split())
    assert "Users 2" in printed
    assert "Collection 2024-01-01 00:00:00 to 2024-01-03 00:00:00 UTC Outages none" in printed
    assert "1 of the 4 that the platform counts (25.0%)" in printed
    assert "1 share by the author" in printed
    assert "[red]notes?.txt" in printed
    assert "--observe 1d --horizon 2d" in printed
