"""Random histories of the command queue, over connections that break at any point."""

import asyncio
from collections import deque

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from redis.exceptions import DataError, ResponseError

from amaze import BrokerUnavailable
from amaze.redis import address
from amaze.redis.commands import MAX_SENDS, CommandQueue

KINDS = ("good", "wrong", "unpackable", "oversized")


class Wire:
    def __init__(self):
        self.waiting = deque()

    def send(self, command, then):
        if command[0] == "unpackable":
            raise DataError
        self.waiting.append((command, then))


class CommandsMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.loop = asyncio.new_event_loop()
        self.queue = CommandQueue(self.loop, address.parse("redis://127.0.0.1:1/0"))
        self.wire = None
        self.replies = []
        self.executed = []
        self.cuts = []
        """For each command, how often the network broke under it through no command's fault."""

    @rule(kind=st.sampled_from(KINDS))
    def send(self, kind):
        self.replies.append((kind, self.queue.execute(kind, len(self.replies))))
        self.cuts.append(0)

    @precondition(lambda self: self.replies)
    @rule(data=st.data())
    def cancel(self, data):
        data.draw(st.sampled_from(self.replies))[1].cancel()

    @precondition(lambda self: not self.wire)
    @rule()
    def connect(self):
        self.wire = Wire()
        self.queue.attach(self.wire)

    @precondition(lambda self: self.wire)
    @rule()
    def cut(self):
        for (_, number), _ in self.wire.waiting:
            self.cuts[number] += 1
        self._disconnect()

    @precondition(lambda self: self.wire and self.wire.waiting)
    @rule()
    def answer(self):
        # Redis drops the replies that it owes a connection which it closes.
        if any(kind == "oversized" for (kind, _), _ in self.wire.waiting):
            self._disconnect()
            return
        (kind, number), then = self.wire.waiting.popleft()
        self.executed.append(number)
        then(number if kind == "good" else ResponseError(number))

    def _disconnect(self):
        self.wire = None
        self.queue.attach(None)

    @invariant()
    def commands_are_answered_once_and_in_order(self):
        assert self.executed == sorted(set(self.executed))

    @invariant()
    def each_command_gets_its_own_reply_or_fails_for_its_own_fault(self):
        for number, (kind, reply) in enumerate(self.replies):
            if not reply.done() or reply.cancelled():
                continue
            error = reply.exception()
            if isinstance(error, BrokerUnavailable):
                assert kind == "oversized" or self.cuts[number] >= 3
            elif kind == "good":
                assert reply.result() == number
            else:
                assert isinstance(error, DataError) or error.args == (number,)

    def teardown(self):
        for _ in range(2 * (MAX_SENDS + 1) * len(self.replies) + 1):
            if not self.wire:
                self.connect()
            elif self.wire.waiting:
                self.answer()
        self.loop.close()
        assert self.queue.is_idle
        assert all(reply.done() for _, reply in self.replies)
        self.each_command_gets_its_own_reply_or_fails_for_its_own_fault()


TestCommands = CommandsMachine.TestCase
TestCommands.settings = settings(max_examples=100, derandomize=True, deadline=None, database=None)
