import sys

import pytest

from evolab.progress_bar import progress_bar


@pytest.mark.parametrize(("terminal", "delay", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_only_a_terminal_shows_a_bar_and_only_after_the_delay(terminal, delay, shown, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("[red]a.tar", 7, delay) as advance:
        advance(3)
        advance(4)
    printed = capsys.readouterr()
    assert not printed.out
    assert ("[red]a.tar" in printed.err, "7/7" in printed.err, bool(printed.err)) == (shown, shown, shown)
