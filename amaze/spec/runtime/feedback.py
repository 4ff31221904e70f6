"""Writes feedback into a paused run, which stays paused where it is."""

from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint


def record(app: Any, paused: CheckpointTuple, update: dict[str, Any]) -> None:
    """Save a successor of the checkpoint `paused`, with `update` merged into the state.

    LangGraph's own ways do more: `Command(update=...)` resumes the run, and
    `update_state` acts as one node, which drops the next steps of parallel branches.
    """
    memory, old = app.checkpointer, paused.checkpoint
    values = dict(old["channel_values"])
    for name, value in update.items():
        channel = app.channels[name].copy()
        if name in values:
            channel = channel.from_checkpoint(values[name])
        channel.update([value])
        values[name] = channel.checkpoint()
    latest = max(old["channel_versions"].values())
    changed = dict.fromkeys(update, memory.get_next_version(latest, None))
    fresh = empty_checkpoint()
    checkpoint = {
        **old,
        "id": fresh["id"],
        "ts": fresh["ts"],
        "channel_values": values,
        "channel_versions": old["channel_versions"] | changed,
    }
    step = paused.metadata["step"] + 1
    metadata = {**paused.metadata, "source": "update", "step": step}
    memory.put(paused.config, checkpoint, metadata, changed)
