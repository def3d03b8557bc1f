import numpy as np

from experiments import sessions


def test_recentring_undoes_a_change_of_session(tmp_path, rng, capsys):
    y, session = np.arange(32) % 2, np.arange(32) // 16
    signals = rng.normal(size=(32, 6, 200))
    signals[y == 1, 0] *= 2
    signals[session == 1, 0] *= 6
    columns = {"y": y, "session": session, "is_train": session == 0, "subject": np.full(32, 7)}
    np.savez(tmp_path / "eeg.npz", X=signals @ signals.mT / 200, **columns)
    sessions.main(["--data", str(tmp_path / "eeg.npz")])
    subject, *cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert subject == "7"
    assert float(cells[1]) == 50
    assert min(map(float, cells[3:])) > 85
