from fcpfl_app import ProgressEvent
from fcpfl_app.cli import progress

EVENTS = [
    ProgressEvent("step", "Warming [up]"),
    ProgressEvent("step", "Warming [up]", 95),
    ProgressEvent("note", "[bold]north: 12 utterances"),
    ProgressEvent("step", "Round 1", 3725.4),
    ProgressEvent("step", "Round 2", 0),
]


def test_off_a_terminal_each_note_and_each_new_step_is_a_line(capsys, monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", lambda: 0.0)
    with progress.shown() as show:
        for event in EVENTS:
            show(event)
    assert capsys.readouterr().err.splitlines() == [
        "[0:00] Warming [up] (estimating time left)",
        "[bold]north: 12 utterances",
        "[0:00] Round 1 (about 1:02:05 left)",
        "[0:00] Round 2 (taking longer than estimated)",
    ]


def test_on_a_terminal_the_step_and_the_share_are_drawn(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.shown() as show:
        show(EVENTS[3])
    with progress.bar() as show:
        show(ProgressEvent("step", "Reading", share=0.5))
    printed = capsys.readouterr()
    assert printed.out == ""
    assert all(part in printed.err for part in ("Round 1 (about 1:02:0", "Reading", "50%"))
