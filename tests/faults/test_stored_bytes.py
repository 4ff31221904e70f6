"""Redis keeps a call's bytes only for as long as someone needs them."""

import json

from tests.faults.journal import until


def test_delivered_result_keeps_only_celerys_own_fields(served):
    before = set(served.redis.keys("celery-task-meta-*"))
    assert served.start("echo", job={"cargo": "x" * 50_000}).result()["cargo"] == ["x" * 50_000]
    served.wait_until_tidy()

    (key,) = set(served.redis.keys("celery-task-meta-*")) - before
    result = json.loads(served.redis.get(key))
    assert (result["status"], result["result"]) == ("SUCCESS", "value")
    assert "outcome" not in result
    assert 0 < served.redis.ttl(key) <= 300
    until(lambda: not any(map(served.redis.xlen, served.redis.keys("amaze:inbox:*"))))
