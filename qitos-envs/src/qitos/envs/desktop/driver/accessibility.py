"""The controls on the screen, read from AT-SPI."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jeepney import DBusAddress, HeaderFields, MessageType, new_method_call
from jeepney.io.blocking import open_dbus_connection

from .screen import Screen

MAX_CONTROLS = 400
MAX_TEXT = 2000

_MAX_VISITED = 5000
_BATCH = 100  # nodes whose calls are all sent before any reply is read
_ANSWER_SECONDS = 2.0
_TOTAL_SECONDS = 8.0
_ROOT = ("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")
_ACCESSIBLE = "org.a11y.atspi.Accessible"
_PROPERTIES = "org.freedesktop.DBus.Properties"
_LAYOUT = ("filler", "scroll pane", "split pane", "viewport")
# Bits of AtspiStateType.
_STATES = {"checked": 4, "editable": 7, "expanded": 10, "focused": 12, "selected": 23}
_FOCUSABLE, _SENSITIVE, _SHOWING = 11, 24, 25

Address = tuple[str, str]
Call = tuple[Any, ...]  # interface, method, and then a signature and arguments if it has any

_STATE: list[Call] = [(_ACCESSIBLE, "GetState")]
_CHILDREN: list[Call] = [(_ACCESSIBLE, "GetChildren")]
_DETAILS: list[Call] = [
    (_ACCESSIBLE, "GetRoleName"),
    (_PROPERTIES, "Get", "ss", (_ACCESSIBLE, "Name")),
    (_ACCESSIBLE, "GetInterfaces"),
    ("org.a11y.atspi.Component", "GetExtents", "u", (0,)),
]
_TEXT: list[Call] = [("org.a11y.atspi.Text", "GetText", "ii", (0, -1))]


@dataclass
class _Node:
    address: Address
    depth: int = 0
    states: int = 0
    children: list[_Node] = field(default_factory=list)

    def has(self, bit: int) -> bool:
        return bool(self.states >> bit & 1)

    def showing(self) -> Iterator[_Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            if node.has(_SHOWING):
                yield node
            pending += reversed(node.children)


class Accessibility:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        address = os.environ.get("AT_SPI_BUS_ADDRESS") or _address_from_session()
        self._bus = open_dbus_connection(address) if address else None
        self._deadline = 0.0
        self._silent: set[str] = set()

    def controls(self) -> list[dict[str, Any]]:
        """What is showing and has a name, a text or can take the focus, in reading order."""
        if self._bus is None:
            return []
        self._deadline, self._silent = time.monotonic() + _TOTAL_SECONDS, set()
        nodes = list(self._outline().showing())
        details = self._ask(nodes, _DETAILS)
        pairs = list(zip(nodes, details, strict=True))
        texts = [n for n, (_, _, kinds, _) in pairs if "org.a11y.atspi.Text" in (kinds or ())]
        text_of = {n.address: t for n, (t,) in zip(texts, self._ask(texts, _TEXT), strict=True)}
        found = (self._describe(n, detail, text_of.get(n.address) or "") for n, detail in pairs)
        controls = [control for control in found if control]
        if len(controls) > MAX_CONTROLS:
            left_out = f"{len(controls) - MAX_CONTROLS} more controls are not listed."
            controls[MAX_CONTROLS:] = [{"role": "note", "name": left_out}]
        if self._silent:
            controls.append({"role": "note", "name": "A busy application's controls are missing."})
        return controls

    def _outline(self) -> _Node:
        root = _Node(_ROOT)
        level, seen = [root], {_ROOT}
        while level:
            if level[0].depth > 1:  # the root and the applications never show
                for node, (states,) in zip(level, self._ask(level, _STATE), strict=True):
                    node.states = states[0] if states else 0
                level = [node for node in level if node.has(_SHOWING)]
            for node, (children,) in zip(level, self._ask(level, _CHILDREN), strict=True):
                fresh = [a for a in children or () if a not in seen][: _MAX_VISITED - len(seen)]
                node.children = [_Node(address, node.depth + 1) for address in fresh]
                seen.update(fresh)
            level = [child for node in level for child in node.children]
        return root

    def _describe(self, node: _Node, details: list[Any], text: str) -> dict[str, Any] | None:
        role, variant, _, extents = details
        name = variant[1].strip() if variant else ""
        if not (role and extents and (name or text.strip() or node.has(_FOCUSABLE))):
            return None
        left, top, width, height = extents
        right = min(left + width, self._screen.full_size[0])
        bottom = min(top + height, self._screen.full_size[1])
        left, top = max(left, 0), max(top, 0)
        if role in _LAYOUT or right - left < 2 or bottom - top < 2:
            return None
        x, y = self._screen.to_screenshot((left + right) // 2, (top + bottom) // 2)
        size = self._screen.to_screenshot(right - left, bottom - top)
        control = {"role": role, "name": name[:MAX_TEXT], "x": x, "y": y, "size": size}
        if text.strip() not in ("", name):
            control["text"] = text[:MAX_TEXT] + ("[...]" if len(text) > MAX_TEXT else "")
        states = [state for state, bit in _STATES.items() if node.has(bit)]
        if states := states + ([] if node.has(_SENSITIVE) else ["disabled"]):
            control["states"] = states
        return control

    def _ask(self, nodes: list[_Node], calls: list[Call]) -> list[list[Any]]:
        """Each node's answer to each call. A node that has gone or hangs answers None."""
        answers: list[list[Any]] = [[None] * len(calls) for _ in nodes]
        for first in range(0, len(nodes), _BATCH):
            pending = {}
            for row, node in enumerate(nodes[first : first + _BATCH], first):
                if node.address[0] not in self._silent and time.monotonic() < self._deadline:
                    for column, call in enumerate(calls):
                        pending[self._send(node.address, call)] = row, column
            for (row, column), value in self._replies(pending):
                answers[row][column] = value
            self._silent |= {nodes[row].address[0] for row, _ in pending.values()}
        return answers

    def _send(self, address: Address, call: Call) -> int:
        assert self._bus is not None
        serial: int = next(self._bus.outgoing_serial)
        target = DBusAddress(address[1], address[0] or _ROOT[0], call[0])
        self._bus.send(new_method_call(target, *call[1:]), serial=serial)
        return serial

    def _replies(
        self, pending: dict[int, tuple[int, int]]
    ) -> Iterator[tuple[tuple[int, int], Any]]:
        """Whatever is still in ``pending`` afterwards was not answered in time."""
        assert self._bus is not None
        while pending:
            try:
                reply = self._bus.receive(timeout=_ANSWER_SECONDS)
            except TimeoutError:
                return
            place = pending.pop(reply.header.fields.get(HeaderFields.reply_serial), None)
            if place and reply.header.message_type is MessageType.method_return:
                yield place, reply.body[0]


def _address_from_session() -> str | None:
    if "DBUS_SESSION_BUS_ADDRESS" not in os.environ:
        return None
    launcher = DBusAddress("/org/a11y/bus", "org.a11y.Bus", "org.a11y.Bus")
    with open_dbus_connection("SESSION") as session:
        request = new_method_call(launcher, "GetAddress")
        reply = session.send_and_get_reply(request, timeout=_TOTAL_SECONDS)
    return str(reply.body[0]) if reply.header.message_type is MessageType.method_return else None
