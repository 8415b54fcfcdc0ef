"""Drives one page of headless Chromium over its debugging pipe."""

import base64
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PATIENCE = 90
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Page:
    def __init__(self, pipe: socket.socket) -> None:
        self.pipe, self.unread, self.last_id = pipe, b"", 0
        self.session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")

    def send(self, method: str, **params: Any) -> int:
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(message).encode() + b"\0")
        return self.last_id

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            more = self.pipe.recv(1 << 20)
            assert more, "Chromium has exited"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params: Any) -> Any:
        """Says yes to any dialog that opens meanwhile."""
        sent = self.send(method, **params)
        while (message := self.receive()).get("id") != sent:
            self.events.append(message)
            if message.get("method") == "Page.javascriptDialogOpening":
                self.send("Page.handleJavaScriptDialog", accept=True)
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression: str) -> Any:
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def until(self, expression: str) -> Any:
        deadline = time.monotonic() + PATIENCE
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, f"never true: {expression}\n{self.evaluate('document.body.innerText')}"
            time.sleep(0.1)
        return value

    def until_text(self, selector: str, pattern: str) -> None:
        """Waits for a visible element whose text matches a regular expression."""
        self.until(f"!!{self.find(selector, pattern)}")

    def click(self, selector: str, pattern: str = "") -> None:
        self.until(f"(found => (found?.click(), !!found))({self.find(selector, pattern)})")

    @staticmethod
    def find(selector: str, pattern: str) -> str:
        matches = f"one => one.checkVisibility() && new RegExp({json.dumps(pattern)}).test(one.textContent)"
        return f"[...document.querySelectorAll({json.dumps(selector)})].find({matches})"

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )

    def screenshot(self, file: Path) -> None:
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def open_page() -> Iterator[Page]:
    program = os.environ.get("TOKENWEIR_CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name a Chrome binary in TOKENWEIR_CHROMIUM"
    # Chromium does not start as root with its sandbox on.
    flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # It reads descriptor 3 and writes 4, and exits when they close.
        command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", program, *flags, f"--user-data-dir={home}"]
        with subprocess.Popen(command, stdin=theirs.fileno(), env={**os.environ, "HOME": home, "TMPDIR": home}), ours:
            theirs.close()
            yield Page(ours)
