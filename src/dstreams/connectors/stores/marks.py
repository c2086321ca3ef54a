"""What a store says of the last batch that it took from a sink."""

from typing import NamedTuple

from dstreams.errors import HistoryError
from dstreams.streaming.sink import Delivery


class StoreMark(NamedTuple):
    # None if it has taken no batch, or only from a checkpoint of format 1.
    token: str | None = None
    time: int = 0
    is_whole: bool = True

    def check_chain(self, delivery: Delivery, where: str) -> None:
        """Raise unless the delivery repeats the marked batch, or follows the whole of it."""
        delivery.check_follows(self.token, where)
        if delivery.previous and self.token == delivery.previous and not self.is_whole:
            raise HistoryError(f"{where} has lost a part of the last batch that it took.")

    def check_move(self, delivery: Delivery, where: str) -> None:
        """Raise unless the mark, which is not at this delivery, may move to it."""
        self.check_chain(delivery, where)
        # Where the checkpoint does not know the batch before, times still tell another history.
        if self.time > delivery.time or (self.time == delivery.time and not delivery.is_resumed):
            raise HistoryError(
                f"{where} has taken a batch that is later than this checkpoint. The checkpoint was "
                "restored from a backup, or a copy of the job writes here too."
            )
