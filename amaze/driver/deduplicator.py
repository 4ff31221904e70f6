"""Lets each frame of an attempt through once, though its worker may send it again."""

from amaze.protocol import frames
from amaze.protocol.frames import Frame


class FrameDeduplicator:
    def __init__(self) -> None:
        self._batches: dict[str, int] = {}
        self._replies: dict[int, Frame | None] = {}
        self._answered_below = 0

    def split(self, label: str, batch: bytes) -> tuple[list[Frame], list[Frame]]:
        """The batch's new frames, and the replies that its repeated requests have had already.

        `label` is the claim's token and the batch's number.
        """
        token, number = label.split()
        if int(number) <= self._batches.get(token, 0):
            return [], []
        if self._batches and token not in self._batches:
            # A failover lost the first claim, and the next worker numbers its requests anew.
            self._replies, self._answered_below = {}, 0
        self._batches[token] = int(number)
        fresh, replies = [], []
        for frame in frames.unpack(batch):
            if not frame.request or self._is_new_request(frame):
                fresh.append(frame)
            elif reply := self._replies.get(frame.request):
                replies.append(reply)
        return fresh, replies

    def keep_reply(self, frame: Frame) -> None:
        if frame.request in self._replies:
            self._replies[frame.request] = frame

    def _is_new_request(self, frame: Frame) -> bool:
        while self._answered_below < frame.answered_below:
            self._replies.pop(self._answered_below, None)
            self._answered_below += 1
        if frame.request < self._answered_below or frame.request in self._replies:
            return False
        self._replies[frame.request] = None
        return True
