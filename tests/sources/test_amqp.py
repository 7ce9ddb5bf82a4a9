"""The amqp trigger, against RabbitMQ."""

import asyncio
import uuid
from datetime import UTC, datetime

import pytest

from runner.sdk.testing import TriggerBench
from runner_trigger_amqp import AmqpTrigger
from support import wait_for
from support.source_servers import PASSWORD


def bench_on(rabbitmq, queue, kind=TriggerBench, state=None, **keys):
    login = {"url": f"amqp://127.0.0.1:{rabbitmq.port}", "username": "tester", "password": PASSWORD}
    return kind(AmqpTrigger, {"queue": queue, **login, **keys}, state=state)


def consume_until(bench, condition):
    async def consume():
        async with bench.running():
            await asyncio.to_thread(wait_for, condition, describe=lambda: bench.problem)

    asyncio.run(consume())
    return [firing.values for firing in bench.firings]


def bodies(values):
    return [one["MESSAGE_BODY"] for one in values]


def test_what_a_run_gets_of_a_message(rabbitmq):
    queue = rabbitmq.new_queue()
    headers = {"at": datetime(2030, 1, 31, tzinfo=UTC), "raw": b"x", "list": [1]}
    rabbitmq.publish(queue, b'{"n": 7, "MESSAGE_ID": "forged"}', message_id="1", headers=headers)
    rabbitmq.publish(queue, b"[1]", b"\xff", b"")
    bench = bench_on(rabbitmq, queue)
    first, *rest = consume_until(bench, lambda: len(bench.firings) == 4)
    assert (first["n"], first["MESSAGE_ID"], first["MESSAGE_ROUTING_KEY"]) == (7, "1", queue)
    assert first["MESSAGE_HEADERS"] == {"at": "2030-01-31 00:00:00+00:00", "raw": "x", "list": [1]}
    assert bodies(rest) == ["[1]", "\udcff", ""]
    assert rest[0]["MESSAGE_ID"] is None


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_equal_messages_without_ids_each_fire_once_across_a_crash_in_their_batch(rabbitmq, kind):
    class Stalling(TriggerBench):
        async def fire(self, *arguments, **keys):
            async with self.turn:
                if len(self.firings) < 7:
                    return await super().fire(*arguments, **keys)
            return await asyncio.Future()

    queue = rabbitmq.new_queue(**{"x-queue-type": kind})
    rabbitmq.publish(queue, *[b"same"] * 12)
    first = bench_on(rabbitmq, queue, Stalling, prefetch=5)
    first.turn = asyncio.Lock()
    consume_until(first, lambda: len(first.firings) == 7)
    assert first.state

    rabbitmq.publish(queue, b"last")
    second = bench_on(rabbitmq, queue, state=first.state)
    fired = consume_until(second, lambda: len(second.firings) >= 6 and not second.state)
    assert sorted(bodies(fired)) == ["last", *["same"] * 5]
    assert rabbitmq.ready_in(queue) == 0


def test_a_message_stays_with_the_broker_while_it_is_refused_and_an_id_fires_once(rabbitmq):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"a", b"a", b"b", message_id="1")
    bench = bench_on(rabbitmq, queue)
    bench.refusing = True
    assert consume_until(bench, lambda: rabbitmq.ready_in(queue) == 0) == []
    wait_for(lambda: rabbitmq.ready_in(queue) == 3)
    bench = bench_on(rabbitmq, queue)
    assert bodies(consume_until(bench, lambda: len(bench.firings) == 2)) == ["a", "b"]


def test_a_queue_is_made_only_for_an_exchange_and_a_failure_says_why(rabbitmq):
    queue = uuid.uuid4().hex
    for keys, problem in (({}, f"no queue '{queue}'"), ({"password": "wrong"}, "ACCESS_REFUSED")):
        bench = bench_on(rabbitmq, queue, **keys)
        consume_until(bench, lambda bench=bench: bench.problem)
        assert problem in bench.problem

    def publish():
        for key in ("stock.new", "order.new"):
            rabbitmq.publish(key, key.encode(), exchange="amq.topic")
        return bench.firings

    bench = bench_on(rabbitmq, queue, exchange="amq.topic", routing_key=["order.*"])
    assert set(bodies(consume_until(bench, publish))) == {"order.new"}
