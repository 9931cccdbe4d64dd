"""Telegram Desktop's JSON export, of one chat or of all. A forward names its original's author, but no id or time."""

import re

import msgspec
import polars as pl
from msgspec import Struct

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.notices import WHY_PRIVATE
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.reposts_by_text import note_originals, text_key
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.status_tables import add_status_table

OF_ONE_CHAT = r'"type":\s*"(\w+_(channel|supergroup|group|chat)|saved_messages)",\s*"id":\s*-?\d+,\s*"messages":'
OF_ALL_CHATS = r'"about":\s*"Here is the data you requested|"chats":\s*\{\s*("about":\s*"[^"]*",\s*)?"list":'
EXPORT = re.compile(f"{OF_ONE_CHAT}|{OF_ALL_CHATS}")
NOT_FORWARDED = ""  # null is a deleted account


class Piece(Struct, gc=False):
    type: str = ""
    text: str = ""


class Message(Struct, gc=False, rename={"sender": "from"}):
    id: int
    type: str = "message"
    date: str | None = None  # in the exporter's time zone
    date_unixtime: str | int | None = None
    sender: str | None = None
    from_id: str | int | None = None
    forwarded_from: str | None = NOT_FORWARDED
    forwarded_from_id: str | None = None
    reply_to_message_id: int | None = None
    photo: str | None = None
    file: str | None = None
    text: str | list[str | Piece] = ""


class Chat(Struct):
    id: int = 0
    name: str | None = None
    type: str = ""
    messages: list[Message] = []


class Chats(Struct, rename={"every": "list"}):
    every: list[Chat] = []


class Export(Chat):
    chats: Chats = msgspec.field(default_factory=Chats)
    left_chats: Chats = msgspec.field(default_factory=Chats)


def recognises(source: Source) -> bool:
    return bool(source.head) and source.head[0].startswith("{") and bool(EXPORT.search("".join(source.head)))


def read(source: Source, parsed: Parsed) -> None:
    try:
        export = msgspec.json.decode(source.whole(), type=Export)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CassimError(f"{source.name} is no whole Telegram export ({error}): export it again as JSON.") from error
    for chat in (export, *export.chats.every, *export.left_chats.every):
        messages = [message for message in chat.messages if message.type == "message"]
        parsed.records += len(chat.messages)
        parsed.skipped["like or other event"] += len(chat.messages) - len(messages)
        if not chat.type.startswith("public_"):
            parsed.skipped[WHY_PRIVATE] += len(messages)
        elif messages:
            _add(_table(chat, messages), parsed)


def _table(chat: Chat, messages: list[Message]) -> pl.DataFrame:
    texts = [each.text for each in messages]
    columns = {
        "user_id": [str(each.from_id or f"channel{chat.id}") for each in messages],
        "name": [each.sender for each in messages],
        "at": [str(each.date_unixtime or each.date) for each in messages],
        "text": [text if isinstance(text, str) else "".join(map(_words, text)) for text in texts],
        "forwarded_from": [each.forwarded_from_id or each.forwarded_from for each in messages],
    }
    flags = {
        "line": [each.id for each in messages],  # by which to find it
        "is_reply": [each.reply_to_message_id is not None for each in messages],
        "has_media": [bool(each.photo or each.file) for each in messages],
        "has_link": [not isinstance(text, str) and any(map(_is_link, text)) for text in texts],
    }
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).hstack(pl.DataFrame(flags))
    table = table.with_columns(id=pl.format(f"{chat.id}/{{}}", "line"))
    return table.with_columns(link="https://t.me/c/" + pl.col("id"))


def _words(piece: str | Piece) -> str:
    return piece if isinstance(piece, str) else piece.text


def _is_link(piece: str | Piece) -> bool:
    return not isinstance(piece, str) and piece.type in ("link", "text_link")


def _add(table: pl.DataFrame, parsed: Parsed) -> None:
    table = table.with_columns(parsed.times(table, "at", parsed.file))
    is_forward = pl.col("forwarded_from").ne_missing(NOT_FORWARDED)
    for author in ("user_id", "name"):  # older exports give only the name
        note_originals(table.remove(is_forward), pl.col(author), parsed)
    original = pl.when(is_forward).then(text_key(pl.col("forwarded_from"), pl.col("text")))
    add_status_table(parsed, table.with_columns(repost_of=original))
    parsed.user_details.extend(table.select("user_id", "name").unique(maintain_order=True))
