"""A worker's duty to index resting sessions, so that a search finds little left to do."""

import asyncio
import logging
from contextlib import closing

from sessions_app.search.indexing import index_some_resting
from sessions_app.store.database import Database

logger = logging.getLogger(__name__)
SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_BATCHES = 20, 0.1


async def keep_indexing() -> None:
    with closing(Database("search index")) as database:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                while await database.run(index_some_resting):
                    await asyncio.sleep(SECONDS_BETWEEN_BATCHES)
            except Exception:  # the worker's runs must not end for this
                logger.exception("Sessions could not be indexed for search.")
