#!/usr/bin/env python3
"""Runs the benchmark's wake-up on DBOS or LangGraph, at several degrees of concurrency.

    peers.py dbos|langgraph

`beside-peers` installs them and sets TEST_DATABASE_URL. A wake-up is a 1 KB event, three model steps and two tool
calls with 1 KB results, each durable before the next begins. Model and tools are plain functions.
"""

# The peers are installed only for this benchmark.
# mypy: disable-error-code="import-not-found"

import os
import secrets
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import add
from typing import Annotated, TypedDict

import psycopg

WARM_UP, WAKEUPS, AT_ONCE = 100, 1000, (1, 4, 16, 64)
WakeUp = Callable[[str], list[str]]


class State(TypedDict):
    messages: Annotated[list[str], add]


def model(messages: list[str]) -> str:
    return "Both pages are in order." if len(messages) == 5 else f"http_get /page/{len(messages)}"


def kilobyte(_call: str = "") -> str:
    return " ".join(secrets.token_hex(4) for _ in range(114))


def on_dbos(url: str) -> WakeUp:
    from dbos import DBOS

    DBOS(config={"name": "peer", "system_database_url": url, "sys_db_pool_size": max(AT_ONCE), "log_level": "ERROR"})
    think, act = DBOS.step()(model), DBOS.step()(kilobyte)

    def wake_up(event: str) -> list[str]:
        messages = [event]
        for _ in range(2):
            messages.append(think(messages))
            messages.append(act(messages[-1]))
        return [*messages, think(messages)]

    workflow: WakeUp = DBOS.workflow()(wake_up)
    DBOS.launch()
    return workflow


def on_langgraph(url: str) -> WakeUp:
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg_pool import ConnectionPool

    saver = PostgresSaver(ConnectionPool(url, max_size=max(AT_ONCE), kwargs={"autocommit": True}, open=True))
    saver.setup()
    graph = StateGraph(State)
    graph.add_node("model", lambda state: {"messages": [model(state["messages"])]})
    graph.add_node("tool", lambda state: {"messages": [kilobyte(state["messages"][-1])]})
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", lambda state: END if len(state["messages"]) == 6 else "tool")
    graph.add_edge("tool", "model")
    agent = graph.compile(checkpointer=saver)

    def wake_up(event: str) -> list[str]:
        thread = {"configurable": {"thread_id": secrets.token_hex(12)}}
        return list(agent.invoke({"messages": [event]}, thread, durability="sync")["messages"])

    return wake_up


def rate(wake_up: WakeUp, wakeups: int, at_once: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        lengths = {len(messages) for messages in pool.map(wake_up, (kilobyte() for _ in range(wakeups)))}
    assert lengths == {6}, lengths
    return wakeups / (time.perf_counter() - started)


def measure(peer: str, start: Callable[[str], WakeUp]) -> None:
    server, name = os.environ["TEST_DATABASE_URL"].replace("postgres:", "postgresql:", 1), f"peer{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    wake_up = start(f"{server.rsplit('/', 1)[0]}/{name}")
    rate(wake_up, WARM_UP, max(AT_ONCE))
    rates = {at_once: rate(wake_up, WAKEUPS, at_once) for at_once in AT_ONCE}
    each = ", ".join(f"{it:.0f} with {at_once} at once" for at_once, it in rates.items())
    print(f"{peer}: {max(rates.values()):.0f} wake-ups/s at best ({each})", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["dbos"]:
            measure("DBOS", on_dbos)
        case ["langgraph"]:
            measure("LangGraph", on_langgraph)
        case _:
            sys.exit(__doc__)
    # Their background threads would keep the process alive.
    os._exit(0)
