"""Streaming conversion of order-book snapshots to bars."""

from goant.market.books.bars import BookBars, book_bars
from goant.market.books.log import BookLog
from goant.market.books.sources import is_book

__all__ = ["BookBars", "BookLog", "book_bars", "is_book"]
