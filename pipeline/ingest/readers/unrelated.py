"""The files that lie beside data and are plainly not data. Every other file must be read, or the command stops."""

import re

from cassim.pipeline.ingest.readers.source import Source

SUFFIXES = re.compile(
    r"\.(md|markdown|rst|pdf|docx?|rtf|tex|bib|cff|html?|css"  # documents
    r"|png|jpe?g|gif|svg|webp|ico|mp4"  # pictures
    r"|pyc?|ipynb|r|rmd|sh|bat|ps1|ya?ml|toml|ini|cfg|lock"  # scripts and their settings
    r"|md5|sha\d*|crc|asc|sig)$"  # checksums
)
STEMS = re.compile(
    r"(read_?me|licen[cs]e|changelog).*|copying|notice|makefile|dockerfile|requirements"
    r"|(md5|sha\d+|check)sums?|_success|_(common_)?metadata|thumbs|~\$.*"  # left by other programs
)
DESCRIPTIONS = re.compile(
    r"meta(data)?|manifest|datapackage|dataset_info|config|task"
    r"|labels?|idx2u|u2idx|uidlist|retweet_gcc|mention_gcc"  # the benchmarks' labels, indexes and outcome graphs
    r"|annotation|structure|images|urls"  # PHEME's
    r"|query"  # academictwitteR's
)
SENTENCE = re.compile(r"\W*[^\W\d]+(?:[,:.]? [^\W\d]+ |[:.]?$|[:.]? [^\W\d]+\W?$)")


def is_named_as_no_data(source: Source) -> bool:
    """Such a file is not even opened: a README may well show a table."""
    is_saved_page = source.path.parent.name == "urls-content"  # PHEME keeps the pages that its tweets link to
    return is_saved_page or bool(SUFFIXES.search(source.path.name.lower()) or STEMS.fullmatch(source.stem))


def is_about_the_data(source: Source) -> bool:
    """For a file in no known format: whether it is a description, a log or notes in prose."""
    suffix = source.path.suffix.lower()
    if DESCRIPTIONS.fullmatch(source.stem) or suffix == ".log":
        return True
    return suffix in ("", ".txt") and 2 * sum(bool(SENTENCE.match(line)) for line in source.head) > len(source.head)
